"""An estimated score in words, and the score past which a model is harmed."""

import math

from domainshift.monitoring._expected_scores import METRICS
from domainshift.monitoring._moved_features import shown
from domainshift.monitoring.performance_result import PerformanceEstimate


def metric_title(estimate: PerformanceEstimate) -> str:
    return METRICS[estimate.metric].title


def score_text(value: float, estimate: PerformanceEstimate) -> str:
    """A value of the estimate's metric, in the form in which that is usually quoted."""
    if math.isnan(value):
        return "undefined"
    if not estimate.greater_is_better:
        return shown(value, "number")
    return f"{value:.3f}" if estimate.metric in ("roc_auc", "f1") else f"{value:.1%}"


def range_text(estimate: PerformanceEstimate) -> str:
    return f"{score_text(estimate.low, estimate)} to {score_text(estimate.high, estimate)}"


def score_sentence(estimate: PerformanceEstimate) -> str:
    title = metric_title(estimate)
    if math.isnan(estimate.value):
        return estimate.reason
    how = "" if estimate.n_labels == estimate.n_rows else "an estimated "
    value, reference = (score_text(v, estimate) for v in (estimate.value, estimate.reference))
    return (
        f"The model's {title} is {how}{value} ({range_text(estimate)}), against {reference} before."
    )


def harm_limit(estimate: PerformanceEstimate, tolerance: float) -> float:
    return estimate.reference * (1 - tolerance if estimate.greater_is_better else 1 + tolerance)


def is_worse(value: float, than: float, estimate: PerformanceEstimate) -> bool:
    return bool(value < than if estimate.greater_is_better else value > than)
