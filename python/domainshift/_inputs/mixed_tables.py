"""Source and target tables as they come: with gaps, categories, dates, text and identifiers."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from domainshift._inputs.frames import (
    column_names,
    is_frame,
    is_polars,
    match_columns,
    refuse_vectors,
)
from domainshift._inputs.matrices import require_same_width
from domainshift._inputs.rows import as_rows
from domainshift._inputs.types import Array, Data, Floats, Integers, Name

_MOST_LEVELS, _MOST_WORDS = 50, 1000
# With fewer distinct values than this, a column is never taken for an identifier or for prose.
_MANY = 20
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z]I[dD]$")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:|$)")
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_FARTHEST_IN_SPREADS = 10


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


def read_features(X_source: Data, X_target: Data) -> tuple[list[Feature], dict[Name, str]]:
    """The columns that can be compared, and for each of the others the reason."""
    X_target = match_columns(X_target, column_names(X_source), "X_target", "X_source")
    source, target = _as_frame(X_source, "X_source"), _as_frame(X_target, "X_target")
    require_same_width(source, target, ("X_source", "X_target"))
    names = source.columns if is_frame(X_source) or not is_frame(X_target) else target.columns
    features, left_out = [], {}
    for name, (_, first), (_, second) in zip(names, source.items(), target.items(), strict=True):
        feature = _read_column(name, first, second)
        if reason := _reason_to_leave_out(feature, len(source)):
            left_out[name] = reason
        else:
            features.append(feature)
    return features, left_out


def encode(features: list[Feature], rows: Integers) -> Floats:
    """Some rows as finite float32, scaled so that each feature has about the same variance."""
    if not features:
        return np.zeros((len(rows), 1), np.float32)
    blocks = []
    for feature in features:
        values = feature.values[rows]
        if feature.events:
            dense = values.astype(np.float32).toarray()
            variance = dense.var(axis=0, dtype=np.float64).sum() if feature.kind == "text" else 1
            blocks.append(dense / np.float32(np.sqrt(variance or 1)))
            continue
        blocks.append(_standard_scores(values))
        if (missing := np.isnan(values)).any():
            blocks.append(missing * np.float32(np.sqrt(2)))
    return np.column_stack(blocks)


def _standard_scores(values: Floats) -> Floats:
    """Far outliers are pulled in first, or one code such as 99999 would flatten the column."""
    values = values.astype(np.float64)
    distinct = np.unique(values[np.isfinite(values)])
    low, middle, high = np.percentile(distinct, [25, 50, 75]) if len(distinct) else (0, 0, 0)
    with np.errstate(over="ignore"):
        scores = (values - middle) / (high - low or 1)
    scores = scores.clip(-_FARTHEST_IN_SPREADS, _FARTHEST_IN_SPREADS)
    known = scores[~np.isnan(scores)]
    if len(known):
        scores = (scores - known.mean()) / (known.std() or 1)
    return np.nan_to_num(scores).astype(np.float32)


def _as_frame(X: Data, name: str) -> pd.DataFrame:
    X = as_rows(X, name)
    if is_polars(X):
        columns = X.get_columns() if is_frame(X) else [X]
        return pd.DataFrame(
            {c.name: c.to_list() if c.dtype.is_nested() else c.to_numpy() for c in columns}
        )
    if getattr(X, "ndim", 2) > 2:
        raise ValueError(f"{name} must have rows and columns; got shape {X.shape}.")
    if isinstance(X, list) and isinstance(X[0], str):
        return pd.DataFrame({"text": X})
    if isinstance(X, list) and hasattr(X[0], "__array__"):
        X = np.asarray(X)
    return pd.DataFrame(X, copy=False)


def _read_column(name: Name, first: pd.Series, second: pd.Series) -> Feature:
    parts = (first, second)
    kinds = {part.dtype.kind for part in parts}
    if kinds <= set("biuf"):
        dtype = np.float32 if all(part.dtype == np.float32 for part in parts) else np.float64
        numbers = [part.to_numpy(dtype, na_value=np.nan) for part in parts]
        return Feature(name, "number", np.concatenate(numbers))
    if kinds == {"M"}:
        return Feature(name, "date", np.concatenate([_seconds(part) for part in parts]))

    objects = np.concatenate([part.astype(object).to_numpy() for part in parts])
    known = ~pd.isna(objects)
    inferred = pd.api.types.infer_dtype(objects[known])
    if inferred in ("mixed", "mixed-integer", "unknown-array"):  # which may have no hash
        refuse_vectors(objects, name)
        objects[known] = [str(value) for value in objects[known]]
    codes, levels = pd.factorize(objects)
    is_declared = any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts)
    if not is_declared:
        kind, numbers_ = _as_numbers(levels, inferred, codes)
        if numbers_ is not None:
            stray = next((str(level) for level in levels[np.isnan(numbers_)]), None)
            return Feature(name, kind, np.append(numbers_, np.nan)[codes], stray=stray)
    return _read_levels(name, [str(level) for level in levels], codes)


def _seconds(dates: Any) -> Floats:
    stamps = pd.DatetimeIndex(pd.to_datetime(dates, utc=True, errors="coerce", format="ISO8601"))
    return (stamps.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _as_numbers(levels: Array, inferred: str, codes: Integers) -> tuple[str, Floats | None]:
    """The distinct objects as numbers or dates, if that is what they are or nearly all spell."""
    if inferred in _NUMBERS:
        return "number", levels.astype(np.float64)
    if inferred in ("timedelta", "timedelta64"):
        return "number", pd.to_timedelta(levels).total_seconds().to_numpy()
    if inferred in ("datetime", "datetime64", "date"):
        return "date", _seconds(levels)
    texts = pd.Series([str(level) for level in levels], dtype=object)
    counts = np.bincount(codes[codes >= 0])
    is_date = np.array([bool(_ISO_DATE.match(text)) for text in texts])
    if np.average(is_date, weights=counts) >= 0.8:
        return "date", _seconds(texts.where(is_date, None))
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)
    may_be_codes = inferred == "string" and len(levels) <= _MANY
    spells_numbers = np.average(~np.isnan(numbers), weights=counts) >= 0.8
    return "number", numbers if spells_numbers and not may_be_codes else None


def _read_levels(name: Name, levels: list[str], codes: Integers) -> Feature:
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    if len(levels) > _MANY:
        is_prose = np.mean([len(level.split()) for level in levels]) >= 3
        if is_prose and len(levels) > min(_MOST_LEVELS, counts.sum() / 2):
            return _read_words(name, levels, codes)
        if len(levels) > 0.9 * counts.sum() or _IDENTIFIER.search(str(name)):
            return Feature(name, "identifier", None)
    common = np.lexsort((np.array([level[:100] for level in levels], str), -counts))[:_MOST_LEVELS]
    # Missing rows have the code -1, and so take the last entry.
    position = np.append(np.full(len(levels), len(common)), len(common) + 1)
    position[common] = np.arange(len(common))
    events = [*(f"is {levels[code][:40]!r}" for code in common), "is a rare value", "is missing"]
    return _with_events(
        name, "category", sp.eye_array(len(events)).tocsr()[position[codes]], events
    )


def _read_words(name: Name, texts: list[str], codes: Integers) -> Feature:
    words = CountVectorizer(binary=True, token_pattern=r"\w+|[^\w\s]", max_features=_MOST_WORDS)
    presence = sp.block_diag([words.fit_transform(texts), sp.eye_array(1)], format="csr")
    events = [*(f"has {word[:40]!r}" for word in words.get_feature_names_out()), "is missing"]
    return _with_events(name, "text", sp.csr_array(presence)[codes], events)


def _with_events(name: Name, kind: str, indicators: Any, events: list[str]) -> Feature:
    seen = np.flatnonzero(indicators.sum(axis=0))
    return Feature(name, kind, indicators[:, seen], tuple(events[event] for event in seen))


def _reason_to_leave_out(feature: Feature, n_source: int) -> str | None:
    if feature.kind == "identifier":
        return "identifier"
    if feature.events:
        only_one = "all missing" if feature.events == ("is missing",) else "constant"
        return only_one if len(feature.events) == 1 else None
    values = feature.values
    if np.isnan(values).all():
        return "all missing"
    if values.min() == values.max():
        return "constant"
    parts = [part[~np.isnan(part)] for part in (values[:n_source], values[n_source:])]
    if feature.kind == "date":
        early, late = sorted(parts, key=lambda part: part.min(initial=np.inf))
        return "dates that do not overlap" if len(late) and early.max() <= late.min() else None
    is_named = isinstance(feature.name, str)
    return "identifier" if is_named and _counts_rows(str(feature.name), parts) else None


def _counts_rows(name: str, parts: list[Floats]) -> bool:
    """Whether these are whole numbers that are named as an identifier, or run without repeats."""
    pooled = np.concatenate(parts)
    if not (np.isfinite(pooled) & (pooled == np.round(pooled))).all():
        return False
    if _IDENTIFIER.search(name):
        return len(np.unique(pooled)) > _MANY
    if any(len(part) <= _MANY or len(np.unique(part)) < len(part) for part in parts):
        return False
    return all(np.ptp(part) < 1.5 * len(part) for part in parts) or np.ptp(pooled) < len(pooled)
