"""The most that a classifier's error can be if the target only mixes the classes anew."""

import numpy as np
from scipy.special import ndtri, softmax

from domainshift._inputs.labels import factorize
from domainshift._inputs.types import Floats, Integers, Mask

# From a close fit of the classes' errors to none, as multiples of the fit's total variance.
_RIDGES = (1e-6, 1e-3, 1e-2, 1e-1, 1.0, 10.0, np.inf)


def error_under_label_shift(
    scores: Floats, is_target: Mask, labels: Integers, wrong: Mask, row_share: Floats, delta: float
) -> float:
    """An upper confidence limit, from held-out scores and the source rows' labels and mistakes.

    For any function f of the scores, the target's error is its mean of f plus a mixture of the
    classes' means of (mistake - f), and so at most the largest of those. A good f takes the value
    of each class's error, on average. `row_share` is the `effective_share` of the source and
    of the target, which is below 1 if rows repeat.
    """
    probabilities, labels = softmax(scores, axis=1), factorize(labels)[1]
    source, target = probabilities[~is_target], probabilities[is_target]
    sizes = np.bincount(labels)

    def by_class(values: Floats) -> Floats:
        return np.bincount(labels, values) / sizes

    means = np.column_stack([by_class(column) for column in source.T])
    errors = by_class(1.0 * wrong)
    left, singular, right = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
    limits = []
    for ridge in _RIDGES:
        gains = singular / (singular**2 + ridge * (np.sum(singular**2) + np.finfo(float).eps))
        coef = right.T @ (gains * (left.T @ (errors - errors.mean())))
        fitted, residuals = target @ coef, wrong - source @ coef
        centres = by_class(residuals)
        # One more mistake than was seen keeps a small class without any from looking certain.
        within = by_class((residuals - centres[labels]) ** 2) + (1 + np.ptp(means @ coef)) / sizes
        variances = within / (sizes * row_share[0]) + fitted.var() / (len(fitted) * row_share[1])
        limits.append(fitted.mean() + np.max(centres - ndtri(delta) * np.sqrt(variances)))
    return float(min(*limits, 1.0))
