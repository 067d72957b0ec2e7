"""Reading frames of any library, and matching their columns by label."""

from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from domainshift._inputs.names import listing, plain_name
from domainshift._inputs.types import Data

# What pandas' `infer_dtype` calls objects that are all numbers.
NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def is_frame(X: Data) -> bool:
    """Whether `X` is a frame in memory: of pandas, polars, pyarrow or another library."""
    if isinstance(X, pd.DataFrame):
        return True
    return hasattr(type(X), "columns") and isinstance(wrap(X), nw.DataFrame)


def is_lazy_frame(X: Data) -> bool:
    may_be_one = hasattr(type(X), "columns") and not isinstance(X, pd.DataFrame)
    return may_be_one and isinstance(wrap(X), nw.LazyFrame)


def is_foreign_series(X: Data) -> bool:
    """Whether `X` is one column of another library than pandas."""
    may_be_one = hasattr(type(X), "is_null") or hasattr(type(X), "isnull")
    return may_be_one and not isinstance(X, pd.Series) and isinstance(wrap(X), nw.Series)


def wrap(X: Data) -> Any:
    """A frame or series behind narwhals' interface; anything else as it is."""
    if type(X).__name__ == "RecordBatch":  # which narwhals reads only as a table
        return nw.from_arrow(X, backend="pyarrow")
    return nw.from_native(X, pass_through=True, allow_series=True)


def as_pandas(X: Data) -> Any:
    """A frame or series of any library as one of pandas, with the same kinds of column."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X
    if isinstance(wrapped := wrap(X), nw.Series):
        return _pandas_column(wrapped)
    return pd.DataFrame({column.name: _pandas_column(column) for column in wrapped.iter_columns()})


def _pandas_column(column: Any) -> pd.Series:
    dtype = column.dtype
    if zone := getattr(dtype, "time_zone", None):
        instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(instants).dt.tz_localize("UTC").dt.tz_convert(zone)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Duration):
        return pd.Series(column.to_numpy())
    if dtype.is_integer() or dtype == nw.Boolean:
        if not column.null_count():
            return pd.Series(column.to_numpy())
        return pd.Series(column.to_list(), dtype="Int64" if dtype.is_integer() else "boolean")
    values = pd.Series(column.to_list(), dtype=object)
    is_category = dtype in (nw.Categorical, nw.Enum) and values.map(pd.api.types.is_scalar).all()
    return values.astype("category") if is_category else values


def column_names(X: Data) -> list[Any] | None:
    """The labels of a frame's columns, whatever their type."""
    if not isinstance(X, pd.DataFrame):
        return wrap(X).columns if is_frame(X) else None
    names = X.columns.tolist()
    return names if set(map(type, names)) <= {str, int} else list(map(plain_name, names))


def has_column(X: Data, column: Any) -> bool:
    return column in (column_names(X) or ())


def get_column(X: Data, column: Any) -> Any:
    return X[column] if isinstance(X, pd.DataFrame) else wrap(X)[column].to_native()


def pop_column(X: Data, column: Any, name: str) -> tuple[Data, Any]:
    """Return the frame without the column, and the column. The frame itself is unchanged."""
    if not has_column(X, column):
        names = column_names(X)
        found = f"a {type(X).__name__}" if names is None else f"the columns {listing(names)}"
        raise ValueError(f"{name} must be a frame with the column {column!r}; got {found}.")
    if isinstance(X, pd.DataFrame):
        return X.drop(columns=[column]), X[column]
    return wrap(X).drop(column).to_native(), get_column(X, column)


def are_text(names: Iterable[Any]) -> bool:
    return set(map(type, names)) <= {str}


