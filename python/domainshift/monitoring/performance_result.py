"""What `estimate_performance` returns, and how it reads."""

import math
import textwrap
from dataclasses import dataclass

from domainshift._inputs.types import Name
from domainshift._stored.state import VersionedState
from domainshift.monitoring._expected_scores import METRICS
from domainshift.monitoring._moved_features import shown

_LINE = 88
# From this shift on, most rows have only their own domain's rows near them.
_HARDLY_OVERLAP = 0.5


@dataclass(frozen=True, repr=False)
class PerformanceEstimate(VersionedState):
    """A model's estimated score on target rows, with an interval. Print it to read it in words.

    Attributes
    ----------
    value : float
        The estimate. MAE and RMSE are positive. It is NaN if the metric is undefined.
    low, high : float
        The interval, which allows for sampling and for a change of rule that grows with `shift`.
    reference : float
        The score on the labelled reference rows.
    metric : str
        The metric's name, such as "accuracy" or "rmse".
    greater_is_better : bool
        False for MAE and RMSE.
    confidence : float
        The chance with which the interval should hold the true score.
    shift : float
        How far the target is from the reference, in its features and in what models make of
        them: 0 where they cannot be told apart, and 1 where they do not overlap.
    n_rows, n_labels : int
        The numbers of target rows, and of those that had a label.
    n_held_out : int
        The number of source domains on which the estimate was tried.
    labels_to_halve : int
        About how many more target rows, labelled at random, would halve the interval. It is at
        most the number that have no label.
    reason : str
        Why `value` is NaN, why the labels were not used, or which of them are new classes.
        Otherwise it is empty.
    positive_class : label or None
        The class that sensitivity, specificity, precision and F1 take as positive.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(900, 3))
    >>> X, y = X[:, :2], X.sum(axis=1)
    >>> model = Ridge().fit(X[:300], y[:300])
    >>> estimate = ds.estimate_performance(model, X[300:600], y[300:600], X[600:])
    >>> estimate.metric, estimate.low < 1 < estimate.high
    ('rmse', True)
    """

    value: float
    low: float
    high: float
    reference: float
    metric: str
    greater_is_better: bool
    confidence: float
    shift: float
    n_rows: int
    n_labels: int
    n_held_out: int
    labels_to_halve: int
    reason: str = ""
    positive_class: Name = None

    def __repr__(self) -> str:
        return textwrap.fill(in_words(self), _LINE)


def score_text(value: float, estimate: PerformanceEstimate) -> str:
    """A value of the estimate's metric, in the form in which that is usually quoted."""
    if math.isnan(value):
        return "undefined"
    if not estimate.greater_is_better:
        return shown(value, "number")
    return f"{value:.3f}" if estimate.metric in ("roc_auc", "f1") else f"{value:.1%}"


def range_text(estimate: PerformanceEstimate) -> str:
    return f"{score_text(estimate.low, estimate)} to {score_text(estimate.high, estimate)}"


def remarks(estimate: PerformanceEstimate) -> list[str]:
    """The sentences without which the value could be misread."""
    positive = estimate.positive_class
    named = "" if positive is None else f"The positive class is {positive!r}."
    return list(filter(None, [named, estimate.reason]))


def in_words(estimate: PerformanceEstimate) -> str:
    """The estimate as a few sentences on one line."""
    if math.isnan(estimate.value):
        return estimate.reason
    kind = "Measured" if estimate.n_labels == estimate.n_rows else "Estimated"
    value, reference = (score_text(v, estimate) for v in (estimate.value, estimate.reference))
    sentences = [
        f"{kind} {METRICS[estimate.metric].title} on the target: {value} "
        f"({100 * estimate.confidence:.10g}% interval {range_text(estimate)}), against {reference} "
        "on the reference.",
        *remarks(estimate),
    ]
    if estimate.shift >= _HARDLY_OVERLAP and not estimate.n_labels:
        sentences.append("The domains hardly overlap, so only labels can tell for sure.")
    if 0 < estimate.labels_to_halve < estimate.n_rows - estimate.n_labels:
        more = " more" * (estimate.n_labels > 0)
        sentences.append(
            f"Labels for about {estimate.labels_to_halve:,}{more} random target rows would halve "
            "the interval."
        )
    return " ".join(filter(None, sentences))
