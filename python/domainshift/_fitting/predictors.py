"""What classifiers and regressors that use target rows have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from domainshift._fitting.base import DomainEstimator
from domainshift._fitting.losses import class_logits
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import labels_to_score
from domainshift._inputs.types import Array, Column, Data, Floats


class TargetClassifier(ClassifierMixin, DomainEstimator, ABC):
    """A classifier for the target. A subclass sets `classes_` in `fit` and defines `_logits`."""

    takes_unlabelled_rows = True
    classes_: Array

    @abstractmethod
    def _logits(self, X: Data, domains: Column) -> Floats:
        """Check the rows, and return their log-probabilities up to a constant for each row.

        The shape is (n, n_classes), or (n, 1) for the log-odds of the second of two. The dtype is
        that of the checked rows.
        """

    def decision_function(self, X: Data, *, domains: Column = None) -> Floats:
        """A score for each class; with two classes, the log-odds of the second."""
        logits = self._logits(X, domains)
        return _log_odds(logits) if logits.shape[1] <= 2 else logits

    def predict_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """The probability of each of `classes_`, for rows taken as in `predict`."""
        return self._normalised(softmax, X, domains)

    def predict_log_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """The logarithm of `predict_proba`."""
        return self._normalised(log_softmax, X, domains)

    def predict(self, X: Data, *, domains: Column = None) -> Array:
        """The likeliest class. Rows are taken as the target's unless `domains` says otherwise."""
        logits = self._logits(X, domains)
        best = _log_odds(logits) > 0 if logits.shape[1] <= 2 else logits.argmax(axis=1)
        return self.classes_.take(best)

    def score(
        self, X: Data, y: Column, sample_weight: Column = None, *, domains: Column = None
    ) -> float:
        """The accuracy of `predict`."""
        require_same_order(X=X, y=y, sample_weight=sample_weight, domains=domains)
        predicted = self.predict(X, domains=domains)
        return accuracy_score(
            labels_to_score(y, len(predicted)), predicted, sample_weight=sample_weight
        )

    def _normalised(self, function: Callable[..., Floats], X: Data, domains: Column) -> Floats:
        # Classes along the first axis, where NumPy reduces a few of them quickly.
        logits = class_logits(np.ascontiguousarray(self._logits(X, domains).T), axis=0)
        return np.ascontiguousarray(function(logits, axis=0).T)


def _log_odds(logits: Floats) -> Floats:
    return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]


class TargetRegressor(RegressorMixin, DomainEstimator, ABC):
    """A regressor for the target. A subclass defines `predict`."""

    takes_unlabelled_rows = True

    @abstractmethod
    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Predict for rows, taken as the target's unless `domains` says otherwise."""

    def score(
        self, X: Data, y: Column, sample_weight: Column = None, *, domains: Column = None
    ) -> float:
        """The coefficient of determination of `predict`."""
        require_same_order(X=X, y=y, sample_weight=sample_weight, domains=domains)
        predicted = self.predict(X, domains=domains)
        return r2_score(labels_to_score(y, len(predicted)), predicted, sample_weight=sample_weight)
