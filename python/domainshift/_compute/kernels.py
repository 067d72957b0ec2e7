"""A kernel with its bandwidth fixed, and its Gram matrices on checked rows."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import row_norms

from domainshift._compute.algebra import for_blas
from domainshift._compute.memory import allocate
from domainshift._compute.native import contiguous, core, native
from domainshift._compute.sampling import sample_rows
from domainshift._inputs.matrices import with_common_dtype
from domainshift._inputs.parameters import check_choice, check_count, check_number, is_option
from domainshift._inputs.types import Floats, Integers, Matrix

KERNELS = ("linear", "rbf", "laplacian", "polynomial", "cosine")
MEDIAN_ROWS = 1000
_DISTANCE_OF = {"rbf": "squared_distance", "laplacian": "l1_distance"}


class Kernel(NamedTuple):
    """One of `KERNELS`, or the distances `squared_distance` and `l1_distance`."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    offset: float = 0.0

    @property
    def decays(self) -> bool:
        """Whether it is exp(-gamma distance), and so bounded and blind to the origin."""
        return self.name in _DISTANCE_OF

    def up_to_a_constant(self) -> Self:
        """For work that centres the kernel: less 1, so that a nearly flat one keeps its digits."""
        return self._replace(offset=1.0) if self.decays else self

    def distances(self) -> "Kernel":
        return Kernel(_DISTANCE_OF[self.name])

    def matrix(self, X: Matrix, Y: Matrix = None, *, out: Floats | None = None) -> Floats:
        """The Gram matrix; without `Y`, the exactly symmetric one of `X`."""
        X, Y = (X, X) if Y is None or Y is X else with_common_dtype(X, Y)
        if out is None:
            remedy = "Use gram_dot, which never stores it, or fewer rows."
            out = allocate((X.shape[0], Y.shape[0]), X.dtype, "The Gram matrix", remedy)
        core.gram(native(X), None if Y is X else native(Y), self, out)
        return out

    def dot(self, X: Matrix, Y: Matrix, V: Floats) -> Floats:
        """`matrix(X, Y) @ V`, a tile at a time."""
        X, Y = with_common_dtype(X, Y)
        return self._product(X, native(Y), V)

    def lower_dot(self, X: Matrix, V: Floats) -> Floats:
        """`np.tril(matrix(X), -1) @ V`: half the work, and enough for any quadratic form."""
        return self._product(X, None, V)

    def _product(self, X: Matrix, other: Matrix, V: Floats) -> Floats:
        out = allocate((X.shape[0], V.shape[1]), X.dtype, "The product", "Pass fewer columns of V.")
        core.gram_dot(native(X), other, self, for_blas(V.astype(X.dtype, copy=False)), out)
        return out

    def diagonal(self, X: Matrix) -> Floats:
        """k(x, x) for each row, in float64."""
        if self.decays:
            return np.full(X.shape[0], 1 - self.offset)
        squares = row_norms(X, squared=True).astype(np.float64)
        if self.name == "cosine":
            return np.sign(squares)
        is_linear = self.name == "linear"
        return squares if is_linear else (self.gamma * squares + self.coef0) ** self.degree

    def from_distances(self, distances: Floats, out: Floats | None = None) -> Floats:
        """The Gram matrix from `distances().matrix(...)`, which many bandwidths can share."""
        out = np.empty_like(distances) if out is None else out
        core.decay(distances, self.gamma, self.offset, out)
        return out


def nearest_rows(X: Matrix, Y: Matrix | None, count: int) -> Integers:
    """The `count` rows of `Y` nearest to each of `X`, in order; without `Y`, its other rows."""
    X, other = with_common_dtype(X, X if Y is None else Y)
    out = np.empty((X.shape[0], count), np.int64)
    core.nearest(native(X), None if Y is None else native(other), out)
    return out


def make_kernel(
    rows: Matrix, name: str, gamma: float | str = "median", degree: int = 3, coef0: float = 1.0
) -> Kernel:
    """Check a user's kernel arguments, and take a `"median"` bandwidth from `rows`."""
    kernel = Kernel(
        check_choice("kernel", name, KERNELS),
        degree=check_count("degree", degree, at_most=1000),
        coef0=check_number("coef0", coef0),
    )
    if not is_option(gamma, "median"):
        return kernel._replace(gamma=check_number("gamma", gamma, above=0, otherwise='"median"'))
    if not kernel.decays:
        return kernel._replace(gamma=1 / rows.shape[1])
    sample = sample_rows(rows, MEDIAN_ROWS)
    return _with_median_gamma(kernel, sample, kernel.distances().matrix(sample))


def median_gram(kernel: Kernel, X: Matrix, out: Floats | None) -> Floats:
    """A decaying kernel's matrix of at most `MEDIAN_ROWS` rows, whose distances also give gamma."""
    distances = kernel.distances().matrix(X)
    chosen = _with_median_gamma(kernel, X, distances.copy())
    return chosen.from_distances(distances, distances if out is None else out)


def _with_median_gamma(kernel: Kernel, sample: Matrix, distances: Floats) -> Kernel:
    gamma = median_gamma(distances)
    smallest = float(np.finfo(sample.dtype).tiny) ** 0.45
    if (gamma == 1 or gamma > smallest**-2) and 0 < abs(sample).max() < smallest:
        raise ValueError(f"All values are below {smallest:.0e}, too small to square. Rescale them.")
    return kernel._replace(gamma=gamma)


def median_gamma(distances: Floats) -> float:
    """1 / the median of the non-zero entries of a symmetric matrix, which is overwritten."""
    values = distances.reshape(-1)
    n_zeros = int(np.count_nonzero(values == 0))
    if n_zeros == len(values):
        return 1.0
    # Every distance stands twice, so their number is even.
    upper = (len(values) + n_zeros) // 2
    values.partition(upper)
    gamma = 2 / (float(values[upper]) + float(values[:upper].max()))
    return min(gamma, float(np.finfo(values.dtype).max) / 2)


def centred_ridge_system(
    gram: Floats, means: Floats, weights: Floats, scale: float, out: Floats, subset: Integers | None
) -> None:
    """Write the lower triangle of diag(1 / weights) + scale * (doubly centred `gram`) to `out`.

    `means` holds the weighted mean of each row of `gram`. With `subset`, only those rows and
    columns of `gram` are used; without, `out` may be `gram` itself.
    """
    core.centred_ridge_system(gram, subset, contiguous(means), contiguous(weights), scale, out)
