"""A monitor's page: the verdict on the latest batch first, and then how it came about."""

import math
from collections.abc import Sequence
from typing import Any

from domainshift._inputs.types import Name
from domainshift.monitoring import _html as html
from domainshift.monitoring._column_cards import column_cards
from domainshift.monitoring._distributions import Distribution
from domainshift.monitoring._html import Markup, column_list, counted, short_name, tag
from domainshift.monitoring._report_page import score_tile
from domainshift.monitoring._score_words import (
    harm_limit,
    is_worse,
    metric_meaning,
    metric_title,
    score_sentence,
)
from domainshift.monitoring._timeline import STATES, batch_name, state_of, timeline
from domainshift.monitoring.batch_report import BatchReport
from domainshift.monitoring.performance_result import PerformanceEstimate, score_text

_MOST_BATCHES, _MOST_LISTED = 60, 10


def monitor_page(
    title: str,
    reports: Sequence[BatchReport],
    latest_moved: tuple[int, Sequence[Distribution]] | None,
    n_reference: int,
    ignored: list[Name],
    settings: dict[str, Any],
) -> str:
    if not reports:
        waiting = f"The reference has {n_reference:,} rows, and nothing was compared with it yet."
        return html.page(title, [html.verdict("unsure", "No batch has come in yet", [waiting])])
    shown, tolerance = reports[-_MOST_BATCHES:], settings["tolerance"]
    body = [_verdict(reports, tolerance), _tiles(reports), tag("h2", "Over time")]
    if len(shown) < len(reports):
        body.append(
            tag("p.note", f"These are the latest {len(shown)} of {len(reports):,} batches.")
        )
    body += timeline(shown, tolerance)
    if latest_moved is not None:
        report = reports[latest_moved[0]]
        body.append(tag("h2", f"What moved in {batch_name(report)}"))
        if report is not reports[-1]:
            body.append(tag("p.note", "This is the last batch in which a column moved."))
        body += column_cards(report.features, latest_moved[1], ("Reference", "This batch"))
    body += [tag("h2", "Latest batches"), _table(shown[-_MOST_LISTED:])]
    if earlier := shown[:-_MOST_LISTED]:
        body.append(tag("details", tag("summary", "Earlier batches"), _table(earlier)))
    notes = _notes(reports[-1], n_reference, ignored, settings)
    return html.page(title, [*body, tag("h2", "How to read this"), [tag("p", n) for n in notes]])


def _leading(reports: Sequence[BatchReport]) -> BatchReport:
    """The latest batch, unless the latest labels, which come late, show harm in an earlier one."""
    labelled = (r for r in reversed(reports) if r.estimate is not None and r.estimate.n_labels)
    checked = next(labelled, reports[-1])
    return checked if checked.harmful else reports[-1]


def _verdict(reports: Sequence[BatchReport], tolerance: float) -> Markup:
    latest, leading = reports[-1], _leading(reports)
    found = "shows no clear difference from the reference."
    if latest.moved:
        found = f"differs from the reference in {column_list(latest.moved)}."
    elif latest.alarm:
        found = "differs from the reference as a whole, though no single column stands out."
    drift = f"The latest batch ({short_name(latest.name)}) {found}"
    score = "" if leading.estimate is None else score_sentence(leading.estimate)
    lines, (headline, step) = [drift, score], _headline(latest, tolerance)
    if leading is not latest:
        headline = f"{_headline(leading, tolerance)[0]}, by the latest labels"
        lines = [
            f"Labels came in for {batch_name(leading)}. {score}",
            f"{drift} It has no labels yet.",
        ]
        step = "Label rows of the latest batch. If the fall persists, retrain or adapt the model."
    if latest.untested:
        lines.append(f"Not tested: {column_list(latest.untested, _MOST_LISTED)}.")
    paragraphs = [*filter(None, lines), [tag("b", "Next step: "), step]]
    return html.verdict(state_of(leading), headline, paragraphs)


