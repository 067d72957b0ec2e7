"""Stacking two frames so that each column keeps the type that it has in the first."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from domainshift._inputs.frames import as_pandas, column_names, holds_numbers, is_frame, wrap
from domainshift._inputs.names import listing
from domainshift._inputs.types import Data, Name


def join_frames(first: Data, second: Data, names: tuple[str, str]) -> Data:
    """`second`, a frame or an array with the same columns, below `first` and in its library."""
    if not isinstance(first, pd.DataFrame):
        return _join_foreign(first, second, names)
    second = _as_frame_like(second, first)
    if list(first.dtypes) != list(second.dtypes):
        first, second = _with_common_types(first, second, names)
    return pd.concat([first, second], ignore_index=True)


def _as_frame_like(X: Data, model: Data) -> pd.DataFrame:
    frame = as_pandas(X) if is_frame(X) else pd.DataFrame(X).infer_objects()
    labels = model.columns if isinstance(model, pd.DataFrame) else column_names(model)
    return frame.set_axis(labels, axis=1)


def _with_common_types(
    first: pd.DataFrame, second: pd.DataFrame, names: tuple[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    first, second = first.copy(deep=False), second.copy(deep=False)
    for j, (ours, theirs) in enumerate(zip(first.dtypes, second.dtypes, strict=True)):
        if ours != theirs:
            columns = _common_columns(first.iloc[:, j], second.iloc[:, j], first.columns[j], names)
            for frame, column in zip((first, second), columns, strict=True):
                frame.isetitem(j, column)
    return first, second


def _common_columns(
    first: pd.Series, second: pd.Series, column: Name, names: tuple[str, str]
) -> tuple[pd.Series, pd.Series]:
    """Return both columns in the first's type, widened only as far as the second needs."""
    if first.isna().all() and not second.isna().all():
        return _common_columns(second, first, column, names[::-1])[::-1]
    if isinstance(second.dtype, pd.CategoricalDtype):
        second = second.astype(object).infer_objects()
    if second.isna().all():
        second = pd.Series(None, second.index, dtype=object)
    else:
        second = _of_the_same_kind(first, second, column, names)
    if isinstance(first.dtype, pd.CategoricalDtype):
        levels = pd.Index(second.dropna().unique())
        known = set(first.cat.categories)
        first = first.cat.add_categories([level for level in levels if level not in known])
        codes = {level: code for code, level in enumerate(first.cat.categories)}
        coded = second.astype(object).map(codes).fillna(-1).to_numpy(np.int64)
        return first, pd.Series(pd.Categorical.from_codes(coded, dtype=first.dtype), second.index)
    if not pd.api.types.is_numeric_dtype(first.dtype):
        is_time = first.dtype.kind in "mM" and second.dtype.kind in "mM"  # pandas finds their unit
        return first, second if is_time else second.astype(first.dtype)
    return _common_numbers(first, second)


def _of_the_same_kind(
    first: pd.Series, second: pd.Series, column: Name, names: tuple[str, str]
) -> pd.Series:
    """One stray "?" makes text of a column, and joining would pass that on to the other frame."""
    if first.dtype.kind == "M":
        zone = first.dt.tz
        dates = pd.to_datetime(second, errors="coerce", format="ISO8601", utc=True)
        if not holds_numbers(second) and dates.isna().equals(second.isna()):
            return dates.dt.tz_convert(zone)
        kind, odd, remedy = "dates", second[dates.isna()], "to_datetime"
    elif first.dtype.kind == "m" or holds_numbers(first) == holds_numbers(second):
        return second
    else:
        if not holds_numbers(first):
            second, names = first, names[::-1]
        cells = second.astype(object)
        kind, remedy = "numbers", "to_numeric"
        odd = cells[pd.to_numeric(cells, errors="coerce").isna()]
    raise ValueError(
        f"The column {column!r} holds {kind} in {names[0]}, but values such as "
        f"{listing([*odd.dropna()[:1], *second.dropna()[:1]][:1])} in {names[1]}. Give it one type "
        f"in both, for example with pandas.{remedy}."
    )


def _common_numbers(first: pd.Series, second: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The first's type if the second's values survive it, and otherwise one that holds both."""
    gaps = second.isna().to_numpy()
    known = np.array(second[~gaps].tolist())
    known = known.astype(float) if known.dtype == object else known  # as for decimals
    plain = np.dtype(getattr(first.dtype, "numpy_dtype", first.dtype.type))
    with np.errstate(all="ignore"):
        fits = np.array_equal(known.astype(plain), known)
    dtype = first.dtype if fits else np.result_type(plain, known.dtype)
    if isinstance(dtype, np.dtype) and dtype.kind in "biu" and (gaps.any() or first.hasnans):
        dtype = pd.array(np.zeros(0, dtype)).dtype  # the same type, with room for gaps
    values = pd.Series(known, np.flatnonzero(~gaps)).astype(dtype).reindex(range(len(second)))
    return first.astype(dtype), values.set_axis(second.index)


def _join_foreign(first: Data, second: Data, names: tuple[str, str]) -> Data:
    """Columns whose types differ are settled in pandas, so that one set of rules holds."""
    top = wrap(first)
    bottom = wrap(second) if is_frame(second) else None
    if bottom is not None and bottom.implementation == top.implementation:
        bottom = bottom.rename(dict(zip(bottom.columns, top.columns, strict=True)))
        second = bottom.to_native()
        if bottom.schema == top.schema:
            return nw.concat([top, bottom]).to_native()
        same = {name for name, dtype in top.schema.items() if bottom.schema[name] == dtype}
    else:
        same = set()
    theirs, columns = _as_frame_like(second, first), []
    for ours in top.iter_columns():
        if bottom is not None and ours.name in same:
            columns.append(nw.concat([ours.to_frame(), bottom.select(ours.name)]))
            continue
        pair = _common_columns(as_pandas(ours.to_native()), theirs[ours.name], ours.name, names)
        columns.append(_like(pd.concat(pair, ignore_index=True), ours).to_frame())
    return nw.concat(columns, how="horizontal").to_native()


def _like(values: pd.Series, model: Data) -> Data:
    """A pandas column in the library of a narwhals series, and as a category if that is one."""
    cells = values.astype(object).where(values.notna(), None).tolist()
    series = nw.new_series(model.name, cells, backend=model.implementation)
    if model.dtype == nw.Enum:
        added = [level for level in values.cat.categories if level not in model.dtype.categories]
        return series.cast(nw.Enum([*model.dtype.categories, *added]))
    if values.dtype.kind in "biuf":
        return series.cast(wrap(values).dtype)
    return series.cast(model.dtype) if model.dtype in (nw.Categorical, nw.Datetime) else series
