"""Scores as people read them: errors as positive numbers under their usual names."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from domainshift._inputs.stacking import Stack
from domainshift.evaluation._splits import Split

_USUAL_NAMES = {
    "auc": "AUC",
    "roc_auc": "AUC",
    "f1": "F1",
    "r2": "R²",
    "r2_score": "R²",
    "mean_absolute_error": "MAE",
    "mean_absolute_percentage_error": "MAPE",
    "mean_squared_error": "MSE",
    "mean_squared_log_error": "MSLE",
    "root_mean_squared_error": "RMSE",
    "root_mean_squared_log_error": "RMSLE",
    "brier_score": "Brier score",
    "brier_score_loss": "Brier score",
}


class Reading(NamedTuple):
    """What a metric is called, and the sign that undoes scikit-learn's negation of an error."""

    name: str
    sign: int = 1

    @property
    def with_direction(self) -> str:
        return self.name + " (lower is better)" * (self.sign < 0)


def reading_of(metric: Any, negated: Collection[Any] = ()) -> Reading:
    """`negated` has the metrics that are errors, whatever the user called them."""
    is_error = metric in negated or str(metric).startswith("neg_")
    stem = re.sub(r"^neg_|^make_scorer\(|(?<=\w), .*\)$", "", str(metric))
    name = stem.replace("_", " ") if is_error else str(metric)
    return Reading(_USUAL_NAMES.get(stem, name), -1 if is_error else 1)


def negated_metrics(named: Mapping[str, Any]) -> tuple[str, ...]:
    """Of scorers by name, those that return an error with a minus sign."""
    return tuple(
        name
        for name, scorer in named.items()
        if str(scorer).startswith("neg_") or "greater_is_better=False" in repr(scorer)
    )


def rmse_from_r2(
    scores: pd.DataFrame, named: Mapping[str, Any], rows: Stack, splits: Sequence[Split]
) -> pd.DataFrame | None:
    """Return the rows of `scores` that hold R², with the RMSE that each implies as its score."""
    metric = next((name for name, scorer in named.items() if scorer == "r2"), None)
    if metric is None:
        return None
    y, r2 = np.asarray(rows.y), scores[scores["metric"] == metric]
    variances = [y[split.test].astype(float).var() if len(split.test) else 0 for split in splits]
    return r2.assign(score=np.sqrt((1 - r2["score"]) * np.resize(variances, len(r2))))


def decimals(values: Iterable[float]) -> int:
    """Three decimals for scores near 1, and as many digits for errors in any unit."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
    power = math.floor(math.log10(size))
    return max(3 - power, 0) if power >= 0 else 2 - power
