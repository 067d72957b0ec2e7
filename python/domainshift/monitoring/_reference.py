"""A monitor's reference rows, read once so that each batch is compared with them quickly.

The tests are those of the shift report. Where rows are independent, the reference's columns of
numbers are sorted beforehand, and an update hardly reads them again.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._inputs.frames import holds_numbers
from domainshift._inputs.identifiers import MANY, counts_rows, holds_codes
from domainshift._inputs.mixed_tables import (
    ALL_MISSING,
    CONSTANT,
    Feature,
    Table,
    read_table,
    to_floats,
)
from domainshift._inputs.rounding import to_common_precision
from domainshift._inputs.rows import count_rows, take_rows
from domainshift._inputs.types import Array, Data, Floats, Integers, Matrix, Name
from domainshift._models.folds import value_keys
from domainshift._models.repeats import effective_share, repeated_records, within_sides
from domainshift.distances.permutation import MMDTestResult, mmd_test
from domainshift.distances.proxy import proxy_a_distance
from domainshift.distances.thresholds import Tally, tally
from domainshift.monitoring._compared_rows import ComparedRows, Sides
from domainshift.monitoring._distributions import Distribution, of_feature, of_numbers
from domainshift.monitoring._moved_features import (
    compare_features,
    compare_numbers,
    feature_table,
    holm,
    most_moved,
    with_new_values,
    with_pvalues,
)
from domainshift.monitoring._moved_in_groups import splits_to_reach

# Copies that add less than 1% to the variance of a share do the tests no harm.
_INDEPENDENT = 0.99
_PROBED_VALUES = 256
_FIRST_SPLITS, _MORE_SPLITS = 100, 8
# The MMD test stops early once this many random splits have reached the real one.
_CLEARLY_CHANCE = 10


class Drift(NamedTuple):
    """What one batch's tests found. `distributions` belong to the first rows of `features`."""

    alarm: bool
    features: pd.DataFrame
    distributions: tuple[Distribution, ...]
    left_out: dict[Name, str]
    grouped_by: Name
    mmd: float
    pvalue: float
    proxy_a_distance: float


class _Columns(NamedTuple):
    features: pd.DataFrame
    distributions: tuple[Distribution, ...]
    left_out: dict[Name, str]


class Reference:
    """Rows in a random order, as a pandas frame or a CSR matrix, and any groups of theirs."""

    def __init__(self, rows: Data, groups: Integers | None) -> None:
        self.rows, self.groups = rows, groups

    @cached_property
    def _keys(self) -> Array:
        return value_keys(self.rows)

    @cached_property
    def _sorted(self) -> dict[int, "_SortedColumn"]:
        """The columns of amounts, by position. Codes and counters are read anew with each batch."""
        found = {}
        for j, (name, column) in enumerate(self.rows.items()):
            if _is_numeric(column) and not holds_codes(name):
                values = to_floats(column)
                if not (isinstance(name, str) and counts_rows([values])):
                    found[j] = _SortedColumn(values)
        return found

    def prepare(self) -> None:
        """Do now what the first batch would otherwise wait for."""
        if self.groups is None and not sp.issparse(self.rows):
            _ = self._keys, self._sorted

    def compare(
        self,
        batch: Data,
        groups: Integers | None,
        level: float,
        max_rows: int | None,
        rng: np.random.Generator,
    ) -> Drift:
        """Test at `level`, of which the columns' tests and the overall one get half each."""
        rows = None if groups is not None else self._independent_sample(batch, max_rows, rng)
        is_sample, rows = rows is not None, rows or self._all_rows(batch, groups)
        if few := rows.too_few_groups(level / 2):
            raise ValueError(
                f"The reference has {few[0]} group(s) and the batch {few[1]}, too few for any test "
                "to raise an alarm at this false_alarm_rate and horizon. Wait for more groups."
            )
        orders = rows.orders(rng, None)
        if is_sample:
            columns = self._compare_columns(batch, level / 2)
        else:
            features = rows.feature_table(orders, max_rows, level / 2, rng)
            columns = _Columns(features, rows.distributions, rows.left_out)
        moved = bool(columns.features["moved"].any())
        test, distance = _overall(rows, rows.sample(orders, max_rows), level / 2, moved, rng)
        alarm = moved or test.pvalue <= level / 2
        return Drift(alarm, *columns, rows.grouped_by, test.statistic, test.pvalue, distance)

    def _independent_sample(
        self, batch: Data, max_rows: int | None, rng: np.random.Generator
    ) -> ComparedRows | None:
        """Some rows of each side, or None if they are sparse, or repeat, or come in groups."""
        if sp.issparse(self.rows):
            return None
        keys, sizes = value_keys(batch), (len(self.rows), len(batch))
        records = repeated_records(np.append(self._keys, keys), np.repeat([0, 1], sizes))
        sides = [] if records is None else np.split(records, sizes[:1])
        if any(effective_share(side) < _INDEPENDENT for side in sides):
            return None
        sample = batch.iloc[rng.permutation(np.argsort(keys))[:max_rows]]
        rows = ComparedRows(self.rows.iloc[:max_rows], sample, None)
        return rows if rows.groups is None else None

    def _all_rows(self, batch: Data, groups: Integers | None) -> ComparedRows:
        n_rows = count_rows(self.rows)
        if self.groups is not None and groups is not None:
            sides = np.repeat([0, 1], [n_rows, len(groups)])
            return ComparedRows(
                self.rows, batch, within_sides(np.append(self.groups, groups), sides)
            )
        rows = ComparedRows(self.rows, batch, None)
        if (kept := rows.without_copies()) is None:
            return rows
        own, new = kept[kept < n_rows], kept[kept >= n_rows] - n_rows
        if len(new) < 2:
            raise ValueError("The batch holds only copies of one row. Check where it comes from.")
        return ComparedRows(take_rows(self.rows, own), take_rows(batch, new), None)

    def _compare_columns(self, batch: pd.DataFrame, level: float) -> _Columns:
        n_rows, amounts, tallies, others, left_out = len(self.rows), [], [], [], {}
        for j, (name, column) in enumerate(batch.items()):
            if (read := self._sorted[j].read(column) if j in self._sorted else None) is None:
                others.append(j)
            elif reason := _why_not_compared(*read[:2]):
                left_out[name] = reason
            else:
                amounts.append(Feature(name, "number", None, stray=read[2]))
                tallies.append(read[:2])
        table = Table([], {}, {})
        if others:
            table = read_table(self.rows.iloc[:, others], batch.iloc[:, others])
        features = amounts + table.features
        findings = [
            compare_numbers(*pair, feature.kind, feature.stray)
            for pair, feature in zip(tallies, amounts, strict=True)
        ] + compare_features(table.features, n_rows)
        findings = with_pvalues(findings, holm(np.array([found.pvalue for found in findings])))
        orders = np.arange(n_rows), n_rows + np.arange(len(batch))
        findings = with_new_values(features, findings, orders)
        distributions = tuple(
            of_numbers(*tallies[j]) if j < len(amounts) else of_feature(features[j], n_rows)
            for j in most_moved(findings, level)
        )
        names = [feature.name for feature in features]
        return _Columns(
            feature_table(names, findings, level), distributions, left_out | table.left_out
        )


