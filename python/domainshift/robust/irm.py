"""Invariant risk minimisation."""

from functools import partial

import numpy as np

from domainshift._inputs.parameters import check_count, check_number
from domainshift._inputs.types import Floats
from domainshift._linear.solver import loss_terms
from domainshift.robust._descent import DESCENT_COPIES, descend
from domainshift.robust._heads import LinearClassifier, LinearRegressor, record_model
from domainshift.robust._problem import Problem
from domainshift.robust._source_fit import SourceFit


class _IRM(SourceFit):
    def __init__(
        self,
        invariance: float = 1e4,
        *,
        max_iter: int = 300,
        prior_scale: float | str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.invariance = invariance
        self.max_iter = max_iter
        self.prior_scale = prior_scale
        self.standardize = standardize
        self.fit_intercept = fit_intercept

    def _solve(self, problem: Problem) -> None:
        invariance = check_number("invariance", self.invariance, at_least=0)
        max_iter = check_count("max_iter", self.max_iter)
        stages = [*10.0 ** np.arange(np.log10(max(invariance, 1))), invariance]
        problem.require_copies(DESCENT_COPIES, "IRM")
        sizes = problem.sizes[:-1]
        parameters = problem.solve(problem.weights(sizes.mean() / sizes, 0))
        self.n_iter_ = 0
        # Zero has no penalty either, so a strong one is reached in stages from the plain fit.
        for strength in stages:
            objective = partial(irm_objective, problem, strength)
            parameters, _, n_iter = descend(objective, parameters, max_iter)
            self.n_iter_ += n_iter
        record_model(self, problem, parameters)
        self.risks_ = problem.risks(parameters) * problem.coordinates.unit**2


def irm_objective(problem: Problem, strength: float, parameters: Floats) -> tuple[float, Floats]:
    """The mean over sources of loss + strength (its slope in a scale factor)^2, plus the prior."""
    sizes = problem.sizes[:-1]
    decisions = problem.design.decide(parameters.T)
    terms = loss_terms(problem.loss, decisions, problem.y)
    scale_slopes = problem.source_means(np.einsum("ik,ik->i", terms.slopes, decisions))
    decay = 1 / (problem.likelihood * sizes.sum())
    value = np.mean(problem.source_means(terms.values) + strength * scale_slopes**2)
    penalty_slopes = 2 * strength * scale_slopes[problem.groups, None]
    slopes = terms.slopes + penalty_slopes * (terms.slopes + terms.times(decisions))
    divisors = len(sizes) * sizes[problem.groups] / problem.row_weights
    gradient = problem.design.gather(slopes / divisors[:, None]).T
    return float(value + decay * (parameters**2).sum() / 2), gradient + decay * parameters


class IRMClassifier(_IRM, LinearClassifier):
    """A linear model whose log-loss no rescaling would lower in any domain.

    This is IRMv1 [1]_. It needs no target rows, but domains that differ: with one, it is close to
    the pooled fit.

    Parameters
    ----------
    invariance : float, default=1e4
        The weight of the penalty. At 0 this is the plain fit, with all domains weighing the same.
    max_iter : int, default=300
        The most L-BFGS iterations for each tenfold rise of the penalty.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_outputs, n_features)
        The coefficients. There is one output for two classes, and otherwise one for each class.
    intercept_ : ndarray of shape (n_outputs,)
        The intercepts.
    sources_ : ndarray of shape (n_sources,)
        The source domains that have labels.
    centre_ : ndarray of shape (n_features,)
        The point at which the intercept's prior applies.
    prior_scale_ : float
        The prior scale in force.
    risks_ : ndarray of shape (n_sources,)
        The mean log-loss in each of `sources_`.
    n_iter_ : int
        The L-BFGS iterations taken in all.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    GroupDROClassifier : Minimises the loss in the worst domain.

    References
    ----------
    .. [1] Arjovsky, M., Bottou, L., Gulrajani, I. and Lopez-Paz, D. (2019). "Invariant risk
           minimization." arXiv:1907.02893.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_spurious(n_per_source=200, n_target=300, random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> model = ds.IRMClassifier().fit(X, y, domains=domains)
    >>> model.sources_.tolist()
    ['source1', 'source2', 'source3']
    >>> model.predict(data.X[~source][:3]).shape
    (3,)
    """


class IRMRegressor(_IRM, LinearRegressor):
    """A linear model whose squared error no rescaling would lower in any domain.

    This is IRMv1 [1]_. It needs no target rows, but domains that differ: with one, it is close to
    the pooled fit.

    Parameters
    ----------
    invariance : float, default=1e4
        The weight of the penalty. At 0 this is the plain fit, with all domains weighing the same.
    max_iter : int, default=300
        The most L-BFGS iterations for each tenfold rise of the penalty.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : float
        The intercept.
    noise_ : float
        The standard deviation of the response about the model.
    sources_ : ndarray of shape (n_sources,)
        The source domains that have labels.
    centre_ : ndarray of shape (n_features,)
        The point at which the intercept's prior applies.
    prior_scale_ : float
        The prior scale in force.
    risks_ : ndarray of shape (n_sources,)
        The mean squared error in each of `sources_`.
    n_iter_ : int
        The L-BFGS iterations taken in all.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    GroupDRORegressor : Minimises the loss in the worst domain.

    References
    ----------
    .. [1] Arjovsky, M., Bottou, L., Gulrajani, I. and Lopez-Paz, D. (2019). "Invariant risk
           minimization." arXiv:1907.02893.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_linear_gaussian(random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> model = ds.IRMRegressor().fit(X, y, domains=domains)
    >>> model.sources_.tolist()
    ['source1', 'source2', 'source3']
    >>> model.predict(data.X[~source][:3]).shape
    (3,)
    """
