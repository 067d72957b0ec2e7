"""Numbers for rows of any kind, for work that is not done by the user's own model."""

import numpy as np
import scipy.sparse as sp

from domainshift._inputs.frames import is_frame
from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.mixed_tables import Feature, read_table
from domainshift._inputs.rows import count_rows, take_rows
from domainshift._inputs.types import Data, Floats, Integers, Matrix

_FARTHEST_IN_SPREADS = 10


def plain_features(X: Data, n_source: int | None = None) -> Matrix:
    """A finite matrix as it is, and anything else encoded as in the shift report.

    Given how many rows are the source's, a frame is always encoded, which drops the identifiers
    that would tell the two sides apart.
    """
    if sp.issparse(X):
        return check_matrix(X)
    if n_source is None or not is_frame(X):
        try:
            return check_matrix(X)
        except ValueError:
            pass  # It has text or gaps.
    n_rows = count_rows(X)
    cut = n_rows // 2 if n_source is None else n_source
    return encode_pair(take_rows(X, slice(0, cut)), take_rows(X, slice(cut, n_rows)))


def encode_pair(source: Data, target: Data) -> Floats:
    """Encode all rows of two tables, with the source's first."""
    rows = np.arange(count_rows(source) + count_rows(target))
    return encode(read_table(source, target).features, rows)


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
