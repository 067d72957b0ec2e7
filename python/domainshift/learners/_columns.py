"""How one column of a frame becomes numbers. A codec is a plain dictionary, so that it pickles."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from domainshift._features.robust_columns import known_moments, pull_in_strays
from domainshift._inputs.frames import holds_numbers
from domainshift._inputs.mixed_tables import spelt_plainly, to_floats, to_seconds
from domainshift._inputs.types import Floats, Mask, Matrix

Codec = dict[str, Any]

_FEWEST_ROWS, _MOST_LEVELS, _MOST_WORDS, _N_TOPICS = 3, 100, 20_000, 100
_EDGES_IN_DEVIATIONS = np.array([-1.5, -0.75, -0.25, 0.25, 0.75, 1.5])


def fit_column(column: pd.Series, kind: str, is_target: Mask) -> Codec:
    """Return the column's `kind`, its `width` as numbers, and what else encoding it takes."""
    if kind == "category":
        return _fit_levels(_spelt(column), is_target)
    if kind == "text":
        return _fit_words(_spelt(column))
    if kind == "number":
        return {"kind": kind, "width": 1, "is_duration": column.dtype.kind == "m"}
    parts = _date_parts(column)
    varies = np.fmax.reduce(parts) > np.fmin.reduce(parts)
    varies[0] &= kind == "date"
    return {"kind": "date", "width": int(varies.sum()), "parts": varies}


def as_words(codec: Codec, values: Floats) -> Codec:
    """Return a codec that gives sparse counts: of words, or of the ranges that `values` fall in."""
    if codec["kind"] == "text":
        return {"kind": "text", "width": len(codec["words"]), "words": codec["words"]}
    if codec["kind"] == "category":
        edges = np.arange(len(codec["levels"]))[None] + 0.5
    else:
        _, means, variances = known_moments(pull_in_strays(values))
        edges = means[:, None] + np.sqrt(variances)[:, None] * _EDGES_IN_DEVIATIONS
    return {"kind": "ranges", "width": edges.size + len(edges), "edges": edges, "of": codec}


def encode_column(column: pd.Series, codec: Codec) -> Matrix:
    if codec["kind"] == "ranges":
        values = np.column_stack([encode_column(column, codec["of"])])
        rows, parts = np.nonzero(~np.isnan(values))
        ranges = np.sum(values[rows, parts, None] > codec["edges"][parts], axis=1)
        places = rows, parts * (codec["edges"].shape[1] + 1) + ranges
        return sp.csr_array((np.ones(len(rows)), places), (len(values), codec["width"]))
    if codec["kind"] == "category":
        spelt = _spelt(column, codec["ignores_case"])
        codes = pd.Index(codec["levels"], dtype=object).get_indexer(spelt)
        return np.where(codes < 0, len(codec["levels"]), codes).astype(np.float64)
    if codec["kind"] == "date":
        return _date_parts(column)[:, codec["parts"]]
    if codec["kind"] == "number":
        return _numbers(column, codec["is_duration"])
    counts = sp.csr_array(_counter(vocabulary=codec["words"]).transform(_spelt(column)))
    return _weighted(counts, codec["idf"]) @ codec["topics"] if "topics" in codec else counts


def with_topics(codec: Codec, column: pd.Series) -> Codec:
    """Return a codec that gives a few components of the words, to stand beside other columns."""
    counts = encode_column(_spelt(column).sort_values(), codec)
    idf = 1 + np.log(len(column) / np.bincount(counts.indices))
    n_topics = min(_N_TOPICS, codec["width"], len(column) // _FEWEST_ROWS)
    topics = randomized_svd(_weighted(counts, idf), n_topics, random_state=0)[2].T
    return codec | {"width": topics.shape[1], "idf": idf, "topics": topics}


def _fit_levels(values: pd.Series, is_target: Mask) -> Codec:
    """Case matters if one side has both spellings, as with the genotypes "Aa" and "aa"."""
    sides = [values[side].unique() for side in (is_target, ~is_target)]
    ignores_case = all(len({level.lower() for level in side}) == len(side) for side in sides)
    counts = _spelt(values, ignores_case).value_counts().sort_index()
    common = counts[counts >= _FEWEST_ROWS].sort_values(ascending=False, kind="stable")
    codec = {"kind": "category", "width": min(len(common), 1), "ignores_case": ignores_case}
    return codec | {"levels": [*common.index[:_MOST_LEVELS]]}


def _spelt(column: pd.Series, ignores_case: bool = False) -> pd.Series:
    """Return each value as text that does not depend on how it was stored; a gap as ""."""
    codes, levels = pd.factorize(column.astype(object).to_numpy())
    texts = [(str(level).lower() if ignores_case else str(level)).strip() for level in levels]
    texts = [spelt_plainly(text) for text in texts]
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


def _fit_words(texts: pd.Series) -> Codec:
    counter = _counter()
    # One more text, since the counter refuses texts without any word.
    counts = sp.csr_array(counter.fit_transform([*texts, "word"]))[:-1]
    n_texts = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.argsort(-n_texts, kind="stable")[: min(np.sum(n_texts >= _FEWEST_ROWS), _MOST_WORDS)]
    words = counter.get_feature_names_out()[kept].tolist()
    return {"kind": "text", "width": len(words), "words": words}
