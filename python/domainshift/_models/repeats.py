"""Rows that are not independent: those of one group, and copies of one record."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from domainshift._compute.sampling import row_keys, sample_rows
from domainshift._inputs.domains import is_single_name
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import UNLABELLED, factorize, read_codes
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.types import Array, Column, Data, Integers, Matrix

# Copies are told from a few common values by there being this many times more values than copies.
_VALUES_PER_COPY = 5
_STANDARD_ERRORS, _ONE_SIDED_SHARE = 3, 2 / 3
_SAMPLED_ROWS = 200


def check_groups(groups: Column, n_rows: int, name: str = "groups") -> Integers:
    """A code for the group of each row."""
    codes = read_codes(groups, n_rows, name)[1]
    if (missing := codes == UNLABELLED).any():
        raise ValueError(f"{name} is missing for row {missing.argmax()}; every row needs a group.")
    return codes


def check_paired_groups(groups: Any, X: Data, Y: Data, names: tuple[str, str]) -> Integers:
    """Code the groups of two samples by `within_sides`, from a pair of columns or one for both."""
    sizes = count_rows(as_rows(X, names[0])), count_rows(as_rows(Y, names[1]))
    if isinstance(groups, tuple | list) and len(groups) == 2:
        parts = []
        for part, rows, size, name in zip(groups, (X, Y), sizes, names, strict=True):
            require_same_order(**{name: rows, "groups": part})
            parts.append(check_groups(part, size, f"groups, for {name},"))
        codes = np.concatenate(parts)
    elif is_single_name(groups) or len(groups) != sum(sizes):
        raise ValueError(
            f"groups must be a pair: the group of each of the {sizes[0]:,} rows of {names[0]}, and "
            f"of the {sizes[1]:,} of {names[1]}."
        )
    else:
        codes = check_groups(groups, sum(sizes))
    return within_sides(codes, np.repeat([0, 1], sizes))


def within_sides(groups: Array, sides: Integers) -> Integers:
    """Codes from 0 without gaps, under which a group on two sides counts as two."""
    return factorize(factorize(groups)[1] * (sides.max() + 1) + sides)[1]


def repeated_records(keys: Array, sides: Integers) -> Integers | None:
    """A code that copies of one record share, or None if equal rows are no more than chance.

    Equal rows have equal `keys`. Discrete rows that coincide fall on all sides, such as source and
    target, in proportion. Copies stay on one, or else multiply all of its counts by one factor.
    """
    patterns = factorize(keys)[1]
    totals = np.bincount(patterns)
    if totals.max() == 1:
        return None
    records = np.zeros(len(keys), np.int64)
    # Each row's rank among the equal rows of its side.
    cells = within_sides(patterns, sides)
    order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    for side in np.unique(sides):
        here = sides == side
        counts = np.bincount(patterns[here], minlength=len(totals))
        records[here] = ranks[here] // _copies(counts, totals)[patterns[here]]
    codes = factorize(cells * (records.max() + 1) + records)[1]
    return codes if codes.max() + 1 < len(keys) else None


def _copies(counts: Integers, totals: Integers) -> Integers:
    """For each distinct row, how many of its occurrences on this side make one record."""
    present = counts[counts > 0]
    factor, most = int(np.gcd.reduce(present)), int(np.quantile(present, 0.99, method="lower"))
    copies = np.full(len(counts), factor if len(present) >= _VALUES_PER_COPY * factor else 1)
    if len(present) >= _VALUES_PER_COPY * most:
        is_only_here = (counts == totals) & (counts > 1)
        chances = (counts.sum() / totals.sum()) ** totals[totals > 1]
        noise = np.sqrt(np.sum(chances * (1 - chances)))
        is_alone = counts.sum() == totals.sum()
        # A shift of discrete rows keeps some to one side too, but leaves many on both.
        least = max(chances.sum() + _STANDARD_ERRORS * noise, _ONE_SIDED_SHARE * np.sum(counts > 1))
        if is_alone or is_only_here.sum() > least:
            # A value far commoner than any other, such as a row of defaults, is no one record.
            copies[is_only_here] = np.maximum(copies[is_only_here], most)
    return copies


def label_copies(X: Matrix) -> Integers:
    """A number for each row, counting from 0, that only its copies share.

    Where the columns have so few values that equal rows are to be expected, they are no copies.
    This judges by the columns, and so works on a handful of rows; `repeated_records` needs many.
    """
    n_rows = X.shape[0]
    keys, copies = np.unique(row_keys(X), return_inverse=True)
    if len(keys) == n_rows or n_rows * _chance_of_a_match(sample_rows(X, _SAMPLED_ROWS)) >= 1:
        return np.arange(n_rows)
    return copies


def _chance_of_a_match(X: Matrix) -> float:
    """The probability that two rows would be equal if the columns were independent."""
    (n_rows, width), entries = X.shape, sp.coo_array(X)
    entries.eliminate_zeros()
    pairs, counts = np.unique(entries.col + 1j * entries.data.astype(float), return_counts=True)
    columns, shares = pairs.real.astype(np.int64), counts / n_rows
    zeros = 1 - np.bincount(columns, shares, width)
    return float(np.prod(np.bincount(columns, shares**2, width) + zeros**2))


def independent_rows(keys: Array, sides: Integers) -> Integers | None:
    """One row of some of the `repeated_records`, or None if no record is repeated.

    A record is kept with a chance in proportion to its copies, since their numbers can be the shift
    itself, as after resampling. A hash of its values stands in for the draw.
    """
    if (records := repeated_records(keys, sides)) is None:
        return None
    firsts, sizes = first_of_each(np.arange(len(keys)), records), np.bincount(records)
    usual = np.bincount(sides, sizes[records]) / np.bincount(sides)
    # Equal rows that are different records need different draws.
    ranks = pd.Series(firsts).groupby([keys[firsts], sides[firsts]]).cumcount().to_numpy()
    hashes = pd.util.hash_array(pd.util.hash_array(keys[firsts]) + ranks.astype(np.uint64))
    return firsts[hashes / 2**64 * usual[sides[firsts]] <= sizes[records[firsts]]]


def effective_share(groups: Integers | None) -> float:
    """The independent rows that a mean is worth at least, as a share of its rows."""
    return 1.0 if groups is None else len(groups) / float(np.sum(np.bincount(groups) ** 2))


def first_of_each(order: Integers, groups: Integers | None) -> Integers:
    """Of rows in some order, the first of each group."""
    if groups is None:
        return order
    return order[np.sort(np.unique(groups[order], return_index=True)[1])]
