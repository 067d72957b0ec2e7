"""Choosing SCL's pivots, and the features that would give each away."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from domainshift._compute.memory import require_memory
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import is_option
from domainshift._inputs.types import Array, Floats, Integers, Matrix

_DENSE_SHARE = 0.03


def presence(X: Matrix) -> Matrix:
    """A matrix with 1 wherever `X` is above zero: sparse, unless that is a large part of it."""
    present = X > 0
    if not isinstance(X, np.ndarray) or np.count_nonzero(present) < _DENSE_SHARE * X.size:
        present = sp.csr_array(present)
    # float32 counts exactly up to here.
    return present.astype(np.float32 if X.shape[0] <= 1 << 24 else np.float64)


def count_by_group(present: Matrix, codes: Integers, n_groups: int) -> Integers:
    """In how many rows of each group each feature is present. Negative codes are left out."""
    remedy = 'Use fewer domains, or with many classes, pivots="frequency".'
    require_memory(64 * n_groups * present.shape[1], "Counting the features", remedy)
    rows = np.flatnonzero(codes >= 0)
    members = sp.csr_array(
        (np.ones(len(rows), present.dtype), (codes[rows], rows)), shape=(n_groups, len(codes))
    )
    return to_dense(members @ present).astype(np.int64)


def mutual_information(counts: Integers, sizes: Integers) -> Floats:
    """Between each feature's presence and the class, in nats, from `count_by_group` by class."""

    def spread(table: Any) -> Floats:
        shares = table / sizes.sum()
        return xlogy(shares, shares).sum(axis=0)

    table = np.stack([counts, sizes[:, None] - counts])
    information = (
        spread(table.reshape(-1, counts.shape[1])) - spread(table.sum(axis=1)) - spread(sizes)
    )
    # So that equal values tie, whatever the order of their terms.
    return information.round(13)


def read_columns(name: str, given: Any, n_features: int, names: Any = None) -> Integers:
    """The positions of columns that are given by position, or by name if there are names."""
    values = np.asarray(given)
    if values.ndim == 1 and values.size and names is not None and isinstance(values[0], str):
        position = {column: j for j, column in enumerate(names)}
        if unknown := [column for column in values if column not in position]:
            raise ValueError(f"{name} names {listing(unknown)}, which X does not have.")
        return np.array([position[column] for column in values])
    is_positions = values.ndim == 1 and (values.dtype.kind in "iu" or values.size == 0)
    if not is_positions or ((values < 0) | (values >= n_features)).any():
        raise ValueError(
            f"{name} must list columns by position, from 0 to {n_features - 1}, or by name if X is "
            f"a frame; got {given!r:.60}."
        )
    return values.astype(np.int64)


def hidden_features(
    mask: Any, pivots: Integers, present: Matrix, together: Matrix, totals: Integers
) -> Matrix:
    """A sparse (pivots, features) table of what each pivot's predictor may not see.

    `together` counts the rows that have both a pivot and a feature, and `totals` the feature.
    """
    is_automatic = is_option(mask, "auto")
    if is_automatic:
        meets_all = isinstance(together, np.ndarray) and together.all()
        mask = None if meets_all else _one_hot_groups(present, totals)
    revealing = _read_mask(mask, len(totals))
    lists = [np.append(revealing(pivot), pivot) for pivot in pivots.tolist()]
    entries = np.repeat(np.arange(len(pivots)), list(map(len, lists))), np.hstack(lists)
    if is_automatic:
        entries = tuple(np.hstack([entries, _implications(together, totals, totals[pivots])]))
    return sp.csr_array((np.ones(len(entries[0]), bool), entries), together.shape)


def _one_hot_groups(present: Matrix, totals: Integers) -> Integers:
    """A group for each feature, shared by a run of columns that code one category.

    No row has two of those, and most have one: not all, since a level may be dropped or missing.
    """
    rows, columns = sp.csr_array(present).sorted_indices().nonzero()
    follows = rows[1:] == rows[:-1]
    # For each column, the nearest earlier one with which it shares a row.
    nearest = np.full(len(totals), -1, columns.dtype)
    np.maximum.at(nearest, columns[1:][follows], columns[:-1][follows])
    starts = [0]
    for column in np.flatnonzero(nearest >= 0).tolist():
        if nearest[column] >= starts[-1]:
            starts.append(column)
    sizes = np.diff([*starts, len(totals)])
    is_category = 2 * np.add.reduceat(totals, starts) > present.shape[0]
    return np.where(np.repeat(is_category, sizes), np.repeat(starts, sizes), np.arange(len(totals)))


def _implications(together: Matrix, totals: Integers, of_pivots: Integers) -> tuple[Array, ...]:
    """The pairs of a pivot and a feature of which one never occurs without the other."""
    if isinstance(together, np.ndarray):
        implied = (together == totals) | (together == of_pivots[:, None])
        return np.nonzero(implied & (together > 0))
    pairs = together.tocoo()
    implied = (pairs.data == totals[pairs.col]) | (pairs.data == of_pivots[pairs.row])
    return pairs.row[implied], pairs.col[implied]


def _read_mask(mask: Any, n_features: int) -> Callable[[int], Array]:
    if mask is None:
        return lambda pivot: np.array([pivot])
    if callable(mask):
        return lambda pivot: read_columns("The result of mask", mask(pivot), n_features)
    groups = np.asarray(mask)
    if groups.shape != (n_features,):
        raise ValueError(
            f'mask must be "auto", None, a function, or a group for each of the {n_features} '
            f"features; got {mask!r:.60}."
        )
    return lambda pivot: np.flatnonzero(groups == groups[pivot])
