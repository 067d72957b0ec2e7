"""How columns changed by themselves, beyond what the other columns and the classes explain."""

import numpy as np

from domainshift._compute import algebra
from domainshift._features.robust_columns import are_continuous, known_moments, pull_in_strays
from domainshift._inputs.types import Floats, Integers
from domainshift._models.class_mix import non_negative_fit
from domainshift.primitives.moments import group_means

TINY = 1e-12
# The median size of a standard normal value.
MEDIAN_SIZE = 0.6745
_FEWEST_VALUES = 10
# In logarithms, a new unit is a far move, of a few deviations, that leaves the spread as it was.
_LEAST_FACTOR, _LEAST_DEVIATIONS, _MOST_STRETCH = 2, 2.5, 1.5


def closest_mix(class_means: Floats, mean: Floats, prior: Floats) -> Floats:
    """Return the shares of the classes whose mean is closest to `mean`."""
    span, gap = class_means - prior @ class_means, mean - prior @ class_means
    change = np.linalg.lstsq(span.T, gap, rcond=1e-4)[0]
    mix = prior * (1 - change.sum()) + change
    if mix.min() < 0:
        # The shares must not be negative, and the heavy last row makes them sum to one.
        system = np.vstack([span.T, np.full(len(prior), 1e3)])
        mix = non_negative_fit(system, np.append(gap, 1e3))
    return mix / mix.sum()


def least_own_changes(source: Floats, target: Floats, y: Integers) -> tuple[float, float]:
    """Return the lesser of `_own_changes` on the columns as they are, and on their logarithms.

    Sizes relate by powers and scatter in proportion, which a larger population would pass off as
    changes of their own.
    """
    is_size = ~((source < 0).any(axis=0) | (target < 0).any(axis=0))
    found = [_own_changes(source, target, y)]
    if is_size.any():
        floor = known_moments(pull_in_strays(source))[1] / 10 + TINY
        with np.errstate(invalid="ignore", divide="ignore"):
            old, new = (np.where(is_size, np.log(X + floor), X) for X in (source, target))
        found.append(_own_changes(old, new, y))
    offset, log_gain = (min(values, key=abs) for values in zip(*found, strict=True))
    return offset, log_gain


def _own_changes(source: Floats, target: Floats, y: Integers) -> tuple[float, float]:
    """Return the offset and log gain of what the other columns cannot predict of each column.

    A population is chosen by a few traits, and its other columns follow them as they do in the
    source. An instrument moves each column by itself. Medians leave out the few traits.
    """
    source, target = pull_in_strays(source), pull_in_strays(target)
    _, means, variances = known_moments(source)
    is_usable = (variances > 0) & (known_moments(target)[2] > 0)
    if (n_columns := int(is_usable.sum())) < 2 or len(y) < 4:
        return 0.0, 0.0
    # The spread of a column that is mostly zero rests on a few rows.
    has_spread = are_continuous(source[:, is_usable])
    source, target = (
        np.nan_to_num((part - means)[:, is_usable] / np.sqrt(variances[is_usable]))
        for part in (source, target)
    )
    # Half of the source learns to predict, and the other half shows how well that goes.
    precision = _precision(source[::2])
    source, target = algebra.multiply(source, precision), algebra.multiply(target, precision)
    deviations = source[1::2].std(axis=0) + TINY
    offsets, ratios = target.mean(axis=0) / deviations, target.var(axis=0) / deviations**2
    classes = group_means(source, y, int(y.max()) + 1) / deviations
    # Another mix explains a move towards a class, but none beyond it.
    mix = closest_mix(classes, offsets, np.bincount(y) / len(y))
    n_free = n_columns - (np.count_nonzero(mix) - 1)
    sizes = np.abs(offsets - mix @ classes) / np.sqrt((1 + ratios) / 2)
    typical = np.quantile(sizes, 0.5, method="lower") / MEDIAN_SIZE
    noise = np.median(ratios) / len(target) + 1 / len(y)
    squared = n_columns * (typical**2 * n_columns / max(n_free, 1) - noise)
    offset = float(np.sqrt(max(squared, 0)))
    if len(gains := np.sort(np.log(ratios[has_spread] + TINY) / 2)) < 2:
        return offset, 0.0
    log_gain = min(gains[(len(gains) - 1) // 2], gains[len(gains) // 2], key=abs)
    return offset, float(log_gain * len(target) / (len(target) + 3))


def unit_factors(source: Floats, target: Floats) -> Floats:
    """Return the factor of each column that seems to be in another unit, and 1 for the others.

    All its quantiles grew or shrank by that factor. A population of other sizes does that too, but
    then the other columns follow.
    """
    factors = np.ones(source.shape[1])
    n_positive = [np.sum(X > 0, axis=0) for X in (source, target)]
    is_size = ~((source < 0).any(axis=0) | (target < 0).any(axis=0))
    if not (is_size := is_size & (np.minimum(*n_positive) >= _FEWEST_VALUES)).any():
        return factors
    old, new = (np.log(np.where(X > 0, X, np.nan)[:, is_size]) for X in (source, target))
    (_, means, variances), (_, moved, spreads) = (
        known_moments(pull_in_strays(X)) for X in (old, new)
    )
    deviations, shifts = np.sqrt(variances) + TINY, moved - means
    is_far = np.abs(shifts) > np.maximum(np.log(_LEAST_FACTOR), _LEAST_DEVIATIONS * deviations)
    is_far &= np.abs(np.log((spreads + TINY) / deviations**2)) / 2 < np.log(_MOST_STRETCH)
    if is_far.any():
        precision = _precision(np.nan_to_num((old - means) / deviations))
        unpredicted = (shifts / deviations) @ precision / precision.diagonal() * deviations
        is_far &= unpredicted * np.sign(shifts) > np.log(_LEAST_FACTOR)
        factors[is_size] = np.where(is_far, np.exp(shifts), 1)
    return factors


def _precision(scores: Floats) -> Floats:
    """The inverse covariance of standard scores, which predicts each from the others."""
    n_rows, n_columns = scores.shape
    covariance = algebra.outer_product(np.ascontiguousarray(scores.T)) / n_rows
    covariance.flat[:: n_columns + 1] += 1e-4 + (n_columns / n_rows) ** 2
    return algebra.solve_cholesky(algebra.cholesky(covariance), np.eye(n_columns))
