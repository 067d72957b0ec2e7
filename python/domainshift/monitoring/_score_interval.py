"""The estimate and its interval, from the first guess, the held-out domains and any labels."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from domainshift._inputs.names import listing
from domainshift._inputs.types import Array, Floats
from domainshift.monitoring._expected_scores import Metric
from domainshift.monitoring._labelled_score import Labels, Measured, prediction_powered
from domainshift.monitoring._rule_change import OF_ERRORS, OF_RATES, Prior, rule_change
from domainshift.monitoring._second_opinions import Rows
from domainshift.monitoring._unlabelled_score import MOST_COMPARED, Guess, Reference, first_guess
from domainshift.monitoring.performance_result import PerformanceEstimate

NO_LABELS = Labels(np.empty(0, np.int64), np.empty(0, np.int64))
# Two domains give only one comparison, seen from both of its ends.
_FEWEST_TO_REFUTE = 3


def estimate_score(
    metric: Metric,
    confidence: float,
    reference: Reference,
    trials: Floats,
    rows: Rows,
    n_rows: int,
    labels: Labels = NO_LABELS,
) -> PerformanceEstimate:
    """Estimate the score on `n_rows` target rows, of which `rows` are all or a sample."""
    n_labels = len(labels.y)
    guess, reason = first_guess(metric, reference, rows), ""
    measured = _measure(metric, reference, rows, guess, labels) if n_labels else None
    value, low, high, labels_to_halve = np.nan, np.nan, np.nan, 0
    if measured is None and (np.isnan(guess.change) or n_labels == n_rows):
        reason = f"The {metric.title} is undefined, because {metric.undefined}."
    else:
        if n_labels and measured is None:
            reason = f"The labels were not used, because among them {metric.undefined}."
        centre, *ends = _posterior(metric, confidence, reference, trials, rows, guess, measured)
        value = metric.restored(centre)
        if measured is not None and n_labels == len(rows.features):
            value = metric.rooted(measured.value)
        elif not metric.power and np.ptp(rows.answers.predicted) == 0:
            # Alike predictions can fix the value whatever the labels are, as a sensitivity of 0.
            expected = metric.score(rows.answers, guess.beliefs).value
            value = expected if expected in (0, 1) else value
        low, _, high = sorted([value, *map(metric.restored, ends)])
        # Halving the interval takes three times the information that there is.
        variance = ((ends[1] - ends[0]) / (2 * ndtri((1 + confidence) / 2))) ** 2
        needed = 3 * metric.noise(guess.worth) * len(rows.features) / variance
        labels_to_halve = min(math.ceil(needed), n_rows - n_labels)
    return PerformanceEstimate(
        value=value,
        low=low,
        high=high,
        reference=metric.rooted(reference["value"]),
        metric=metric.name,
        greater_is_better=not metric.power,
        confidence=confidence,
        shift=guess.shift,
        n_rows=n_rows,
        n_labels=n_labels,
        n_held_out=len(trials),
        labels_to_halve=labels_to_halve,
        reason=reason,
    )


def with_classes(
    estimate: PerformanceEstimate,
    metric: Metric,
    known: Array | None,
    classes: Array | None,
    y: Array,
) -> PerformanceEstimate:
    """Name the positive class, and any of the target's `classes` that follow the `known` ones."""
    if known is None or classes is None:
        return estimate
    if metric.positive is not None:
        estimate = replace(estimate, positive_class=known.tolist()[metric.positive])
    if len(new := classes[len(known) :]):
        remark = (
            f"The model never predicts {listing(new)}, so the rows with such a label "
            f"({np.sum(y >= len(known)):,}) count as mistakes. Mark a missing one with None or NaN."
        )
        estimate = replace(estimate, reason=f"{estimate.reason} {remark}".strip())
    return estimate


def _measure(
    metric: Metric, reference: Reference, rows: Rows, guess: Guess, labels: Labels
) -> Measured | None:
    measured = prediction_powered(metric, rows, guess.beliefs, labels)
    if metric.power:  # a few losses hide the long tail that the reference shows
        most = reference["worth"] / reference["n_rows"] * measured.n_labels
        return measured._replace(worth=min(measured.worth, most))
    return None if np.isnan(measured.value) else measured


def _posterior(
    metric: Metric,
    confidence: float,
    reference: Reference,
    trials: Floats,
    rows: Rows,
    guess: Guess,
    measured: Measured | None,
) -> tuple[float, float, float]:
    """The median and the two ends of the interval, on the stabilised scale."""
    known, share = metric.stabilised(reference["value"]), (1 + confidence) / 2
    # A guess can be undefined where the labels are not, if the model is sure of one class.
    start = known + np.nan_to_num(guess.change)
    prior = _prior(metric, rows, guess.beliefs, start)
    noise = metric.noise(reference["worth"]) + metric.noise(guess.worth)
    # The shift is measured on a sample, and one that is too small to show there can cost this much.
    noise = max(noise, metric.noise(MOST_COMPARED))
    # Where the opinions differ, either may be the right one.
    doubt = np.nan_to_num(guess.own_change - guess.change) ** 2 / 4
    centre = around = rule_change(prior, trials, guess.shift).plus(start, noise + doubt)
    if not metric.power:  # a rate of 0 or 1 is less sure than its place on this scale suggests
        around = centre.plus(metric.stabilised(metric.restored(start), 0.25 / noise) - start, 0)
    if measured is not None:
        labelled, noise = measured.n_labels / len(rows.features), metric.noise(measured.worth)
        evidence = noise * (1 - labelled), measured.n_labels, prior
        centre = centre.given_labels(metric.stabilised(measured.value), *evidence)
        around = around.given_labels(metric.stabilised(measured.value, measured.worth), *evidence)
        # Labels settle the score of their own rows, but not that of others like them.
        around = around.plus(0, noise * labelled**2)
    high = around.quantile(share)
    if measured is None and guess.shift > 0 and len(trials) < _FEWEST_TO_REFUTE:
        # Nothing has shown that the rule changes, or that the model's own opinion is wrong.
        high = max(high, known + guess.own_change + ndtri(share) * np.sqrt(noise))
    return centre.quantile(0.5), around.quantile(1 - share), high


def _prior(metric: Metric, rows: Rows, beliefs: Floats, start: float) -> Prior:
    """A new rule tends to cost a classifier its lead over chance, but no more than that."""
    if metric.power:
        return OF_ERRORS
    chance = metric.score(rows.answers, np.broadcast_to(beliefs.mean(axis=0), beliefs.shape)).value
    lead = np.fmax(start - metric.stabilised(chance), 0)
    return OF_RATES._replace(lean=max(OF_RATES.lean, -lead / OF_RATES.spread))
