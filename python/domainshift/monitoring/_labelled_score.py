"""A score from a few labels, with the noise that beliefs about all rows explain taken out."""

from typing import NamedTuple

import numpy as np

from domainshift._inputs.types import Array, Floats, Integers
from domainshift._models.repeats import effective_share
from domainshift.monitoring._expected_scores import Answers, Metric
from domainshift.monitoring._second_opinions import Rows

# Fewer labels cannot show how far the beliefs can be trusted.
_FEWEST_TO_TUNE = 10


class Labels(NamedTuple):
    """The positions of the target rows that have a label, and their codes or numbers."""

    rows: Integers
    y: Array


class Measured(NamedTuple):
    value: float
    worth: float
    n_labels: int


def prediction_powered(metric: Metric, rows: Rows, beliefs: Floats, labels: Labels) -> Measured:
    """Correct the labelled rows' score by how much easier or harder they look than all rows.

    The correction is weighted by how well the beliefs fit the labels, as in PPI++.
    """
    labelled, n_labels = rows.take(labels.rows), len(labels.y)
    answers = labelled.answers
    if not metric.power and (n_new := labels.y.max() + 1 - beliefs.shape[1]) > 0:
        scores = np.pad(answers.scores, [(0, 0), (0, n_new)], constant_values=answers.scores.min())
        answers = Answers(answers.predicted, scores)
    truth, own = metric.truth(answers, labels.y), beliefs[labels.rows]
    measured, expected = metric.score(answers, truth), metric.score(labelled.answers, own)
    worth = metric.worth(answers, truth) * effective_share(labelled.groups)
    if np.isnan(measured.value + expected.value) or worth < _FEWEST_TO_TUNE:
        return Measured(measured.value, worth, n_labels)
    found, foreseen = measured.influences(truth), expected.influences(own)
    if not (found.any() and foreseen.any()):
        return Measured(measured.value, worth, n_labels)
    weight = float(np.clip(found @ foreseen / (foreseen @ foreseen), 0, 1))
    # Tuning the weight on these same labels flatters it by one of them.
    left = np.sum((found - weight * foreseen) ** 2) / (found @ found) * worth / (worth - 1)
    gap = metric.score(rows.answers, beliefs).value - expected.value
    unlabelled = 1 - n_labels / len(beliefs)
    # An estimated correction is trusted to halve the value, and to quarter its variance, at most.
    value = max(measured.value + weight * gap, measured.value / 2)
    worth /= 1 - unlabelled * (1 - float(np.clip(left, 0.25, 1)))
    return Measured(float(value), worth, n_labels)
