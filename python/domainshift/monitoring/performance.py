"""How good a fitted model is on rows without labels."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import is_classifier

from domainshift._inputs.labels import as_column
from domainshift._inputs.parameters import check_choice, check_number
from domainshift._inputs.types import Column, Data
from domainshift._models.class_mix import Calibration, calibrate
from domainshift._models.outputs import class_scores, predictions
from domainshift.base import DomainEstimator, all_or_nothing
from domainshift.monitoring._expected_scores import METRICS, Answers
from domainshift.monitoring.performance_result import PerformanceEstimate


class PerformanceEstimator(DomainEstimator):
    """Learn from labelled reference rows how to estimate a fitted model's score on new ones."""

    def __init__(self, model: Any, *, scoring: str | None = None, confidence: float = 0.9) -> None:
        self.model = model
        self.scoring = scoring
        self.confidence = confidence

    @all_or_nothing
    def fit(self, X_reference: Data, y: Column, *, domains: Column = None) -> Self:
        """Learn from rows that the model was not trained on."""
        check_number("confidence", self.confidence, above=0, below=1)
        classifies = is_classifier(self.model)
        names = [name for name, metric in METRICS.items() if classifies == (metric.power == 0)]
        default = "accuracy" if classifies else "rmse"
        self.metric_ = check_choice("scoring", self.scoring or default, names)
        answers, metric = self._ask(X_reference), METRICS[self.metric_]
        truth = self._truth(answers, np.asarray(y))
        if classifies:
            self._calibration = tuple(calibrate(answers.scores, truth.argmax(axis=1)))
        self._mean, slopes = metric.score(answers, truth)
        self._spread, self._n_rows = (slopes * truth).sum(axis=1).std(), len(truth)
        self.reference_ = self._mean ** (1 / (metric.power or 1))
        return self

    def estimate(self, X_target: Data, y_target: Column = None) -> PerformanceEstimate:
        """Estimate the score on target rows, of which some may have labels."""
        answers, metric = self._ask(X_target), METRICS[self.metric_]
        beliefs, n_labels = np.full((n_rows := len(answers.predicted), 1), self._mean), 0
        if not metric.power:
            beliefs = Calibration(*self._calibration).probabilities(answers.scores)
        if y_target is not None:
            labels = as_column(y_target, n_rows, "y_target")
            n_labels = (known := ~np.ma.getmaskarray(labels)).sum()
            beliefs[known] = self._truth(answers.take(known), labels.compressed())
        reach = ndtri((1 + self.confidence) / 2) * np.sqrt(1 / n_rows + 1 / self._n_rows)
        ends = metric.score(answers, beliefs).value + reach * self._spread * np.array([0, -1, 1])
        value, low, high = (
            ends.clip(0) ** (1 / metric.power) if metric.power else ends.clip(0, 1)
        ).tolist()
        return PerformanceEstimate(
            value,
            low,
            high,
            self.reference_,
            self.metric_,
            not metric.power,
            self.confidence,
            n_rows,
            int(n_labels),
        )

    def _ask(self, X: Data) -> Answers:
        predicted = predictions(self.model, X)
        if not is_classifier(self.model):
            return Answers(predicted, np.empty((len(predicted), 0)))
        return Answers(
            pd.Index(self.model.classes_).get_indexer(predicted), class_scores(self.model, X)
        )

    def _truth(self, answers: Answers, y: Any) -> Any:
        if power := METRICS[self.metric_].power:
            return np.abs(y - answers.predicted)[:, None] ** power
        return 1.0 * (y[:, None] == self.model.classes_)


def estimate_performance(
    model: Any,
    X_reference: Data,
    y_reference: Column,
    X_target: Data,
    *,
    domains: Column = None,
    y_target: Column = None,
    scoring: str | None = None,
    confidence: float = 0.9,
) -> PerformanceEstimate:
    """Estimate a fitted model's score on target rows."""
    estimator = PerformanceEstimator(model, scoring=scoring, confidence=confidence)
    return estimator.fit(X_reference, y_reference, domains=domains).estimate(X_target, y_target)
