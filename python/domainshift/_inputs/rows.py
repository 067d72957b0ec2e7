"""Counting, taking and joining rows of any container, without looking at their values."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._inputs.frames import (
    column_names,
    is_frame,
    is_polars,
    listing,
    match_columns,
    non_numeric_columns,
)
from domainshift._inputs.matrices import refuse_lazy, require_same_width
from domainshift._inputs.types import Array, Data


def as_rows(X: Data, name: str = "X") -> Data:
    """Return `X` as a container whose rows can be counted and taken."""
    refuse_lazy(X, name)
    if sp.issparse(X):
        return X if X.format == "csr" else X.tocsr()
    if isinstance(X, list) or is_polars(X) or isinstance(X, pd.DataFrame | pd.Series):
        return X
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
    return X[rows]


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
        return [*first, *second]
    first, second = (part if hasattr(part, "shape") else np.asarray(part) for part in parts)
    require_same_width(first, second, names)
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if is_frame(first):
        _require_same_kinds(first, second, names)
        return _join_frames(first, second)
    masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
    return (np.ma if masked else np).concatenate([first, second])


def _is_table(X: Data) -> bool:
    if hasattr(X, "shape"):
        return len(X.shape) >= 2
    return bool(X) and isinstance(X[0], Sequence | np.ndarray) and not _holds_words(X)


def _holds_words(X: list[Data]) -> bool:
    """Whether these are texts, or token lists of unequal length, and not a table's rows."""
    return isinstance(X[0], str | bytes) or len({len(row) for row in X}) > 1


def _require_same_kinds(first: Data, second: Data, names: tuple[str, str]) -> None:
    """One stray "?" makes text of a column, and joining would pass that on to the other frame."""
    if not is_frame(second) or list(first.dtypes) == list(second.dtypes):
        return
    for one, other, (numeric, text) in ((first, second, names), (second, first, names[::-1])):
        numbers = set(one.columns) - set(non_numeric_columns(one))
        for column in filter(numbers.__contains__, non_numeric_columns(other)):
            if not any(pd.isna(frame[column].to_numpy()).all() for frame in (one, other)):
                cells = pd.Series(other[column].to_numpy(), dtype=object).dropna()
                odd = cells[pd.to_numeric(cells, errors="coerce").isna()]
                raise ValueError(
                    f"The column {column!r} holds numbers in {numeric}, but values such as "
                    f"{listing([*odd, *cells][:1])} in {text}. Give it one type in both, for "
                    "example with pandas.to_numeric."
                )


def _join_frames(first: Data, second: Data) -> Data:
    if is_polars(first):
        import polars

        if not is_polars(second):
            columns = (
                [second.iloc[:, j].tolist() for j in range(first.width)]
                if is_frame(second)
                else list(second.T)
            )
            second = polars.DataFrame(dict(zip(first.columns, columns, strict=True)))
        return polars.concat([first, second], how="vertical_relaxed")
    second = pd.DataFrame(second.to_dict(as_series=False) if is_polars(second) else second)
    return pd.concat([first, second.set_axis(first.columns, axis=1)], ignore_index=True)
