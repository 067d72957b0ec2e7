"""k-means on the directions of a sample of rows, whatever their order."""

import numpy as np
import scipy.sparse as sp

from domainshift._compute.kernels import nearest_rows
from domainshift._compute.sampling import sample_positions
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Floats, Matrix

_ROWS_PER_CLUSTER = 50
_LLOYD_STEPS = 10
# Directions whose cosine is nearer to 1 than this are the same but for rounding.
_SAME = 1e-12


def unit_rows(rows: Floats) -> Floats:
    """Rows of length 1. Those of length 0 stay so."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / np.where(norms > 0, norms, 1)[:, None]


def cluster_directions(X: Matrix, centre: Floats, n_clusters: int) -> Floats:
    """Unit centres of the rows as seen from `centre`; fewer if there are not so many directions."""
    size = min(X.shape[0], _ROWS_PER_CLUSTER * max(n_clusters, 100))
    units = unit_rows(to_dense(X[sample_positions(X, size)]) - centre)
    directions = _spread_seeds(units, n_clusters)
    ones, starts = np.ones(size), np.arange(size + 1)
    for _ in range(_LLOYD_STEPS):
        labels = nearest_rows(units, directions, 1)[:, 0]
        sums = sp.csc_array((ones, labels, starts), (len(directions), size)) @ units
        previous = directions
        directions = np.where(sums.any(axis=1, keepdims=True), unit_rows(sums), previous)
        if np.array_equal(directions, previous):
            break
    return directions


def _spread_seeds(units: Floats, count: int) -> Floats:
    """k-means++ with fixed draws: each seed is picked by its squared distance from those before."""
    gaps, picks = units.any(axis=1).astype(float), []
    for draw in np.random.default_rng(0).random(count):
        ends = gaps.cumsum()
        picks.append(ends.searchsorted(draw * ends[-1]))
        cosine_gaps = 1 - units @ units[picks[-1]]
        gaps = np.minimum(gaps, cosine_gaps.clip(0))
        if gaps.max() < _SAME:
            break
    return units[picks]