class _SortedColumn:
    """The tally of a reference's column, at the precision that a batch like it would share."""

    def __init__(self, values: Floats) -> None:
        self._stored = tally(values)
        n_values = len(self._stored.values)
        probed = np.linspace(0, n_values - 1, min(n_values, _PROBED_VALUES)).astype(np.int64)
        rounded = to_common_precision(self._stored.values, self._stored.values[probed])[0]
        self._probe, self._rounded_probe = self._stored.values[probed], rounded[probed]
        self._rounded = self._tally_of(rounded)

    def read(self, column: pd.Series) -> tuple[Tally, Tally, str | None] | None:
        """Both tallies and any text among the numbers, or None for what may be a category."""
        stray = None
        if not _is_numeric(column):
            if len(self._stored.values) <= MANY:
                return None
            if not holds_numbers(column):
                cells = column.astype(object).map(lambda cell: str(cell).strip(), "ignore")
                column = pd.to_numeric(cells, errors="coerce")
                stray = next(filter(None, cells[column.isna() & cells.notna()]), None)
        values = to_floats(column)
        probe, rounded = to_common_precision(self._probe, values)
        if np.array_equal(probe, self._rounded_probe, equal_nan=True):
            return self._rounded, tally(rounded), stray
        own, rounded = to_common_precision(self._stored.values, values)
        return self._tally_of(own), tally(rounded), stray

    def _tally_of(self, rounded: Floats) -> Tally:
        """Rounding keeps the order of the stored values, but may join neighbours."""
        starts = np.flatnonzero(np.append(True, rounded[1:] != rounded[:-1]))
        if len(starts) == len(rounded):
            return Tally(rounded, self._stored.counts)
        return Tally(rounded[starts], np.add.reduceat(self._stored.counts, starts))


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def _why_not_compared(first: Tally, second: Tally) -> str | None:
    if len(first.values) > 1 or not np.array_equal(first.values, second.values, equal_nan=True):
        return None
    return ALL_MISSING if math.isnan(first.values[0]) else CONSTANT


def _overall(
    rows: ComparedRows, sampled: Sides, level: float, is_settled: bool, rng: np.random.Generator
) -> tuple[MMDTestResult, float]:
    """The MMD test and the proxy A-distance.

    A small level takes many splits, so they are drawn in ever larger rounds, and only while the
    verdict is open. Only the last round can reach the level, so stopping early adds no alarms.
    """
    sample: Matrix = rows.matrix(sampled)
    source, target = sample[: len(sampled[0])], sample[len(sampled[0]) :]
    groups: Any = None if rows.groups is None else tuple(rows.groups[side] for side in sampled)
    n_splits, most = _FIRST_SPLITS, splits_to_reach(level)
    while True:
        if n_splits * level >= 1:
            n_splits = max(most, _FIRST_SPLITS)
        test = mmd_test(
            source, target, groups=groups, n_permutations=n_splits - 1, random_state=rng
        )
        if is_settled or n_splits >= most or test.pvalue * n_splits > _CLEARLY_CHANCE:
            return test, proxy_a_distance(source, target, groups=groups, random_state=rng)
        n_splits *= _MORE_SPLITS
