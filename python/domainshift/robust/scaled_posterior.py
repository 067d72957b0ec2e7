"""Posteriors in which the sources' likelihood is raised to a power."""

from typing import Self

from domainshift._inputs.parameters import check_choice, check_number
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Name, Seed
from domainshift.base import serial_fit
from domainshift.robust._heads import (
    PosteriorClassifier,
    PosteriorRegressor,
    record_model,
    record_posterior,
)
from domainshift.robust._problem import Problem, check_noise, classification, regression
from domainshift.robust._runs import check_effort
from domainshift.robust._sampling import normal_root, sample_classifier


class ScaledPosteriorClassifier(PosteriorClassifier):
    """Bayesian logistic regression in which source rows count for less than target rows.

    Parameters
    ----------
    alpha : float
        The weight of a source row beside a target row: 0 ignores the sources' labels, and 1 pools
        all rows.
    sampler : {"exact", "mode"}
        Hamiltonian Monte Carlo, or just the most probable model, which is much quicker.
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool
    n_chains : int
    n_steps : int or "auto"
        Trajectories of each chain, of which the first half is discarded. `"auto"` goes on until
        `r_hat_` is at most 1.08, unless that is out of reach.
    n_draws : int
        Draws kept from each chain.
    target_domain : str or int
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_, sources_ : ndarray
    coef_draws_, intercept_draws_ : ndarray of shape (n_chains, n_draws, k, d) and (..., k)
        k is the number of classes, or 1 for two.
    coef_, intercept_ : ndarray of shape (k, d) and (k,)
        The means of the draws.
    r_hat_, effective_draws_ : float
        The largest split R-hat and the smallest effective sample size of any parameter or axis of
        the sampler. With `r_hat_` above 1.2, `fit` warns and `predict_std` raises a `ValueError`.
    acceptance_ : float
        The share of proposals taken after burn-in.
    prior_scale_ : float
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        sampler: str = "exact",
        prior_scale: float | str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        n_chains: int = 8,
        n_steps: int | str = "auto",
        n_draws: int = 50,
        target_domain: Name = "target",
        random_state: Seed = 0,
    ) -> None:
        self.alpha = alpha
        self.sampler = sampler
        self.prior_scale = prior_scale
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.n_chains = n_chains
        self.n_steps = n_steps
        self.n_draws = n_draws
        self.target_domain = target_domain
        self.random_state = random_state

    @serial_fit
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Self:
        """Fit to the labelled rows of the sources and of the target."""
        sampler = check_choice("sampler", self.sampler, ("exact", "mode"))
        effort = check_effort(self)
        rows, in_target = check_source_and_target(self, X, y, domains, X_target, y_target)
        problem = classification(self, *rows[:3], in_target)
        weights = _weights(problem, self.alpha)
        if sampler != "mode":
            effort.require_memory(problem)
        mode = problem.solve(weights)
        found = mode if sampler == "mode" else sample_classifier(problem, weights, mode, effort)
        record_posterior(self, problem, found)
        return self


class ScaledPosteriorRegressor(PosteriorRegressor):
    """Bayesian linear regression in which source rows count for less than target rows.

    The posterior is normal, and is found in closed form.

    Parameters
    ----------
    alpha : float
        The weight of a source row beside a target row: 0 ignores the sources' labels, and 1 pools
        all rows.
    noise : float or "auto"
        The standard deviation of `y` about the target's model. `"auto"` is that of the residuals
        of the pooled sources.
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool
    target_domain : str or int
        The name of the target among `domains`.

    Attributes
    ----------
    sources_ : ndarray
    coef_, intercept_ : ndarray of shape (d,) and float
        The posterior mean.
    coef_root_, intercept_root_ : ndarray of shape (r, d) and (r,)
        Side by side they are a matrix R, and the posterior covariance is `R.T @ R`.
    noise_, prior_scale_ : float
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        noise: float | str = "auto",
        prior_scale: float | str = "auto",
        standardize: bool = True,
        fit_intercept: bool = True,
        target_domain: Name = "target",
    ) -> None:
        self.alpha = alpha
        self.noise = noise
        self.prior_scale = prior_scale
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.target_domain = target_domain

    @serial_fit
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Self:
        """Fit to the labelled rows of the sources and of the target."""
        rows, in_target = check_source_and_target(self, X, y, domains, X_target, y_target)
        problem = regression(self, *rows[:3], in_target, check_noise(self.noise))
        weights = _weights(problem, self.alpha)
        problem.require_squares(2)
        root = normal_root(problem, weights)
        record_model(self, problem, problem.solve(weights))
        self.coef_root_, self.intercept_root_ = problem.coordinates._replace(level=0).model(root)
        return self

    def _spread(self) -> tuple[Floats, Floats]:
        return self.coef_root_, self.intercept_root_


def _weights(problem: Problem, alpha: object) -> Floats:
    weight = check_number("alpha", alpha, at_least=0)
    if weight == 0 and problem.sizes[-1] == 0:
        raise ValueError(
            "alpha=0 learns from the target's labels alone, but no target row has one. Label some, "
            "or raise alpha."
        )
    return problem.weights(weight, 1)
