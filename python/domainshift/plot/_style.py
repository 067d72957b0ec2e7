"""Colours, labels and legends that all plots share."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from domainshift._display import visible

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
GREY, FAINT = "#555555", "#DDDDDD"
SCALE = "cividis"
# For text that holds a name. TeX would take some of its characters as commands, and refuse others.
PLAIN: dict[str, Any] = {"usetex": False}
# Above this many rows, a plot is kept compact.
MANY_ROWS = 10
_MARKERS = "o^sDvPX*<>"
_DASHES = ("-", "--", ":", "-.")
_LEGEND_LINES = 26


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def marker(position: int) -> str:
    """With `colour`, this tells 70 things apart."""
    return _MARKERS[position % len(_MARKERS)]


def line_style(position: int) -> dict[str, Any]:
    return {"color": colour(position), "ls": _DASHES[position // len(COLOURS) % len(_DASHES)]}


def label(name: Any, width: int = 28) -> str:
    """A name as plain text, on two lines at most. Its end, where names often differ, is kept."""
    text = visible(" ".join(str(name).split()))
    lines = textwrap.wrap(text, width)
    if len(lines) > 2:
        lines = [f"{lines[0]} …", text[len(lines[0]) :][-width:].strip()]
    text = "\n".join(lines).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # which a legend would hide


def labels(names: Iterable[Any], width: int = 28) -> list[str]:
    """Labels that differ wherever the names do."""
    texts = [str(name) for name in names]
    shown = [label(text, width) for text in texts]
    return (
        shown if len(set(shown)) == len(shown) else [label(text, len(text) + 8) for text in texts]
    )


def name_of(column: Any, default: str, width: int = 28) -> str:
    """The label of a series, or `default` for values without a name."""
    return label(getattr(column, "name", None) or default, width)


def with_sizes(texts: Iterable[str], sizes: Iterable[int]) -> list[str]:
    return [f"{text} (n = {size:,})" for text, size in zip(texts, sizes, strict=True)]


def count_lines(texts: Iterable[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


def text_width(texts: Iterable[str]) -> float:
    """Estimate the width of the longest line, in inches."""
    return 0.075 * max(map(len, "\n".join(texts).split("\n")))


def mark_row(ax: Axes, row: int, note: str) -> None:
    """Say why a row is empty."""
    place = ax.get_yaxis_transform()
    ax.text(0.01, row, note, transform=place, va="center", color=GREY, style="italic")


def axes(ax: Axes | None, width: float = 6.5, height: float = 4.0) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def row_axes(
    ax: Axes | None,
    names: Iterable[Any],
    inches_a_row: float = 0.3,
    beside: float = 0,
    sizes: Sequence[int] | None = None,
    rows_below: float = 0,
) -> Axes:
    """Axes with a row for each name, from the top down, and room for all of them."""
    names = list(names)
    # One wrapped name would double the height of every row.
    texts = labels(names, 28 if len(names) <= MANY_ROWS else 70)
    texts = texts if sizes is None else with_sizes(texts, sizes)
    height = 1.1 + (len(texts) + rows_below) * max(inches_a_row, 0.19 * count_lines(texts))
    ax = axes(ax, 5 + text_width(texts) + beside, max(height, 2.4))
    ax.set_yticks(range(len(texts)), texts, **PLAIN)
    ax.set_ylim(len(texts) + rows_below - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    return ax


def legend_size(texts: Sequence[str]) -> tuple[float, float]:
    """The width and height of a figure with a legend of these texts at its side."""
    n_columns = _n_columns(texts)
    lines = math.ceil(len(texts) / n_columns) * count_lines(texts)
    return 5 + n_columns * (0.6 + text_width(texts)), max(4, 1 + 0.2 * lines)


def _n_columns(texts: Sequence[str]) -> int:
    return math.ceil(len(texts) * count_lines(texts) / _LEGEND_LINES)


def legend(ax: Axes, handles: Sequence[Any], texts: Sequence[str]) -> None:
    """Put the legend at the side, where it hides no data."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    box = ax.legend(
        handles, texts, frameon=False, fontsize="small", ncols=_n_columns(texts), **place
    )
    plt.setp(box.get_texts(), **PLAIN)


def key(color: str, shape: str) -> Line2D:
    return Line2D([], [], color=color, marker=shape, ls="")
