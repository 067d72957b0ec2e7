"""The maximum mean discrepancy: how far apart the kernel means of two samples are."""

import numpy as np

from domainshift._fitting.progress import progress
from domainshift._inputs.matrices import check_pair
from domainshift._inputs.parameters import check_flag
from domainshift._inputs.rows import join_rows, take_rows
from domainshift._inputs.types import Data, Floats, Integers, Matrix
from domainshift.primitives.algebra import outer_product
from domainshift.primitives.kernels import Kernel, make_kernel
from domainshift.primitives.moments import cell_moments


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
    X : array, sparse matrix or frame of shape (n, d)
    Y : array, sparse matrix or frame of shape (m, d)
    kernel, gamma, degree, coef0
        As in `gram`. A `"median"` bandwidth is taken from the rows of both samples.
    unbiased : bool
        Leave out each row's kernel with itself. The result is then 0 on average for samples of
        one distribution, and so can be negative.

    Returns
    -------
    float
    """
    unbiased = check_flag("unbiased", unbiased)
    X, Y = check_pair(X, Y, min_rows=1 + unbiased)
    pooled, sizes = join_rows(X, Y), np.array([X.shape[0], Y.shape[0]])
    chosen = make_kernel(pooled, kernel, gamma, degree, coef0)
    return float(pairwise_mmd(chosen, pooled, sizes, unbiased)[0, 1])


def pairwise_mmd(kernel: Kernel, rows: Matrix, sizes: Integers, unbiased: bool = True) -> Floats:
    """The squared MMD between each pair of groups, whose rows follow one another."""
    products = mean_products(kernel, rows, sizes, unbiased)
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return squares if unbiased else np.maximum(squares, 0)


def mean_products(kernel: Kernel, rows: Matrix, sizes: Integers, unbiased: bool = True) -> Floats:
    """Inner products of the groups' kernel means, about an origin that cancels in any contrast."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    if kernel.name == "linear":
        return _linear_products(rows, codes, sizes, unbiased)
    kernel, rows = kernel.up_to_a_constant(), with_room_for(kernel, rows)
    sums = np.zeros((len(sizes), len(sizes)))
    for group, end in enumerate(progress(np.cumsum(sizes), "MMD")):
        own, later = take_rows(rows, slice(end - sizes[group], end)), slice(end, len(codes))
        ones = np.ones((sizes[group], 1), rows.dtype)
        if end < len(codes):
            across = kernel.dot(take_rows(rows, later), own, ones)[:, 0]
            sums[group] = np.bincount(codes[later], across, len(sizes))
        sums[group, group] = kernel.lower_dot(own, ones).sum(dtype=np.float64)
        if not unbiased:
            sums[group, group] += kernel.diagonal(own).sum() / 2
    require_finite(sums)
    n_pairs = np.outer(sizes, sizes) - unbiased * np.diag(sizes)
    return (sums + sums.T) / np.maximum(n_pairs, 1)


def with_room_for(kernel: Kernel, rows: Matrix) -> Matrix:
    """The rows in float64 if the kernel is unbounded, as its sums then cancel or overflow."""
    return rows if kernel.decays or kernel.name == "cosine" else rows.astype(np.float64, copy=False)


def require_finite(sums: Floats) -> None:
    if not np.isfinite(sums).all():
        raise ValueError("The kernel overflows on these rows. Scale them down, or lower degree.")


def _linear_products(rows: Matrix, codes: Integers, sizes: Integers, unbiased: bool) -> Floats:
    moments = cell_moments(rows, [(group, None) for group in range(len(sizes))], codes, "diagonal")
    products = outer_product(moments.means - moments.means[0])
    if unbiased:
        products -= np.diag(moments.scatters.sum(axis=1) / np.maximum(sizes * (sizes - 1), 1))
    return products
