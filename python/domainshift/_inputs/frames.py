"""Columns of pandas and polars frames, by name."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from domainshift._inputs.types import Data


def is_polars(X: Data) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(X, polars.DataFrame | polars.Series)


def is_frame(X: Data) -> bool:
    return isinstance(X, pd.DataFrame) or (is_polars(X) and hasattr(X, "columns"))


def column_names(X: Data) -> list[Any] | None:
    """The labels of a frame's columns, if they are text or integers."""
    if not is_frame(X):
        return None
    names = X.columns.tolist() if isinstance(X, pd.DataFrame) else X.columns
    if set(map(type, names)) <= {str, int}:
        return names
    names = [name.item() if isinstance(name, np.generic) else name for name in names]
    return names if set(map(type, names)) <= {str, int} else None


def are_text(names: Iterable[Any]) -> bool:
    return int not in map(type, names)


def column_order(
    found: list[Any] | None, wanted: list[Any] | None, name: str, reference: str
) -> list[int] | None:
    """Where each `wanted` column is among those `found`, or None to take them as they stand.

    Text has to match. Integers may be mere positions, so they count only if both have the same.
    """
    if wanted is None or found is None or found == wanted:
        return None
    position, wanted_set = {column: j for j, column in enumerate(found)}, set(wanted)
    if position.keys() == wanted_set and len(found) == len(wanted) == len(position):
        return [position[column] for column in wanted]
    if not (are_text(found) and are_text(wanted)):
        return None
    differences = {
        "lacks": [column for column in wanted if column not in position],
        "adds": [column for column in found if column not in wanted_set],
    }
    faults = [f"{verb} {listing(columns)}" for verb, columns in differences.items() if columns]
    raise ValueError(
        f"The columns of {name} ({len(found)}) must match those of {reference} ({len(wanted)}) "
        f"by name, but it {' and '.join(faults) or 'repeats a name'}."
    )


def match_columns(X: Data, wanted: list[Any] | None, name: str, reference: str) -> Data:
    """Put a frame's columns in the `wanted` order; data without names is taken by position."""
    order = column_order(None if wanted is None else column_names(X), wanted, name, reference)
    if order is None:
        return X
    return X[:, order] if is_polars(X) else X.iloc[:, order]


def non_numeric_columns(X: Data) -> list[Any]:
    """The columns of a frame that hold text, dates or anything else but numbers."""
    if is_polars(X):
        polars = sys.modules["polars"]
        return [
            name
            for name, dtype in X.schema.items()
            if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null))
        ]
    dtypes = X.dtypes.tolist()
    others = {dtype for dtype in set(dtypes) if not pd.api.types.is_numeric_dtype(dtype)}
    return [
        X.columns[position]
        for position, dtype in enumerate(dtypes if others else ())
        if dtype in others and not _holds_numbers(X.iloc[:, position])
    ]


def _holds_numbers(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    return pd.api.types.infer_dtype(column.astype(object)) in kinds


def refuse_vectors(cells: Any, column: Any) -> None:
    """A vector in each cell is how embeddings are often kept, but is neither a number nor text."""
    first: Any = next((cell for cell in cells if not pd.api.types.is_scalar(cell)), ())
    is_sequence = isinstance(first, list | tuple) or hasattr(first, "__array__")
    if is_sequence and len(first) > 0 and np.asarray(first[0]).dtype.kind in "iuf":
        raise ValueError(
            f"The column {column!r} holds a vector in each row. Give each of its values a column "
            f"instead, for example with numpy.stack(frame[{column!r}])."
        )


def pop_column(X: Data, column: str, name: str) -> tuple[Data, Any]:
    """Return the frame without the column, and the column. The frame itself is unchanged."""
    if not is_frame(X) or column not in X.columns:
        found = f"the columns {listing(X.columns)}" if is_frame(X) else f"a {type(X).__name__}"
        raise ValueError(f"{name} must be a frame with the column {column!r}; got {found}.")
    return (X.drop(column) if is_polars(X) else X.drop(columns=column)), X[column]


def listing(names: Iterable[Any], most: int = 8) -> str:
    """Names for an error message."""
    shown = [repr(name.item() if hasattr(name, "item") else name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
