"""Counting, taking and joining rows of any container, without looking at their values."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._inputs.containers import from_tensor, refuse_lazy
from domainshift._inputs.frames import (
    as_pandas,
    column_names,
    is_foreign_series,
    is_frame,
    match_columns,
    wrap,
)
from domainshift._inputs.joined_frames import join_frames
from domainshift._inputs.matrices import require_same_width
from domainshift._inputs.types import Array, Data


def as_rows(X: Data, name: str = "X") -> Data:
    """Return `X` as a container whose rows can be counted and taken."""
    if type(X) is np.ndarray and X.ndim:
        return X
    refuse_lazy(X := from_tensor(X), name)
    if sp.issparse(X):
        return X if X.format == "csr" else X.tocsr()
    if isinstance(X, list | pd.DataFrame | pd.Series):
        return X
    if is_frame(X) or is_foreign_series(X):
        return wrap(X).to_native()
    if hasattr(X, "__array__") and np.asanyarray(X).ndim:
        return np.asanyarray(X)
    if isinstance(X, str | bytes | dict) or not hasattr(X, "__iter__") or hasattr(X, "__array__"):
        raise ValueError(f"{name} must hold rows, such as an array, frame or list; got {X!r:.60}.")
    return list(X)


def count_rows(X: Data) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Data, rows: Array | slice) -> Data:
    """The rows that a mask, indices or a slice picks. A run of an array's rows is not copied."""
    if not isinstance(rows, slice):
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        rows = as_run(rows)
    if isinstance(rows, slice) and rows == slice(0, count_rows(X)):
        return X
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    if isinstance(X, list) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return wrap(X)[rows].to_native() if is_frame(X) or is_foreign_series(X) else X[rows]


def as_run(indices: Array) -> Array | slice:
    """Consecutive indices as a slice, and others as they are."""
    if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
        is_run = (indices[1:] > indices[:-1]).all()
        return slice(int(indices[0]), int(indices[-1]) + 1) if is_run else indices
    return indices


def row_slices(n_rows: int, size: int) -> Iterator[slice]:
    for start in range(0, n_rows, max(size, 1)):
        yield slice(start, min(start + max(size, 1), n_rows))


def join_rows(first: Data, second: Data, names: tuple[str, str] = ("X", "X_target")) -> Data:
    """Stack two sets of rows in a container like the first. Frames are matched by name."""
    second = match_columns(second, column_names(first), names[1], names[0])
    parts = (first, second)
    if not all(map(_is_table, parts)):
        if any(map(_is_table, parts)):
            raise ValueError(f"{names[0]} and {names[1]} must both be tables, or both be texts.")
        if all(isinstance(part, pd.Series) for part in parts):
            return pd.concat(parts, ignore_index=True)
        return [row for part in parts for row in _iterable(part)]
    first, second = (part if hasattr(part, "shape") else np.asarray(part) for part in parts)
    require_same_width(first, second, names)
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if is_frame(first):
        return join_frames(first, second, names)
    if is_frame(second):
        second = as_pandas(second).to_numpy(na_value=np.nan)
    masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
    return (np.ma if masked else np).concatenate([first, second])


def _is_table(X: Data) -> bool:
    if hasattr(X, "shape"):
        return len(X.shape) >= 2
    return bool(X) and isinstance(X[0], Sequence | np.ndarray) and not _holds_words(X)


def _holds_words(X: list[Data]) -> bool:
    """Whether these are texts, or token lists of unequal length, and not a table's rows."""
    return isinstance(X[0], str | bytes) or len({len(row) for row in X}) > 1


def _iterable(X: Data) -> Data:
    return as_pandas(X) if is_foreign_series(X) else X
