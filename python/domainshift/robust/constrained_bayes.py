"""Bayesian adaptation with the sources as constraints."""

from typing import Any

import numpy as np

from domainshift._inputs.parameters import check_choice, check_number, is_option
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Floats, Mask, Name, Seed
from domainshift._models.weighted_fit import WeightedFit
from domainshift.robust._constraints import Region, find_region
from domainshift.robust._duals import constrained_mode
from domainshift.robust._heads import (
    PosteriorClassifier,
    PosteriorRegressor,
    check_mixed,
    record_posterior,
)
from domainshift.robust._problem import Problem, make_problem
from domainshift.robust._runs import Posterior, check_run_plan
from domainshift.robust._sampling import sample_classifier, sample_regressor, with_repeated_sources

_SAMPLERS = ("exact", "langevin", "mode")


class ConstrainedBayesClassifier(WeightedFit, PosteriorClassifier):
    """The posterior given a few target labels, among linear models that do well in every source.

    The sources only rule models out, so however many rows they have, a handful of target labels can
    overrule a feature that works in the sources alone [1]_. Target rows are needed, but any number
    of them may have labels.

    The samplers count errors in whole rows. So unless `sampler="mode"`, the weights of each
    source's rows become numbers of copies: exactly if they are integers with a mean of at most 4,
    and otherwise by systematic resampling.

    Parameters
    ----------
    max_risk : float or "auto", default="auto"
        The largest `risk` allowed in any source. `"auto"` is the worst of the pooled fit, plus 0.1
        for the error rate or plus half for the log-loss. It is widened if cross-validation on the
        target's labels favours models beyond it. A number is never changed.
    risk : {"error", "log_loss"}, default="error"
        What is bounded in each source: the error rate or the mean log-loss.
    loss : {"log_loss", "hinge", "error"}, default="log_loss"
        The loss on the target's labels. The log-loss at a temperature of 1 is the likelihood.
    temperature : float, default=1.0
        Divides the loss, so that a lower one makes each label count for more.
    sampler : {"exact", "langevin", "mode"}, default="exact"
        The `"exact"` one is Hamiltonian Monte Carlo that is reflected at the bound, or Metropolis
        sweeps where the source rows are many. `"langevin"` is the published line search, which puts
        too much mass near the bound. `"mode"` is the constrained point estimator, and needs the
        log-loss as `risk` and as `loss`.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is min(1, 5 / sqrt(d)) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    n_chains : int, default=8
        The number of Markov chains.
    n_steps : int or "auto", default="auto"
        Steps of each chain, of which the first half is discarded. An exact step is a whole sweep or
        trajectory. `"auto"` goes on until `r_hat_` is at most 1.08, unless that is out of reach;
        for the line search it is 4,000, and as few as 500 for large problems.
    n_draws : int, default=50
        The number of draws kept from each chain.
    target_domain : name, default="target"
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the chains.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_outputs, n_features)
        The posterior mean of the coefficients. There is one output for two classes, and otherwise
        one for each class.
    intercept_ : ndarray of shape (n_outputs,)
        The posterior mean of the intercepts.
    sources_ : ndarray of shape (n_sources,)
        The source domains that have labels.
    centre_ : ndarray of shape (n_features,)
        The point at which the intercept's prior applies.
    prior_scale_ : float
        The prior scale in force.
    max_risk_ : float
        The bound in force.
    loosened_ : bool
        Whether the target's labels widened an automatic bound.
    coef_draws_ : ndarray of shape (n_chains, n_draws, n_outputs, n_features)
        The draws of the coefficients. With `sampler="mode"` there is one.
    intercept_draws_ : ndarray of shape (n_chains, n_draws, n_outputs)
        The draws of the intercepts.
    r_hat_ : float
        The largest split R-hat of any parameter or axis of the sampler. Above 1.2, `fit` warns and
        `predict_std` raises a `ValueError`.
    effective_draws_ : float
        The smallest effective sample size of any parameter or axis of the sampler.
    acceptance_ : float
        The share of proposals taken after burn-in.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    ScaledPosteriorClassifier : Uses the sources as data rather than as constraints.

    References
    ----------
    .. [1] Wang, Z. et al. (2023). "A constrained Bayesian approach to out-of-distribution
           prediction." UAI.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_spurious(n_per_source=200, n_target=300, random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.ConstrainedBayesClassifier()
    >>> model = model.fit(X, y, domains=domains, X_target=X_new[:16], y_target=y_new[:16])
    >>> model.score(X_new[16:], y_new[16:]) > 0.85
    True
    >>> model.predict_std(X_new[:3]).shape
    (3, 2)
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

    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        risk = check_choice("risk", self.risk, ("error", "log_loss"))
        loss = check_choice("loss", self.loss, ("log_loss", "hinge", "error"))
        sampler, plan = (check_choice("sampler", self.sampler, _SAMPLERS), check_run_plan(self))
        if sampler == "mode" and not risk == loss == "log_loss":
            raise ValueError(
                f"sampler='mode' needs a smooth, convex problem; got risk={risk!r} and "
                f"loss={loss!r}. Set both to 'log_loss', with max_risk in nats."
            )
        problem = make_problem(self, rows, weights, in_target)
        found: Posterior | Floats
        if sampler == "mode":
            region, powers = _fit_region(self, problem, risk)
            found = constrained_mode(problem, powers[-1], region.bound, region.inside)
        else:
            plan.require_memory(problem)
            problem = with_repeated_sources(problem)
            region, powers = _fit_region(self, problem, risk)
            limit, exact = (risk, region.bound), sampler == "exact"
            found = sample_classifier(
                problem, powers, region.start, plan, loss=loss, limit=limit, exact=exact
            )
        record_posterior(self, problem, found)


class ConstrainedBayesRegressor(WeightedFit, PosteriorRegressor):
    """The posterior given a few target labels, among linear models that do well in every source.

    The sources only rule models out, so however many rows they have, a handful of target labels can
    overrule a feature that works in the sources alone [1]_. Target rows are needed, but any number
    of them may have labels.

    The sources are reduced to their second moments, so the cost of sampling does not depend on
    their rows.

    Parameters
    ----------
    max_risk : float or "auto", default="auto"
        The largest mean squared error allowed in any source. `"auto"` is 1.5 times the worst of the
        pooled fit. It is widened if cross-validation on the target's labels favours models beyond
        it. A number is never changed.
    noise : float or "auto", default="auto"
        The standard deviation of `y` about the target's model. `"auto"` is that of the residuals of
        the pooled sources.
    temperature : float, default=1.0
        Divides the target's log-likelihood, so that a lower one makes each label count for more.
    sampler : {"exact", "langevin", "mode"}, default="exact"
        The `"exact"` one is Gibbs sampling. `"langevin"` is the published line search, which puts
        too much mass near the bound. `"mode"` is the constrained point estimator.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    n_chains : int, default=8
        The number of Markov chains.
    n_steps : int or "auto", default="auto"
        Steps of each chain, of which the first half is discarded. `"auto"` is 400 Gibbs sweeps, and
        more until `r_hat_` is at most 1.08; or 4,000 Langevin steps, and fewer for many features.
    n_draws : int, default=50
        The number of draws kept from each chain.
    target_domain : name, default="target"
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the chains.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean of the coefficients.
    intercept_ : float
        The posterior mean of the intercept.
    noise_ : float
        The standard deviation of the response about the model.
    sources_ : ndarray of shape (n_sources,)
        The source domains that have labels.
    centre_ : ndarray of shape (n_features,)
        The point at which the intercept's prior applies.
    prior_scale_ : float
        The prior scale in force.
    max_risk_ : float
        The bound in force.
    loosened_ : bool
        Whether the target's labels widened an automatic bound.
    coef_draws_ : ndarray of shape (n_chains, n_draws, n_features)
        The draws of the coefficients. With `sampler="mode"` there is one.
    intercept_draws_ : ndarray of shape (n_chains, n_draws)
        The draws of the intercepts.
    r_hat_ : float
        The largest split R-hat of any parameter or axis of the sampler. Above 1.2, `fit` warns and
        `predict_std` raises a `ValueError`.
    effective_draws_ : float
        The smallest effective sample size of any parameter or axis of the sampler.
    acceptance_ : float
        The share of proposals taken after burn-in.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    ScaledPosteriorRegressor : Uses the sources as data rather than as constraints.

    References
    ----------
    .. [1] Wang, Z. et al. (2023). "A constrained Bayesian approach to out-of-distribution
           prediction." UAI.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_linear_gaussian(random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.ConstrainedBayesRegressor()
    >>> model = model.fit(X, y, domains=domains, X_target=X_new[:60], y_target=y_new[:60])
    >>> model.score(X_new[60:], y_new[60:]) > 0.6
    True
    >>> mean, std = model.predict(X_new, return_std=True)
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

    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        sampler, plan = (check_choice("sampler", self.sampler, _SAMPLERS), check_run_plan(self))
        problem = make_problem(self, rows, weights, in_target)
        if sampler != "mode":
            plan.require_memory(problem)
            problem.require_squares(3 * len(problem.sources) + 2)
        region, powers = _fit_region(self, problem, "loss")
        mode = constrained_mode(problem, powers[-1], region.bound, region.inside)
        found: Posterior | Floats = mode
        if sampler != "mode":
            start, exact = 0.9 * mode + 0.1 * region.inside, sampler == "exact"
            found = sample_regressor(problem, powers, start, plan, region.bound, exact=exact)
        record_posterior(self, problem, found)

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
