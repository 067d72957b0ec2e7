"""Products, factorisations and row maps on the kernels' threads.

Prefer these to NumPy's `@` and SciPy's solvers for anything large: they obey the same thread
limits as the other kernels, stop on Ctrl-C, and leave no BLAS threads spinning.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.types import Floats, Integers, Matrix

NotPositiveDefinite = core.NotPositiveDefinite
IN_BATCHES = "Pass the rows in batches."
# Above the first size our eigensolver is faster for one matrix, since it shares the kernels'
# threads. Several are faster in LAPACK, side by side, up to the second size.
_LAPACK_ALONE, _LAPACK_SIDE_BY_SIDE = 200, 600


def for_blas(a: Floats) -> Floats:
    """The matrix with contiguous rows or columns, copied only if it has neither."""
    small, large = sorted(a.strides)
    if (
        a.flags.aligned
        and small == a.itemsize
        and large >= a.itemsize * a.shape[a.strides[1] == small]
    ):
        return a
    return contiguous(a)


def multiply(a: Floats, b: Floats) -> Floats:
    """`a @ b` for dense matrices, in the dtype of `a`."""
    out = allocate((a.shape[0], b.shape[1]), a.dtype, "A matrix product", IN_BATCHES)
    core.multiply(for_blas(a), for_blas(b.astype(a.dtype, copy=False)), out)
    return out


def outer_product(a: Floats) -> Floats:
    """`a @ a.T` for a dense matrix."""
    out = allocate((len(a), len(a)), a.dtype, "A matrix product", "Use fewer rows.")
    core.outer_product(for_blas(a), out)
    return out


def cholesky(a: Floats) -> Floats:
    """Overwrite the lower triangle of `a` with its Cholesky factor, and return `a`."""
    core.cholesky(a)
    return a


@contextmanager
def refusing_singular(message: str) -> Iterator[None]:
    """Turn a failed factorisation into a `ValueError` that names the user's argument."""
    try:
        yield
    except NotPositiveDefinite:
        raise ValueError(message) from None


def pivoted_cholesky(a: Floats, rounding: float) -> tuple[Floats, Integers]:
    """A lower-trapezoidal `L` and an order of the rows in which `a` is `L @ L.T`. Overwrites `a`.

    `L` has a column for each independent row: one with more than `rounding` times the largest
    diagonal entry left after the rows before it.
    """
    order = np.empty(len(a), np.int64)
    rank = core.pivoted_cholesky(a, rounding * float(a.diagonal().max()), order)
    return a[:, :rank], order


def solve_triangular(factor: Floats, b: Floats, *, transposed: bool = False) -> Floats:
    """Solve with the lower triangle of `factor`, or with its transpose."""
    solution = np.array(b, dtype=factor.dtype, order="C")
    core.solve_triangular(factor, transposed, solution.reshape(len(b), -1))
    return solution


def solve_cholesky(factor: Floats, b: Floats) -> Floats:
    """Solve `a x = b`, given `cholesky(a)`."""
    solution = solve_triangular(factor, b)
    core.solve_triangular(factor, True, solution.reshape(len(b), -1))
    return solution


def eigendecompose(matrices: Sequence[Floats]) -> list[tuple[Floats, Floats]]:
    """Ascending eigenvalues, and eigenvectors as rows, in float64. Overwrites float64 input."""
    vectors = [contiguous(matrix, np.float64) for matrix in matrices]
    side = max(map(len, matrices), default=0)
    require_memory(16 * side**2, f"Decomposing a {side:,} x {side:,} matrix", "Use fewer features.")
    values = [np.empty(len(matrix)) for matrix in matrices]
    # Side by side, a matrix that is most of the work would leave the other threads idle.
    works = [len(matrix) ** 3 for matrix in matrices if len(matrix) > _LAPACK_ALONE]
    are_several = 4 * side**3 <= 3 * sum(works)
    core.eigendecompose(vectors, values, _LAPACK_SIDE_BY_SIDE if are_several else _LAPACK_ALONE)
    return list(zip(values, vectors, strict=True))


def leading_signs(vectors: Floats, share: float) -> Floats:
    """The sign of each row's first entry that is at least `share` of its largest in size.

    Multiplying by these fixes the signs of eigenvectors, which are otherwise arbitrary.
    """
    sizes = np.abs(vectors)
    first = np.argmax(sizes >= share * sizes.max(axis=1, keepdims=True), axis=1)
    return np.where(vectors[np.arange(len(vectors)), first] < 0, -1.0, 1.0)


def affine(
    X: Matrix,
    matrix: Floats,
    *,
    centre: Floats | None = None,
    offset: Floats | None = None,
    apply_tanh: bool = False,
    out: Floats | None = None,
    rows: Integers | None = None,
) -> Floats:
    """`(X - centre) @ matrix + offset` in the dtype of `X`, and then tanh if `apply_tanh`.

    With `rows`, only those are read, and only those of `out` are written.
    """
    if out is None:
        out = allocate((X.shape[0], matrix.shape[1]), X.dtype, "The output", IN_BATCHES)
    weights = contiguous(matrix, X.dtype)
    core.affine(native(X), rows, _float64(centre), weights, _float64(offset), apply_tanh, out)
    return out


def copy_dense(X: Matrix, out: Floats, rows: Integers | None = None) -> None:
    """`out[rows] = X[rows]`, for all rows by default."""
    core.copy_dense(native(X), rows, out)


def rescale(
    X: Matrix, centres: Floats, scales: Floats | None = None, groups: Integers | None = None
) -> Floats:
    """`(X - centres) * scales`, dense. With `groups`, both have one row per group."""
    centres = np.atleast_2d(contiguous(centres, np.float64))
    scales = np.ones_like(centres) if scales is None else contiguous(scales, np.float64)
    out = allocate(X.shape, X.dtype, "The dense output", IN_BATCHES)
    core.rescale(native(X), groups, centres, np.atleast_2d(scales), out)
    return out


def summarise_softmax(logits: Floats, out: Floats, *, deviations: bool = False) -> None:
    """Write the mean of each class's probability over some models, or its standard deviation.

    `logits` has the shape (rows, classes, models), and may leave out a first class that is 0.
    """
    core.summarise_softmax(logits.reshape(len(logits), -1), logits.shape[2], deviations, out)


def _float64(vector: Floats | None) -> Floats | None:
    return None if vector is None else contiguous(vector, np.float64)
