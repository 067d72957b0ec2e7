"""Source and target tables as they come: with gaps, categories, dates, text and identifiers."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from domainshift._inputs.frames import (
    as_pandas,
    column_names,
    holds_numbers,
    is_foreign_series,
    is_frame,
    match_columns,
    refuse_vectors,
)
from domainshift._inputs.identifiers import (
    MANY,
    counts_rows,
    holds_codes,
    names_rows,
    names_subjects,
)
from domainshift._inputs.matrices import require_same_width
from domainshift._inputs.rounding import to_common_precision
from domainshift._inputs.rows import as_rows
from domainshift._inputs.types import Array, Data, Floats, Integers, Name

_MOST_LEVELS, _MOST_WORDS = 50, 1000
RARE = "is a rare value"
# Why a column is left out. Users read these, and other modules act on them.
IDENTIFIER, CONSTANT, ALL_MISSING = "identifier", "constant", "all missing"
DISJOINT_DATES = "dates that do not overlap"
_TRUTHS = {"true": "1", "false": "0"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:|$)")


class Feature(NamedTuple):
    """One column, with the source's rows first.

    A `"number"` or `"date"` has floats, with NaN where it is missing and dates in seconds. A
    `"category"` or `"text"` has a sparse 0/1 matrix, with one column for each of its `events`.
    """

    name: Name
    kind: str
    values: Any
    events: tuple[str, ...] = ()
    # One of the texts, if any, that stand among the numbers and count as missing.
    stray: str | None = None
    # For a category or text, a hash of each row's value.
    keys: Array | None = None


class Table(NamedTuple):
    """The columns that can be compared, and for each of the others the reason."""

    features: list[Feature]
    left_out: dict[Name, str]
    # For each column that names subjects with several rows, the code of each row's subject.
    subjects: dict[Name, Integers]


def read_table(X_source: Data, X_target: Data) -> Table:
    X_target = match_columns(X_target, column_names(X_source), "X_target", "X_source")
    source, target = as_frame(X_source, "X_source"), as_frame(X_target, "X_target")
    require_same_width(source, target, ("X_source", "X_target"))
    names = source.columns if is_frame(X_source) or not is_frame(X_target) else target.columns
    table = Table([], {}, {})
    for name, (_, first), (_, second) in zip(names, source.items(), target.items(), strict=True):
        feature = _read_column(name, first, second)
        if reason := _reason_to_leave_out(feature, len(source)):
            table.left_out[name] = reason
            if feature.kind == "subject":
                table.subjects[name] = feature.values
        else:
            table.features.append(feature)
    return table


def as_frame(X: Data, name: str) -> pd.DataFrame:
    X = as_rows(X, name)
    if is_frame(X) or is_foreign_series(X):
        return pd.DataFrame(as_pandas(X), copy=False)
    if getattr(X, "ndim", 2) > 2:
        raise ValueError(f"{name} must have rows and columns; got shape {X.shape}.")
    if isinstance(X, list) and isinstance(X[0], str):
        return pd.DataFrame({"text": X})
    if isinstance(X, list) and hasattr(X[0], "__array__"):
        X = np.asarray(X)
    return pd.DataFrame(X, copy=False)


def _read_column(name: Name, first: pd.Series, second: pd.Series) -> Feature:
    parts, n_source = (first, second), len(first)
    if all(part.dtype.kind == "M" for part in parts):
        return Feature(name, "date", np.concatenate([to_seconds(part) for part in parts]))
    is_declared = any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts)
    are_numbers = [not _starts_with_text(part) and holds_numbers(part) for part in parts]
    if all(are_numbers):
        stored = [to_floats(part) for part in parts]
        values = np.concatenate(to_common_precision(*stored))
        is_whole = holds_codes(name) and np.array_equal(values, np.rint(values), equal_nan=True)
        if not (is_declared or is_whole):
            is_single = all(part.dtype == np.float32 for part in stored)
            return Feature(name, "number", values.astype(np.float32) if is_single else values)
        codes, levels = pd.factorize(values)
        return _read_levels(name, [f"{level:.15g}" for level in levels], codes, n_source)
    objects = np.concatenate([part.astype(object).to_numpy() for part in parts])
    if (inferred := pd.api.types.infer_dtype(objects)) != "string":  # which needs no second look
        known = ~pd.isna(objects)
        inferred = pd.api.types.infer_dtype(objects[known])
    if inferred in ("mixed", "mixed-integer", "unknown-array"):  # which may have no hash
        refuse_vectors(objects, name)
        objects[known] = [str(value) for value in objects[known]]
    codes, levels = pd.factorize(objects)
    if (blank := np.array([isinstance(v, str) and not v.strip() for v in levels])).any():
        codes, levels = pd.factorize(np.append(np.where(blank, np.nan, levels), np.nan)[codes])
    if any(are_numbers) and inferred != "string":
        spelt = [spelt_plainly(str(level)) for level in levels]
        merged, levels = pd.factorize(np.array(spelt, object))
        codes = np.append(merged, -1)[codes]
    if not (is_declared or holds_codes(name)):
        kind, numbers = _as_numbers(levels, inferred, codes)
        if numbers is not None:
            stray = next((str(level) for level in levels[np.isnan(numbers)]), None)
            values = np.append(numbers, np.nan)[codes]
            if kind == "number":
                values = np.concatenate(to_common_precision(*np.split(values, [n_source])))
            return Feature(name, kind, values, stray=stray)
    return _read_levels(name, [str(level) for level in levels], codes, n_source)


def spelt_plainly(text: str) -> str:
    """Return a value's text whatever type it was stored in: "True" and "1.0" are both "1"."""
    return _TRUTHS.get(text.lower(), text.removesuffix(".0"))


