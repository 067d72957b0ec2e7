"""Metrics by name: scikit-learn's, and sensitivity, specificity and AUC."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    get_scorer,
    get_scorer_names,
    jaccard_score,
    make_scorer,
    precision_score,
    roc_auc_score,
)

from domainshift._inputs.frames import listing
from domainshift._inputs.labels import factorize
from domainshift._inputs.types import Array, Data, Floats

Scorer = Callable[..., float]

# scikit-learn's scorers of these names take 1 as the positive class. With what each one scores.
_OF_ONE_CLASS = {
    "precision": (precision_score, "predict"),
    "f1": (f1_score, "predict"),
    "jaccard": (jaccard_score, "predict"),
    "average_precision": (average_precision_score, ("decision_function", "predict_proba")),
}


class UndefinedMetric(ValueError):
    """The rows do not determine the metric, whatever the model."""


def default_metric(estimator: Any) -> str:
    return "accuracy" if is_classifier(estimator) else "r2" if is_regressor(estimator) else "score"


def find_metric(scoring: Any, labels: Array, pos_label: Any = None) -> Scorer:
    """A scorer `(model, X, y, sample_weight=None)` from its name; a callable is kept."""
    if callable(scoring):
        if getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and hasattr(
            scoring, "__name__"
        ):
            raise ValueError(
                f"scoring got the metric {scoring.__name__}; wrap it with make_scorer, or name it."
            )
        return scoring
    if scoring in ("auc", "AUC", "roc_auc"):
        return _auc
    if scoring in ("sensitivity", "recall", "specificity"):
        positive = _positive_class(labels, pos_label, scoring)
        return functools.partial(_rate, positive=positive, of_positives=scoring != "specificity")
    if scoring == "score":
        return own_score
    if scoring not in get_scorer_names():
        raise ValueError(
            "scoring must be 'sensitivity', 'specificity', 'auc', 'importance_weighted', "
            "'reverse_validation', 'confidence', one of sklearn.metrics.get_scorer_names() or a "
            f"scorer; got {scoring!r}."
        )
    if scoring in _OF_ONE_CLASS and pos_label is not None:
        metric, response = _OF_ONE_CLASS[scoring]
        positive = _positive_class(labels, pos_label, scoring)
        return make_scorer(metric, response_method=response, pos_label=positive)
    return get_scorer(scoring)


def own_score(model: Any, X: Data, y: Array, **weights: Any) -> float:
    return model.score(X, y, **weights)


def _positive_class(labels: Array, pos_label: Any, metric: str) -> Any:
    """None stands for each class in turn."""
    classes = factorize(labels)[0].tolist()
    if pos_label is not None:
        if pos_label not in classes:
            raise ValueError(f"pos_label must be one of {listing(classes)}; got {pos_label!r}.")
        return pos_label
    if len(classes) > 2:
        return None
    if classes[-1:] != [1]:
        raise ValueError(
            f"{metric} needs to know which of {listing(classes)} is positive; pass pos_label."
        )
    return classes[-1]


def _rate(
    model: Any,
    X: Data,
    y: Array,
    sample_weight: Floats | None = None,
    *,
    positive: Any,
    of_positives: bool,
) -> float:
    """The share of positive rows, or of negative ones, that are predicted as such."""
    predicted, rates = np.asarray(model.predict(X)), []
    for label in factorize(y)[0] if positive is None else [positive]:
        counted = (y == label) == of_positives
        if not counted.any():
            raise UndefinedMetric(f"no row is {'positive' if of_positives else 'negative'}")
        right = (predicted[counted] == label) == of_positives
        weights = None if sample_weight is None else sample_weight[counted]
        rates.append(np.average(right, weights=weights))
    return float(np.mean(rates))


def ranking_scores(model: Any, X: Data) -> Floats:
    """For two classes a score for the second; otherwise a column for each of `classes_`."""
    methods = ["decision_function", "predict_proba"]
    for method in methods if len(model.classes_) == 2 else reversed(methods):
        if hasattr(model, method):
            scores = np.asarray(getattr(model, method)(X))
            return scores[:, 1] if scores.shape[1:] == (2,) else scores
    raise ValueError("The model has neither predict_proba nor decision_function.")


def _auc(model: Any, X: Data, y: Array, sample_weight: Floats | None = None) -> float:
    """Above two classes, the mean of each class in `y` against the rest."""
    present, known = factorize(y)[0], list(model.classes_)
    if len(present) < 2:
        raise UndefinedMetric(f"all rows are of class {listing(present)}")
    scores = ranking_scores(model, X)
    if scores.ndim == 1:
        if all(label in known for label in present):
            return float(roc_auc_score(y == known[1], scores, sample_weight=sample_weight))
        scores = np.column_stack([-scores, scores])
    areas = [
        roc_auc_score(y == label, scores[:, known.index(label)], sample_weight=sample_weight)
        if label in known
        else 0.5
        for label in present
    ]
    return float(np.mean(areas))
