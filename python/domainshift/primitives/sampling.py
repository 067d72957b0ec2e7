"""A sample of rows that does not depend on their order.

Rows are ranked along one fixed direction and taken at even ranks, so the sample also survives a
shift or a common rescaling of the features, and repeated rows count in proportion.
"""

from collections.abc import Callable, Iterator

import numpy as np

from domainshift._inputs.rows import row_slices, take_rows
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.primitives.native import core, native

# Above this many rows, ranks are estimated in blocks, so that memory does not grow with them.
_RANKED_AT_ONCE = 1 << 20
_CANDIDATES_PER_PICK = 32
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def row_keys(X: Matrix) -> Floats:
    """A number for each row that depends on its values alone, and sorts rows in a fixed order."""
    keys = np.empty(X.shape[0])
    core.project(native(X), np.random.default_rng(0).standard_normal(X.shape[1]), keys)
    return keys


def sample_rows(X: Matrix, size: int) -> Matrix:
    """At most `size` rows of `X`."""
    return X if X.shape[0] <= size else X[sample_positions(X, size)]


def sample_positions(X: Matrix, size: int) -> Integers:
    """The positions of `size` rows of `X`, which has at least as many."""
    n_rows = X.shape[0]
    if n_rows <= _RANKED_AT_ONCE:
        return np.argsort(row_keys(X))[_even_ranks(n_rows, size)]
    blocks = list(row_slices(n_rows, _RANKED_AT_ONCE // 2))
    return positions_from_keys(lambda: (row_keys(take_rows(X, rows)) for rows in blocks), size)


def positions_from_keys(blocks: Callable[[], Iterator[Floats]], size: int) -> Integers:
    """Pick rows in two passes over blocks of keys: draw candidates by hash, then rank those."""
    keys, positions, n_rows = np.empty(0), np.empty(0, np.int64), 0
    for block in blocks():
        positions = np.concatenate([positions, n_rows + np.arange(len(block))])
        keys, first = np.unique(np.concatenate([keys, block]), return_index=True)
        hashes = keys.view(np.uint64) * _ODD_MULTIPLIER
        most = min(len(keys), _CANDIDATES_PER_PICK * size)
        kept = np.sort(np.argpartition(hashes, most - 1)[:most]) if most else first
        keys, positions, n_rows = keys[kept], positions[first[kept]], n_rows + len(block)
    at_or_below = sum(np.searchsorted(np.sort(block), keys, side="right") for block in blocks())
    picks = np.searchsorted(at_or_below, _even_ranks(n_rows, size), side="right")
    return positions[np.minimum(picks, len(keys) - 1)]


def _even_ranks(n_rows: int, size: int) -> Integers:
    return (2 * np.arange(size) + 1) * n_rows // (2 * size)
