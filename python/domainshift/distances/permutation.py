"""A permutation test of whether two samples come from one distribution."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from domainshift._compute.algebra import rescale
from domainshift._compute.batches import BATCH_VALUES, CACHED_VALUES, row_batches
from domainshift._compute.kernels import Kernel, make_kernel
from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.progress import progress
from domainshift._inputs.domains import Domains
from domainshift._inputs.matrices import check_pair, refuse_kernel_overflow
from domainshift._inputs.parameters import check_count, check_seed
from domainshift._inputs.rows import join_rows
from domainshift._inputs.types import Column, Data, Floats, Integers, Mask, Matrix, Seed
from domainshift._models.folds import shuffled_order, value_keys
from domainshift._models.repeats import check_paired_groups, first_of_each, independent_rows
from domainshift.distances.mmd import float64_if_unbounded
from domainshift.primitives.moments import group_means

# The rounding error of a statistic, by the bytes of a float. Statistics that close are tied.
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

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> X, Y = data.X[data.domains == "source1"], data.X[data.domains == "target"]
    >>> result = ds.mmd_test(X, Y, n_permutations=99, random_state=0)
    >>> round(result.statistic, 2), result.pvalue, result.null_distribution.shape
    (0.37, 0.01, (99,))
    """

    statistic: float
    pvalue: float
    null_distribution: Floats = field(repr=False)
    gamma: float = field(repr=False)


def mmd_test(
    X: Data,
    Y: Data,
    *,
    groups: tuple[Column, Column] | None = None,
    n_permutations: int = 1000,
    kernel: str = "rbf",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    random_state: Seed = None,
) -> MMDTestResult:
    """Test whether two samples come from one distribution.

    The MMD of the real split is ranked among those of random splits of the pooled rows. The
    splits share each tile of the Gram matrix, which is never stored. If rows repeat beyond what
    chance gives discrete ones, it uses an independent sample of them with the same distribution.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
        The rows of one sample.
    Y : array, sparse matrix or frame of shape (m, d)
        The rows of the other.
    groups : pair of arrays of shapes (n,) and (m,), optional
        The group of each row of `X` and of `Y`, such as its patient. Each group then counts once,
        and is moved whole.
    n_permutations : int, default=1000
        The number of random splits. The smallest possible p-value is `1 / (n_permutations + 1)`.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}, default="rbf"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` sets it from the rows of both samples.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    random_state : int, generator or None, default=None
        Sets the splits. Give one for a repeatable p-value.

    Returns
    -------
    MMDTestResult
        The `statistic`, its `pvalue` and its `null_distribution`.

    References
    ----------
    Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012). A kernel two-sample test. JMLR 13.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> X, Y = data.X[data.domains == "source1"], data.X[data.domains == "target"]
    >>> ds.mmd_test(X, Y, n_permutations=99, random_state=0).pvalue
    0.01
    """
    n_splits = check_count("n_permutations", n_permutations) + 1
    rng = check_seed(random_state)
    units = None if groups is None else check_paired_groups(groups, X, Y, ("X", "Y"))
    X, Y = check_pair(X, Y, min_rows=2)
    rows, is_first = join_rows(X, Y), np.arange(X.shape[0] + Y.shape[0]) < X.shape[0]
    if units is None and (kept := independent_rows(value_keys(rows), 1 * is_first)) is not None:
        rows, is_first = rows[kept], is_first[kept]
    sizes = np.bincount(is_first[first_of_each(np.arange(len(is_first)), units)])
    if (size := int(sizes.min())) < 2:
        raise ValueError("One sample has only 1 group, but the test needs two or more in each.")
    # The other sample's sums are found by subtraction, which is precise if it is the larger.
    is_first = is_first if sizes[1] == size else ~is_first
    chosen = make_kernel(rows, kernel, gamma, degree, coef0).up_to_a_constant()
    order = shuffled_order(rows, rng, is_first.astype(np.int64))
    real = is_first[first_of_each(order, units)]
    if units is not None:
        units = pd.factorize(units[order])[0]
        rows = rows.astype(np.float64, copy=False)
    rows = float64_if_unbounded(chosen, rows[order])
    if chosen.name == "linear" and isinstance(rows, np.ndarray):
        rows = rescale(rows, group_means(rows))
    statistics = np.empty(n_splits)
    # Each batch computes the whole kernel again, so batches are large.
    batches = row_batches(n_splits, len(order), at_least=64, values=8 * BATCH_VALUES)
    # The splits as flags and as numbers, and their product with the Gram matrix.
    n_bytes = len(order) * batches[0].stop * (1 + 2 * rows.dtype.itemsize)
    require_memory(n_bytes, "The permutation test", "Use fewer rows or permutations.")
    for batch in progress(batches, "MMD test"):
        splits = random_splits(batch.stop - batch.start, len(real), size, rng)
        if batch.start == 0:
            splits[0] = real
        statistics[batch], mean_kernel = split_statistics(chosen, rows, splits, units)
    scale = abs(mean_kernel) + np.abs(chosen.diagonal(rows)).mean()
    tie = _ROUNDING[rows.dtype.itemsize] * scale / math.sqrt(size)
    pvalue = float(np.mean(statistics >= statistics[0] - tie))
    return MMDTestResult(float(statistics[0]), pvalue, statistics[1:], chosen.gamma)


