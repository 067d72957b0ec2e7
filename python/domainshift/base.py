"""The base classes of steps, which declare their roles, and the decorators of their `fit`."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar, cast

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

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


class DomainEstimator(VersionedState, BaseEstimator):
    """The base of all steps, which declares a step's role by three class attributes.

    A subclass defines `fit(X, y=None, *, domains=None)`, which gets the stacked rows of all domains
    and an array with the name of each row's. If the subclass has a parameter `target_domain`,
    pipelines, searches and comparisons set it to the name of the target's rows.

    Attributes
    ----------
    takes_unlabelled_rows : bool, default=False
        If True, `fit` gets all rows, and `y` is None or a NumPy masked array that is masked where a
        row has no label. If False, it gets the labelled rows and a plain array.
    uses_domains : bool, default=True
        Whether the result depends on `domains`. If so, the step is refused inside a scikit-learn
        composite, which would pass none on.
    serves_frozen_models : bool, default=False
        Whether the output means the same after any fit, as standardised rows do. Only then may the
        step stand before a `FrozenEstimator`.

    Examples
    --------
    >>> import domainshift as ds
    >>> class DomainCounter(ds.DomainEstimator):
    ...     takes_unlabelled_rows = True
    ...     def fit(self, X, y=None, *, domains=None):
    ...         self.n_domains_ = len(set(domains))
    ...         return self
    >>> ds.make_pipeline(DomainCounter()).fit([[0], [1]], X_target=[[2]])[0].n_domains_
    2
    """

    takes_unlabelled_rows = False
    uses_domains = True
    serves_frozen_models = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class DomainTransformer(TransformerMixin, DomainEstimator):
    """The base of steps that change the rows.

    A subclass defines `fit(X, y=None, *, domains=None)` and `transform(X, *, domains=None)`, where
    `domains` may also be one name for all rows.

    Attributes
    ----------
    takes_unlabelled_rows, uses_domains, serves_frozen_models : bool
        As in `DomainEstimator`. Set the first to True to be fitted on unlabelled target rows.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> class CentreOnTarget(ds.DomainTransformer):
    ...     takes_unlabelled_rows = True
    ...     def fit(self, X, y=None, *, domains=None):
    ...         self.mean_ = X[domains == "target"].mean(axis=0)
    ...         return self
    ...     def transform(self, X, *, domains=None):
    ...         return X - self.mean_
    >>> ds.make_pipeline(CentreOnTarget()).fit_transform(np.ones((1, 1)), X_target=[[3.0]])
    array([[-2.],
           [ 0.]])
    """

    def fit_transform(
        self, X: Data, y: Column = None, *, domains: Column = None, **fit_params: Any
    ) -> Data:
        """Fit, and transform the same rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : array-like of shape (n_samples,), default=None
            Labels, for a step that uses them. They are missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row.
        **fit_params : dict
            Further arguments of `fit`.

        Returns
        -------
        {ndarray, sparse matrix, frame} of shape (n_samples, n_features_out)
            The transformed rows.
        """
        shape: Any = () if hasattr(X, "__dask_graph__") else getattr(X, "shape", ())
        if len(shape) == 2:
            itemsize = 8 if getattr(X, "dtype", None) == "float64" else 4
            n_bytes = itemsize * shape[0] * self._dense_output_width(shape[1])
            require_memory(n_bytes, "The output", f"Call fit, then transform. {IN_BATCHES}")
        call_with_domains(self.fit, X, y, domains=domains, **fit_params)
        return call_with_domains(self.transform, X, domains=domains)

    def _dense_output_width(self, n_features: int) -> int:
        """Return the number of dense output columns, or 0 if it is not known before the fit."""
        return 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class DomainWeighter(DomainEstimator):
    """The base of steps that weigh the rows for the last step of a pipeline.

    A subclass defines `fit(X, y=None, *, domains=None)`, which gets all rows and sets `weights_`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_samples,)
        A weight of 0 or more for each row of `fit`.

    Examples
    --------
    >>> from collections import Counter
    >>> import numpy as np
    >>> import domainshift as ds
    >>> class EqualDomains(ds.DomainWeighter):
    ...     def fit(self, X, y=None, *, domains=None):
    ...         sizes = Counter(domains)
    ...         self.weights_ = np.array([1 / sizes[name] for name in domains])
    ...         return self
    >>> EqualDomains().fit_weights([[0], [1], [2]], domains=["a", "a", "b"])
    array([0.5, 0.5, 1. ])
    """

    takes_unlabelled_rows = True
    weights_: Floats

    def fit_weights(
        self, X: Data, y: Column = None, *, domains: Column = None, **fit_params: Any
    ) -> Floats:
        """Fit, and return the weights.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : array-like of shape (n_samples,), default=None
            Labels, for a step that uses them. They are missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row.
        **fit_params : dict
            Further arguments of `fit`, such as `X_target`.

        Returns
        -------
        ndarray of shape (n_rows,)
            A weight for each row of `X`, and then for each of any `X_target`.
        """
        call_with_domains(self.fit, X, y, domains=domains, **fit_params)
        return self.weights_


class _TargetPredictor(DomainEstimator, ABC):
    takes_unlabelled_rows = True

    @abstractmethod
    def predict(self, X: Data, *, domains: Column = None) -> Array:
        """Predict for new rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            New rows.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default the target.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """

    def score(
        self, X: Data, y: Column, sample_weight: Column = None, *, domains: Column = None
    ) -> float:
        """Return a classifier's accuracy, or a regressor's coefficient of determination R².

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            New rows.
        y : array-like of shape (n_samples,)
            Their labels, of which none may be missing.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. By default all count the same.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default the target.

        Returns
        -------
        float
            The score of `predict`.
        """
        require_same_order(X=X, y=y, sample_weight=sample_weight, domains=domains)
        predicted = call_with_domains(self.predict, X, domains=domains)
        metric = accuracy_score if isinstance(self, ClassifierMixin) else r2_score
        return metric(labels_to_score(y, len(predicted)), predicted, sample_weight=sample_weight)


class TargetClassifier(ClassifierMixin, _TargetPredictor):
    """The base of classifiers that learn from source and target rows.

    A subclass defines `fit(X, y, *, domains=None)`, which gets all rows and sets `classes_`, and
    either `decision_function(X, *, domains=None)` or `predict_proba(X, *, domains=None)`. It
    inherits the other, and `predict`, `predict_log_proba` and `score`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    takes_unlabelled_rows : bool, default=True
        As in `DomainEstimator`, whose other attributes apply too.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> class AboveTargetMedian(ds.TargetClassifier):
    ...     def fit(self, X, y, *, domains=None):
    ...         self.classes_ = np.unique(y.compressed())
    ...         self.median_ = np.median(X[domains == "target"])
    ...         return self
    ...     def decision_function(self, X, *, domains=None):
    ...         return np.ravel(X) - self.median_
    >>> model = ds.make_pipeline(AboveTargetMedian())
    >>> model.fit([[0], [1]], [0, 1], X_target=[[10], [12]]).predict([[10], [12]])
    array([0, 1])
    """

    classes_: Array
    score = _TargetPredictor.score  # and not the mixin's, which takes no domains

    def _logits(self, X: Data, domains: Column) -> Floats:
        """Check the rows, and return their log-probabilities up to a constant for each row.

        The library's classifiers define this in place of `decision_function`. The shape is
        (n, n_classes), or (n, 1) for the log-odds of the second of two, in the rows' dtype.
        """
        kind = type(self)
        if kind.decision_function is not TargetClassifier.decision_function:
            return self._own_scores("decision_function", X, domains)
        if kind.predict_proba is TargetClassifier.predict_proba:
            raise NotImplementedError(
                f"{kind.__name__} must define decision_function or predict_proba."
            )
        # Trees give probabilities of 0, and metrics refuse infinite scores.
        probabilities = self._own_scores("predict_proba", X, domains)
        return np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))

    def _own_scores(self, method: str, X: Data, domains: Column) -> Floats:
        scores = np.c_[call_with_domains(getattr(self, method), X, domains=domains)]
        n_columns, n_classes = scores.shape[1], len(self.classes_)
        is_log_odds = (method, n_columns, n_classes) == ("decision_function", 1, 2)
        if n_columns != n_classes and not is_log_odds:
            raise ValueError(
                f"{type(self).__name__}.{method} must return a column for each of the {n_classes} "
                f"classes in classes_, but it returned {n_columns}."
            )
        return scores

    def decision_function(self, X: Data, *, domains: Column = None) -> Floats:
        """Return a score for each class: its log-probability, up to a constant for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            New rows.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default the target.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the log-odds of the second.
        """
        logits = self._logits(X, domains)
        return _log_odds(logits) if logits.shape[1] <= 2 else logits

    def predict_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            New rows.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default the target.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._normalised(softmax, X, domains)

    def predict_log_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the logarithm of the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            New rows.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default the target.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._normalised(log_softmax, X, domains)

    def predict(self, X: Data, *, domains: Column = None) -> Array:
        """Return the likeliest class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            New rows.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default the target.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels of the type given to `fit`.
        """
        logits = self._logits(X, domains)
        best = _log_odds(logits) > 0 if logits.shape[1] <= 2 else logits.argmax(axis=1)
        return self.classes_.take(best)

    def _normalised(self, function: Callable[..., Floats], X: Data, domains: Column) -> Floats:
        # Classes go along the first axis, where NumPy reduces a few of them quickly.
        logits = class_logits(np.ascontiguousarray(self._logits(X, domains).T), axis=0)
        return np.ascontiguousarray(function(logits, axis=0).T)


def _log_odds(logits: Floats) -> Floats:
    return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]


class TargetRegressor(RegressorMixin, _TargetPredictor):
    """The base of regressors that learn from source and target rows.

    A subclass defines `fit(X, y, *, domains=None)`, which gets all rows, and
    `predict(X, *, domains=None)`. It inherits `score`.

    Attributes
    ----------
    takes_unlabelled_rows : bool, default=True
        As in `DomainEstimator`, whose other attributes apply too.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> class TargetMean(ds.TargetRegressor):
    ...     def fit(self, X, y, *, domains=None):
    ...         self.mean_ = y[domains == "target"].mean()
    ...         return self
    ...     def predict(self, X, *, domains=None):
    ...         return np.full(len(X), self.mean_)
    >>> model = ds.make_pipeline(TargetMean())
    >>> model.fit([[0]], [1.0], X_target=[[1], [2]], y_target=[5.0, None]).predict([[3]])
    array([5.])
    """

    score = _TargetPredictor.score  # and not the mixin's, which takes no domains


def all_or_nothing(fit: _Fit) -> _Fit:
    """Make a failed or interrupted fit leave the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return cast(_Fit, guarded)


def serial_fit(fit: _Fit) -> _Fit:
    """Apply `all_or_nothing`, and hold BLAS to one thread: beside our kernels more only spin."""

    @functools.wraps(fit)
    def held(*args: Any, **kwargs: Any) -> Any:
        with serial_blas:
            return fit(*args, **kwargs)

    return all_or_nothing(cast(_Fit, held))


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
