"""How good a fitted model is on rows that have few labels or none."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.domains import read_domain_column
from domainshift._inputs.frames import column_names, require_same_order
from domainshift._inputs.matrices import match_fitted_columns, record_columns, to_dense
from domainshift._inputs.parameters import check_flag, check_number
from domainshift._inputs.rows import as_rows, count_rows, take_rows
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Column, Data, Floats, Integers
from domainshift._models.fitting import domain_column_of, part_of, without_domain_column
from domainshift._models.folds import copies_among, shuffled_order
from domainshift._models.frozen import refuse_training_rows
from domainshift._models.outputs import ModelInDomain
from domainshift.base import DomainEstimator, all_or_nothing
from domainshift.learners.encoder import TableEncoder
from domainshift.learners.scaler import TableScaler
from domainshift.monitoring._held_out_domains import held_out_errors
from domainshift.monitoring._model_in_use import (
    ask,
    check_fitted_model,
    check_metric,
    classes_of,
    read_labels,
)
from domainshift.monitoring._score_interval import NO_LABELS, estimate_score, with_classes
from domainshift.monitoring._second_opinions import Rows, commonest_columns
from domainshift.monitoring._unlabelled_score import fit_reference, require_enough
from domainshift.monitoring.performance_result import PerformanceEstimate

# Sampling noise is then far below what a change of rule can do.
_MOST_ROWS = 20_000


class PerformanceEstimator(DomainEstimator):
    """Learn once from labelled rows how to estimate a fitted model's score on any new ones.

    `fit` does the costly work of `estimate_performance`, and `estimate` is quick.

    Parameters
    ----------
    model : fitted classifier or regressor
        Bare or in a `FrozenEstimator`, which also keeps it fitted through `clone`. It is never
        changed. Any object with `predict` will do; a classifier also needs `classes_`.
    scoring : str, default=None
        "accuracy" (the default), "balanced_accuracy" or "roc_auc"; for two classes also
        "sensitivity", "specificity", "precision" or "f1". For a regressor "rmse" (the default) or
        "mae".
    pos_label : label, default=None
        The positive class for sensitivity, specificity, precision and F1. Needed unless the labels
        are 0 and 1, or Boolean.
    confidence : float in (0, 1), default=0.9
        The chance that an interval holds the true score, as in `estimate_performance`.
    assume_held_out : bool, default=False
        State that the model was not trained on the reference rows, even if they look so.

    Attributes
    ----------
    metric_ : str
        The metric's name.
    reference_ : float
        The score on the reference rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    It keeps 500 standardised reference rows, without their labels, to measure the shift by.

    References
    ----------
    .. [1] A. Angelopoulos, S. Bates, C. Fannjiang, M. Jordan and T. Zrnic, "Prediction-powered
       inference", Science, 2023.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).normal(size=(900, 3))
    >>> X, y = X[:, :2], X.sum(axis=1) > 0
    >>> model = LogisticRegression().fit(X[:300], y[:300])
    >>> estimator = ds.PerformanceEstimator(model).fit(X[300:600], y[300:600])
    >>> estimator.estimate(X[600:] / 5).value < estimator.estimate(X[600:]).low
    True
    """

    def __init__(
        self,
        model: Any,
        *,
        scoring: str | None = None,
        pos_label: Any = None,
        confidence: float = 0.9,
        assume_held_out: bool = False,
    ) -> None:
        self.model = model
        self.scoring = scoring
        self.pos_label = pos_label
        self.confidence = confidence
        self.assume_held_out = assume_held_out

    @all_or_nothing
    def fit(self, X_reference: Data, y: Column, *, domains: Column = None) -> Self:
        """Calibrate the model, fit second opinions, and try them on held-out domains.

        Parameters
        ----------
        X_reference : {array-like, sparse matrix, frame, list of texts} of n rows
            Rows that the model was not trained on, as it takes them. At least 20 need a label.
        y : array-like of shape (n,)
            Their labels. Rows without one are left out.
        domains : array-like of shape (n,), default=None
            Their sites or periods. With two or more, up to three clones of the model are fitted,
            or stand-ins if it cannot be cloned, to learn how wrong an estimate tends to be.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_number("confidence", self.confidence, above=0, below=1)
        model = check_fitted_model(self.model)
        require_same_order(X_reference=X_reference, y=y, domains=domains)
        X = as_rows(X_reference, "X_reference")
        X, domains = read_domain_column(domain_column_of(model), X, domains)
        labels, self._classes = read_labels(model, classes_of(model), y, count_rows(X), "y")
        source = part_of(stack(X, y, domains), labels.rows)
        metric = check_metric(self.scoring, model, self._classes, self.pos_label)
        self.metric_, self._pos_label = metric.name, self.pos_label
        require_enough(metric, labels.y)

        kept = _at_most(source.X)
        self._fit_features(take_rows(source.X, kept))
        record_columns(self, self._encoder.n_features_in_, column_names(X))
        answers = ask(ModelInDomain(model, source.domains.per_row()), source.X, self._classes)
        value = metric.score(answers, metric.truth(answers, labels.y)).value
        if np.isnan(value):
            raise ValueError(
                f"The {metric.title} is undefined on the reference, because {metric.undefined}. "
                "Add rows, or choose another scoring."
            )
        if not check_flag("assume_held_out", self.assume_held_out):
            refuse_training_rows(model, source, "X_reference")

        source, codes = part_of(source, kept), labels.y[kept]
        rows = Rows(self._features(source.X), answers.take(kept), copies_among(source.X))
        self._reference = fit_reference(metric, rows, codes)
        self._reference["value"], self.reference_ = value, metric.rooted(value)
        self._trials = held_out_errors(metric, model, source, rows, codes, self._classes)
        return self

    def estimate(self, X_target: Data, y_target: Column = None) -> PerformanceEstimate:
        """Estimate the model's score on target rows.

        Parameters
        ----------
        X_target : {array-like, sparse matrix, frame, list of texts} of m rows
            Rows with the reference's columns.
        y_target : array-like of shape (m,), default=None
            Labels for some rows that were chosen at random, and None or NaN for the others.

        Returns
        -------
        PerformanceEstimate
            The estimate and its interval. If all rows have labels, it is their score.
        """
        check_is_fitted(self, "reference_")
        confidence = check_number("confidence", self.confidence, above=0, below=1)
        require_same_order(X_target=X_target, y_target=y_target)
        model, X = check_fitted_model(self.model), as_rows(X_target, "X_target")
        if (n_rows := count_rows(X)) == 0:
            raise ValueError("X_target has 0 sample(s); pass at least one row.")
        labels, classes = NO_LABELS, self._classes
        if y_target is not None:
            labels, classes = read_labels(model, self._classes, y_target, n_rows, "y_target")
        metric = check_metric(self.metric_, model, classes, self._pos_label)
        X = take_rows(X, kept := np.union1d(_at_most(X), labels.rows))
        own = match_fitted_columns(self, without_domain_column(model, X), "X_target")
        features = self._features(own)
        answers = ask(model, own if domain_column_of(model) is None else X, self._classes)
        rows = Rows(features, answers, copies_among(own))
        labels = labels._replace(rows=np.searchsorted(kept, labels.rows))
        estimate = estimate_score(
            metric, confidence, self._reference, self._trials, rows, n_rows, labels
        )
        return with_classes(estimate, metric, self._classes, classes, labels.y)

    def _fit_features(self, X: Data) -> None:
        self._encoder = encoder = TableEncoder().fit(X)
        # Dates move on by themselves. If the model uses them, its outputs show that.
        columns = np.flatnonzero(encoder.is_quantity_ | encoder.is_category_)
        if sp.issparse(matrix := encoder.transform(X)):
            columns = commonest_columns(matrix)
        self._columns = columns if len(columns) else np.arange(matrix.shape[1])
        self._scaler = TableScaler(categorical=encoder.is_category_[self._columns])
        self._scaler.fit(to_dense(matrix[:, self._columns]))

    def _features(self, X: Data) -> Floats:
        matrix = to_dense(self._encoder.transform(X)[:, self._columns])
        return self._scaler.transform(matrix.astype(np.float64, copy=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags


def _at_most(X: Data) -> Integers:
    if (n_rows := count_rows(X)) <= _MOST_ROWS:
        return np.arange(n_rows)
    return np.sort(shuffled_order(X, np.random.default_rng(0))[:_MOST_ROWS])


def estimate_performance(
    model: Any,
    X_reference: Data,
    y_reference: Column,
    X_target: Data,
    *,
    domains: Column = None,
    y_target: Column = None,
    scoring: str | None = None,
    pos_label: Any = None,
    confidence: float = 0.9,
    assume_held_out: bool = False,
) -> PerformanceEstimate:
    """Estimate a fitted model's score on target rows that have few labels or none.

    The model's calibrated confidence and two unlike models give a first guess. Real shifts also
    change the rule, so the estimate leans to the worse side and the interval widens as the target
    moves away. Held-out source domains teach by how much, and target labels take over.

    Parameters
    ----------
    model : fitted classifier or regressor
        Bare or in a `FrozenEstimator`. It is never changed. Any object with `predict` will do; a
        classifier also needs `classes_`.
    X_reference : {array-like, sparse matrix, frame, list of texts} of n rows
        Rows that the model was not trained on, as it takes them. At least 20 need a label.
    y_reference : array-like of shape (n,)
        Their labels. Rows without one are left out.
    X_target : {array-like, sparse matrix, frame, list of texts} of m rows
        Rows with the same columns.
    domains : array-like of shape (n,), default=None
        The sites or periods of the reference rows. With two or more, up to three clones of the
        model are fitted, or stand-ins if it cannot be cloned. The model may have been trained on
        all, some or none of these domains.
    y_target : array-like of shape (m,), default=None
        Labels for some target rows that were chosen at random, and None or NaN for the others.
    scoring : str, default=None
        "accuracy" (the default), "balanced_accuracy" or "roc_auc"; for two classes also
        "sensitivity", "specificity", "precision" or "f1". For a regressor "rmse" (the default) or
        "mae".
    pos_label : label, default=None
        The positive class for sensitivity, specificity, precision and F1. Needed unless the labels
        are 0 and 1, or Boolean.
    confidence : float in (0, 1), default=0.9
        The chance that the interval holds the true score, if the rule for `y` is unchanged and the
        domains overlap. Its allowance for a new rule is a forecast, without a guarantee.
    assume_held_out : bool, default=False
        State that the model was not trained on the reference rows, even if they look so.

    Returns
    -------
    PerformanceEstimate
        With `value`, `low` and `high`, and the number of labels that would halve the interval.

    See Also
    --------
    PerformanceEstimator : The same for many targets, with the costly work done once.

    References
    ----------
    .. [1] A. Angelopoulos, S. Bates, C. Fannjiang, M. Jordan and T. Zrnic, "Prediction-powered
       inference", Science, 2023.
    .. [2] A. Angelopoulos, J. Duchi and T. Zrnic, "PPI++: Efficient prediction-powered inference",
       arXiv:2311.01453, 2023.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).normal(size=(1500, 3))
    >>> X, y = X[:, :2], X.sum(axis=1) > 0
    >>> model = LogisticRegression().fit(X[:500], y[:500])
    >>> estimate = ds.estimate_performance(model, X[500:1000], y[500:1000], X[1000:])
    >>> bool(estimate.low < model.score(X[1000:], y[1000:]) < estimate.high)
    True
    """
    estimator = PerformanceEstimator(
        model,
        scoring=scoring,
        pos_label=pos_label,
        confidence=confidence,
        assume_held_out=assume_held_out,
    )
    return estimator.fit(X_reference, y_reference, domains=domains).estimate(X_target, y_target)
