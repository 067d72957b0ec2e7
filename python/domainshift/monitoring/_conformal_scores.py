"""How badly a model fits each label, and the quantiles of such scores that conformal sets use."""

import math
from typing import Any

import numpy as np

from domainshift._inputs.types import Array, Floats

# Keeps a product such as 0.3 * 10 from being rounded up past a whole number of rows.
_ROUNDING = 1 - 1e-12


def nonconformity(outputs: Floats, y: Array, classifies: bool) -> Floats:
    """Return 1 less the probability of each row's class code, or its absolute error."""
    return 1 - outputs[np.arange(len(y)), y] if classifies else np.abs(outputs[:, 0] - y)


def fewest_rows(confidence: float) -> int:
    """Return the fewest scores whose conformal quantile is finite."""
    return math.ceil(_ROUNDING * confidence / (1 - confidence))


def unweighted_quantile(scores: Floats, confidence: float) -> float:
    """Return the `quantile` for weights of 1, which needs no sort."""
    rank = math.ceil(_ROUNDING * confidence * (len(scores) + 1)) - 1
    return float(np.partition(scores, rank)[rank]) if rank < len(scores) else math.inf


def ranked(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the sorted scores with infinity last, and the weight up to each finite one."""
    order = np.argsort(scores)
    return np.append(scores[order], np.inf), np.cumsum(weights[order])


def quantile(scores: Floats, totals: Floats, confidence: float, new_weight: Any = 1.0) -> Any:
    """Return the quantile of `ranked` scores, among which a new row counts as infinite."""
    return scores[np.searchsorted(totals, _ROUNDING * confidence * (totals[-1] + new_weight))]
