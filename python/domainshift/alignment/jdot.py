"""Joint distribution optimal transport: label the target by a plan, fit to it, and repeat."""

from abc import abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax
from sklearn.base import MetaEstimatorMixin

from domainshift._compute.algebra import multiply
from domainshift._compute.progress import progress
from domainshift._compute.sinkhorn import carried_to_y, check_limits, check_rho, solve
from domainshift._compute.transport_cost import Cost, make_cloud, squared_distances
from domainshift._inputs.domains import check_domains
from domainshift._inputs.labels import as_column, check_classes, check_responses
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.parameters import check_count, check_number
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Column, Data, Floats, Mask, Matrix, Name
from domainshift._models.fitting import fit_clone
from domainshift._models.outputs import predictions, scores_of_classes
from domainshift._models.overwriting import rows_for
from domainshift._models.weighted_fit import WeightedFit
from domainshift._models.wrapping import check_wrapped
from domainshift._steps.roles import step_role
from domainshift.base import TargetClassifier, TargetRegressor


class _JDOT(WeightedFit, MetaEstimatorMixin):
    """Labels are held as rows of numbers that can be averaged: indicators, or one response."""

    def __init__(
        self,
        estimator: Any,
        *,
        alpha: float = 0.1,
        epsilon: float = 0.03,
        rho: float | None = None,
        n_rounds: int = 5,
        tol: float = 1e-3,
        max_iter: int = 1000,
        cache_size: float = 500,
        target_domain: Name = "target",
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.epsilon = epsilon
        self.rho = rho
        self.n_rounds = n_rounds
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.target_domain = target_domain

    @abstractmethod
    def _encode(self, y: Column) -> Floats:
        """Check the labels, and return their numbers."""

    @abstractmethod
    def _decode(self, values: Floats, is_known: Mask) -> Array:
        """Return the labels that these averages stand for."""

    @abstractmethod
    def _predicted(self, X: Matrix) -> Floats:
        """Return what `_with_loss` needs of the model's answers."""

    @abstractmethod
    def _with_loss(self, cost: Cost, values: Floats, predicted: Floats, weight: float) -> Cost:
        """Add the weighted loss of each source label against each target row's prediction."""

    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        alpha = check_number("alpha", self.alpha, at_least=0, below=1)
        epsilon, rho = check_number("epsilon", self.epsilon, above=0), check_rho(self.rho)
        n_rounds = check_count("n_rounds", self.n_rounds)
        limits = check_limits(self.tol, self.max_iter, self.cache_size)
        check_wrapped(self)
        values = self._encode(rows.y)
        if step_role(self.estimator).is_frozen:
            raise ValueError(
                "JDOT trains estimator, which is frozen. Pass it without FrozenEstimator, or put "
                'OptimalTransport(direction="to_source") before it.'
            )
        usable = rows.labelled & ~in_target
        if not usable.any():
            raise ValueError("No source row has a label, so there is none to transport.")
        sources = [own[usable[own]] for own in rows.domains.groups() if usable[own].any()]
        X, is_known = take_rows(rows.X, in_target), rows.labelled[in_target]
        target = make_cloud(X, weights[in_target])
        costs = [
            _narrowed(squared_distances(make_cloud(take_rows(rows.X, own), weights[own]), target))
            for own in sources
        ]
        starts: list[Floats | None] = [None] * len(sources)
        predicted, self.n_iter_ = None, 0
        for done in progress(range(n_rounds), "JDOT"):
            carried = np.zeros((X.shape[0], values.shape[1]))
            for k, (own, cost) in enumerate(zip(sources, costs, strict=True)):
                # The joint cost is multiplied by this, which leaves the squared distances as given.
                unit = cost.capped_unit / (1 - alpha)
                if predicted is not None:
                    cost = self._with_loss(cost, values[own], predicted, alpha * unit)
                found = solve(cost.relaxed(rho * unit, np.inf), epsilon * unit, limits, starts[k])
                starts[k], self.n_iter_ = found.y_potentials, max(self.n_iter_, found.n_iter)
                share = weights[own].sum() / weights[usable].sum()
                carried += share * carried_to_y(cost, found, epsilon * unit, values[own])
            carried[is_known] = values[in_target][is_known]
            self.pseudo_labels_ = self._decode(carried, is_known)
            self.estimator_ = self._fit_clone(X, weights[in_target])
            if done + 1 < n_rounds:
                predicted = self._predicted(rows_for(self.estimator_, X))

    def _fit_clone(self, X: Matrix, weights: Floats) -> Any:
        y, domains = (
            as_column(self.pseudo_labels_.copy(), None, "y"),
            check_domains(None, len(weights)),
        )
        rows = Stack(
            rows_for(self.estimator, X), y, domains, None if (weights == 1).all() else weights
        )
        return fit_clone(self.estimator, rows)


def _narrowed(cost: Cost) -> Cost:
    """Replace wide rows by their products and an identity, as each round multiplies them twice."""
    x, y = cost.x.rows, cost.y.rows
    if sp.issparse(x) or sp.issparse(y) or x.shape[1] <= 1.25 * min(len(x), len(y)):
        return cost
    if len(x) < len(y):
        x, y = np.eye(len(x), dtype=x.dtype), multiply(y, x.T)
    else:
        x, y = multiply(x, y.T), np.eye(len(y), dtype=y.dtype)
    return cost._replace(x=cost.x._replace(rows=x), y=cost.y._replace(rows=y))


class JDOTClassifier(_JDOT, TargetClassifier):
    """Carry the source's classes to the target by optimal transport (Courty et al. 2017).

    Each round finds a plan, gives each target row the class that sends it the most, and fits the
    classifier to those rows. The next plan then also pays that classifier's log loss. Each source
    has its own plan, and votes by its size. Labels that target rows have are kept.

    Features count by their scale, so standardise those in different units first. The fitted model
    is for the target's rows, whatever `domains` it is given.

    Parameters
    ----------
    estimator : classifier
        Cloned, and fitted on an array or sparse matrix. If it has no `predict_proba`, the softmax
        of its scores stands in for probabilities.
    alpha : float in [0, 1), default=0.1
        The cost is `alpha` times the loss, plus `1 - alpha` times the squared distance as a share
        of its mean. That mean is limited as in `OptimalTransport`.
    epsilon : float, default=0.03
        The weight of the plan's entropy against that cost.
    rho : float, default=None
        For a changed mix of classes: lets source rows send more or less than their mass, at this
        weight on the KL divergence. Try 0.1. By default the target gets the source's mix.
    n_rounds : int, default=5
        The number of fits. The first plan goes by the distances alone.
    tol : float, default=1e-3
        The summed error of the marginals at which a plan is taken.
    max_iter : int, default=1000
        The most iterations for each plan.
    cache_size : float, default=500
        The megabytes in which to store the kernel, as in `sinkhorn`.
    target_domain : str or int, default="target"
        The name of the target's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    estimator_ : classifier
        The clone of the last round.
    pseudo_labels_ : ndarray of shape (n_target_samples,)
        The labels that it was fitted on, for the target rows that have a weight.
    n_iter_ : int
        The most iterations that a plan took.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] N. Courty, R. Flamary, A. Habrard and A. Rakotomamonjy. "Joint Distribution Optimal
       Transportation for Domain Adaptation." NIPS, 2017.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y, X_target = [[0], [1], [4], [5]], ["a", "a", "b", "b"], [[10], [11], [14], [15]]
    >>> model = ds.JDOTClassifier(LogisticRegression()).fit(X, y, X_target=X_target)
    >>> model.predict([[12], [13]]).tolist()
    ['a', 'b']
    """

    def _encode(self, y: Column) -> Floats:
        self.classes_, codes = check_classes(y, None)
        return 1.0 * (codes[:, None] == np.arange(len(self.classes_)))

    def _decode(self, values: Floats, is_known: Mask) -> Array:
        if len(values) < 2:
            raise ValueError("The target has 1 sample, but a classifier needs two. Add rows.")
        codes = values.argmax(axis=1)
        if len(np.unique(codes)) < len(self.classes_):
            # A rare class may win no row, and the classifier would never learn of it.
            free = np.flatnonzero(~is_known)
            unseen = np.setdiff1d(np.arange(len(self.classes_)), codes[is_known])
            rows, columns = linear_sum_assignment(values[np.ix_(free, unseen)], maximize=True)
            codes[free[rows]] = unseen[columns]
        return self.classes_[codes]

    def _predicted(self, X: Matrix) -> Floats:
        return -log_softmax(scores_of_classes(self.estimator_, X, self.classes_), axis=1)

    def _with_loss(self, cost: Cost, values: Floats, predicted: Floats, weight: float) -> Cost:
        return cost.plus(values, weight * predicted)

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X, domains=domains)
        return scores_of_classes(
            self.estimator_, rows_for(self.estimator_, X), self.classes_
        ).astype(X.dtype, copy=False)


