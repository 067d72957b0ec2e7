"""Which features differ between source and target, by how much, and how surely."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, kolmogorov, rel_entr

from domainshift._inputs.mixed_tables import RARE, Feature
from domainshift._inputs.types import Array, Floats, Integers, Matrix, Name
from domainshift.distances.thresholds import Ranked, Tally, pool, tallies, tally

# One value in this share of the rows, such as a 0 that stands for "unknown", gets its own test.
_COMMON = 0.05
# Among findings that are this sure, the largest describes the feature.
_CERTAIN = 1e-4
# The share of the chance of a false alarm that goes to each of the two tests which need little.
_SMALL_SHARE = 0.02
_MOST_DRAWN = 8
MISSING, INFINITE, NEW_VALUE = "is missing", "is infinite", "is a new value"


class Finding(NamedTuple):
    effect: float
    pvalue: float
    change: str


def compare_features(features: list[Feature], n_source: int) -> list[Finding]:
    return [_compare(feature, n_source) for feature in features]


def compare_sparse(source: Matrix, target: Matrix) -> dict[int, Finding]:
    """The finding for each column that varies, by its position."""
    pairs = enumerate(zip(tallies(source), tallies(target), strict=True))
    return {
        j: compare_numbers(first, second, "number")
        for j, (first, second) in pairs
        if len(first.values) > 1 or not np.array_equal(first.values, second.values)
    }


def feature_table(names: Iterable[Name], findings: list[Finding], level: float) -> pd.DataFrame:
    """Findings with corrected p-values: those that moved first, and each group by effect."""
    index = pd.Index(list(names), name="feature", tupleize_cols=False)
    table = pd.DataFrame(findings, index, Finding._fields)
    table = table.astype({"effect": float, "pvalue": float})
    table.insert(2, "moved", table["pvalue"] <= level)
    return table.iloc[_ranking(findings, level)]


def most_moved(findings: list[Finding], level: float) -> list[int]:
    """The positions of the findings that head their `feature_table`, as far as they moved."""
    return [j for j in _ranking(findings, level)[:_MOST_DRAWN] if findings[j].pvalue <= level]


def _ranking(findings: list[Finding], level: float) -> list[int]:
    ranks = [(not finding.pvalue <= level, -finding.effect) for finding in findings]
    return sorted(range(len(findings)), key=ranks.__getitem__)


def with_pvalues(findings: list[Finding], pvalues: Floats) -> list[Finding]:
    return [one._replace(pvalue=p) for one, p in zip(findings, pvalues, strict=True)]


def with_new_values(
    features: list[Feature], findings: list[Finding], rows: tuple[Integers, Integers]
) -> list[Finding]:
    """Add a test that sees into the rare values of categories: whether the source has them.

    Half of the source's independent `rows`, which are in a random order, supply the known values.
    """
    known, held_out = np.array_split(rows[0], 2)
    many = {j: f.keys for j, f in enumerate(features) if f.keys is not None and RARE in f.events}
    combined = []
    for j, finding in enumerate(findings):
        minor = Finding(0, 1, "")
        if j in many:
            are_new = [~np.isin(many[j][side], many[j][known]) for side in (held_out, rows[1])]
            counts = np.array([[new.sum()] for new in are_new])
            [minor] = _compare_shares([NEW_VALUE], counts, np.array([*map(len, are_new)]))
        combined.append(_with_minor_test(finding, minor, len(many)) if many else finding)
    return combined


def _with_minor_test(main: Finding, minor: Finding, n_tests: int) -> Finding:
    """Combine two tests by a weighted Bonferroni correction."""
    main = main._replace(pvalue=min(main.pvalue / (1 - _SMALL_SHARE), 1))
    minor = minor._replace(pvalue=min(minor.pvalue * n_tests / _SMALL_SHARE, 1))
    if minor.pvalue < main.pvalue and main.pvalue > _CERTAIN:
        return minor
    is_larger = minor.effect > main.effect and not main.change.startswith(INFINITE)
    leads = minor.pvalue <= _CERTAIN and is_larger
    return (minor if leads else main)._replace(pvalue=min(main.pvalue, minor.pvalue))


def holm(pvalues: Floats) -> Floats:
    order, corrected = np.argsort(pvalues), np.empty(len(pvalues))
    corrected[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(corrected, 1)


def share_pvalues(counts: Array, sizes: Array) -> Floats:
    """For each column of two counts, whether the shares differ: a G-test with Yates' correction."""
    expected = sizes[:, None] * (counts.sum(axis=0) / sizes.sum())
    counts = counts - np.clip(counts - expected, -0.5, 0.5)
    rest = [np.maximum(sizes[:, None] - part, 0) for part in (counts, expected)]
    statistics = 2 * (rel_entr(counts, expected) + rel_entr(*rest)).sum(axis=0)
    return chdtrc(1, np.maximum(statistics, 0))


