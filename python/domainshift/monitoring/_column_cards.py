"""The columns that moved, each drawn before and after, for a page."""

import re
from collections.abc import Sequence

import pandas as pd

from domainshift.monitoring._distributions import Distribution
from domainshift.monitoring._html import Markup, column_list, column_name, key, tag

_HEIGHT, _MOST_NAMED = 96, 20


def column_cards(
    moved: pd.DataFrame, distributions: Sequence[Distribution], sides: tuple[str, str]
) -> list[Markup]:
    """`distributions` belong to the first rows of `moved`, and `sides` name the two samples."""
    cards = [
        _card(column_name(name), change, distribution)
        for name, change, distribution in zip(
            moved.index, moved["change"], distributions, strict=False
        )
    ]
    legend = key("before", sides[0]), key("after", sides[1]), "Bars show shares of the rows."
    parts = [tag("p.note", *legend), tag("div.cards", cards)] if cards else []
    if len(rest := moved.index[len(cards) :]):
        parts.append(
            tag("p", f"{'Also moved' if cards else 'Moved'}: {column_list(rest, _MOST_NAMED)}.")
        )
    return parts


def _card(name: str, change: str, distribution: Distribution) -> Markup:
    change = " → ".join(change.rsplit(" -> ", 1))
    if change.startswith("quartiles "):
        change = re.sub(
            r"\[(.*?), (.*?)\]", r"\1 to \2", change.replace("quartiles", "middle half:")
        )
    elif change.endswith("%"):
        change += " of rows"
    parts = [tag("h3", name), tag("p.note", change[:1].upper() + change[1:])]
    if distribution["bins"]:
        ticks = [tag("span", tick) for tick in distribution["ticks"]]
        parts += [_histogram(name, distribution["bins"]), tag("div.ends.note", ticks)]
    bars = distribution["bars"]
    full = 1.0 if distribution["bins"] else max((max(bar[1:]) for bar in bars), default=1.0)
    return tag("div.card", parts, [_bar(*bar, full or 1) for bar in bars])


def _histogram(name: str, bins: list[tuple[str, float, float]]) -> Markup:
    tallest, width, groups = max(max(entry[1:]) for entry in bins) or 1, 100 / len(bins), []
    for j, (label, *shares) in enumerate(bins):
        heights = [max(_HEIGHT * share / tallest, 1) if share else 0 for share in shares]
        bars = [
            tag(
                f"rect.mark.{side}",
                x=f"{width * (j + offset):.2f}%",
                y=f"{_HEIGHT - height:.1f}",
                width=f"{0.42 * width:.2f}%",
                height=f"{height:.1f}",
            )
            for side, offset, height in zip(("before", "after"), (0.08, 0.5), heights, strict=True)
        ]
        groups.append(tag("g", tag("title", f"{label}: {_change(*shares)}"), bars))
    axis = tag("line", x1=0, x2="100%", y1=_HEIGHT, y2=_HEIGHT, stroke="#55606e")
    return tag("svg", groups, axis, height=_HEIGHT + 2, role="img", aria_label=f"Values of {name}")


def _bar(label: str, before: float, after: float, full: float) -> Markup:
    bars = [
        tag(f"i.{side}", style=f"width:{100 * share / full:.1f}%")
        for side, share in (("before", before), ("after", after))
    ]
    texts = tag("div.ends", tag("span", label), tag("span", _change(before, after)))
    return tag("div.bar", texts, bars)


def _change(before: float, after: float) -> str:
    return " → ".join(
        "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}" for share in (before, after)
    )
