"""What our estimators have in common, and how they tell a pipeline which rows they take."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from domainshift._compute.algebra import IN_BATCHES
from domainshift._compute.memory import require_memory
from domainshift._compute.native import serial_blas
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import labels_to_score
from domainshift._inputs.types import Array, Column, Data, Floats
from domainshift._linear.losses import class_logits
from domainshift._stored.state import VersionedState

_Arguments = ParamSpec("_Arguments")
_Estimator = TypeVar("_Estimator")
_Result = TypeVar("_Result")


class DomainEstimator(VersionedState, BaseEstimator):
    """An estimator with `fit(X, y=None, *, domains=None)` on dense or sparse rows."""

    # If so, a pipeline gives it all rows, with `y` masked where there is no label.
    takes_unlabelled_rows = False
    # If so, a pipeline refuses to let a scikit-learn composite hide the domains from it.
    uses_domains = True
    # If so, it may stand before a frozen model, since its output means the same after any fit.
    serves_frozen_models = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class DomainTransformer(TransformerMixin, DomainEstimator):
    """A transformer that keeps float32, and whose `transform` takes `domains`."""

    def fit_transform(self, X: Data, y: Column = None, *, domains: Column = None) -> Data:
        """Fit, and transform the same rows."""
        shape: Any = () if hasattr(X, "__dask_graph__") else getattr(X, "shape", ())
        if len(shape) == 2:
            itemsize = 8 if getattr(X, "dtype", None) == "float64" else 4
            n_bytes = itemsize * shape[0] * self._dense_output_width(shape[1])
            require_memory(n_bytes, "The output", f"Call fit, then transform. {IN_BATCHES}")
        return self.fit(X, y, domains=domains).transform(X, domains=domains)

    def _dense_output_width(self, n_features: int) -> int:
        """As far as it is known before the fit."""
        return 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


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


def all_or_nothing(
    fit: Callable[Concatenate[_Estimator, _Arguments], _Result],
) -> Callable[Concatenate[_Estimator, _Arguments], _Result]:
    """Make a failed or interrupted fit leave the estimator as it was."""

    @functools.wraps(fit)
    def guarded(
        self: _Estimator, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return guarded


def serial_fit(
    fit: Callable[Concatenate[_Estimator, _Arguments], _Result],
) -> Callable[Concatenate[_Estimator, _Arguments], _Result]:
    """`all_or_nothing` for a fit on the kernels, beside which BLAS's threads would only spin."""

    @functools.wraps(fit)
    def held(self: _Estimator, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with serial_blas:
            return fit(self, *args, **kwargs)

    return all_or_nothing(held)


def accepts(method: Callable[..., Any], argument: str) -> bool:
    """Whether a method has an argument of this name."""
    return _has_argument(getattr(method, "__func__", method), argument)


@functools.lru_cache(maxsize=256)
def _has_argument(function: Callable[..., Any], argument: str) -> bool:
    return argument in inspect.signature(function).parameters


def call_with_domains(
    method: Callable[..., Any], *args: Any, domains: Column, **kwargs: Any
) -> Any:
    """Call a method of any estimator, with `domains` if it takes them."""
    if accepts(method, "domains"):
        kwargs["domains"] = domains
    return method(*args, **kwargs)
