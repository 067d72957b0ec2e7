"""Importance weights for rows of any kind, and how much of the target they cannot reach."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Data, Floats, Mask
from domainshift.learners.encoder import TableEncoder
from domainshift.learners.scaler import TableScaler
from domainshift.weighting.importance import ImportanceWeights


class Weighting(NamedTuple):
    """The fitted `steps` for `weigh`, the source's weights, and the target's share beyond it."""

    steps: list[Any]
    weights: Floats
    beyond: float


def fit_weighting(weighter: Any, X: Data, is_target: Mask, seed: int) -> Weighting:
    steps: list[Any] = [encoder := TableEncoder()._fit(X, is_target)]
    if not sp.issparse(X := encoder.transform(X)):
        steps.append(TableScaler(categorical=encoder.is_category_).fit(X))
        X = steps[-1].transform(X)
    source, target = take_rows(X, ~is_target), take_rows(X, is_target)
    # Flattened weights would lower the variance of a fit, but they bias a quantile.
    default = ImportanceWeights(min_effective_share=0, random_state=seed)
    step = default if weighter is None else clone(weighter)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The source and the target do not overlap")
        step.fit(source, X_target=target)
    weights = step.weights_[: source.shape[0]].astype(np.float64)
    is_top, is_beyond = (
        step.predict_weights(rows) >= (1 - 1e-6) * weights.max() for rows in (source, target)
    )
    # At most √n rows can be at the cap. More than that are a tie, which the source covers well.
    is_tie = is_top.sum() > math.sqrt(len(weights))
    # The overlap is measured out of fold, so it checks a ratio that overfits the target's rows.
    beyond = 0.0 if is_tie else min(float(is_beyond.mean()), 1 - step.overlap_)
    return Weighting([*steps, step], weights, beyond)


def weigh(steps: list[Any], X: Data) -> Floats:
    for step in steps[:-1]:
        X = step.transform(X)
    return steps[-1].predict_weights(X).astype(np.float64)
