"""Invariant risk minimisation."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from domainshift._inputs.domains import check_domains
from domainshift._inputs.matrices import check_fit_matrix
from domainshift._inputs.parameters import check_count, check_number
from domainshift._inputs.types import Column, Data, Floats
from domainshift._linear.solver import loss_terms
from domainshift.base import serial_fit
from domainshift.robust._descent import DESCENT_COPIES, descend
from domainshift.robust._heads import LinearClassifier, LinearRegressor, record_model
from domainshift.robust._problem import Problem, classification, regression


class _IRM:
    takes_unlabelled_rows = False
    _problem: Callable[..., Problem]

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

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Fit to the labelled rows, with each of `domains` as an environment."""
        invariance = check_number("invariance", self.invariance, at_least=0)
        max_iter = check_count("max_iter", self.max_iter)
        stages = [*10.0 ** np.arange(np.log10(max(invariance, 1))), invariance]
        X = check_fit_matrix(self, X, domains, y=y)
        problem = self._problem(self, X, y, check_domains(domains, X.shape[0]))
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
        return self


def irm_objective(problem: Problem, strength: float, parameters: Floats) -> tuple[float, Floats]:
    """The mean over sources of loss + strength (its slope in a scale factor)^2, plus the prior."""
    sizes = problem.sizes[:-1]
    decisions = problem.design.decide(parameters.T)
    terms = loss_terms(problem.loss, decisions, problem.y)
    drifts = problem.source_means(np.einsum("ik,ik->i", terms.slopes, decisions))
    decay = 1 / (problem.likelihood * sizes.sum())
    value = np.mean(problem.source_means(terms.values) + strength * drifts**2)
    pulls = 2 * strength * drifts[problem.groups, None]
    slopes = terms.slopes + pulls * (terms.slopes + terms.times(decisions))
    gradient = problem.design.gather(slopes / (len(sizes) * sizes[problem.groups, None])).T
    return float(value + decay * (parameters**2).sum() / 2), gradient + decay * parameters


class IRMClassifier(_IRM, LinearClassifier):
    """A linear model that no domain's log-loss would have scaled up or down.

    IRMv1 (Arjovsky et al. 2019). It needs domains that differ: with one, it is close to the
    pooled fit.

    Parameters
    ----------
    invariance : float
        The weight of the penalty. At 0 this is the plain fit, with all domains weighing the same.
    max_iter : int
        L-BFGS iterations for each tenfold rise of the penalty.
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool

    Attributes
    ----------
    classes_ : ndarray
    coef_, intercept_ : ndarray of shape (k, d) and (k,)
        k is the number of classes, or 1 for two.
    sources_ : ndarray
    risks_ : ndarray
        The mean log-loss in each of `sources_`.
    n_iter_ : int
    """

    _problem = staticmethod(classification)


class IRMRegressor(_IRM, LinearRegressor):
    """A linear model that no domain's squared error would have scaled up or down.

    IRMv1 (Arjovsky et al. 2019). It needs domains that differ: with one, it is close to the
    pooled fit.

    Parameters
    ----------
    invariance : float
        The weight of the penalty. At 0 this is the plain fit, with all domains weighing the same.
    max_iter : int
        L-BFGS iterations for each tenfold rise of the penalty.
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (d,) and float
    sources_ : ndarray
    risks_ : ndarray
        The mean squared error in each of `sources_`.
    n_iter_ : int
    """

    _problem = staticmethod(regression)
