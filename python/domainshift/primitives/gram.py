"""Gram matrices, stored or multiplied."""

import numpy as np

from domainshift._compute.blocks import check_rows
from domainshift._compute.kernels import make_kernel
from domainshift._inputs.containers import from_tensor, is_dask, refuse_lazy_frame
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.matrices import check_matrix, check_pair, to_dense
from domainshift._inputs.types import Data, Floats, Matrix


def gram(
    X: Data,
    Y: Data = None,
    *,
    kernel: str = "rbf",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
    out: Floats | None = None,
) -> Floats:
    """The kernel between each row of `X` and each row of `Y`.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
    Y : array, sparse matrix or frame of shape (m, d), optional
        By default `X`, and then the result is exactly symmetric.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}
        With scikit-learn's formulas.
    gamma : float or "median"
        `"median"` is 1 / the median non-zero distance among at most 1,000 rows of `Y`: squared
        for `rbf`, L1 for `laplacian`. For `polynomial` it means 1 / d.
    degree : int
        The power in the polynomial kernel, `(gamma x.y + coef0) ** degree`.
    coef0 : float
        Its constant.
    out : ndarray of shape (n, m), optional
        Where to write the result: C-contiguous, and of the result's dtype.

    Returns
    -------
    ndarray of shape (n, m)
        float32 if both inputs are, or else float64.
    """
    X, Y = check_pair(X, X if Y is None else Y)
    if out is not None:
        _check_out(out, X, Y)
    return make_kernel(Y, kernel, gamma, degree, coef0).matrix(X, Y, out=out)


def gram_dot(
    X: Data,
    Y: Data,
    V: Data,
    *,
    kernel: str = "rbf",
    gamma: float | str = "median",
    degree: int = 3,
    coef0: float = 1.0,
) -> Floats:
    """`gram(X, Y) @ V`, without storing the Gram matrix.

    Parameters
    ----------
    X : array, sparse matrix, frame or Dask array of shape (n, d)
    Y : array, sparse matrix, frame or Dask array of shape (m, d), or None for `X`
    V : array of shape (m,) or (m, k)
    kernel, gamma, degree, coef0
        As in `gram`.

    Returns
    -------
    ndarray of shape (n,) or (n, k)
        In the dtype of `gram(X, Y)`. A lazy Dask array if `X` is one.
    """
    Y = X if Y is None else Y
    refuse_lazy_frame(V := from_tensor(V), "V")
    require_same_order(Y=Y, V=V)
    if is_vector := np.ndim(V) == 1:
        V = (V if is_dask(V) else np.asanyarray(V))[:, None]
    if in_chunks := is_dask(X) or is_dask(Y):
        X, Y = check_rows(X), check_rows(Y, "Y")
        V = check_rows(V, "V") if is_dask(Y) else check_matrix(V, "V")
    else:
        (X, Y), V = check_pair(X, Y), check_matrix(V, "V")
    if V.shape[0] != Y.shape[0]:
        raise ValueError(f"V has {V.shape[0]} rows, but Y has {Y.shape[0]}; give one for each.")
    chosen = make_kernel(Y, kernel, gamma, degree, coef0)
    if in_chunks:
        from domainshift._compute import dask_blocks

        product = dask_blocks.gram_dot(chosen, X, Y, V)
    else:
        product = chosen.dot(X, Y, to_dense(V))
    return product[:, 0] if is_vector else product


def _check_out(out: Floats, X: Matrix, Y: Matrix) -> None:
    shape = (X.shape[0], Y.shape[0])
    if not (isinstance(out, np.ndarray) and out.shape == shape and out.dtype == X.dtype):
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise ValueError(f"out must be a {X.dtype} array of shape {shape}; got {found}.")
    if not (out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be C-contiguous and writeable; make it with numpy.empty.")
    inputs = (rows if isinstance(rows, np.ndarray) else rows.data for rows in (X, Y))
    if any(np.may_share_memory(out, values) for values in inputs):
        raise ValueError("out shares memory with X or Y; pass a separate array.")
