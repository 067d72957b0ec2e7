"""Putting columns on one scale, for methods that add them up, when their units plainly differ."""

import numpy as np
import scipy.sparse as sp

from domainshift._compute.algebra import rescale
from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.parameters import is_option
from domainshift._inputs.types import Floats, Matrix
from domainshift.primitives.moments import means_and_variances


def choose_scales(X: Matrix, option: object, *, units_are_given: bool = False) -> Floats | None:
    """A factor for each column as a user's `rescale` asks, or None to keep the columns as they are.

    `units_are_given` says that another argument is a number in the columns' own units.
    """
    is_automatic = is_option(option, "auto")
    if not (is_automatic or isinstance(option, bool | np.bool_)):
        raise ValueError(f'rescale must be "auto", True or False; got {option!r:.60}.')
    if not option or (is_automatic and units_are_given):
        return None
    [means], [variances] = means_and_variances(X)
    varies = variances > 0
    if not varies.any() or (is_automatic and not _units_differ(X, variances)):
        return None
    # Variance over mean deviation does not fall as a column gets rarer: it is 1/2 for any
    # indicator. Dividing by the standard deviation would blow up rare words and edge pixels.
    deviations = _mean_deviations(X, means)
    return np.divide(deviations, 2 * variances, out=np.ones(len(means)), where=varies)


def scale_columns(X: Matrix, scales: Floats | None) -> Matrix:
    """Checked rows times a factor for each column, in their own format and type."""
    if scales is None:
        return X
    if isinstance(X, np.ndarray):
        return rescale(X, np.zeros(len(scales)), scales)
    values = (X.data * scales[X.indices]).astype(X.dtype, copy=False)
    return sp.csr_array((values, X.indices, X.indptr), X.shape)


def _units_differ(X: Matrix, variances: Floats) -> bool:
    """Whether a standard deviation exceeds the joint range of half of the columns.

    Either the largest does so for the narrower half, or the median would if that half were all like
    the narrowest. A range is at least two deviations, so standardised columns are left alone.
    """
    varies = variances > 0
    ranges = np.sort(to_dense(X.max(axis=0) - X.min(axis=0)).ravel()[varies])
    deviations = np.sort(np.sqrt(variances[varies]))[::-1]
    middle = (len(ranges) - 1) // 2
    # Ranges add up as distances do, so a slow decline, as of word counts, is no sign of units.
    narrower_half = np.hypot.reduce(ranges[: middle + 1])
    all_narrowest = ranges[0] * np.sqrt(middle + 1)
    return bool(deviations[0] > narrower_half or deviations[middle] > all_narrowest)


def _mean_deviations(X: Matrix, means: Floats) -> Floats:
    """Each column's mean absolute difference from its mean."""
    n_rows, width = X.shape
    if isinstance(X, np.ndarray):
        batches = row_batches(n_rows, width, values=CACHED_VALUES)
        return np.asarray(sum(np.abs(X[rows] - means).sum(axis=0) for rows in batches)) / n_rows
    centres = means[X.indices]
    beyond_zero = np.abs(X.data - centres) - np.abs(centres)
    return np.abs(means) + np.bincount(X.indices, beyond_zero, width) / n_rows
