"""Source and target rows of any kind, as a shift report needs them."""

import math

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._features.any_rows import encode
from domainshift._inputs.frames import column_names
from domainshift._inputs.matrices import check_pair
from domainshift._inputs.mixed_tables import CONSTANT, Feature, Table, read_table
from domainshift._inputs.rounding import to_common_precision
from domainshift._inputs.rows import count_rows, join_rows
from domainshift._inputs.types import Data, Floats, Integers, Matrix, Name
from domainshift._models.folds import shuffled_order, value_keys
from domainshift._models.repeats import first_of_each, independent_rows, within_sides
from domainshift.distances.thresholds import tallies
from domainshift.monitoring._distributions import Distribution, of_feature, of_numbers
from domainshift.monitoring._moved_features import (
    compare_features,
    compare_sparse,
    feature_table,
    holm,
    most_moved,
    with_new_values,
    with_pvalues,
)
from domainshift.monitoring._moved_in_groups import feature_scores, group_means, pvalues_by_groups

# Numbers of the source's and of the target's rows among all, which have the source's first.
Sides = tuple[Integers, Integers]


class ComparedRows:
    """Sparse rows are kept as they are, and any others are read column by column."""

    def __init__(self, source: Data, target: Data, groups: Integers | None) -> None:
        self.n_source = count_rows(source)
        self.sides = np.repeat([0, 1], [self.n_source, count_rows(target)])
        self._sparse: Matrix = None
        if sp.issparse(source) or sp.issparse(target):
            self._sparse, self._table = _joined_sparse(source, target), Table([], {}, {})
            self._names = column_names(source) or range(self._sparse.shape[1])
            self._keys = value_keys(self._sparse)
        else:
            self._table = read_table(source, target)
            self._keys = _row_hashes(self._table.features, len(self.sides))
        self.left_out = self._table.left_out
        self.distributions: tuple[Distribution, ...] = ()
        self.groups, self.grouped_by = groups, None
        if groups is None and (subjects := self._table.subjects):
            self.grouped_by = min(subjects, key=lambda name: len(np.unique(subjects[name])))
            self.groups = within_sides(subjects[self.grouped_by], self.sides)

    @property
    def is_text(self) -> bool:
        """Whether the rows are sparse counts or nothing but prose."""
        return all(feature.kind == "text" for feature in self._table.features)

    def too_few_groups(self, level: float) -> tuple[int, int] | None:
        """The numbers of groups on the two sides, if no test of them can reach the level."""
        if self.groups is None:
            return None
        m, n = (len(np.unique(self.groups[self.sides == side])) for side in (0, 1))
        n_splits = math.comb(m + n, min(m, n, 20)) / (2 if m == n else 1)
        return (m, n) if min(m, n) < 2 or n_splits < 1 / level else None

    def n_independent(self, orders: Sides) -> int:
        """About how many independent rows the smaller side has.

        Discrete rows coincide on both sides, so only the target's further repeats are copies.
        """
        n_rows = min(len(first_of_each(order, self.groups)) for order in orders)
        source, target = (len(np.unique(self._keys[order[:n_rows]])) for order in orders)
        return min(n_rows * target // source, n_rows)

    def without_copies(self) -> Integers | None:
        """Rows that are no copies of each other, or None if that is all of them."""
        return independent_rows(self._keys, self.sides)

    def orders(self, rng: np.random.Generator, labels: Integers | None) -> Sides:
        """The source's and the target's rows, shuffled whatever order they came in."""
        source, target = np.split(self._keys[:, None], [self.n_source])
        return shuffled_order(source, rng, labels), self.n_source + shuffled_order(target, rng)

    def sample(self, orders: Sides, max_rows: int | None) -> Sides:
        """The first rows of each side. Groups give about as many each, alike on both sides."""
        if self.groups is not None:
            sizes = [np.unique(self.groups[order], return_counts=True)[1] for order in orders]
            most = min(float(np.median(side)) for side in sizes)
            if max_rows is not None:
                most = min(most, max(max_rows // max(map(len, sizes)), 1))
            ranks = [pd.Series(o).groupby(self.groups[o]).cumcount().to_numpy() for o in orders]
            orders = orders[0][ranks[0] < most], orders[1][ranks[1] < most]
        return orders[0][:max_rows], orders[1][:max_rows]

    def matrix(self, sides: Sides) -> Matrix:
        """Some source rows above some target rows, as numbers."""
        rows = np.concatenate(sides)
        return encode(self._table.features, rows) if self._sparse is None else self._sparse[rows]

    def feature_table(
        self, orders: Sides, max_groups: int | None, level: float, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Compare each column, and keep the `distributions` of those that head the table.

        Columns of sparse rows that do not vary are noted as left out.
        """
        features, columns = self._table.features, []
        if self._sparse is None:
            names: list[Name] = [feature.name for feature in features]
            findings = compare_features(features, self.n_source)
        else:
            found = compare_sparse(self._sparse[: self.n_source], self._sparse[self.n_source :])
            columns, findings = list(found), list(found.values())
            names = [self._names[j] for j in found]
            self.left_out = {n: CONSTANT for j, n in enumerate(self._names) if j not in found}
        if self.groups is None or not findings:
            pvalues = holm(np.array([finding.pvalue for finding in findings]))
        else:
            pvalues = self._pvalues_by_groups(columns, orders, max_groups, level, rng)
        independent = first_of_each(orders[0], self.groups), first_of_each(orders[1], self.groups)
        findings = with_new_values(features, with_pvalues(findings, pvalues), independent)
        drawn = most_moved(findings, level)
        if self._sparse is None:
            self.distributions = tuple(of_feature(features[j], self.n_source) for j in drawn)
        elif drawn:
            values = self._sparse[:, [columns[j] for j in drawn]]
            sides = tallies(values[: self.n_source]), tallies(values[self.n_source :])
            self.distributions = tuple(map(of_numbers, *sides))
        return feature_table(names, findings, level)

    def _pvalues_by_groups(
        self,
        columns: list[int],
        orders: Sides,
        max_groups: int | None,
        level: float,
        rng: np.random.Generator,
    ) -> Floats:
        all_groups, order = np.asarray(self.groups), np.concatenate(orders)
        firsts = np.concatenate([first_of_each(side, all_groups)[:max_groups] for side in orders])
        groups = pd.Index(all_groups[firsts]).get_indexer(all_groups[order])
        rows, groups = order[groups >= 0], groups[groups >= 0]
        if self._sparse is None:
            parts = [group_means(feature_scores(f, rows), groups) for f in self._table.features]
            owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        else:
            values = self._sparse[rows][:, columns]
            parts = [group_means(scores, groups) for scores in (values, 1.0 * (values != 0))]
            owners = np.tile(np.arange(len(columns)), 2)
        pvalues, means = np.ones(owners.max() + 1), sp.hstack(parts, format="csc")
        is_target = self.sides[firsts] == 1
        np.minimum.at(pvalues, owners, pvalues_by_groups(means, is_target, level, rng))
        return pvalues


def _joined_sparse(source: Data, target: Data) -> Matrix:
    pair = check_pair(source, target, ("X_source", "X_target"))
    joined = join_rows(*pair).astype(pair[0].dtype, copy=True)
    stored = np.split(joined.data, [joined.indptr[pair[0].shape[0]]])
    joined.data[:] = np.concatenate(to_common_precision(*stored))
    return joined


def _row_hashes(features: list[Feature], n_rows: int) -> Floats:
    """One number for each row, which depends on its values alone."""
    keys = np.zeros(n_rows, np.uint64)
    for feature in features:
        values = np.nan_to_num(feature.values, nan=np.pi) if feature.keys is None else feature.keys
        keys = pd.util.hash_array(keys ^ pd.util.hash_array(values))
    return keys.astype(np.float64)
