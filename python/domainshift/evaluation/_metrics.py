"""Metrics by name: scikit-learn's, and sensitivity, specificity and AUC."""

import functools
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, get_scorer, get_scorer_names, roc_auc_score

from domainshift._inputs.labels import factorize
from domainshift._inputs.names import listing
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Data, Floats
from domainshift._steps.roles import step_role

Scorer = Callable[..., float]

_OVER_CLASSES = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
}
# scikit-learn's scorers of these names take 1 as the positive class.
_OF_ONE_CLASS = _OVER_CLASSES | {"average_precision": metrics.average_precision_score}


class UndefinedMetric(ValueError):
    """The rows do not determine the metric."""


@dataclass(frozen=True)
class OutputScorer:
    """A scorer that only hands `X` to the model, and that raises rather than make up a value."""

    score: Scorer

    def __call__(self, model: Any, X: Data, y: Array, sample_weight: Floats | None = None) -> float:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UndefinedMetricWarning)
            try:
                if (y == y[0]).all():
                    self._require_informative(model, y)
                return self._with_every_class(model, X, y, sample_weight)
            except UndefinedMetricWarning as warning:
                reason = re.sub(r" and being set to \S+|\. Use .*", "", str(warning))
                raise UndefinedMetric(reason) from None

    def _require_informative(self, model: Any, y: Array) -> None:
        """On equal labels, a metric that scores a good and a bad constant alike says nothing."""
        if is_classifier(model):
            classes = np.union1d(model.classes_, y[:1])
            constants = y[:1], classes[classes != y[0]][:1]
            dummies = [DummyClassifier(strategy="constant", constant=c.tolist()) for c in constants]
        else:
            classes = y
            dummies = [DummyRegressor(strategy="constant", constant=y[0] + gap) for gap in (1, 2)]
        rows = np.zeros((len(y), 1))
        with warnings.catch_warnings(action="ignore"):
            good, bad = (
                self._with_every_class(dummy.fit(np.zeros((len(classes), 1)), classes), rows, y)
                for dummy in dummies
            )
        if not good != bad:
            raise UndefinedMetric(f"all rows have the label {listing(y[:1])}")

    def _with_every_class(
        self, model: Any, X: Data, y: Array, sample_weight: Floats | None = None
    ) -> float:
        """Metrics of probabilities want a row of each class, so absent ones get one of weight 0."""
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        try:
            return self.score(model, X, y, **options)
        except ValueError as error:
            absent = np.setdiff1d(getattr(model, "classes_", y), y)
            if isinstance(error, UndefinedMetric) or len(absent) == 0:
                raise
        rows = np.append(np.arange(len(y)), np.zeros(len(absent), int))
        weights = np.append(options.get("sample_weight", np.ones(len(y))), np.zeros(len(absent)))
        return self.score(model, take_rows(X, rows), np.append(y, absent), sample_weight=weights)


def default_metric(estimator: Any) -> str:
    return "accuracy" if is_classifier(estimator) else "r2" if is_regressor(estimator) else "score"


def find_metric(scoring: Any, labels: Array, pos_label: Any = None) -> Scorer:
    """A scorer `(model, X, y, sample_weight=None)` from its name; a callable is kept."""
    if callable(scoring):
        if any(scoring is metric for metric in vars(metrics).values()):
            raise ValueError(
                f"scoring got the metric {scoring.__name__}; wrap it with make_scorer, or name it."
            )
        return OutputScorer(scoring) if isinstance(scoring, type(get_scorer("r2"))) else scoring
    return own_score if scoring == "score" else OutputScorer(_named(scoring, labels, pos_label))


def _named(scoring: Any, labels: Array, pos_label: Any) -> Scorer:
    if scoring in ("auc", "AUC", "roc_auc", "roc_auc_ovr"):
        return _auc
    if scoring in ("accuracy", "r2"):
        return _accuracy if scoring == "accuracy" else _r2
    if scoring == "balanced_accuracy":
        return _balanced_accuracy
    if scoring in ("sensitivity", "recall", "specificity"):
        positive = positive_class(labels, pos_label, scoring)
        return functools.partial(_rate, positive=positive, of_positives=scoring != "specificity")
    if scoring not in get_scorer_names():
        raise ValueError(
            "scoring must be 'sensitivity', 'specificity', 'auc', 'importance_weighted', "
            "'reverse_validation', 'confidence', one of sklearn.metrics.get_scorer_names() or a "
            f"scorer; got {scoring!r}."
        )
    if scoring in _OF_ONE_CLASS and pos_label is not None:
        method = "predict" if scoring in _OVER_CLASSES else ("decision_function", "predict_proba")
        metric, positive = _OF_ONE_CLASS[scoring], positive_class(labels, pos_label, scoring)
        return metrics.make_scorer(metric, response_method=method, pos_label=positive)
    stem, _, average = scoring.partition("_")
    if stem in _OVER_CLASSES and average in ("macro", "weighted"):
        return functools.partial(_over_present_classes, _OVER_CLASSES[stem], average=average)
    return get_scorer(scoring)


def _over_present_classes(
    metric: Callable[..., float], model: Any, X: Data, y: Array, **options: Any
) -> float:
    """Average over the classes in `y`, since one that no row has would count as 0."""
    return metric(y, model.predict(X), labels=np.unique(y), zero_division=0, **options)


def _accuracy(model: Any, X: Data, y: Array, sample_weight: Floats | None = None) -> float:
    """The default metrics are written out, since the jackknife would repeat sklearn's checks."""
    predicted = np.ravel(model.predict(X))
    if y.dtype.kind == "f" or isinstance(predicted[0], str) != isinstance(y[0], str):
        return accuracy_score(y, predicted, sample_weight=sample_weight)
    return float(np.average(predicted == y, weights=sample_weight))


def _r2(model: Any, X: Data, y: Array, sample_weight: Floats | None = None) -> float:
    y = y.astype(np.float64)
    errors, spreads = y - np.ravel(model.predict(X)), y - np.average(y, weights=sample_weight)
    if (y == y[0]).all() or (total := np.average(spreads**2, weights=sample_weight)) == 0:
        raise UndefinedMetric(f"all rows have the label {listing(y[:1])}")
    return float(1 - np.average(errors**2, weights=sample_weight) / total)


def _balanced_accuracy(model: Any, X: Data, y: Array, sample_weight: Floats | None = None) -> float:
    if (y == y[0]).all():
        raise UndefinedMetric(f"all rows are of class {listing(y[:1])}")
    return _rate(model, X, y, sample_weight, positive=None, of_positives=True)


def own_score(model: Any, X: Data, y: Array, **weights: Any) -> float:
    return model.score(X, y, **weights)


def positive_class(labels: Array, pos_label: Any, metric: str) -> Any:
    """Return the positive class, or None to take each class in turn."""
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
        if step_role(model).predicts_by(method):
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
