"""Checks that turn a user's `X` into a matrix that the kernels can read."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.containers import from_tensor, refuse_lazy
from domainshift._inputs.domains import check_beside_rows
from domainshift._inputs.frames import (
    are_text,
    as_pandas,
    column_names,
    get_column,
    is_frame,
    match_columns,
    non_numeric_columns,
    refuse_vectors,
    require_same_order,
    wrap,
)
from domainshift._inputs.names import listing, name_array
from domainshift._inputs.types import Array, Column, Data, Floats, Matrix

FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
# Larger values leave no room to add up their squares.
LARGEST = {4: 1e16, 8: 1e150}
_SERIAL_DOT = 8192


def check_matrix(X: Data, name: str = "X", *, min_rows: int = 1) -> Matrix:
    """Return `X` as a finite float matrix, dense or CSR, without a copy where it is one already."""
    matrix = X if is_float_array(X) else to_matrix(X, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must have rows and columns; got shape {matrix.shape}. Reshape your data with "
            "reshape(-1, 1) if it is one feature, or reshape(1, -1) if it is one row."
        )
    n_rows, n_columns = matrix.shape
    if n_rows < min_rows or n_columns == 0:
        found = f"{n_rows} sample(s)" if n_rows < min_rows else "0 feature(s)"
        raise ValueError(
            f"{name} has {found} (shape={matrix.shape}) while a minimum of "
            f"{min_rows if n_rows < min_rows else 1} is required."
        )
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data[None]
    if not math.sqrt(_sum_of_squares(values)) < LARGEST[values.itemsize]:
        _refuse_extreme_values(matrix, name, column_names(X))
    return matrix


def _sum_of_squares(values: Floats) -> float:
    """One pass with no temporary, in dot products that are too short to wake BLAS's threads."""
    if not values.flags.forc:
        return float(np.einsum("ij,ij->", values, values))
    flat = values.ravel("K")
    n_odd = len(flat) % _SERIAL_DOT
    total = float(np.vdot(flat[:n_odd], flat[:n_odd]))
    if n_odd == len(flat):
        return total
    runs = flat[n_odd:].reshape(-1, _SERIAL_DOT)
    with np.errstate(all="ignore"):
        return total + float(np.vecdot(runs, runs).sum())


def is_float_array(X: Data) -> bool:
    return type(X) is np.ndarray and X.dtype in FLOAT_TYPES and X.flags.aligned


def check_pair(
    X: Data, Y: Data, names: tuple[str, str] = ("X", "Y"), *, min_rows: int = 1
) -> tuple[Matrix, Matrix]:
    """Check two sets of rows with the same columns, and give them one dtype."""
    first = check_matrix(X, names[0], min_rows=min_rows)
    if Y is X:
        return first, first
    if type(Y) is not np.ndarray:
        Y = match_columns(Y, column_names(X), names[1], names[0])
    second = check_matrix(Y, names[1], min_rows=min_rows)
    require_same_width(first, second, names)
    return with_common_dtype(first, second)


def require_same_width(first: Data, second: Data, names: tuple[str, str]) -> None:
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"{names[0]} has {first.shape[1]} features, but {names[1]} has {second.shape[1]}; "
            "give both the same columns."
        )


def with_common_dtype(first: Matrix, second: Matrix) -> tuple[Matrix, Matrix]:
    if first.dtype == second.dtype:
        return first, second
    return first.astype(np.float64, copy=False), second.astype(np.float64, copy=False)


def check_fit_matrix(
    estimator: Any, X: Data, domains: Column = None, *, y: Column = None, min_rows: int = 1
) -> Matrix:
    """Check the rows given to `fit`, and record their columns on the estimator."""
    check_beside_rows(X, y, domains)
    matrix = check_matrix(X, min_rows=min_rows)
    record_columns(estimator, matrix.shape[1], column_names(X))
    return matrix


def record_columns(estimator: Any, n_features: int, names: list[Any] | None) -> None:
    """scikit-learn's `feature_names_in_` may hold only text, so other labels are kept apart."""
    estimator.n_features_in_ = n_features
    for attribute in ("feature_names_in_", "column_labels_"):
        vars(estimator).pop(attribute, None)
    if names is not None:
        attribute = "feature_names_in_" if are_text(names) else "column_labels_"
        setattr(estimator, attribute, name_array(names))


def match_fitted_columns(estimator: Any, X: Data, name: str = "X") -> Data:
    """Put a frame's columns in the order of `record_columns`."""
    names = getattr(estimator, "feature_names_in_", getattr(estimator, "column_labels_", None))
    return X if names is None else match_columns(X, names.tolist(), name, "the fitted data")


