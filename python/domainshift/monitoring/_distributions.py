"""A column's shares of rows on two sides, in few enough bins to keep and to draw."""

from itertools import pairwise
from typing import Any, TypedDict

import numpy as np

from domainshift._inputs.mixed_tables import Feature
from domainshift._inputs.types import Floats
from domainshift.distances.thresholds import Tally, tally
from domainshift.monitoring._moved_features import shown

_N_BINS, _MOST_BARS = 16, 7
_TAIL = 0.01


class Distribution(TypedDict):
    """`bins` is a histogram, and `bars` has named events. Each entry is (label, before, after)."""

    bins: list[tuple[str, float, float]]
    # The values at the histogram's left end, middle and right end.
    ticks: list[str]
    bars: list[tuple[str, float, float]]


def of_feature(feature: Feature, n_source: int) -> Distribution:
    parts = feature.values[:n_source], feature.values[n_source:]
    if not feature.events:
        return of_numbers(tally(parts[0]), tally(parts[1]), feature.kind)
    before, after = (part.sum(axis=0) / part.shape[0] for part in parts)
    changed = np.argsort(-np.abs(after - before), kind="stable")[:_MOST_BARS]
    bars = [(feature.events[j].removeprefix("is "), before[j], after[j]) for j in changed]
    return Distribution(bins=[], ticks=[], bars=_plain(bars))


def of_numbers(first: Tally, second: Tally, kind: str = "number") -> Distribution:
    def shares(condition: Any) -> tuple[float, float]:
        before, after = (p.counts[condition(p.values)].sum() / p.counts.sum() for p in sides)
        return before, after

    sides = first, second
    others = [("missing", *shares(np.isnan)), ("infinite", *shares(np.isinf))]
    others = [bar for bar in others if any(bar[1:])]
    finite = [
        Tally(p.values[np.isfinite(p.values)], p.counts[np.isfinite(p.values)]) for p in sides
    ]
    few = np.union1d(*(part.values[: _MOST_BARS + 1] for part in finite))
    if len(few) <= _MOST_BARS:
        labels = _distinct_labels(few, kind)
        bars = [(label, *shares(value.__eq__)) for label, value in zip(labels, few, strict=True)]
        return Distribution(bins=[], ticks=[], bars=_plain(bars + others))
    edges = _edges([part for part in finite if len(part.values)])
    # The outer bins take the tails too, so that a few far rows do not flatten the picture.
    before, after = (
        np.bincount(np.searchsorted(edges[1:-1], part.values, "right"), part.counts, len(edges) - 1)
        / side.counts.sum()
        for part, side in zip(finite, sides, strict=True)
    )
    texts = _distinct_labels(edges, kind)
    labels = [f"{low} to under {high}" for low, high in pairwise(texts)]
    labels[0], labels[-1] = f"under {texts[1]}", f"{texts[-2]} or more"
    middle = texts[len(texts) // 2] if len(texts) % 2 else ""
    bins = _plain(list(zip(labels, before, after, strict=True)))
    return Distribution(bins=bins, ticks=[texts[0], middle, texts[-1]], bars=_plain(others))


def _edges(parts: list[Tally]) -> Floats:
    """Equal bins over the bulk of both sides. Those of whole numbers hold as many values each."""
    ends = []
    for part in parts:
        running = np.cumsum(part.counts)
        ends += part.values[
            running.searchsorted(running[-1] * np.array([_TAIL, 1 - _TAIL]))
        ].tolist()
    if min(ends) == max(ends):
        ends = [float(part.values[end]) for part in parts for end in (0, -1)]
    low, high = min(ends), max(ends)
    if high - low < 2**40 and all(np.array_equal(p.values, np.rint(p.values)) for p in parts):
        step = np.ceil((high - low + 1) / _N_BINS)
        return low + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    steps = np.linspace(0, 1, _N_BINS + 1)
    return low * (1 - steps) + high * steps


def _distinct_labels(values: Floats, kind: str) -> list[str]:
    """The values as short texts, with more digits where that takes them apart."""
    labels = [shown(value, kind) for value in values]
    for digits in range(4, 16):
        if kind == "date" or len(set(labels)) == len(labels):
            break
        labels = [f"{value:,.{digits}g}" for value in values]
    return labels


def _plain(entries: list[tuple[str, Any, Any]]) -> list[tuple[str, float, float]]:
    return [(label, float(before), float(after)) for label, before, after in entries]