def _compare(feature: Feature, n_source: int) -> Finding:
    parts = feature.values[:n_source], feature.values[n_source:]
    if not feature.events:
        return compare_numbers(tally(parts[0]), tally(parts[1]), feature.kind, feature.stray)
    counts = np.array([part.sum(axis=0) for part in parts])
    sizes = np.array([part.shape[0] for part in parts])
    findings = _compare_shares(feature.events, counts, sizes)
    if feature.kind == "text":
        return _summary(findings, len(findings))
    total_variation = sum(finding.effect for finding in findings) / 2
    # The two levels of a binary feature are one test.
    n_tests = len(findings) if len(findings) > 2 else 1
    return _summary(findings, n_tests)._replace(effect=total_variation)


def _compare_shares(events: Iterable[str], counts: Array, sizes: Array) -> list[Finding]:
    shares = (counts / sizes[:, None]).T.tolist()
    return [
        Finding(abs(after - before), pvalue, f"{event} in {before:.1%} -> {after:.1%}")
        for event, (before, after), pvalue in zip(
            events, shares, share_pvalues(counts, sizes).tolist(), strict=True
        )
    ]


def compare_numbers(first: Tally, second: Tally, kind: str, stray: str | None = None) -> Finding:
    """Test the distribution, its ends, and the shares of gaps, infinity and the commonest value."""
    all_sizes = np.array([part.counts.sum() for part in (first, second)])
    known = Ranked.of(first), Ranked.of(second)
    sizes = np.array([part.size for part in known])
    findings = []
    if (sizes < all_sizes).any():
        absent = MISSING if stray is None else f"{MISSING} or text like {stray[:20]!r}"
        findings += _compare_shares([absent], (all_sizes - sizes)[:, None], all_sizes)
    infinite = np.array([[part.count(-np.inf) + part.count(np.inf)] for part in known])
    if infinite.any():
        findings += _compare_shares([INFINITE], infinite, all_sizes)
    if sizes.all():
        pooled = pool(*known)
        if pooled.n_values != 2:
            pvalue = float(kolmogorov(pooled.gap / math.sqrt((1 / sizes).sum())))
            findings.append(Finding(pooled.gap, pvalue, _quartile_change(*known, kind)))
        value = max(part.values[-1] for part in known) if pooled.n_values == 2 else pooled.commonest
        counts = np.array([[part.count(value)] for part in known])
        is_common = counts.sum() > max(_COMMON * sizes.sum(), 1)
        if pooled.n_values == 2 or (pooled.n_values > 2 and is_common):
            findings.insert(0, *_compare_shares([f"is {shown(value, kind)}"], counts, sizes))
        if pooled.n_values > 2:
            ends = _compare_ends(*known, kind)
            return _with_minor_test(_summary(findings, len(findings)), ends, 4)
    return _summary(findings, len(findings))


def _compare_ends(first: Ranked, second: Ranked, kind: str) -> Finding:
    """The least likely of the four runs of rows beyond the other sample's range, as of -999s.

    That the k most extreme rows are all of one sample has a known chance, which ties only raise.
    """
    found, total = [], first.size + second.size
    for own, other in ((first, second), (second, first)):
        size, lowest, highest = own.size, other.values[0], other.values[-1]
        for word, limit, k in (
            ("below", lowest, own.n_below(lowest)),
            ("above", highest, own.n_above(highest)),
        ):
            logs = [math.lgamma(n + 1) - math.lgamma(n - k + 1) for n in (size, total)]
            found.append((math.exp(logs[0] - logs[1]), k / size, word, limit, own is second))
    pvalue, share, word, limit, in_target = min(found)
    shares = f"0.0% -> {share:.1%}" if in_target else f"{share:.1%} -> 0.0%"
    return Finding(share, pvalue, f"is {word} {shown(limit, kind)} in {shares}")


def _summary(findings: list[Finding], n_tests: int) -> Finding:
    best = min(findings, key=lambda found: (max(found.pvalue, _CERTAIN), -round(found.effect, 9)))
    return best._replace(pvalue=min(1.0, n_tests * min(found.pvalue for found in findings)))


def _quartile_change(first: Ranked, second: Ranked, kind: str) -> str:
    def quartiles(part: Ranked) -> Floats:
        ranks = np.ceil(part.size * np.array([0.25, 0.5, 0.75])).astype(np.int64)
        return part.values[np.searchsorted(part.below[1:], ranks)]

    before, after = quartiles(first), quartiles(second)
    with np.errstate(invalid="ignore"):
        lower, middle, upper = after - before
        is_spread = abs(upper - lower) > abs(middle)
    if not is_spread:
        return f"median {shown(before[1], kind)} -> {shown(after[1], kind)}"
    spans = (f"[{shown(low, kind)}, {shown(high, kind)}]" for low, _, high in (before, after))
    return "quartiles " + " -> ".join(spans)


def shown(value: float, kind: str) -> str:
    if kind == "date":
        return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3g}"
