"""A monitor's batches from left to right, for a page.

Positions across are percentages, so a chart fits any width while its text keeps its size.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from domainshift.monitoring._html import Markup, column_name, key, short_name, tag
from domainshift.monitoring._score_words import harm_limit, metric_title
from domainshift.monitoring.batch_report import BatchReport
from domainshift.monitoring.performance_result import range_text, score_text

STATES = {"steady": "No alarm", "moved": "Data moved", "harmful": "Harmful"}
_HEIGHT, _STRIP, _MOST_STRIPS = 150, 14, 8
# What an axis has room for on a phone.
_LETTERS_ACROSS = 36
_SHAPES = {
    "steady": "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "moved": "M0-6 6 5H-6z",
    "harmful": "M-5-5H5V5H-5z",
}


def state_of(report: BatchReport) -> str:
    return "harmful" if report.harmful else "moved" if report.alarm else "steady"


def batch_name(report: BatchReport) -> str:
    return f"batch {report.name}" if isinstance(report.name, int) else short_name(report.name)


def timeline(reports: Sequence[BatchReport], tolerance: float) -> list[Markup]:
    has_model = reports[0].estimate is not None
    keys = [key(state, text) for state, text in STATES.items() if has_model or state != "harmful"]
    charts = [_scores(reports, tolerance)] if has_model else []
    charts.append(_distances(reports))
    if any(report.moved for report in reports):
        charts.append(_strips(reports))
    return [tag("p.note", keys), *charts]


def _scores(reports: Sequence[BatchReport], tolerance: float) -> Markup:
    estimates: list[Any] = [report.estimate for report in reports]
    first = estimates[0]
    limit = harm_limit(first, tolerance)
    ends = [end for one in estimates for end in (one.value, one.low, one.high)]
    ticks = _ticks([value for value in (first.reference, limit, *ends) if math.isfinite(value)])
    if first.greater_is_better:
        ticks = [tick for tick in ticks if tick <= 1 + 1e-9]
    scale = _Scale(ticks, len(reports))
    layers = [
        scale.level(first.reference, stroke="#1c2430"),
        scale.level(limit, stroke="#c2410c", stroke_dasharray="5 4"),
    ]
    layers += [scale.span(j, e.low, e.high) for j, e in enumerate(estimates) if e.low <= e.high]
    notes = [f"{score_text(one.value, one)} ({range_text(one)})" for one in estimates]
    layers += scale.series(reports, [one.value for one in estimates], notes, are_scores=True)
    caption = (
        f"{'Higher' if first.greater_is_better else 'Lower'} is better. Filled marks rest on "
        "labels, and open ones are only estimates. "
        f"Bars show the {100 * first.confidence:.4g}% range. The solid line is the "
        f"reference ({score_text(first.reference, first)}), and the dashed line is the limit "
        f"({score_text(limit, first)})."
    )

    def tick_text(tick: float) -> str:
        text = score_text(tick, first).replace(".0%", "%")
        return text if len(text) <= 7 else f"{tick:.2g}".replace("e+0", "e")

    title = f"The model's {metric_title(first)}"
    return _chart(title, caption, scale.drawing(title, tick_text, layers), reports)


def _distances(reports: Sequence[BatchReport]) -> Markup:
    scale, title = _Scale([0, 0.5, 1], len(reports)), "How different the data is"
    values = [report.proxy_a_distance / 2 for report in reports]
    layers = scale.series(reports, values, [f"{value:.0%}" for value in values], are_scores=False)
    caption = (
        "At 0% a simple classifier cannot tell a batch's rows from the reference's, and at 100% it "
        "always can."
    )
    return _chart(title, caption, scale.drawing(title, "{:.0%}".format, layers), reports)


def _strips(reports: Sequence[BatchReport]) -> Markup:
    effects = [{name: effect for name, effect, *_ in report._findings} for report in reports]
    totals: Counter[Any] = Counter()
    for found in effects:
        totals.update(found)
    strips, width = [], 100 / len(reports)
    for name, _ in totals.most_common(_MOST_STRIPS):
        cells = [
            tag(
                "rect",
                tag("title", batch_name(reports[j])),
                x=f"{width * (j + 0.06):.2f}%",
                width=f"{width * 0.88:.2f}%",
                height=_STRIP,
                fill="#0072b2" if name in found else "#eef1f4",
                opacity=f"{0.35 + 0.65 * found.get(name, 1):.2f}",
            )
            for j, found in enumerate(effects)
        ]
        label = f"Moved in {sum(name in found for found in effects)} of {len(reports)} batches"
        drawing = tag("svg", cells, height=_STRIP, role="img", aria_label=label)
        strips.append(tag("div.strip", column_name(name), drawing))
    caption = "Blue marks a batch in which the column moved. Darker is a larger move."
    if len(totals) > _MOST_STRIPS:
        caption += f" These {_MOST_STRIPS} moved most, of {len(totals):,}."
    return _chart("When each column moved", caption, strips, reports)


def _chart(title: str, caption: str, drawing: Any, reports: Sequence[BatchReport]) -> Markup:
    return tag(
        "div.chart",
        tag("h3", title),
        tag("p.note", caption),
        tag("div.plot", drawing, _axis(reports)),
    )


def _axis(reports: Sequence[BatchReport]) -> Markup:
    """Name as many batches as fit, each at the middle of an odd number of them."""
    names = [short_name(report.name) for report in reports]
    n_named = _LETTERS_ACROSS // (1 + max(map(len, names)))
    if n_named < min(len(names), 3):
        ends = reports[:1] if len(reports) == 1 else (reports[0], reports[-1])
        return tag("div.ends.note", [tag("span", batch_name(report)) for report in ends])
    stride = math.ceil(len(names) / n_named) | 1
    style = f"flex:0 0 {100 * stride / len(names):.3f}%;text-align:center;white-space:nowrap"
    middles = names[stride // 2 : len(names) - stride // 2 : stride]
    spans = [tag("span", name, style=style) for name in middles]
    return tag("div.ends.note", spans, style="gap:0;justify-content:flex-start")


def _ticks(values: list[float]) -> list[float]:
    """A few round numbers that enclose the values."""
    low, high = min(values, default=0), max(values, default=1)
    rough = (high - low or abs(high) or 1) / 4
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
    first = math.floor(low / step) - (low == high > 0)
    return (step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)).tolist()


class _Scale:
    """Places batches across, and values between the first tick and the last."""

    def __init__(self, ticks: list[float], n_batches: int) -> None:
        self.ticks, self.n_batches = ticks, n_batches

    def x(self, place: int) -> float:
        return round(100 * (place + 0.5) / self.n_batches, 2)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, (self.ticks[0], self.ticks[-1]), (_HEIGHT, 0))), 1)

    def level(self, value: float, **style: Any) -> Markup:
        y = self.y(value) if math.isfinite(value) else _HEIGHT
        return tag("line", x1=0, x2="100%", y1=y, y2=y, **style)

    def span(self, place: int, low: float, high: float) -> Markup:
        x, width = f"{self.x(place)}%", f"{min(1.6, 50 / self.n_batches):.2f}%"
        ends = {"x1": x, "x2": x, "y1": self.y(low), "y2": self.y(high)}
        return tag("line", **ends, stroke="#0072b2", stroke_width=width, opacity=0.25)

    def series(
        self,
        reports: Sequence[BatchReport],
        values: list[float],
        notes: list[str],
        are_scores: bool,
    ) -> list[Markup]:
        known = [j for j, value in enumerate(values) if not math.isnan(value)]
        points = " ".join(f"{self.x(j)},{self.y(values[j])}" for j in known)
        line = tag(
            "polyline",
            points=points,
            fill="none",
            stroke="#55606e",
            vector_effect="non-scaling-stroke",
        )
        layers = [
            tag(
                "svg",
                line,
                viewBox=f"0 0 100 {_HEIGHT}",
                height=_HEIGHT,
                preserveAspectRatio="none",
            )
        ]
        size = f"scale({np.clip(25 / self.n_batches, 0.55, 1):.2f})"
        for j in known:
            state = state_of(reports[j])
            note = tag("title", f"{short_name(reports[j].name)}: {notes[j]}. {STATES[state]}.")
            is_open = are_scores and not getattr(reports[j].estimate, "n_labels", 0)
            shape = tag(
                f"path.mark.{state}{'.open' * is_open}", note, d=_SHAPES[state], transform=size
            )
            layers.append(tag("svg", shape, x=f"{self.x(j)}%", y=self.y(values[j])))
        return layers

    def drawing(self, title: str, text: Callable[[float], str], layers: list[Markup]) -> Markup:
        grid = [self.level(tick, stroke="#e4e8ed") for tick in self.ticks]
        grid += [tag("text", text(t), x=-6, y=self.y(t) + 4, text_anchor="end") for t in self.ticks]
        return tag("svg", grid, layers, height=_HEIGHT, role="img", aria_label=title)