def column_order(
    found: list[Any] | None, wanted: list[Any] | None, name: str, reference: str
) -> list[int] | None:
    """Where each `wanted` column is among those `found`, or None to take them as they stand.

    Labels have to match, as they are or as a text file spells them. Integers may be mere positions,
    so they count only if both frames have the same.
    """
    if wanted is None or found is None or found == wanted:
        return None
    for ours, theirs in ((found, wanted), (list(map(str, found)), list(map(str, wanted)))):
        if ours == theirs:
            return None
        position = {column: j for j, column in enumerate(ours)}
        if position.keys() == set(theirs) and len(ours) == len(theirs) == len(position):
            return [position[column] for column in theirs]
    if any(set(map(type, labels)) == {int} for labels in (found, wanted)):
        return None
    spelt_found, spelt_wanted = set(map(str, found)), set(map(str, wanted))
    differences = {
        "lacks": [column for column in wanted if str(column) not in spelt_found],
        "adds": [column for column in found if str(column) not in spelt_wanted],
    }
    faults = [f"{verb} {listing(columns)}" for verb, columns in differences.items() if columns]
    remedy = "To match them by position, pass arrays."
    raise ValueError(
        f"The columns of {name} ({len(found)}) must match those of {reference} ({len(wanted)}) "
        f"by name, but it {' and '.join(faults) or 'repeats a name'}. "
        f"{remedy if len(found) == len(wanted) else 'Pass the same columns.'}"
    )


def match_columns(X: Data, wanted: list[Any] | None, name: str, reference: str) -> Data:
    """Put a frame's columns in the `wanted` order; data without names is taken by position."""
    order = column_order(None if wanted is None else column_names(X), wanted, name, reference)
    if order is None:
        return X
    return X.iloc[:, order] if isinstance(X, pd.DataFrame) else wrap(X)[:, order].to_native()


def non_numeric_columns(X: Data) -> list[Any]:
    """The columns of a frame that hold text, dates or anything else but numbers."""
    if not isinstance(X, pd.DataFrame):
        frame = wrap(X)
        others = [n for n, kind in frame.schema.items() if not kind.is_numeric()]
        return non_numeric_columns(as_pandas(frame.select(others).to_native())) if others else []
    dtypes = X.dtypes.tolist()
    odd = {dtype for dtype in set(dtypes) if not pd.api.types.is_numeric_dtype(dtype)}
    return [
        X.columns[position]
        for position, dtype in enumerate(dtypes if odd else ())
        if dtype in odd and not holds_numbers(X.iloc[:, position])
    ]


def holds_numbers(column: pd.Series) -> bool:
    """Whether all values that are not missing are numbers or Booleans."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return True
    known = column.dropna().astype(object)
    inferred = pd.api.types.infer_dtype(known)
    if not inferred.startswith("mixed") or inferred in NUMBERS:
        return inferred in NUMBERS
    return all(isinstance(value, int | float | np.number | np.bool_) for value in known)


def refuse_vectors(cells: Any, column: Any) -> None:
    """A vector in each cell is how embeddings are often kept, but is neither a number nor text."""
    first: Any = next((cell for cell in cells if not pd.api.types.is_scalar(cell)), ())
    is_sequence = isinstance(first, list | tuple) or hasattr(first, "__array__")
    if is_sequence and len(first) > 0 and np.asarray(first[0]).dtype.kind in "iuf":
        raise ValueError(
            f"The column {column!r} holds a vector in each row. Give each of its values a column "
            f"instead, for example with numpy.stack(frame[{column!r}])."
        )


def require_same_order(**arguments: Any) -> None:
    """Refuse pandas arguments whose indexes show that they hold the same rows in another order."""
    indexed = [
        (name, value.index)
        for name, value in arguments.items()
        if isinstance(value, pd.DataFrame | pd.Series)
    ]
    for position, (name, index) in enumerate(indexed):
        for other_name, other in indexed[:position]:
            if _is_reordered(index, other):
                raise ValueError(
                    f"{name} has the same index as {other_name}, but in another order, and rows "
                    f"are paired by position. Pass {name}.loc[{other_name}.index] to pair them by "
                    f"index, or {name}.to_numpy() if the positions are right."
                )


def _is_reordered(index: pd.Index, other: pd.Index) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    return index.is_unique and other.is_unique and bool(index.isin(other).all())
