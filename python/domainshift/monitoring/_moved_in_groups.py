"""Which features differ between source and target, where rows come in groups.

Each group is summed up by its means of a few scores for each feature, and whole groups change sides
at random. The largest statistic of each split sets the level for all (Westfall and Young 1993).
"""

import math

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from domainshift._compute.batches import BATCH_VALUES, row_batches
from domainshift._inputs.mixed_tables import Feature
from domainshift._inputs.types import Floats, Integers, Mask, Matrix
from domainshift.distances.permutation import random_splits

_FEWEST_SPLITS = 2000
# A test has nearly its full power if this many splits are expected beyond its level.
_SPLITS_BEYOND = 5


def splits_to_reach(level: float) -> int:
    return math.ceil(_SPLITS_BEYOND / level)


def feature_scores(feature: Feature, rows: Integers) -> Matrix:
    """For each row, bounded numbers whose means show a change of level, spread, tails or gaps."""
    values = feature.values[rows]
    if feature.events:
        return values
    missing = np.isnan(values)
    ranks = np.full(len(values), 0.5)
    ranks[~missing] = (rankdata(values[~missing]) - 0.5) / max(np.sum(~missing), 1)
    distinct, counts = np.unique(values, return_counts=True)
    common = values == distinct[counts.argmax()] if counts.max() > 1 else missing
    tails = ranks < 0.02, ranks > 0.98
    return np.column_stack([ranks, np.abs(ranks - 0.5), *tails, common, missing, np.isinf(values)])


def group_means(scores: Matrix, groups: Integers) -> Matrix:
    shares = 1 / np.bincount(groups)[groups]
    return sp.csc_array(sp.csr_array((shares, (groups, np.arange(len(groups))))) @ scores)


def pvalues_by_groups(
    means: Matrix, is_target: Mask, level: float, rng: np.random.Generator
) -> Floats:
    """For each column of the groups' mean scores, a p-value that allows for all the others."""
    n_splits, n_groups = max(_FEWEST_SPLITS, splits_to_reach(level)), len(is_target)
    largest, real = np.zeros(n_splits), []
    for some in row_batches(n_splits, n_groups, values=8 * BATCH_VALUES):
        members = random_splits(some.stop - some.start, n_groups, int(is_target.sum()), rng) * 1.0
        if some.start == 0:
            members[0] = is_target
        for columns in row_batches(means.shape[1], sum(members.shape)):
            statistics = _squared_t(members, means[:, columns].toarray())
            largest[some] = np.maximum(largest[some], statistics.max(axis=1))
            if some.start == 0:
                real.append(statistics[0])
    ties = np.concatenate(real) * (1 - 1e-9)
    return 1 - np.searchsorted(np.sort(largest), ties) / n_splits


def _squared_t(members: Floats, values: Floats) -> Floats:
    """Return t² by the larger of Student's and Welch's variances, as groups may differ in size."""
    values = values - values.mean(axis=0)
    m, n = members[0].sum(), len(values) - members[0].sum()
    sums, squares, total = members @ values, members @ values**2, np.sum(values**2, axis=0)
    own, other = squares - sums**2 / m, total - squares - sums**2 / n
    student = (own + other) / (m + n - 2) * (1 / m + 1 / n)
    welch = own / (m * (m - 1)) + other / (n * (n - 1))
    return (sums * (1 / m + 1 / n)) ** 2 / (np.maximum(student, welch) + 1e-9 * total + 1e-20)
