"""Means and deviations of columns with gaps and stray values, and which columns are continuous."""

import numpy as np

from domainshift._inputs.types import Floats, Mask

# With no more distinct values than this, a column is a grade or a code.
_FEW_VALUES = 10
_TAIL = 0.01
_NINES, _FEWEST_GAPS = 10.0 ** np.arange(2, 10) - 1, 3


def pull_in_strays(X: Floats) -> Floats:
    """Clip each column to twice the range of its central 98%, as float64. Gaps stay."""
    ordered, columns = np.sort(X, axis=0).astype(np.float64), np.arange(X.shape[1])
    last = np.maximum(np.sum(~np.isnan(X), axis=0) - 1, 0)
    n_outer = np.ceil(_TAIL * last).astype(int) * (last > 10)
    low, high = ordered[n_outer, columns], ordered[last - n_outer, columns]
    # A rare indicator has no central range, and is no stray.
    margin = np.where(high > low, (high - low) / 2, np.inf)
    return np.clip(X, low - margin, high + margin)


def known_moments(X: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the count, mean and variance of the known values of each column; 0 without any."""
    known = ~np.isnan(X)
    counts = known.sum(axis=0).astype(np.float64)
    means = np.sum(X, axis=0, where=known) / np.maximum(counts, 1)
    variances = np.sum((X - means) ** 2, axis=0, where=known) / np.maximum(counts, 1)
    is_constant = np.fmax.reduce(X, axis=0) == np.fmin.reduce(X, axis=0)
    return counts, means, np.where(is_constant, 0, variances)


def have_many_values(X: Floats) -> Mask:
    ordered = np.sort(X, axis=0)
    return np.sum(ordered[1:] > ordered[:-1], axis=0) >= _FEW_VALUES


def are_continuous(X: Floats) -> Mask:
    """Mark columns with many values, of which none fills most rows as zero does in word counts."""
    ordered, counts = np.sort(X, axis=0), np.sum(~np.isnan(X), axis=0)
    median = ordered[np.maximum(counts - 1, 0) // 2, np.arange(X.shape[1])]
    return have_many_values(ordered) & (np.sum(ordered == median, axis=0) <= counts / 2)


def find_gap_codes(X: Floats) -> Floats:
    """Return the value, such as -999, that stands for a gap in each column, or else NaN.

    It is all nines, repeats, and is farther from the other values than they are from each other.
    """
    codes = np.full(X.shape[1], np.nan)
    for ends in (np.fmax.reduce(X), np.fmin.reduce(X)):
        for j in np.flatnonzero(np.isin(np.abs(ends), _NINES)):
            is_end = X[:, j] == ends[j]
            others = X[~is_end & ~np.isnan(X[:, j]), j]
            if is_end.sum() < _FEWEST_GAPS or len(others) == 0:
                continue
            if np.abs(others - ends[j]).min() > np.ptp(others) > 0:
                codes[j] = ends[j]
    return codes
