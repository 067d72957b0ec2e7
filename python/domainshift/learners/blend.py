"""A weighted average of models, with a last correction of its slope and offset."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from domainshift._inputs.domains import check_domains
from domainshift._inputs.parameters import check_flag, check_number, check_numbers
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Column, Data, Floats
from domainshift._models.fitting import fit_clone
from domainshift._models.outputs import model_outputs
from domainshift._models.subsamples import count_copies
from domainshift.base import TargetClassifier, TargetRegressor
from domainshift.learners._base import Learner

# Added to a probability before its logarithm is taken.
NEVER = 1e-24
_BOOSTERS = HistGradientBoostingClassifier, HistGradientBoostingRegressor
_FEW_ROWS = 10_000


@cache
def _openmp() -> Any:
    """scikit-learn brings its own OpenMP, which loads after the kernels' pools are listed."""
    return ThreadpoolController().select(user_api="openmp")


def _threads_for(models: Sequence[Any], X: Data) -> AbstractContextManager[Any]:
    """On few rows, boosting's threads gain little, and wait a hundredfold on a busy machine."""
    last = (model[-1] if isinstance(model, Pipeline) else model for model in models)
    boosts = all(isinstance(model, _BOOSTERS) for model in last)
    is_small = boosts and count_rows(X) <= _FEW_ROWS
    return _openmp().limit(limits=1) if is_small else nullcontext()


class Blend(Learner):
    def __init__(
        self,
        estimators: Sequence[Any],
        *,
        weights: Sequence[float] | None = None,
        slope: float = 1.0,
        offset: float | Floats = 0.0,
        resample: bool = False,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.slope = slope
        self.offset = offset
        self.resample = resample

    def _read(self, X: Data) -> Data:
        check_number("slope", self.slope)
        n_weights = len(self.estimators)
        if self.weights is not None:
            n_weights = len(check_numbers("weights", self.weights, at_least=0))
        if not 0 < len(self.estimators) == n_weights:
            raise ValueError(
                f"A blend needs one or more estimators, and a weight for each; got "
                f"{len(self.estimators)} estimators and {n_weights} weights."
            )
        return as_rows(X)

    def _learn(self, X: Data, y: Array, weights: Floats | None) -> None:
        labels = np.ma.asarray(self.classes_[y] if is_classifier(self) else y)
        rows = Stack(X, labels, check_domains(None, len(y)), weights)
        if weights is not None and check_flag("resample", self.resample):
            # A typical row is kept once, unless that would more than double the rows.
            copies = count_copies(weights / max(np.median(weights), weights.mean() / 2))
            rows = rows.take(np.repeat(np.arange(len(y)), copies))._replace(weights=None)
        with _threads_for(self.estimators, X):
            self.estimators_ = [fit_clone(estimator, rows) for estimator in self.estimators]

    def _outputs(self, X: Data, domains: Column) -> Floats:
        check_is_fitted(self, "estimators_")
        classes = self.classes_ if is_classifier(self) else None
        with _threads_for(self.estimators_, X):
            outputs = [model_outputs(model, X, classes, domains) for model in self.estimators_]
        mean = np.average(outputs, axis=0, weights=self.weights)
        corrected = self.slope * (mean if classes is None else np.log(mean + NEVER)) + self.offset
        return corrected.astype(np.float32 if getattr(X, "dtype", None) == "float32" else float)


class BlendClassifier(Blend, TargetClassifier):
    """Average the probabilities of several classifiers, and correct the result.

    The log-probabilities of the average are multiplied by `slope`, and `offset` is added.

    Parameters
    ----------
    estimators : list of classifiers
        Clones are fitted. Wrap a fitted one in `FrozenEstimator`.
    weights : list of float, default=None
        One for each estimator. By default they count the same.
    slope : float, default=1.0
        Above 1, the probabilities become surer.
    offset : float or ndarray of shape (n_classes,), default=0.0
        For a new class mix, the logarithm of each class's new share over its old one.
    resample : bool, default=False
        Give the estimators copies of the rows in place of `sample_weight`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    estimators_ : list
        The fitted estimators.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> blend = ds.learners.BlendClassifier([DummyClassifier(), DecisionTreeClassifier()])
    >>> blend.fit([[0], [1]], ["no", "yes"]).predict_proba([[1]])
    array([[0.25, 0.75]])
    """

    def _logits(self, X: Data, domains: Column) -> Floats:
        return self._outputs(X, domains)


class BlendRegressor(Blend, TargetRegressor):
    """Average the predictions of several regressors, and correct the result.

    Parameters
    ----------
    estimators : list of regressors
        Clones are fitted. Wrap a fitted one in `FrozenEstimator`.
    weights : list of float, default=None
        One for each estimator. By default they count the same.
    slope : float, default=1.0
        The average is multiplied by this.
    offset : float, default=0.0
        This is then added.
    resample : bool, default=False
        Give the estimators copies of the rows in place of `sample_weight`.

    Attributes
    ----------
    estimators_ : list
        The fitted estimators.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> blend = ds.learners.BlendRegressor([DummyRegressor(), LinearRegression()], offset=10)
    >>> blend.fit([[0], [2]], [0, 2]).predict([[3]])
    array([12.])
    """

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the corrected average for each row."""
        return self._outputs(X, domains)[:, 0]


def blend_of_fitted(models: list[Any], classes: Array | None, **settings: Any) -> Blend:
    """Return a blend that predicts with these very models. A regressor has no `classes`."""
    blend = (BlendRegressor if classes is None else BlendClassifier)(models, **settings)
    blend.estimators_ = models
    if classes is not None:
        blend.classes_ = classes
    return blend
