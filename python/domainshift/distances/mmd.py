"""The maximum mean discrepancy: how far apart the kernel means of two samples are."""

from functools import partial

import numpy as np

from domainshift._compute.algebra import outer_product
from domainshift._compute.kernels import Kernel, make_kernel
from domainshift._compute.progress import progress
from domainshift._inputs.containers import is_dask
from domainshift._inputs.matrices import check_pair, refuse_kernel_overflow
from domainshift._inputs.parameters import check_flag
from domainshift._inputs.rows import join_rows, row_slices, take_rows
from domainshift._inputs.types import Data, Floats, Integers, Matrix
from domainshift.primitives.moments import Moments, cell_moments, read_in_blocks

_diagonal_moments = partial(cell_moments, detail="diagonal")

# One pass over the kernel sums this many groups at nearly the cost of one.
_GROUPS_AT_ONCE = 8


def mmd(
    X: Data,
    Y: Data,
    *,
    kernel: str = "rbf",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    unbiased: bool = True,
) -> float:
    """The squared maximum mean discrepancy between two samples (Gretton et al. 2012).

    It is exact, and never stores a Gram matrix. Features count by their scale, so standardise
    those in different units first.

    Parameters
    ----------
    X : array, sparse matrix, frame or Dask array of shape (n, d)
        The rows of one sample.
    Y : array, sparse matrix, frame or Dask array of shape (m, d)
        The rows of the other.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}, default="rbf"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` sets it from the rows of both samples.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    unbiased : bool, default=True
        Leave out each row's kernel with itself. The result is then 0 on average for samples of
        one distribution, and so can be negative.

    Returns
    -------
    float
        The squared distance between the kernel means of the samples.

    References
    ----------
    Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012). A kernel two-sample test. JMLR 13.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> X, Y = data.X[data.domains == "source1"], data.X[data.domains == "target"]
    >>> round(ds.mmd(X, Y), 2)
    0.37
    """
    unbiased = check_flag("unbiased", unbiased)
    if is_dask(X) or is_dask(Y):
        from domainshift._compute import dask_blocks

        pooled, sizes = dask_blocks.pool(X, Y, min_rows=1 + unbiased)
        return _mmd_in_chunks(
            make_kernel(pooled, kernel, gamma, degree, coef0), pooled, sizes, unbiased
        )
    X, Y = check_pair(X, Y, min_rows=1 + unbiased)
    pooled, sizes = join_rows(X, Y), np.array([X.shape[0], Y.shape[0]])
    chosen = make_kernel(pooled, kernel, gamma, degree, coef0)
    return float(pairwise_mmd(chosen, pooled, sizes, unbiased)[0, 1])


def _mmd_in_chunks(kernel: Kernel, pooled: Data, sizes: Integers, unbiased: bool) -> float:
    from domainshift._compute import dask_blocks

    if kernel.name == "linear":
        parts = (pooled[: sizes[0]], pooled[sizes[0] :])
        first, second = (
            read_in_blocks(part, None, k, _diagonal_moments) for k, part in enumerate(parts)
        )
        return float(_squares(_linear_products(first + second, unbiased), unbiased)[0, 1])

    def half_sums(start: int, rows: Data, other_start: int, others: Data) -> Floats:
        rows, others = check_pair(rows, others, ("X or Y", "X or Y"))
        sums = np.zeros((2, 2))
        place = int(start >= sizes[0]), int(other_start >= sizes[0])
        rows, ones = float64_if_unbounded(kernel, rows), np.ones((others.shape[0], 1))
        is_same = start == other_start
        parts = (
            _half_sums(shifted, rows, ones, unbiased)
            if is_same
            else shifted.dot(rows, others, ones)
        )
        sums[place] = parts.sum(dtype=np.float64)
        return sums

    shifted = kernel.up_to_a_constant()
    sums = dask_blocks.sum_over_pairs(half_sums, pooled)
    return float(_squares(_mean_over_pairs(sums, sizes, unbiased), unbiased)[0, 1])


def pairwise_mmd(kernel: Kernel, rows: Matrix, sizes: Integers, unbiased: bool = True) -> Floats:
    """The squared MMD between each pair of groups, whose rows follow one another."""
    return _squares(mean_products(kernel, rows, sizes, unbiased), unbiased)


def _squares(products: Floats, unbiased: bool) -> Floats:
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return squares if unbiased else np.maximum(squares, 0)


def mean_products(kernel: Kernel, rows: Matrix, sizes: Integers, unbiased: bool = True) -> Floats:
    """Inner products of the groups' kernel means, about an origin that cancels in any contrast."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    if kernel.name == "linear":
        cells = [(group, None) for group in range(len(sizes))]
        return _linear_products(_diagonal_moments(rows, cells, codes), unbiased)
    kernel, rows = kernel.up_to_a_constant(), float64_if_unbounded(kernel, rows)
    sums = np.zeros((len(sizes), len(sizes)))
    starts = np.append(0, np.cumsum(sizes))
    for groups in progress(list(row_slices(len(sizes), _GROUPS_AT_ONCE)), "MMD"):
        first, end = starts[groups.start], starts[groups.stop]
        own = take_rows(rows, slice(first, end))
        members = (codes[first:end, None] == np.arange(len(sizes))[groups]).astype(rows.dtype)
        parts = [_half_sums(kernel, own, members, unbiased)]
        if end < len(codes):
            parts.append(kernel.dot(take_rows(rows, slice(end, len(codes))), own, members))
        later = starts[groups.start : -1] - first
        sums[groups.start :, groups] = np.add.reduceat(np.vstack(parts), later, dtype=np.float64)
    return _mean_over_pairs(sums, sizes, unbiased)


def _half_sums(kernel: Kernel, rows: Matrix, members: Floats, unbiased: bool) -> Floats:
    """For each row, the sum of its kernel with each group's rows before it."""
    below = kernel.lower_dot(rows, members)
    return below if unbiased else below + members * kernel.diagonal(rows)[:, None] / 2


def _mean_over_pairs(sums: Floats, sizes: Integers, unbiased: bool) -> Floats:
    refuse_kernel_overflow(sums)
    n_pairs = np.outer(sizes, sizes) - unbiased * np.diag(sizes)
    return (sums + sums.T) / np.maximum(n_pairs, 1)


def float64_if_unbounded(kernel: Kernel, rows: Matrix) -> Matrix:
    """Return the rows in float64 if the kernel is unbounded: its sums cancel or overflow."""
    return rows if kernel.decays or kernel.name == "cosine" else rows.astype(np.float64, copy=False)


def _linear_products(moments: Moments, unbiased: bool) -> Floats:
    sizes = moments.counts
    products = outer_product(moments.means - moments.means[0])
    if unbiased:
        products -= np.diag(moments.scatters.sum(axis=1) / np.maximum(sizes * (sizes - 1), 1))
    return products
