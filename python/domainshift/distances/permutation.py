"""A permutation test of whether two samples come from one distribution."""

import math
from dataclasses import dataclass, field

import numpy as np

from domainshift._fitting.progress import progress
from domainshift._fitting.shuffling import shuffled_order
from domainshift._inputs.matrices import check_pair
from domainshift._inputs.parameters import check_count, check_seed
from domainshift._inputs.rows import join_rows, row_slices
from domainshift._inputs.types import Data, Floats, Mask, Matrix, Seed
from domainshift.distances.mmd import require_finite, with_room_for
from domainshift.primitives.algebra import rescale
from domainshift.primitives.kernels import Kernel, make_kernel
from domainshift.primitives.memory import allocate
from domainshift.primitives.moments import group_means

# Rows times splits in one pass over the kernel; with fewer splits, the kernel would dominate.
_ENTRIES_AT_ONCE, _FEWEST_SPLITS = 1 << 25, 64
_DRAWS_IN_CACHE = 1 << 16
_ROUNDING = {4: 2e-6, 8: 1e-12}


@dataclass(frozen=True, eq=False)
class MMDTestResult:
    """What `mmd_test` found.

    Attributes
    ----------
    statistic : float
        The unbiased squared MMD.
    pvalue : float
        The share of splits, the real one among them, that reach the statistic.
    null_distribution : ndarray of shape (n_permutations,)
        The statistic of each random split.
    gamma : float
        The bandwidth that was used.
    """

    statistic: float
    pvalue: float
    null_distribution: Floats = field(repr=False)
    gamma: float = field(repr=False)


def mmd_test(
    X: Data,
    Y: Data,
    *,
    n_permutations: int = 1000,
    kernel: str = "rbf",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    random_state: Seed = None,
) -> MMDTestResult:
    """Test whether two samples of independent rows come from one distribution.

    The MMD of the real split is ranked among those of random splits of the pooled rows. The
    splits share each tile of the Gram matrix, which is never stored.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
    Y : array, sparse matrix or frame of shape (m, d)
    n_permutations : int
        The smallest possible p-value is `1 / (n_permutations + 1)`.
    kernel, gamma, degree, coef0
        As in `mmd`.
    random_state : int, generator or None

    Returns
    -------
    MMDTestResult
    """
    n_splits = check_count("n_permutations", n_permutations) + 1
    rng = check_seed(random_state)
    X, Y = check_pair(X, Y, min_rows=2)
    # The other sample's sums are found by subtraction, which is precise if it is the larger.
    X, Y = (X, Y) if X.shape[0] <= Y.shape[0] else (Y, X)
    size, rows = X.shape[0], join_rows(X, Y)
    chosen = make_kernel(rows, kernel, gamma, degree, coef0).up_to_a_constant()
    n_rows = rows.shape[0]
    is_first = np.arange(n_rows) < size
    order = shuffled_order(rows, rng, is_first.astype(np.int64))
    rows = with_room_for(chosen, rows[order])
    if chosen.name == "linear" and isinstance(rows, np.ndarray):
        rows = rescale(rows, group_means(rows))

    statistics = np.empty(n_splits)
    batches = list(row_slices(n_splits, max(_ENTRIES_AT_ONCE // n_rows, _FEWEST_SPLITS)))
    for batch in progress(batches, "MMD test"):
        splits = _random_splits(batch.stop - batch.start, n_rows, size, rng)
        if batch.start == 0:
            splits[0] = is_first[order]
        statistics[batch], mean_kernel = split_statistics(chosen, rows, splits)
    scale = abs(mean_kernel) + np.abs(chosen.diagonal(rows)).mean()
    tie = _ROUNDING[rows.dtype.itemsize] * scale / math.sqrt(size)
    pvalue = float(np.mean(statistics >= statistics[0] - tie))
    return MMDTestResult(float(statistics[0]), pvalue, statistics[1:], chosen.gamma)


def split_statistics(kernel: Kernel, rows: Matrix, splits: Mask) -> tuple[Floats, float]:
    """The unbiased squared MMD of each equally sized split, and the kernel's mean over pairs."""
    n_splits, n_rows = splits.shape
    m = int(splits[0].sum())
    n = n_rows - m
    # Indicators less their mean keep the sums small. It is rounded so that float32 holds both.
    share = round(m / n_rows * 2**20) / 2**20
    columns = allocate((n_rows, n_splits + 1), rows.dtype, "The splits", "Use fewer rows.")
    centred = columns[:, :-1]
    np.subtract(np.ascontiguousarray(splits.T), share, out=centred, dtype=rows.dtype)
    columns[:, -1] = 1
    lower = kernel.lower_dot(rows, columns)

    totals = lower.sum(axis=0, dtype=np.float64)
    require_finite(totals)
    total = 2 * totals[-1]
    linear = totals[:-1] + np.einsum("i,ij->j", lower[:, -1], centred, dtype=np.float64)
    quadratic = 2 * np.einsum("ij,ij->j", centred, lower[:, :-1], dtype=np.float64)
    within_first = quadratic + 2 * share * linear + share**2 * total
    across = linear + share * total - within_first
    within_second = total - within_first - 2 * across
    statistics = within_first / (m * (m - 1)) + within_second / (n * (n - 1)) - 2 * across / (m * n)
    return statistics, float(total / (n_rows * (n_rows - 1)))


def _random_splits(n_splits: int, n_rows: int, size: int, rng: np.random.Generator) -> Mask:
    """Mark the rows with the smallest of some random numbers, which is faster than shuffling."""
    splits = np.empty((n_splits, n_rows), bool)
    for some in row_slices(n_splits, _DRAWS_IN_CACHE // n_rows):
        draws = rng.random(splits[some].shape)
        np.less_equal(draws, np.partition(draws, size - 1)[:, size - 1, None], out=splits[some])
    return splits
