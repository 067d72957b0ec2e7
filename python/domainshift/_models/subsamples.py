"""Rows that stand for others: an even part of many, or repeats in place of weights."""

import numpy as np

from domainshift._compute.sampling import row_keys
from domainshift._inputs.types import Floats, Integers, Matrix

# Repeating rows in place of weights may multiply their number by this much.
_MOST_REPEATS = 4


def evenly(n_rows: int, most: int) -> Integers:
    """At most `most` evenly spaced positions."""
    return np.linspace(0, n_rows - 1, min(most, n_rows)).astype(np.int64)


def by_class(labels: Integers, most: int) -> Integers:
    """About `most` labelled rows, grouped by class, with some even of the rarest classes."""
    counts = np.bincount(labels)
    wanted = np.maximum(counts * most // len(labels), min(15, max(3, most // len(counts))))
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    return np.concatenate(
        [rows[evenly(len(rows), n)] for rows, n in zip(members, wanted, strict=True)]
    )


def repeat_by_weight(X: Matrix, weights: Floats) -> tuple[Integers, Floats]:
    """Row numbers with repeats, and equal weights for them, that stand for the weighted rows.

    Small whole weights are met exactly. Others are rounded by systematic resampling to as many
    rows as there were, in an order set by the rows' values.
    """
    counts = weights.copy()
    if (weights % 1).any() or weights.mean() > _MOST_REPEATS:
        order = np.argsort(row_keys(X))
        counts[order] = count_copies(weights[order] / weights.mean())
    rows = np.repeat(np.arange(len(weights)), counts.astype(np.int64))
    return rows, np.full(len(rows), weights.sum() / len(rows))


def count_copies(expected: Floats) -> Integers:
    """Round numbers of copies so that their running total stays right (systematic resampling)."""
    return np.diff(np.rint(np.cumsum(expected)), prepend=0).astype(np.int64)
