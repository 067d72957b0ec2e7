"""What to try, from what a shift report found."""

from typing import NamedTuple

import pandas as pd

from domainshift._inputs.types import Name
from domainshift.monitoring._moved_features import INFINITE, MISSING, NEW_VALUE
from domainshift.monitoring.report_result import named

# A proxy A-distance at which a classifier places 9 rows in 10.
_APART = 1.6
_FEW_FEATURES = 3
_SLIGHT_EFFECT, _LARGE_EFFECT = 0.05, 0.3
# By what `y` holds: methods for domains that overlap, and for those that hardly do. Aligning the
# domains would erase a real change in the level of a regression's target.
_FOR_OVERLAP = {
    "classes": "AutoAdaptClassifier, ImportanceWeights, DomainScaler or CORAL",
    "numbers": "AutoAdaptRegressor, or ImportanceWeights before your model",
    None: "ImportanceWeights before your model",
}
_FOR_APART = {
    "classes": "try AutoAdaptClassifier, DomainScaler or CORAL, and check on some target labels",
    "numbers": "label some target rows, and try AutoAdaptRegressor or CoRegularizedRegressor",
    None: "label some target rows to check your model, and pass y_source for advice on methods",
}
_AUTOMATIC = {"classes": "AutoAdaptClassifier, ", "numbers": "AutoAdaptRegressor, ", None: ""}


class Evidence(NamedTuple):
    features: pd.DataFrame
    untested: list[Name]
    is_shifted: bool
    distance: float
    is_label_shift: bool
    is_text: bool
    # "classes", "numbers", or None without labels.
    task: str | None
    # Whether a side has too few rows for the distance, or a quiet test, to mean anything.
    is_tiny: bool


def advise(evidence: Evidence) -> str:
    if evidence.is_shifted:
        return _advise_on_shift(evidence)
    if evidence.untested:
        return (
            f"Nothing is known of {named(evidence.untested)}. That does no harm if such a column "
            "only names the rows or marks the period. If your model uses it, convert it to "
            "numbers, or a date to an age, and report again."
        )
    if evidence.features.empty:
        return "No column could be compared, so pass features that vary from row to row."
    if evidence.is_tiny:
        return "So few rows can hide a shift, so collect more and report again."
    return "Keep your model as it is, and check again when more target rows have come in."


def _advise_on_shift(evidence: Evidence) -> str:
    features, distance, task = evidence.features, evidence.distance, evidence.task
    moved = features[features["moved"]]
    changes, is_large = moved["change"].astype(str), moved["effect"] >= _LARGE_EFFECT
    if len(broken := moved[changes.str.startswith(INFINITE)]):
        return f"First find out why {named(broken.index)} can be infinite."
    if evidence.is_label_shift:
        return "A change in the class mix explains the shift, so try LabelShiftClassifier."
    if len(moved) and moved["effect"].max() < _SLIGHT_EFFECT and distance < 4 * _SLIGHT_EFFECT:
        return "Few rows differ, so look at those, and check your model on labelled target rows."
    if len(gaps := moved[changes.str.startswith(MISSING) & is_large]):
        return f"First check how the target records {named(gaps.index)}: the missing share changed."
    if len(new := moved[changes.str.startswith(NEW_VALUE) & is_large]):
        return (
            f"Your model has not seen the target's values of {named(new.index)}, so check whether "
            "they are only written in another way. If they name subjects, pass groups=."
        )
    if evidence.is_tiny:
        return "Check how the rows were recorded, and collect more before you choose a method."
    if evidence.is_text:
        return f"Try {_AUTOMATIC[task]}MSDA or SCL on the counts, and compare them."
    remedy = f"try {_FOR_OVERLAP[task]}" if distance < _APART else _FOR_APART[task]
    if 0 < len(moved) <= min(_FEW_FEATURES, len(features) / 2):
        return (
            f"Check whether the target measures {named(moved.index)} in another way, and convert "
            f"it if so. If the rows really differ, {remedy}."
        )
    if distance < _APART:
        return f"The domains overlap, so {remedy}, and compare with no adaptation."
    return f"The domains barely overlap, so weighting cannot help: {remedy}."