def _headline(report: BatchReport, tolerance: float) -> tuple[str, str]:
    """The verdict on a batch, and what to do."""
    estimate, check = report.estimate, "Find out why the data changed"
    if estimate is not None and report.harmful:
        best = estimate.high if estimate.greater_is_better else estimate.low
        if estimate.n_labels and is_worse(best, estimate.reference, estimate):
            return "The model has got worse", "Look for a fault in the data, then retrain or adapt."
        return "The model has probably got worse", (
            f"{_what_settles(estimate).capitalize()} to confirm it, then retrain or adapt."
        )
    if not report.alarm:
        headline = "No clear change in the latest batch" + ", where tested" * bool(report.untested)
        if estimate is None or estimate.n_labels:
            return headline, "Keep monitoring."
        return headline, "Keep monitoring, and add labels when they come."
    if estimate is None:
        return "The data has changed", f"{check}, and check any model that relies on it."
    worst = estimate.low if estimate.greater_is_better else estimate.high
    if math.isnan(worst) or is_worse(worst, harm_limit(estimate, tolerance), estimate):
        step = f"{check}, and {_what_settles(estimate)}."
        return "The data has changed, and harm cannot be ruled out", step
    return "The data has changed, but the model seems to hold up", f"{check}."


def _what_settles(estimate: PerformanceEstimate) -> str:
    if not estimate.labels_to_halve:
        return "watch the next batches"
    return f"label about {counted(estimate.labels_to_halve, 'random row')} of this batch"


def _tiles(reports: Sequence[BatchReport]) -> Markup:
    latest, n_alarms = reports[-1], sum(report.alarm for report in reports)
    first = next((report for report in reports if report.alarm), None)
    since = "none so far" if first is None else f"first in {batch_name(first)}"
    entries = [
        ("Columns that moved", f"{len(latest.moved):,}", f"in the latest {latest.n_rows:,} rows"),
        ("Batches with an alarm", f"{n_alarms:,} of {len(reports):,}", since),
    ]
    if (leading := _leading(reports)).estimate is not None:
        label, figure, spread = score_tile(leading.estimate)
        entries.insert(0, (f"{label}, {batch_name(leading)}", figure, spread))
    return html.tiles(entries)


def _table(reports: Sequence[BatchReport]) -> Markup:
    rows = []
    for report in reports[::-1]:
        state, score = state_of(report), []
        if (estimate := report.estimate) is not None:
            basis = counted(estimate.n_labels, "label") if estimate.n_labels else "estimated"
            score = [[score_text(estimate.value, estimate), tag("div.note", basis)]]
        status = html.key(state, STATES[state])
        moved = column_list(report.moved, 2) or "none"
        rows.append([short_name(report.name), f"{report.n_rows:,}", status, *score, moved])
    titles = [] if estimate is None else [metric_title(estimate)]
    titles = [title[0].upper() + title[1:] for title in titles]
    return html.table(["Batch", "Rows", "Status", *titles, "Moved"], rows)


def _notes(
    latest: BatchReport, n_reference: int, ignored: list[Name], settings: dict[str, Any]
) -> list[str]:
    notes = [
        f"Each batch is compared with a reference of {n_reference:,} rows. An alarm means that the "
        "data moved by more than chance explains. If nothing changes, the chance of any alarm in "
        f"{counted(settings['horizon'], 'batch', 'batches')} is at most "
        f"{100 * settings['false_alarm_rate']:.4g}%."
    ]
    if latest.estimate is not None:
        notes.append(metric_meaning(latest.estimate))
        notes.append(
            f"Harmful means that the model's {metric_title(latest.estimate)} is worse than on the "
            f"reference by more than {100 * settings['tolerance']:.4g}% of its value there. "
            "Without labels, which are the true outcomes, that is an estimate. It can miss a "
            "change in the outcomes that leaves the data looking the same."
        )
    if latest.grouped_by is not None:
        notes.append(f"Rows with the same {column_list([latest.grouped_by])} count as one.")
    if ignored:
        notes.append(f"Left unwatched on purpose: {column_list(ignored, _MOST_LISTED)}.")
    return notes