class JDOTRegressor(_JDOT, TargetRegressor):
    """Carry the source's responses to the target by optimal transport (Courty et al. 2017).

    Each round finds a plan, gives each target row the mean response that it is sent, and fits the
    regressor to those rows. The next plan then also pays that regressor's squared error. Each
    source has its own plan, and counts by its size. Responses that target rows have are kept.

    Features count by their scale, so standardise those in different units first. The fitted model
    is for the target's rows, whatever `domains` it is given.

    Parameters
    ----------
    estimator : regressor
        Cloned, and fitted on an array or sparse matrix.
    alpha : float in [0, 1), default=0.1
        The cost is `alpha` times the squared error, as a share of its mean between two source rows,
        plus `1 - alpha` times the squared distance as a share of its mean. That mean is limited as
        in `OptimalTransport`.
    epsilon : float, default=0.03
        The weight of the plan's entropy against that cost. A larger one draws the responses towards
        their mean.
    rho : float, default=None
        For a changed distribution of responses: lets source rows send more or less than their mass,
        at this weight on the KL divergence. Try 0.1. By default the target gets the source's.
    n_rounds : int, default=5
        The number of fits. The first plan goes by the distances alone.
    tol : float, default=1e-3
        The summed error of the marginals at which a plan is taken.
    max_iter : int, default=1000
        The most iterations for each plan.
    cache_size : float, default=500
        The megabytes in which to store the kernel, as in `sinkhorn`.
    target_domain : str or int, default="target"
        The name of the target's rows.

    Attributes
    ----------
    estimator_ : regressor
        The clone of the last round.
    pseudo_labels_ : ndarray of shape (n_target_samples,)
        The responses that it was fitted on, for the target rows that have a weight.
    n_iter_ : int
        The most iterations that a plan took.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] N. Courty, R. Flamary, A. Habrard and A. Rakotomamonjy. "Joint Distribution Optimal
       Transportation for Domain Adaptation." NIPS, 2017.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y, X_target = [[0], [1], [2]], [0, 1, 4], [[3], [4], [5]]
    >>> model = ds.JDOTRegressor(LinearRegression()).fit(X, y, X_target=X_target)
    >>> model.predict(X_target).round(2)
    array([-0.33,  1.67,  3.67])
    """

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Predict for rows of the target.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            New rows.
        domains : array-like of shape (n_samples,) or one name, default=None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        X = check_new_matrix(self, X, domains=domains)
        return self._predicted(rows_for(self.estimator_, X)).astype(X.dtype)

    def _encode(self, y: Column) -> Floats:
        return check_responses(y, None)[:, None]

    def _decode(self, values: Floats, is_known: Mask) -> Array:
        return values[:, 0]

    def _predicted(self, X: Matrix) -> Floats:
        return predictions(self.estimator_, X).reshape(X.shape[0])

    def _with_loss(self, cost: Cost, values: Floats, predicted: Floats, weight: float) -> Cost:
        labels = make_cloud(values, cost.x.masses)
        if labels.variance == 0:
            return cost
        scale = np.sqrt(weight / (2 * labels.variance))
        given, guessed = scale * labels.rows, scale * (predicted[:, None] - labels.centre)
        cost = cost.plus(given, -2 * guessed)
        # The columns' marginal is exact, so their own squares would not change the plan.
        return cost._replace(x=cost.x._replace(offsets=cost.x.offsets + given[:, 0] ** 2))