def split_statistics(
    kernel: Kernel, rows: Matrix, splits: Mask, groups: Integers | None = None
) -> tuple[Floats, float]:
    """The unbiased squared MMD of each equally sized split, and the kernel's mean over pairs.

    With `groups`, whole groups are split. The kernel of two groups is its mean over their rows.
    """
    n_splits, n_units = splits.shape
    m = int(splits[0].sum())
    n = n_units - m
    # Indicators less their mean keep the sums small. It is rounded so that float32 holds both.
    share = round(m / n_units * 2**20) / 2**20
    columns = allocate((rows.shape[0], n_splits + 1), rows.dtype, "The splits", "Use fewer rows.")
    centred, members = columns[:, :-1], splits.T if groups is None else splits.T[groups]
    np.subtract(np.ascontiguousarray(members), share, out=centred, dtype=rows.dtype)
    columns[:, -1] = 1
    if groups is not None:
        columns /= np.bincount(groups)[groups, None]
    lower = kernel.lower_dot(rows, columns)
    if groups is not None:  # Pairs within a group are left out, as a row with itself is.
        for own in Domains(list(range(n_units)), groups).groups():
            if len(own) > 1:
                lower[own] -= kernel.lower_dot(rows[own], np.ones((len(own), 1))) * columns[own[0]]
    totals = np.einsum("i,ij->j", columns[:, -1], lower, dtype=np.float64)
    refuse_kernel_overflow(totals)
    total = 2 * totals[-1]
    linear = totals[:-1] + np.einsum("i,ij->j", lower[:, -1], centred, dtype=np.float64)
    quadratic = 2 * np.einsum("ij,ij->j", centred, lower[:, :-1], dtype=np.float64)
    within_first = quadratic + 2 * share * linear + share**2 * total
    across = linear + share * total - within_first
    within_second = total - within_first - 2 * across
    statistics = within_first / (m * (m - 1)) + within_second / (n * (n - 1)) - 2 * across / (m * n)
    return statistics, float(total / (n_units * (n_units - 1)))


def random_splits(n_splits: int, n_rows: int, size: int, rng: np.random.Generator) -> Mask:
    """Mark the rows with the smallest of some random numbers, which is faster than shuffling."""
    splits = np.empty((n_splits, n_rows), bool)
    for some in row_batches(n_splits, n_rows, values=CACHED_VALUES):
        draws = rng.random(splits[some].shape)
        np.less_equal(draws, np.partition(draws, size - 1)[:, size - 1, None], out=splits[some])
    return splits
