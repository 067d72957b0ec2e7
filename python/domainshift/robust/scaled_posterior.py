"""Posteriors in which the sources' likelihood is raised to a power."""

from domainshift._inputs.parameters import check_choice, check_number
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Floats, Mask, Name, Seed
from domainshift._models.weighted_fit import WeightedFit
from domainshift.robust._heads import (
    PosteriorClassifier,
    PosteriorRegressor,
    record_model,
    record_posterior,
)
from domainshift.robust._problem import Problem, make_problem
from domainshift.robust._runs import check_run_plan
from domainshift.robust._sampling import normal_root, sample_classifier


class ScaledPosteriorClassifier(WeightedFit, PosteriorClassifier):
    """Bayesian logistic regression in which source rows count for less than target rows.

    The sources' likelihood is raised to the power `alpha` [1]_. These are the baselines of [2]_.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of a source row beside a target row: 0 ignores the sources' labels, and 1 pools
        all rows.
    sampler : {"exact", "mode"}, default="exact"
        Hamiltonian Monte Carlo, or just the most probable model, which is much quicker.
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
        Trajectories of each chain, of which the first half is discarded. `"auto"` goes on until
        `r_hat_` is at most 1.08, unless that is out of reach.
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
    ConstrainedBayesClassifier : Uses the sources only to rule models out.

    References
    ----------
    .. [1] Ibrahim, J. G. and Chen, M.-H. (2000). "Power prior distributions for regression models."
           Statistical Science 15(1).
    .. [2] Wang, Z. et al. (2023). "A constrained Bayesian approach to out-of-distribution
           prediction." UAI.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_spurious(n_per_source=200, n_target=300, random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.ScaledPosteriorClassifier(alpha=0.01)
    >>> model = model.fit(X, y, domains=domains, X_target=X_new[:16], y_target=y_new[:16])
    >>> model.score(X_new[16:], y_new[16:]) > 0.85
    True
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

    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        sampler = check_choice("sampler", self.sampler, ("exact", "mode"))
        plan = check_run_plan(self)
        problem = make_problem(self, rows, weights, in_target)
        powers = _powers(problem, self.alpha)
        if sampler != "mode":
            plan.require_memory(problem)
        mode = problem.solve(powers)
        found = mode if sampler == "mode" else sample_classifier(problem, powers, mode, plan)
        record_posterior(self, problem, found)


class ScaledPosteriorRegressor(WeightedFit, PosteriorRegressor):
    """Bayesian linear regression in which source rows count for less than target rows.

    The sources' likelihood is raised to the power `alpha` [1]_. The posterior is normal, and is
    found in closed form.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of a source row beside a target row: 0 ignores the sources' labels, and 1 pools
        all rows.
    noise : float or "auto", default="auto"
        The standard deviation of `y` about the target's model. `"auto"` is that of the residuals of
        the pooled sources.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on each coefficient; smaller is a stronger
        penalty. `"auto"` is 2 std(y) / sqrt(d) for d standardised features.
    standardize : bool, default=True
        Whether the prior applies to features of unit variance, or to them as given.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    target_domain : name, default="target"
        The name of the target among `domains`.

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
    coef_root_ : ndarray of shape (rank, n_features)
        With `intercept_root_` as a last column, a matrix R for which the posterior covariance is
        `R.T @ R`.
    intercept_root_ : ndarray of shape (rank,)
        That last column.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    ConstrainedBayesRegressor : Uses the sources only to rule models out.

    References
    ----------
    .. [1] Ibrahim, J. G. and Chen, M.-H. (2000). "Power prior distributions for regression models."
           Statistical Science 15(1).

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_linear_gaussian(random_state=0)
    >>> source = data.domains != "target"
    >>> X, y, domains = data.X[source], data.y[source], data.domains[source]
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.ScaledPosteriorRegressor(alpha=0.01)
    >>> model = model.fit(X, y, domains=domains, X_target=X_new[:60], y_target=y_new[:60])
    >>> model.score(X_new[60:], y_new[60:]) > 0.6
    True
    >>> mean, std = model.predict(X_new, return_std=True)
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

    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        problem = make_problem(self, rows, weights, in_target)
        powers = _powers(problem, self.alpha)
        problem.require_squares(2)
        root = normal_root(problem, powers)
        record_model(self, problem, problem.solve(powers))
        self.coef_root_, self.intercept_root_ = problem.coordinates._replace(level=0).model(root)

    def _spread(self) -> tuple[Floats, Floats]:
        return self.coef_root_, self.intercept_root_


def _powers(problem: Problem, alpha: object) -> Floats:
    weight = check_number("alpha", alpha, at_least=0)
    if weight == 0 and problem.sizes[-1] == 0:
        raise ValueError(
            "alpha=0 learns from the target's labels alone, but no target row has one. Label some, "
            "or raise alpha."
        )
    return problem.weights(weight, 1)