def _starts_with_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and len(column) > 0 and isinstance(column.iloc[0], str)


def to_floats(column: pd.Series) -> Floats:
    """Return the column as floats, in the precision that it is stored in."""
    stored = getattr(column.dtype, "numpy_dtype", column.dtype)
    if stored.kind not in "biuf":
        return column.astype(object).where(column.notna(), np.nan).to_numpy(np.float64)
    is_float = isinstance(stored, np.dtype) and stored.kind == "f"
    return column.to_numpy(stored if is_float else np.float64, na_value=np.nan)


def to_seconds(dates: Any) -> Floats:
    stamps = pd.DatetimeIndex(pd.to_datetime(dates, utc=True, errors="coerce", format="ISO8601"))
    return (stamps.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _as_numbers(levels: Array, inferred: str, codes: Integers) -> tuple[str, Floats | None]:
    """The distinct objects as numbers or dates, if that is what they are or nearly all spell."""
    if inferred in ("timedelta", "timedelta64"):
        return "number", pd.to_timedelta(levels).total_seconds().to_numpy()
    if inferred in ("datetime", "datetime64", "date"):
        return "date", to_seconds(levels)
    texts = pd.Series([str(level) for level in levels], dtype=object)
    counts = np.bincount(codes[codes >= 0])
    is_date = np.array([bool(_ISO_DATE.match(text)) for text in texts])
    if np.average(is_date, weights=counts) >= 0.8:
        return "date", to_seconds(texts.where(is_date, None))
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)
    may_be_codes = inferred == "string" and len(levels) <= MANY
    spells_numbers = np.average(~np.isnan(numbers), weights=counts) >= 0.8
    return "number", numbers if spells_numbers and not may_be_codes else None


def _read_levels(name: Name, levels: list[str], codes: Integers, n_source: int) -> Feature:
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    keys = np.append(pd.util.hash_array(np.array(levels, object)), np.uint64(0))[codes]
    if len(levels) > MANY and not holds_codes(name):
        is_prose = np.mean([len(level.split()) for level in levels]) >= 3
        if is_prose and len(levels) > min(_MOST_LEVELS, counts.sum() / 2):
            return _read_words(name, levels, codes)._replace(keys=keys)
    if names_rows(codes):
        return Feature(name, "identifier", None)
    if names_subjects(name, codes, n_source):
        unnamed = len(levels) + np.arange(len(codes))
        return Feature(name, "subject", np.where(codes < 0, unnamed, codes))
    common = np.lexsort((np.array([level[:100] for level in levels], str), -counts))[:_MOST_LEVELS]
    # Missing rows have the code -1, and so take the last entry.
    position = np.append(np.full(len(levels), len(common)), len(common) + 1)
    position[common] = np.arange(len(common))
    events = [*(f"is {levels[code][:40]!r}" for code in common), RARE, "is missing"]
    indicators = sp.eye_array(len(events)).tocsr()[position[codes]]
    return _with_events(name, "category", indicators, events)._replace(keys=keys)


def _read_words(name: Name, texts: list[str], codes: Integers) -> Feature:
    words = CountVectorizer(binary=True, token_pattern=r"\w+|[^\w\s]", max_features=_MOST_WORDS)
    presence = sp.block_diag([words.fit_transform(texts), sp.eye_array(1)], format="csr")
    events = [*(f"has {word[:40]!r}" for word in words.get_feature_names_out()), "is missing"]
    return _with_events(name, "text", sp.csr_array(presence)[codes], events)


def _with_events(name: Name, kind: str, indicators: Any, events: list[str]) -> Feature:
    seen = np.flatnonzero(indicators.sum(axis=0))
    return Feature(name, kind, indicators[:, seen], tuple(events[event] for event in seen))


def _reason_to_leave_out(feature: Feature, n_source: int) -> str | None:
    if feature.kind in ("identifier", "subject"):
        return IDENTIFIER
    if feature.events:
        only_one = ALL_MISSING if feature.events == ("is missing",) else CONSTANT
        return only_one if len(feature.events) == 1 else None
    values = feature.values
    if np.isnan(values).all():
        return ALL_MISSING
    if values.min() == values.max():
        return CONSTANT
    parts = [part[~np.isnan(part)] for part in (values[:n_source], values[n_source:])]
    if feature.kind == "date":
        early, late = sorted(parts, key=lambda part: part.min(initial=np.inf))
        return DISJOINT_DATES if len(late) and early.max() <= late.min() else None
    is_named = isinstance(feature.name, str)
    return IDENTIFIER if is_named and counts_rows(parts) else None
