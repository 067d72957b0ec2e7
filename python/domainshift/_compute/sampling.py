"""A sample of rows that does not depend on their order.

Rows are ranked along one fixed direction and taken at even ranks, so the sample also survives a
shift or a common rescaling of the features, and repeated rows count in proportion.
"""

import operator
from functools import partial

import numpy as np
import scipy.sparse as sp

from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._compute.blocks import reduce_checked
from domainshift._compute.native import core, native
from domainshift._inputs.containers import is_dask
from domainshift._inputs.types import Data, Floats, Integers, Mask, Matrix

# Above this many rows, ranks are estimated in blocks, so that memory does not grow with them.
_RANKED_AT_ONCE = 1 << 20
_CANDIDATES_PER_PICK = 32
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def row_keys(X: Matrix) -> Floats:
    """A number for each row that depends on its values alone, and sorts rows in a fixed order."""
    keys = np.empty(X.shape[0])
    rng = np.random.default_rng(0)
    if isinstance(X, np.ndarray) or X.shape[1] <= max(X.nnz, CACHED_VALUES):
        core.project(native(X), rng.standard_normal(X.shape[1]), keys)
        return keys
    # The same direction, kept only for the columns in use.
    used, columns = np.unique(X.indices, return_inverse=True)
    direction = np.zeros(len(used) + 1)
    for run in row_batches(X.shape[1], 1, values=CACHED_VALUES):
        inside = slice(*np.searchsorted(used, (run.start, run.stop)))
        direction[inside] = rng.standard_normal(run.stop - run.start)[used[inside] - run.start]
    narrow = sp.csr_array((X.data, columns, X.indptr), (X.shape[0], len(direction)))
    core.project(native(narrow), direction, keys)
    return keys


def sample_rows(X: Matrix, size: int) -> Matrix:
    """At most `size` rows of a checked matrix or a Dask array, in memory."""
    if not is_dask(X):
        return X if X.shape[0] <= size else X[sample_positions(X, size)]
    positions = np.arange(X.shape[0]) if X.shape[0] <= size else sample_positions(X, size)
    ordered = np.sort(positions)
    parts = reduce_checked(partial(_take, ordered), operator.add, X)
    is_dense = all(isinstance(part, np.ndarray) for part in parts)
    rows = np.vstack(parts) if is_dense else sp.vstack(list(map(sp.csr_array, parts)), format="csr")
    return rows[np.searchsorted(ordered, positions)]


def sample_positions(X: Matrix, size: int) -> Integers:
    """The positions of `size` rows of `X`, which has at least as many."""
    ranks = (2 * np.arange(size) + 1) * X.shape[0] // (2 * size)
    if X.shape[0] > _RANKED_AT_ONCE:
        return _positions_near(X, ranks)
    if not is_dask(X):
        return np.argsort(row_keys(X))[ranks]
    keys = reduce_checked(lambda _, rows: [row_keys(rows)], operator.add, X)
    return np.argsort(np.concatenate(keys))[ranks]


def _positions_near(X: Data, ranks: Integers) -> Integers:
    """Two passes: draw candidates, then count the rows below each.

    Candidates are the keys of lowest hash, and any that repeat often enough to deserve a pick.
    """
    often = 1 / (2 * len(ranks))

    def lowest_hashes(keys: Floats) -> Mask:
        hashes, most = keys.view(np.uint64) * _ODD_MULTIPLIER, _CANDIDATES_PER_PICK * len(ranks)
        return hashes <= np.partition(hashes, last := min(len(keys), most) - 1)[last]

    def draw(start: int, rows: Matrix) -> tuple[Floats, Integers, Mask]:
        keys, first, counts = np.unique(row_keys(rows), return_index=True, return_counts=True)
        return thin(keys, start + first, counts >= often * rows.shape[0])

    def merge(*parts: tuple[Floats, Integers, Mask]) -> tuple[Floats, Integers, Mask]:
        found, positions, repeats = map(np.concatenate, zip(*parts, strict=True))
        keys, first = np.unique(found, return_index=True)
        return thin(keys, positions[first], np.isin(keys, found[repeats]))

    def thin(keys: Floats, positions: Integers, repeats: Mask) -> tuple[Floats, Integers, Mask]:
        kept = lowest_hashes(keys) | repeats
        return keys[kept], positions[kept], repeats[kept]

    def count(start: int, rows: Matrix) -> Integers:
        ordered = np.sort(row_keys(rows))
        return np.array([ordered.searchsorted(keys, "left"), ordered.searchsorted(keys, "right")])

    keys, positions, _ = reduce_checked(draw, merge, X)
    below, up_to = reduce_checked(count, operator.add, X)
    # A key that repeats only within a block is there by the order of the rows.
    kept = lowest_hashes(keys) | (up_to - below >= often * X.shape[0])
    picks = np.searchsorted(up_to[kept], ranks, side="right")
    return positions[kept][np.minimum(picks, kept.sum() - 1)]


def _take(positions: Integers, start: int, rows: Matrix) -> list[Matrix]:
    inside = positions[(start <= positions) & (positions < start + rows.shape[0])]
    return [rows[inside - start]]
