"""Bayesian adaptation with the sources as constraints."""

from typing import Any, Self

import numpy as np

from domainshift._inputs.parameters import check_choice, check_number, is_option
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Name, Seed
from domainshift.base import serial_fit
from domainshift.robust._constraints import Region, find_region
from domainshift.robust._duals import constrained_mode
from domainshift.robust._heads import (
    PosteriorClassifier,
    PosteriorRegressor,
    check_mixed,
    record_posterior,
)
from domainshift.robust._problem import Problem, check_noise, classification, regression
from domainshift.robust._runs import check_effort
from domainshift.robust._sampling import sample_classifier, sample_regressor

_SAMPLERS = ("exact", "langevin", "mode")


class ConstrainedBayesClassifier(PosteriorClassifier):
    """The posterior given a few target labels, among linear models that do well in every source.

    After Wang et al. (2023). The sources only rule models out, so however many rows they have,
    a handful of target labels can overrule a feature that works in the sources alone.

    Parameters
    ----------
    max_risk : float or "auto"
        The largest `risk` allowed in any source. `"auto"` is the worst of the pooled fit, plus 0.1
        for the error rate or plus half for the log-loss. It is widened if cross-validation on the
        target's labels favours models beyond it. A number is never changed.
    risk : {"error", "log_loss"}
    loss : {"log_loss", "hinge", "error"}
        The loss on the target's labels. The log-loss at a temperature of 1 is the likelihood.
    temperature : float
        Divides the loss, so that a lower one makes each label count for more.
    sampler : {"exact", "langevin", "mode"}
        `"exact"` is Hamiltonian Monte Carlo that is reflected at the bound, or Metropolis sweeps
        where the source rows are many. `"langevin"` is the published line search, which puts too
        much mass near the bound. `"mode"` is the constrained point estimator, and needs the
        log-loss as `risk` and as `loss`.
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool
    n_chains : int
    n_steps : int or "auto"
        Steps of each chain, of which the first half is discarded. An exact step is a whole sweep
        or trajectory. `"auto"` goes on until `r_hat_` is at most 1.08, unless that is out of
        reach; for the line search it is 4,000, and as few as 500 for large problems.
    n_draws : int
        Draws kept from each chain.
    target_domain : str or int
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_, sources_ : ndarray
    max_risk_ : float
        The bound in force.
    loosened_ : bool
        Whether the target's labels widened an automatic bound.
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
        max_risk: float | str = "auto",
        *,
        risk: str = "error",
        loss: str = "log_loss",
        temperature: float = 1.0,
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
        self.max_risk = max_risk
        self.risk = risk
        self.loss = loss
        self.temperature = temperature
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
        """Fit to labelled sources and to target rows, of which any number may have labels."""
        risk = check_choice("risk", self.risk, ("error", "log_loss"))
        loss = check_choice("loss", self.loss, ("log_loss", "hinge", "error"))
        sampler, effort = check_choice("sampler", self.sampler, _SAMPLERS), check_effort(self)
        if sampler == "mode" and not risk == loss == "log_loss":
            raise ValueError(
                f"sampler='mode' needs a smooth, convex problem; got risk={risk!r} and "
                f"loss={loss!r}. Set both to 'log_loss', with max_risk in nats."
            )
        rows, in_target = check_source_and_target(self, X, y, domains, X_target, y_target)
        problem = classification(self, *rows[:3], in_target)
        if sampler != "mode":
            effort.require_memory(problem)
        region, weights = _fit_region(self, problem, risk)
        if sampler == "mode":
            mode = constrained_mode(problem, weights[-1], region.bound, region.inside)
            record_posterior(self, problem, mode)
            return self
        limit, exact = (risk, region.bound), sampler == "exact"
        run = sample_classifier(
            problem, weights, region.start, effort, loss=loss, limit=limit, exact=exact
        )
        record_posterior(self, problem, run)
        return self


class ConstrainedBayesRegressor(PosteriorRegressor):
    """The posterior given a few target labels, among linear models that do well in every source.

    The regression form of `ConstrainedBayesClassifier`. The sources are reduced to their second
    moments, so the cost of sampling does not depend on their rows.

    Parameters
    ----------
    max_risk : float or "auto"
        The largest mean squared error allowed in any source. `"auto"` is 1.5 times the worst of the
        pooled fit. It is widened if cross-validation on the target's labels favours models beyond
        it. A number is never changed.
    noise : float or "auto"
        The standard deviation of `y` about the target's model. `"auto"` is that of the residuals
        of the pooled sources.
    temperature : float
        Divides the target's log-likelihood, so that a lower one makes each label count for more.
    sampler : {"exact", "langevin", "mode"}
        `"exact"` is Gibbs sampling. `"langevin"` is the published line search, which puts too much
        mass near the bound. `"mode"` is the constrained point estimator.
    prior_scale : float or "auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool
    n_chains : int
    n_steps : int or "auto"
        Steps of each chain, of which the first half is discarded. `"auto"` is 400 Gibbs sweeps,
        and more until `r_hat_` is at most 1.08; or 4,000 Langevin steps, and fewer for many
        features.
    n_draws : int
        Draws kept from each chain.
    target_domain : str or int
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    sources_ : ndarray
    max_risk_ : float
        The bound in force.
    loosened_ : bool
        Whether the target's labels widened an automatic bound.
    coef_draws_, intercept_draws_ : ndarray of shape (n_chains, n_draws, d) and (n_chains, n_draws)
    coef_, intercept_ : ndarray of shape (d,) and float
        The means of the draws.
    r_hat_, effective_draws_ : float
        The largest split R-hat and the smallest effective sample size of any parameter or axis of
        the sampler. With `r_hat_` above 1.2, `fit` warns and `predict_std` raises a `ValueError`.
    acceptance_ : float
        The share of proposals taken after burn-in.
    noise_, prior_scale_ : float
    """

    def __init__(
        self,
        max_risk: float | str = "auto",
        *,
        noise: float | str = "auto",
        temperature: float = 1.0,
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
        self.max_risk = max_risk
        self.noise = noise
        self.temperature = temperature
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
        """Fit to labelled sources and to target rows, of which any number may have labels."""
        sampler, effort = check_choice("sampler", self.sampler, _SAMPLERS), check_effort(self)
        rows, in_target = check_source_and_target(self, X, y, domains, X_target, y_target)
        problem = regression(self, *rows[:3], in_target, check_noise(self.noise))
        if sampler != "mode":
            effort.require_memory(problem)
            problem.require_squares(3 * len(problem.sources) + 2)
        region, weights = _fit_region(self, problem, "loss")
        mode = constrained_mode(problem, weights[-1], region.bound, region.inside)
        if sampler == "mode":
            record_posterior(self, problem, mode)
            return self
        start = 0.9 * mode + 0.1 * region.inside
        run = sample_regressor(
            problem, weights, start, effort, region.bound, exact=sampler == "exact"
        )
        record_posterior(self, problem, run)
        return self

    def _spread(self) -> tuple[Floats, Floats]:
        check_mixed(self)
        root = np.sqrt(self.intercept_draws_.size)
        coef = (self.coef_draws_ - self.coef_).reshape(-1, self.n_features_in_)
        return coef / root, (self.intercept_draws_ - self.intercept_).ravel() / root


def _fit_region(estimator: Any, problem: Problem, risk: str) -> tuple[Region, Floats]:
    """Settle and record the bound. Also returns the groups' weights, the sources' being zero."""
    weight = 1 / check_number("temperature", estimator.temperature, above=0)
    units, given = problem.coordinates.unit**2, None
    if not is_option(estimator.max_risk, "auto"):
        limits: dict[str, Any] = {"at_least": 0, "at_most": 1} if risk == "error" else {"above": 0}
        given = check_number("max_risk", estimator.max_risk, otherwise="'auto'", **limits)
    region = find_region(problem, risk, None if given is None else given / units, weight)
    estimator.max_risk_ = region.bound * units if given is None else given
    estimator.loosened_ = region.loosened
    return region, problem.weights(0, weight)
