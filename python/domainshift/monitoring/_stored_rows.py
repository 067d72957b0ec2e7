"""A copy of a table in plain arrays, whose pickle outlives the version of pandas that wrote it."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._inputs.mixed_tables import to_floats
from domainshift._inputs.types import Array, Data

StoredRows = dict[str, Any]


def store_rows(rows: Data, names: list[Any]) -> StoredRows:
    """`rows` is a pandas frame or a CSR matrix."""
    if sp.issparse(rows):
        arrays = rows.data.copy(), rows.indices.copy(), rows.indptr.copy()
        return {"names": names, "csr": arrays}
    return {"names": names, "columns": [_plain_column(column) for _, column in rows.items()]}


def restore_rows(stored: StoredRows) -> Data:
    if "csr" in stored:
        return sp.csr_array(stored["csr"], (len(stored["csr"][2]) - 1, len(stored["names"])))
    columns = {
        j: pd.Series(values, dtype=values.dtype, copy=False)
        if levels is None
        else pd.Categorical.from_codes(values, levels)
        for j, (values, levels) in enumerate(stored["columns"])
    }
    return with_names(pd.DataFrame(columns, copy=False), stored["names"])


def with_names(frame: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    named = frame.copy(deep=False)
    named.columns = pd.Index(names, dtype=object, tupleize_cols=False)
    return named


def _plain_column(column: pd.Series) -> tuple[Array, Array | None]:
    """The values and None, or the codes and levels of a column that is declared a category."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories.to_numpy(object, copy=True)
        return column.cat.codes.to_numpy(copy=True), levels
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(copy=True), None
    if column.dtype.kind in "biuf":
        return to_floats(column).copy(), None
    if column.dtype.kind == "M":
        instants = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
        return instants.tz_localize(None).to_numpy(copy=True), None
    return column.to_numpy(object, copy=True, na_value=None), None
