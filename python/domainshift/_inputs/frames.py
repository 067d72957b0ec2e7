"""Columns of pandas and polars frames, by name."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from domainshift._inputs.types import Data


def is_polars(X: Data) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(X, polars.DataFrame | polars.Series)


def is_frame(X: Data) -> bool:
    return isinstance(X, pd.DataFrame) or (is_polars(X) and hasattr(X, "columns"))


def column_names(X: Data) -> list[str] | None:
    """The names of a frame's columns. As in scikit-learn, only text counts as a name."""
    if not is_frame(X):
        return None
    names = list(X.columns)
    return names if all(isinstance(name, str) for name in names) else None


def match_columns(X: Data, wanted: Sequence[str] | None, name: str, reference: str) -> Data:
    """Put a frame's columns in the `wanted` order; data without names is taken by position."""
    found = None if wanted is None else column_names(X)
    if wanted is None or found is None or found == list(wanted):
        return X
    found_set, wanted_set = set(found), set(wanted)
    missing = [column for column in wanted if column not in found_set]
    extra = [column for column in found if column not in wanted_set]
    if not missing and not extra and len(found) == len(wanted) == len(found_set):
        return X[list(wanted)]
    faults = [f"lacks {listing(missing)}"] * bool(missing) + [f"adds {listing(extra)}"] * bool(
        extra
    )
    raise ValueError(
        f"The columns of {name} ({len(found)}) must match those of {reference} ({len(wanted)}) "
        f"by name, but it {' and '.join(faults) or 'repeats a name'}."
    )


def non_numeric_columns(X: Data) -> list[Any]:
    """The columns of a frame that hold text, dates or anything else but numbers."""
    if is_polars(X):
        polars = sys.modules["polars"]
        return [
            name
            for name, dtype in X.schema.items()
            if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null))
        ]
    return [
        X.columns[position]
        for position, dtype in enumerate(X.dtypes)
        if not pd.api.types.is_numeric_dtype(dtype) and not _holds_numbers(X.iloc[:, position])
    ]


def _holds_numbers(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    return pd.api.types.infer_dtype(column.astype(object)) in kinds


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
