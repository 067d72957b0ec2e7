"""Gram matrices, stored or multiplied."""

import numpy as np

from domainshift._compute.blocks import check_rows
from domainshift._compute.kernels import MEDIAN_ROWS, make_kernel, median_gram
from domainshift._inputs.containers import from_tensor, is_dask, refuse_lazy_frame
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.matrices import check_matrix, check_pair, to_dense
from domainshift._inputs.parameters import is_option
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
    """Compute the kernel between each row of `X` and each row of `Y`.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, n_features)
        One row for each row of the result.
    Y : array, sparse matrix or frame of shape (m, n_features), default=None
        One row for each column. By default `X`, and then the result is exactly symmetric.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}, default="rbf"
        The kernel, with scikit-learn's formula.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` is 1 / the median non-zero distance among at most 1,000
        rows of `Y`: squared for `rbf`, L1 for `laplacian`. For `polynomial` it is 1 / n_features.
    degree : int, default=3
        The power in the polynomial kernel, `(gamma x.y + coef0) ** degree`.
    coef0 : float, default=1.0
        The constant in the polynomial kernel.
    out : ndarray of shape (n, m), default=None
        Where to write the result: C-contiguous, and of the result's dtype.

    Returns
    -------
    K : ndarray of shape (n, m)
        In float32 if both inputs are, or else in float64.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.gram([[0.0], [1.0]], gamma=1.0).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    X, Y = check_pair(X, X if Y is None else Y)
    if out is not None:
        _check_out(out, X, Y)
    if Y is X and X.shape[0] <= MEDIAN_ROWS and is_option(gamma, "median"):
        unscaled = make_kernel(X, kernel, 1.0, degree, coef0)
        if unscaled.decays:
            return median_gram(unscaled, X, out)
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
    """Compute `gram(X, Y) @ V` without storing the Gram matrix.

    Parameters
    ----------
    X : array, sparse matrix, frame or Dask array of shape (n, n_features)
        One row for each row of the result.
    Y : array, sparse matrix, frame or Dask array of shape (m, n_features), or None
        The rows that are summed over. None stands for `X`.
    V : array of shape (m,) or (m, k)
        The values that go with the rows of `Y`.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}, default="rbf"
        The kernel, with scikit-learn's formula.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` is 1 / the median non-zero distance among at most 1,000
        rows of `Y`: squared for `rbf`, L1 for `laplacian`. For `polynomial` it is 1 / n_features.
    degree : int, default=3
        The power in the polynomial kernel, `(gamma x.y + coef0) ** degree`.
    coef0 : float, default=1.0
        The constant in the polynomial kernel.

    Returns
    -------
    product : ndarray of shape (n,) or (n, k)
        In the dtype of `gram(X, Y)`. A lazy Dask array if `X` is one.

    Examples
    --------
    >>> import domainshift as ds
    >>> ds.gram_dot([[0.0], [1.0]], None, [1.0, 10.0], gamma=1.0).round(3)
    array([ 4.679, 10.368])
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

        product = dask_blocks.gram_dot(chosen.dot, X, Y, V)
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