def check_new_matrix(estimator: Any, X: Data, name: str = "X", *, domains: Column = None) -> Matrix:
    """Check rows for a fitted estimator: the same columns as in `fit`, in that order."""
    if isinstance(domains, pd.Series):
        require_same_order(X=X, domains=domains)
    if not hasattr(estimator, "n_features_in_"):
        check_is_fitted(estimator, "n_features_in_")
    matrix = check_matrix(match_fitted_columns(estimator, X, name), name)
    require_fitted_width(estimator, matrix.shape[1], name)
    return matrix


def require_fitted_width(estimator: Any, n_features: int, name: str = "X") -> None:
    if n_features != estimator.n_features_in_:
        raise ValueError(
            f"{name} has {n_features} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def to_dense(X: Matrix) -> Floats:
    return X.toarray() if sp.issparse(X) else X


def to_matrix(X: Data, name: str) -> Matrix:
    refuse_lazy(X := from_tensor(X), name)
    if sp.issparse(X):
        return _canonical_csr(X, name) if X.ndim == 2 else X
    if X is None or isinstance(X, str):
        raise ValueError(f"{name} must be an array, a sparse matrix or a frame; got {X!r:.60}.")
    if is_frame(X):
        return _frame_values(X, name)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float_type(X.dtype)), np.nan)
    try:
        array = np.asarray(X)
        if array.dtype.kind in "mMV":
            raise ValueError(f"its dtype is {array.dtype}")
        if array.dtype == object:
            array = np.where(pd.isna(array), np.nan, array)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        return np.require(array, float_type(array.dtype), "A")
    except ValueError as error:
        raise ValueError(
            f"{name} must be a table of numbers ({error!s:.120}). Encode text first, for example "
            "with a vectoriser or a one-hot encoder in the pipeline."
        ) from error


def float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    return np.float32 if dtype.kind == "f" and dtype.itemsize == 4 else np.float64


def _frame_values(X: Data, name: str) -> Matrix:
    if columns := non_numeric_columns(X):
        refuse_vectors(as_pandas(get_column(X, columns[0])), columns[0])
        raise ValueError(
            f"{name} has columns that are not numbers: {listing(columns)}. Encode or drop them, "
            "or name the one that holds the domains with domain_column."
        )
    if 0 in X.shape:
        return np.empty(X.shape)
    if not isinstance(X, pd.DataFrame):
        frame = wrap(X)
        if all(dtype.is_numeric() for dtype in frame.schema.values()):
            return to_matrix(frame.to_numpy(), name)
        X = as_pandas(X)
    dtypes = set(X.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return to_matrix(X.to_numpy(float_type(np.result_type(*dtypes))), name)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return to_matrix(X.sparse.to_coo(), name)
    if any(pd.api.types.is_object_dtype(dtype) for dtype in dtypes):
        return to_matrix(X.to_numpy(), name)
    is_single = all(getattr(dtype, "numpy_dtype", dtype) == np.float32 for dtype in dtypes)
    return X.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)


def _canonical_csr(X: Any, name: str) -> sp.csr_array:
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if X.shape[1] >= 2**31:
        raise ValueError(f"{name} has {X.shape[1]} columns; the limit is {2**31 - 1}.")
    try:
        if X.format in ("csr", "csc"):
            # A new object on the same arrays, because the check may rebind them.
            kind = sp.csr_array if X.format == "csr" else sp.csc_array
            X = kind((X.data, X.indices, X.indptr), shape=X.shape)
            X.check_format(full_check=True)
            if (X.indptr[1:] < X.indptr[:-1]).any():  # SciPy lets this pass in an empty matrix
                raise ValueError("indptr must not decrease")
        matrix = sp.csr_array(X)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    # Not astype, which would sort the caller's indices in place.
    matrix.data = np.require(matrix.data, float_type(matrix.dtype), ["A", "C"])
    if matrix.nnz < 2**31:  # once here, and not in each kernel's call
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def refuse_kernel_overflow(values: Floats | float) -> None:
    """Rows that can be squared may still be too large for a polynomial kernel."""
    if not np.isfinite(values).all():
        raise ValueError("The kernel overflows. Lower gamma or degree, or standardise X.")


def _refuse_extreme_values(matrix: Matrix, name: str, names: list[Any] | None) -> None:
    values: Array = matrix if isinstance(matrix, np.ndarray) else matrix.data
    largest = LARGEST[values.itemsize]
    if -largest < values.min() and values.max() < largest:
        return
    position = np.unravel_index(np.argmin(np.abs(values) < largest), values.shape)
    value = values[position]
    if values.ndim == 1:
        row = np.searchsorted(matrix.indptr, position[0], side="right") - 1
        position = (row, matrix.indices[position[0]])
    place = f"row {position[0]}, column {repr(names[position[1]]) if names else position[1]}"
    if np.isnan(value):
        raise ValueError(
            f"{name} contains NaN, first in {place}. Drop or impute missing values, for example "
            "with SimpleImputer in the pipeline."
        )
    found = "infinity" if np.isinf(value) else f"{value:g}, too large to square in {values.dtype},"
    raise ValueError(f"{name} contains {found} in {place}. Rescale or replace such values.")
