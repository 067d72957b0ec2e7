"""ComBat's input: numbers that may be missing, beside kept columns that may hold text.

The values are not checked here. The kernels notice NaN and infinity in the pass that they make.
"""

from typing import NamedTuple, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from domainshift._compute.blocks import check_rows
from domainshift._inputs.containers import is_dask
from domainshift._inputs.frames import as_pandas, column_names, holds_numbers, is_frame, wrap
from domainshift._inputs.matrices import check_matrix, to_dense, to_matrix
from domainshift._inputs.types import Data, Floats, Matrix


class Table(NamedTuple):
    """Rows as they were `given`, and as a `matrix` with zeros in place of the columns of `text`."""

    given: Data
    matrix: Matrix
    text: dict[int, pd.Series]
    name: str

    def with_values(self, values: Floats, kept: list[int]) -> Data:
        """The new values; with text, in a container like the given and with `kept` as they came."""
        if not self.text:
            return values
        if isinstance(self.given, pd.DataFrame):
            values = pd.DataFrame(values, self.given.index, self.given.columns, copy=False)
            return _with_columns(values, {j: self.given.iloc[:, j].array.copy() for j in kept})
        if is_frame(self.given):
            frame = wrap(self.given)
            new = nw.from_numpy(values, frame.columns, backend=frame.implementation)
            return new.with_columns(frame[:, j] for j in kept).to_native()
        return _with_columns(values.astype(object), {j: self.given[:, j] for j in kept})

    def refuse_extreme_values(self) -> NoReturn:
        """Name the place of a value that is infinite, or too large to square."""
        values = to_dense(self.matrix)
        filled = np.where(np.isnan(values), 0, values)
        check_matrix(pd.DataFrame(filled, columns=column_names(self.given)), self.name)
        raise ValueError(f"{self.name} holds values too large to add up their squares.")


def as_table(X: Data) -> Data:
    """A frame, array, sparse matrix or Dask array that has rows and columns."""
    if is_dask(X):
        return check_rows(X)
    table = X if is_frame(X) or isinstance(X, np.ndarray) else to_matrix(X, "X")
    if len(table.shape) != 2 or 0 in table.shape:
        check_matrix(np.empty(table.shape))  # which words the refusal
    return table


def holds_categories(X: Data, column: int) -> bool:
    """Whether a column has a type for categories, or holds text. Dates are neither."""
    if (values := _typed_column(X, column)) is None:
        return False
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    return is_category or (values.dtype.kind in "OUT" and not holds_numbers(values))


def read_table(X: Data, categorical: list[int], name: str) -> Table:
    columns = {j: _typed_column(X, j) for j in categorical}
    text = {j: c for j, c in columns.items() if c is not None and not holds_numbers(c)}
    numbers = X
    if text and isinstance(X, pd.DataFrame | np.ndarray):
        copied = X.copy(deep=False) if isinstance(X, pd.DataFrame) else X.copy()
        # Booleans, since they leave float32 columns their precision.
        numbers = _with_columns(copied, dict.fromkeys(text, np.zeros(len(X), bool)))
    elif text:
        frame = wrap(X)
        zeros = {frame.columns[j]: nw.lit(0, nw.Int8) for j in text}
        numbers = frame.with_columns(**zeros).to_native()
    return Table(X, to_matrix(numbers, name), text, name)


def _typed_column(X: Data, column: int) -> pd.Series | None:
    """A column in its own type, or None if the container holds nothing but numbers."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, column]
    if is_frame(X):
        return as_pandas(wrap(X)[:, column].to_native())
    return pd.Series(X[:, column]) if isinstance(X, np.ndarray) and X.dtype == object else None


def _with_columns(X: Data, columns: dict[int, Data]) -> Data:
    """Overwrite columns of an array or a pandas frame."""
    for position, values in columns.items():
        if isinstance(X, pd.DataFrame):
            X.isetitem(position, values)
        else:
            X[:, position] = values
    return X
