"""How one column of a frame becomes numbers. A codec is a plain dictionary, so that it pickles."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from domainshift._inputs.frames import holds_numbers
from domainshift._inputs.mixed_tables import to_floats, to_seconds
from domainshift._inputs.types import Floats, Matrix

Codec = dict[str, Any]

_FEWEST_ROWS, _MOST_LEVELS, _MOST_WORDS, _N_TOPICS = 3, 100, 20_000, 100
_TRUTHS = {"true": "1", "false": "0"}


def fit_column(column: pd.Series, kind: str, keeps_words: bool) -> Codec:
    """Return the column's `kind`, its `width` as numbers, and what else encoding it takes."""
    if kind == "category":
        counts = _spelt(column).value_counts().sort_index()
        common = counts[counts >= _FEWEST_ROWS].sort_values(ascending=False, kind="stable")
        return {
            "kind": kind,
            "width": min(len(common), 1),
            "levels": [*common.index[:_MOST_LEVELS]],
        }
    if kind == "text":
        return _fit_words(_spelt(column), keeps_words)
    if kind == "number":
        return {"kind": kind, "width": 1, "is_duration": column.dtype.kind == "m"}
    parts = _date_parts(column)
    varies = np.fmax.reduce(parts) > np.fmin.reduce(parts)
    varies[0] &= kind == "date"
    return {"kind": "date", "width": int(varies.sum()), "parts": varies}


def encode_column(column: pd.Series, codec: Codec) -> Matrix:
    if codec["kind"] == "category":
        codes = pd.Index(codec["levels"], dtype=object).get_indexer(_spelt(column))
        return np.where(codes < 0, len(codec["levels"]), codes).astype(np.float64)
    if codec["kind"] == "date":
        return _date_parts(column)[:, codec["parts"]]
    if codec["kind"] == "number":
        return _numbers(column, codec.get("is_duration", False))
    counts = sp.csr_array(_counter(vocabulary=codec["words"]).transform(_spelt(column)))
    return counts if codec["topics"] is None else _weighted(counts, codec["idf"]) @ codec["topics"]


def _spelt(column: pd.Series) -> pd.Series:
    """Return each value as text that does not depend on how it was stored; a gap as ""."""
    codes, levels = pd.factorize(column.astype(object).to_numpy())
    texts = [str(level).strip() for level in levels]
    texts = [_TRUTHS.get(text.lower(), text.removesuffix(".0")) for text in texts]
    return pd.Series(np.array([*texts, ""], object)[codes], dtype=object)


def _numbers(column: pd.Series, is_duration: bool) -> Floats:
    name = column.name
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif not holds_numbers(column):
        texts = _spelt(column)
        column = pd.to_numeric(texts, errors="coerce")
        if is_duration:  # CSV gives it back as text.
            column = column.fillna(pd.to_timedelta(texts, errors="coerce").dt.total_seconds())
        if column.isna().all() and (texts != "").sum() >= _FEWEST_ROWS:
            raise ValueError(
                f"The column {name!r} held numbers in fit, but now holds only text, such as "
                f"{texts.max()!r:.40}. Convert it to numbers."
            )
    if np.isinf(values := to_floats(column)).any():
        raise ValueError(f"The column {name!r} contains infinity. Replace it with NaN.")
    return values


def _date_parts(column: pd.Series) -> Floats:
    seconds = to_seconds(column)
    if np.isnan(seconds).all() and (texts := _spelt(column)).any():
        raise ValueError(
            f"The column {column.name!r} held dates in fit, but now holds values such as "
            f"{texts.max()!r:.40}. Convert it with pandas.to_datetime."
        )
    stamps = pd.to_datetime(seconds, unit="s")
    return np.column_stack([seconds, stamps.month, stamps.day_of_week, stamps.hour])


def _counter(**settings: Any) -> CountVectorizer:
    return CountVectorizer(token_pattern=r"\w+", dtype=np.float64, **settings)


def _weighted(counts: Matrix, idf: Floats) -> Matrix:
    return normalize(counts.sqrt() @ sp.diags_array(idf))


def _fit_words(texts: pd.Series, keeps_words: bool) -> Codec:
    counter = _counter()
    counts = sp.csr_array(counter.fit_transform([*sorted(texts), "word"]))[:-1]
    n_texts = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.argsort(-n_texts, kind="stable")[: min(np.sum(n_texts >= _FEWEST_ROWS), _MOST_WORDS)]
    words = counter.get_feature_names_out()[kept].tolist()
    codec = {"kind": "text", "width": len(words), "words": words, "topics": None}
    if keeps_words or not words:
        return codec
    idf = 1 + np.log(len(texts) / n_texts[kept])
    n_topics = min(_N_TOPICS, len(words), len(texts) // _FEWEST_ROWS)
    topics = randomized_svd(_weighted(counts[:, kept], idf), n_topics, random_state=0)[2].T
    return codec | {"width": topics.shape[1], "idf": idf, "topics": topics}
