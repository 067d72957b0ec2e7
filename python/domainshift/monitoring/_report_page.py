"""A shift report's page: the verdict first, and the statistics folded away."""

from typing import TYPE_CHECKING

from domainshift.monitoring import _html as html
from domainshift.monitoring._column_cards import column_cards
from domainshift.monitoring._html import Markup, column_list, counted, tag
from domainshift.monitoring._score_words import (
    metric_meaning,
    metric_title,
    score_sentence,
)
from domainshift.monitoring._unlabelled_score import FEWEST_ROWS
from domainshift.monitoring.performance_result import PerformanceEstimate, range_text, score_text

if TYPE_CHECKING:
    from domainshift.monitoring.report_result import ShiftReport

_MOST_LISTED = 10


def report_page(title: str, report: "ShiftReport") -> str:
    moved, estimate = report.features[report.features["moved"]], report.estimate
    distance = f"{report.proxy_a_distance / 2:.0%}"
    figures = [
        *([] if estimate is None else [score_tile(estimate)]),
        ("Columns that moved", f"{len(moved):,} of {len(report.features):,}", "beyond chance"),
        ("How different the data is", distance, "0% is alike, 100% is apart"),
    ]
    state, headline, finding = _finding(report)
    lines = [finding, *([] if estimate is None else [score_sentence(estimate)])]
    if report.untested:
        lines.append(f"Not tested: {column_list(report.untested, _MOST_LISTED)}.")
    body = [html.verdict(state, headline, lines), html.tiles(figures)]
    if estimate is not None:
        body.append(tag("p.note", metric_meaning(estimate)))
    if len(moved):
        sides = "Original data (source)", "New data (target)"
        body += [tag("h2", "What moved"), *column_cards(moved, report._distributions, sides)]
    details = tag("div.scroll", Markup(report._repr_html_()))
    body += [
        tag("h2", "What the team can try"),
        tag("p", report.advice),
        tag("details", tag("summary", "Statistical details"), details),
    ]
    return html.page(title, body)


def score_tile(estimate: PerformanceEstimate) -> tuple[str, str, str]:
    how = "Measured" if estimate.n_labels == estimate.n_rows else "Estimated"
    spread = f"{100 * estimate.confidence:.4g}% range {range_text(estimate)}"
    return f"{how} {metric_title(estimate)}", score_text(estimate.value, estimate), spread


def _finding(report: "ShiftReport") -> tuple[str, str, str]:
    """The state, a headline and a sentence."""
    new, old = counted(report.n_target, "new row"), counted(report.n_source, "original one")
    if report.shifted:
        moved = report.features.index[report.features["moved"]]
        where = f"in {column_list(moved)}" if len(moved) else "as a whole, in no single column"
        return "moved", "The data has changed", f"The {new} differ from the {old} {where}."
    if report.features.empty:
        return "unsure", "Nothing could be tested", "No column of these rows can be compared."
    finding = f"The {new} differ from the {old} by no more than chance explains."
    if report.untested:
        return "unsure", "No clear change, where tested", finding
    if min(report.n_source, report.n_target) < FEWEST_ROWS:
        return "unsure", "Too few rows to tell", finding
    return "steady", "No clear change in the data", finding
