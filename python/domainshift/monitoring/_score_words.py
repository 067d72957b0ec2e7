"""An estimated score in words, and the score past which a model is harmed."""

import math

from domainshift.monitoring._expected_scores import METRICS
from domainshift.monitoring.performance_result import (
    PerformanceEstimate,
    range_text,
    remarks,
    score_text,
)

_MEANINGS = {
    "accuracy": "the share of predictions that are right",
    "balanced_accuracy": "the share of right predictions, with each class counting the same",
    "roc_auc": "how well the model ranks the cases: 0.5 is guessing, and 1 is perfect",
    "sensitivity": "the share of positive cases that the model finds",
    "specificity": "the share of negative cases that the model clears",
    "precision": "the share of the model's positive calls that are right",
    "f1": "a balance, from 0 to 1, of finding the positive cases and making few false calls",
    "mae": "the average size of the model's errors",
    "rmse": "the typical size of the model's errors, with large ones counting more",
}


def metric_meaning(estimate: PerformanceEstimate) -> str:
    return f"The score, {metric_title(estimate)}, is {_MEANINGS[estimate.metric]}."


def metric_title(estimate: PerformanceEstimate) -> str:
    return METRICS[estimate.metric].title


def score_sentence(estimate: PerformanceEstimate) -> str:
    title = metric_title(estimate)
    if math.isnan(estimate.value):
        return estimate.reason
    how = "" if estimate.n_labels == estimate.n_rows else "an estimated "
    value, reference = (score_text(v, estimate) for v in (estimate.value, estimate.reference))
    sentence = (
        f"The model's {title} is {how}{value} ({range_text(estimate)}), against {reference} before."
    )
    return " ".join([sentence, *remarks(estimate)])


def harm_limit(estimate: PerformanceEstimate, tolerance: float) -> float:
    return estimate.reference * (1 - tolerance if estimate.greater_is_better else 1 + tolerance)


def is_worse(value: float, than: float, estimate: PerformanceEstimate) -> bool:
    return bool(value < than if estimate.greater_is_better else value > than)
