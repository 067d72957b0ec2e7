"""The leading eigenvectors of a positive semi-definite matrix that is known by its products."""

from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from domainshift._compute.algebra import eigendecompose, multiply
from domainshift._compute.memory import allocate
from domainshift._compute.native import contiguous, core
from domainshift._inputs.types import Floats
from domainshift._inputs.warn import warn

Product = Callable[[Floats], Floats]

_MOST_RESTARTS = 300
# Up to this size, LAPACK finds all eigenvectors as fast as the iterations find the leading ones.
_SMALL = 200


def leading_eigenvectors(
    product: Product, size: int, count: int, tolerance: float, block: int
) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues, descending, and their eigenvectors as rows.

    `product(rows)` is a new array `rows @ matrix`, for `block` rows at a time. Lanczos with thick
    restarts runs until each residual is below `tolerance` times its eigenvalue. A small matrix is
    formed and given to LAPACK instead, and may have fewer than `count` eigenvalues.
    """
    kept = count + max(count // 2, block)
    most = kept + block * max(6, -(-count // block))
    if size <= max(2 * most, _SMALL):
        [(values, vectors)] = eigendecompose([product(np.eye(size))])
        return values[::-1][:count], vectors[::-1][:count]

    basis = allocate((most + block, size), np.float64, "The eigenvectors", "Lower n_components.")
    basis[:block] = np.linalg.qr(np.random.default_rng(0).standard_normal((block, size)).T)[0].T
    projected, filled = np.zeros((most, most)), 0
    for _ in range(_MOST_RESTARTS):
        coupled = 0
        while filled + block <= most:
            newest = slice(filled, filled := filled + block)
            residual = contiguous(product(basis[newest]), np.float64)
            # Older overlaps are the product's rounding, which would keep the errors from falling.
            overlaps = projected[newest, coupled:filled]
            core.lanczos_step(basis[:filled], residual, overlaps, basis[filled : filled + block])
            projected[coupled:filled, newest], coupled = overlaps.T, newest.start
        [(values, rotation)] = eigendecompose([projected[:filled, :filled].copy()])
        values, rotation = values[::-1][:kept], rotation[::-1][:kept]
        coupling = multiply(residual, basis[filled : filled + block].T)
        errors = np.hypot.reduce(rotation[:count, newest] @ coupling, axis=1, initial=0)
        basis[:kept] = multiply(rotation, basis[:filled])
        if (errors <= tolerance * (np.abs(values[:count]) + tolerance * values[0])).all():
            break
        basis[kept : kept + block] = basis[filled : filled + block]
        projected[:] = 0
        projected[:kept, :kept], filled = np.diag(values), kept
    else:
        message = "The components did not converge. Use float64 rows, or other n_components."
        warn(message, ConvergenceWarning)

    # A block finds only as many vectors of one eigenvalue as it is wide.
    if block < count:
        first, last = values[: count - block], values[block - 1 : count - 1]
        is_above_the_rest = last - values[count - 1] > tolerance * values[0]
        if (is_above_the_rest & (first - last <= 10 * tolerance * first)).any():
            return leading_eigenvectors(product, size, count, tolerance, count)
    return values[:count], basis[:count].copy()
