"""One sentence on what to try, from what a shift report found."""

import pandas as pd

from domainshift.evaluation._moved_features import MISSING
from domainshift.evaluation.shift_result import printable

# A proxy A-distance at which a classifier places 9 rows in 10.
_APART = 1.6
_FEW_FEATURES = 3
_SLIGHT_EFFECT, _LARGE_EFFECT = 0.05, 0.3


def advise(
    features: pd.DataFrame, is_shifted: bool, distance: float, is_label_shift: bool, is_text: bool
) -> str:
    if features.empty:
        return "No column could be compared, so pass features that vary from row to row."
    if not is_shifted:
        return "Keep your model as it is, and check again when more target rows have come in."
    if is_label_shift:
        return "A change in the class mix explains the shift, so try LabelShiftClassifier."
    moved = features[features["moved"]]
    if len(moved) and moved["effect"].max() < _SLIGHT_EFFECT and distance < 4 * _SLIGHT_EFFECT:
        return "The shift is slight, so check your model on a few labelled target rows first."
    gaps = moved[moved["change"].str.startswith(MISSING) & (moved["effect"] >= _LARGE_EFFECT)]
    if len(gaps):
        return f"First check how the target records {_names(gaps)}, as the missing share changed."
    if not is_text and 0 < len(moved) <= min(_FEW_FEATURES, len(features) / 2):
        them = "it" if len(moved) == 1 else "them"
        return f"Check how the target measures {_names(moved)}, then rescale or drop {them}."
    if is_text:
        return "Try AutoAdaptClassifier, MSDA or SCL on the counts, and compare them."
    if distance >= _APART:
        return (
            "The domains barely overlap, so weighting cannot help: try AutoAdaptClassifier, "
            "DomainScaler or CORAL, and label some target rows to check the result."
        )
    return (
        "The domains overlap, so try AutoAdaptClassifier, ImportanceWeights, DomainScaler or "
        "CORAL, and compare them."
    )


def _names(features: pd.DataFrame) -> str:
    shown = [
        repr(printable(name)) if isinstance(name, str) else f"column {printable(name)}"
        for name in features.index[:_FEW_FEATURES]
    ]
    rest = len(features) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")
