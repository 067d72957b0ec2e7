"""The algebra of one round of Harmony, on sums by domain (first axis) and cluster (second)."""

from typing import NamedTuple

import numpy as np

from domainshift._compute.soft_clusters import SoftClusters
from domainshift._inputs.types import Floats

# The authors' values: the updates of the memberships in a round, and the automatic ridge as a share
# of the rows that a domain is expected to have in a cluster.
_N_UPDATES = 4
_RIDGE_SHARE = 0.2
# Factors within exp(±30) leave room for their products and inverses in float32.
_LARGEST_LOG_FACTOR = 30
# Keeps the shifts of an empty cluster at 0.
_NO_ROWS = 1e-12


class Round(NamedTuple):
    """What a round learnt. The centres are relative to the mean of all rows."""

    directions: Floats
    centres: Floats
    shares: Floats
    factors: Floats
    shifts: Floats


def fit_round(
    clusters: SoftClusters,
    directions: Floats,
    theta: float,
    ridge: float | None,
    frozen: tuple[Floats, Floats] | None = None,
) -> tuple[Round, float]:
    """Cluster and correct the rows once, and return the round with its objective.

    `frozen` gives the clusters' centres and shares of the rows, which are otherwise learnt.
    """
    sizes = clusters.sizes[:, None]

    def shares_of(counts: Floats) -> Floats:
        return counts.sum(axis=0) / sizes.sum() if frozen is None else frozen[1]

    def log_crowding(counts: Floats) -> Floats:
        expected = sizes * shares_of(counts)
        return np.log((counts + expected + 1) / (2 * expected + 1))

    counts = clusters.assign(directions)
    logs = np.zeros_like(counts)
    for update in range(_N_UPDATES):
        if update:
            counts = clusters.counts(np.exp(logs))
        # All rows move at once, so a full step would overshoot.
        logs -= 2 / (2 + theta) * (logs + theta * log_crowding(counts))
        logs.clip(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR, out=logs)
    factors = np.exp(logs)
    counts, sums, cost = clusters.sums(factors)

    shares = shares_of(counts)
    ridges = _NO_ROWS + (_RIDGE_SHARE * sizes * shares if ridge is None else ridge)
    centres = _intercepts(counts, sums, ridges) if frozen is None else frozen[0]
    shifts = (sums - counts[..., None] * centres) / (counts + ridges)[..., None]
    clusters.correct(factors, shifts)
    objective = cost + theta * float((counts * log_crowding(counts)).sum())
    return Round(directions, centres, shares, factors, shifts), objective


def _intercepts(counts: Floats, sums: Floats, ridges: Floats | float) -> Floats:
    """The unpenalised intercept of each cluster's ridge regression of the rows on their domains."""
    weights = ridges / (counts + ridges)
    totals = np.maximum((weights * counts).sum(axis=0), np.finfo(float).tiny)
    return np.einsum("bk,bkj->kj", weights, sums) / totals[:, None]
