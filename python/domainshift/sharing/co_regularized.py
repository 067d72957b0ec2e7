"""Co-regularised source and target models: EasyAdapt's full cost, and EA++."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from domainshift._inputs.types import Floats, Name
from domainshift._linear.solver import Penalty, solve_linear
from domainshift.sharing._base import SharedClassifier, SharedModel, SharedRegressor, Solution
from domainshift.sharing._problem import Problem
from domainshift.sharing._search import Axis, Setting, half_decades, in_units, read_axis

# Automatic settings are relative. How many source rows a labelled target row counts for:
_TARGET_WEIGHTS = Axis([1.0, 2.0, 4.0, 10.0, 30.0, 100.0, 1000.0], 1)
# How many rows' worth of evidence says that source and target agree on the unlabelled rows:
_AGREEMENTS = Axis([0.0, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0], 1)


class _CoRegularized(SharedModel):
    def __init__(
        self,
        *,
        source_weight: Any = "auto",
        source_penalty: Any = "auto",
        target_penalty: Any = "auto",
        coupling: Any = "auto",
        unlabelled_penalty: Any = "auto",
        intercept_coupling: Any = "auto",
        fit_intercept: bool = True,
        rescale: bool | str = "auto",
        kernel: str = "linear",
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        n_landmarks: Any = "auto",
        cv: int = 5,
        target_domain: Name = "target",
    ) -> None:
        self.source_weight = source_weight
        self.source_penalty = source_penalty
        self.target_penalty = target_penalty
        self.coupling = coupling
        self.unlabelled_penalty = unlabelled_penalty
        self.intercept_coupling = intercept_coupling
        self.fit_intercept = fit_intercept
        self.rescale = rescale
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.cv = cv
        self.target_domain = target_domain

    def _axes(self, has_unlabelled: bool) -> dict[str, Axis]:
        coupling = read_axis("coupling", self.coupling, half_decades(-5, 2), at_least=0)
        axes = {"coupling": coupling, **self._intercept_axis(coupling)}
        axes["source_weight"] = read_axis(
            "source_weight", self.source_weight, _TARGET_WEIGHTS, above=0, below=1
        )
        for name in ("source_penalty", "target_penalty"):
            axis = read_axis(name, getattr(self, name), half_decades(-4, 3), at_least=0)
            # Automatic penalties move together, on one axis.
            axes["strength" if axis.is_automatic else name] = axis
        zeros = [
            0 in axes[n].values
            for n in ("coupling", "source_penalty", "target_penalty")
            if n in axes
        ]
        if sum(zeros) > 1:
            raise ValueError("Two of source_penalty, target_penalty and coupling must be above 0.")
        agreement = read_axis(
            "unlabelled_penalty", self.unlabelled_penalty, _AGREEMENTS, at_least=0
        )
        if has_unlabelled:
            axes["unlabelled_penalty"] = agreement
        elif not agreement.is_automatic and any(agreement.values):
            raise ValueError(
                f"unlabelled_penalty is {self.unlabelled_penalty!r}, but all target rows have a "
                'label. Add rows whose label is missing, or set it to "auto".'
            )
        return axes

    def _solve(self, problem: Problem, axes: dict[str, Axis]) -> Solution:
        cost = _Cost(problem)
        needs_scale = "strength" in axes or axes["coupling"].is_automatic
        scale = problem.best_source_penalty() if needs_scale else 0.0
        resolve = partial(_resolve, axes, problem, scale, self._defaults.coupling)
        start = problem.zeros(len(problem.sizes))
        best, tried, parameters, value = self._search(problem, axes, resolve, cost, start)
        coef = parameters[:, : problem.target.n_features]
        penalty = np.sum(cost.penalty(best).coef * np.einsum("gjk,hjk->gh", coef, coef))
        return Solution(parameters, best, tried, value, max(float(penalty), 0))


def _resolve(
    axes: dict[str, Axis], problem: Problem, scale: float, usual_coupling: float, point: Setting
) -> Setting:
    """The cost's constants at a point of the grid. `scale` is the sources' own best penalty."""
    weight, n_source = point["source_weight"], problem.n_distinct_source
    if axes["source_weight"].is_automatic:
        weight = n_source / (n_source + weight * problem.n_distinct_target)
    strength, row = weight * scale * point.get("strength", 1) / 2, weight / n_source
    agreement = row / (problem.weights[problem.unlabelled_rows].sum() or 1)
    units = {"intercept_coupling": row, "unlabelled_penalty": float(agreement)}
    found = in_units(point, axes, coupling=usual_coupling * strength, **units)
    return {
        "source_weight": weight,
        "source_penalty": point.get("source_penalty", strength),
        "target_penalty": point.get("target_penalty", strength),
        "coupling": found["coupling"],
        "intercept_coupling": found.get("intercept_coupling", found["coupling"]),
        "unlabelled_penalty": found.get("unlabelled_penalty", 0.0),
    }


class _Cost:
    """One function for each source and one for the target; sources count by their total weight."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._row_shares = problem, problem.shares(problem.source_rows)
        runs = [slice(*run) for run in pairwise([0, *np.cumsum(problem.sizes[:-1]).tolist()])]
        self._shares = np.array([self._row_shares[run].sum() for run in runs])
        sources = map(problem.design, runs) if len(runs) > 1 else [problem.source]
        self._designs = [*sources, problem.target]
        has_unlabelled = len(problem.weights) > len(problem.labels.y)
        self._unlabelled = problem.design(problem.unlabelled_rows) if has_unlabelled else None
        each = np.eye(len(runs) + 1)
        self._gaps = np.sqrt(self._shares)[:, None] * (each[:-1] - each[-1])

    def penalty(self, setting: Setting) -> Penalty:
        # The unlabelled rows come last, and all weigh the same.
        agreement = setting["unlabelled_penalty"] * self._problem.weights[-1]
        squared_gaps = self._gaps.T @ self._gaps
        norms = np.diag([*(setting["source_penalty"] * self._shares), setting["target_penalty"]])
        return Penalty(
            norms + setting["coupling"] * squared_gaps,
            setting["intercept_coupling"] * squared_gaps,
            self._unlabelled if agreement else None,
            np.sqrt(agreement) * self._gaps,
        )

    def decide(self, setting: Setting, parameters: Floats) -> Floats:
        return self._problem.target.decide(parameters[-1])

    def minimise(
        self, setting: Setting, start: Floats, shares: Floats, tol: float
    ) -> tuple[Floats, float]:
        alpha, (y, loss, _) = setting["source_weight"], self._problem.labels
        weights = np.concatenate([alpha * self._row_shares, (1 - alpha) * shares])
        penalty = self.penalty(setting)
        return solve_linear(self._designs, y, loss, penalty, start, sample_weight=weights, tol=tol)


class CoRegularizedClassifier(_CoRegularized, SharedClassifier):
    """A source and a target classifier, with a penalty on their difference.

    It minimises `α source loss + (1 - α) target loss + λ1 |h_s|² + λ2 |h_t|² + λ |h_s - h_t|²` for
    the mean logistic or multinomial loss [1]_, and needs at least one target label. EasyAdapt [2]_
    is the case λ1 = λ2 = λ. Unlabelled target rows add EA++'s `λu Σ (h_s(x) - h_t(x))²`. Each of
    several sources has its own function, and its share of the source rows as its share of each
    source term.

    Each of the first six parameters is a number, a list to choose from, or `"auto"`. The choice is
    by cross-validation on the labelled target rows, and stays near a default if they are few. At
    most one of λ1, λ2 and λ may be 0.

    Parameters
    ----------
    source_weight : float, list of float or "auto", default="auto"
        The source loss's share α, between 0 and 1.
    source_penalty : float, list of float or "auto", default="auto"
        The weight λ1 of the source function's squared norm.
    target_penalty : float, list of float or "auto", default="auto"
        The weight λ2 of the target function's squared norm.
    coupling : float, list of float or "auto", default="auto"
        The weight λ of the squared distance between the two functions.
    unlabelled_penalty : float, list of float or "auto", default="auto"
        The weight λu of disagreement on each unlabelled target row; 0 ignores those rows.
    intercept_coupling : float, list of float or "auto", default="auto"
        The weight of the squared gap between h_s and h_t at the mean source row. Intercepts have no
        other penalty. `"auto"` equals `coupling` if that is given.
    fit_intercept : bool, default=True
        Whether the functions have intercepts.
    rescale : bool or "auto", default="auto"
        Whether to put the columns on one scale, measured on the source rows. `"auto"` does so if
        their units plainly differ, unless λ1, λ2, λ or `gamma` is given, or the columns as given do
        clearly better on held-out target rows.
    kernel : {"linear", "rbf", "laplacian", "polynomial", "cosine"}, default="linear"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The scale of the kernel. `"median"` is taken from the source rows.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    n_landmarks : int, array of rows, "auto" or None, default="auto"
        The rows that approximate a kernel other than the linear one. None is exact. `"auto"` is
        exact up to 2,500 rows, and takes 2,000 landmarks above that.
    cv : int, default=5
        The number of folds, if there are so many labelled target rows.
    target_domain : name, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_outputs, n_features)
        The target's coefficients, for the linear kernel only. There is one output for two classes,
        and otherwise one for each class.
    intercept_ : ndarray of shape (n_outputs,)
        The target's intercepts.
    domains_ : ndarray of shape (n_domains,)
        The sources that have labels, and then the target.
    domain_coef_ : ndarray of shape (n_domains, n_outputs, n_features or n_support)
        Each domain's coefficients.
    domain_intercept_ : ndarray of shape (n_domains, n_outputs)
        Each domain's intercepts.
    scales_ : ndarray of shape (n_features,) or None
        The columns' factors, if they were rescaled. `coef_` is for the columns as given.
    kernel_ : tuple
        The kernel's name and constants.
    support_ : array of shape (n_support, n_features) or None
        The rows, times `scales_`, on whose kernel values `domain_coef_` acts. It is None for the
        linear kernel.
    best_params_ : dict
        The constants used. As arguments they give the same model without a search.
    cv_results_ : dict of ndarray
        The settings tried and their held-out `loss`.
    objective_ : float
        The minimum of the cost.
    n_candidates_ : int
        How many settings a bound pays for: those that the search could have reached, times a factor
        for the number of repeated target rows, on which automatic settings depend.
    penalty_value_ : float
        The terms in λ1, λ2 and λ at the minimum.
    target_fit_ : ndarray of shape (n_labelled,)
        The margin of each labelled target row: its class's score less the best other's.
    target_trace_ : float
        Those rows' summed squared distances from a reference point. It is the mean source row for
        the linear kernel with an intercept, and otherwise the origin.
    target_offset_ : ndarray of shape (n_outputs,)
        The value of h_t at that point.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    PriorClassifier : Fits the source first, which is quicker if it is large.

    References
    ----------
    .. [1] Kumar, A., Saha, A. and Daumé III, H. (2010). "Co-regularization based semi-supervised
           domain adaptation." NeurIPS.
    .. [2] Daumé III, H. (2007). "Frustratingly easy domain adaptation." ACL.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(n_classes=2, random_state=0)
    >>> source = data.domains != "target"
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.CoRegularizedClassifier()
    >>> model = model.fit(data.X[source], data.y[source], X_target=X_new[:20], y_target=y_new[:20])
    >>> model.score(X_new[20:], y_new[20:]) > 0.85
    True
    """


class CoRegularizedRegressor(_CoRegularized, SharedRegressor):
    """A source and a target regressor, with a penalty on their difference.

    It minimises `α source loss + (1 - α) target loss + λ1 |h_s|² + λ2 |h_t|² + λ |h_s - h_t|²` for
    the mean squared error [1]_, and needs at least one target label. EasyAdapt [2]_ is the case λ1
    = λ2 = λ. Unlabelled target rows add EA++'s `λu Σ (h_s(x) - h_t(x))²`. Each of several sources
    has its own function, and its share of the source rows as its share of each source term.

    Each of the first six parameters is a number, a list to choose from, or `"auto"`. The choice is
    by cross-validation on the labelled target rows, and stays near a default if they are few. At
    most one of λ1, λ2 and λ may be 0.

    Parameters
    ----------
    source_weight : float, list of float or "auto", default="auto"
        The source loss's share α, between 0 and 1.
    source_penalty : float, list of float or "auto", default="auto"
        The weight λ1 of the source function's squared norm.
    target_penalty : float, list of float or "auto", default="auto"
        The weight λ2 of the target function's squared norm.
    coupling : float, list of float or "auto", default="auto"
        The weight λ of the squared distance between the two functions.
    unlabelled_penalty : float, list of float or "auto", default="auto"
        The weight λu of disagreement on each unlabelled target row; 0 ignores those rows.
    intercept_coupling : float, list of float or "auto", default="auto"
        The weight of the squared gap between h_s and h_t at the mean source row. Intercepts have no
        other penalty. `"auto"` equals `coupling` if that is given.
    fit_intercept : bool, default=True
        Whether the functions have intercepts.
    rescale : bool or "auto", default="auto"
        Whether to put the columns on one scale, measured on the source rows. `"auto"` does so if
        their units plainly differ, unless λ1, λ2, λ or `gamma` is given, or the columns as given do
        clearly better on held-out target rows.
    kernel : {"linear", "rbf", "laplacian", "polynomial", "cosine"}, default="linear"
        The kernel, as in `gram`.
    gamma : float or "median", default="median"
        The scale of the kernel. `"median"` is taken from the source rows.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    n_landmarks : int, array of rows, "auto" or None, default="auto"
        The rows that approximate a kernel other than the linear one. None is exact. `"auto"` is
        exact up to 2,500 rows, and takes 2,000 landmarks above that.
    cv : int, default=5
        The number of folds, if there are so many labelled target rows.
    target_domain : name, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The target's coefficients, for the linear kernel only.
    intercept_ : float
        The target's intercept.
    domains_ : ndarray of shape (n_domains,)
        The sources that have labels, and then the target.
    domain_coef_ : ndarray of shape (n_domains, 1, n_features or n_support)
        Each domain's coefficients.
    domain_intercept_ : ndarray of shape (n_domains, 1)
        Each domain's intercepts.
    scales_ : ndarray of shape (n_features,) or None
        The columns' factors, if they were rescaled. `coef_` is for the columns as given.
    kernel_ : tuple
        The kernel's name and constants.
    support_ : array of shape (n_support, n_features) or None
        The rows, times `scales_`, on whose kernel values `domain_coef_` acts. It is None for the
        linear kernel.
    best_params_ : dict
        The constants used. As arguments they give the same model without a search.
    cv_results_ : dict of ndarray
        The settings tried and their held-out `loss`.
    objective_ : float
        The minimum of the cost.
    n_candidates_ : int
        How many settings a bound pays for: those that the search could have reached, times a factor
        for the number of repeated target rows, on which automatic settings depend.
    penalty_value_ : float
        The terms in λ1, λ2 and λ at the minimum.
    target_fit_ : ndarray of shape (n_labelled,)
        The residual of each labelled target row.
    target_trace_ : float
        Those rows' summed squared distances from a reference point. It is the mean source row for
        the linear kernel with an intercept, and otherwise the origin.
    target_offset_ : ndarray of shape (1,)
        The value of h_t at that point.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    PriorRegressor : Fits the source first, which is quicker if it is large.

    References
    ----------
    .. [1] Kumar, A., Saha, A. and Daumé III, H. (2010). "Co-regularization based semi-supervised
           domain adaptation." NeurIPS.
    .. [2] Daumé III, H. (2007). "Frustratingly easy domain adaptation." ACL.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_linear_gaussian(random_state=0)
    >>> source = data.domains != "target"
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.CoRegularizedRegressor()
    >>> model = model.fit(data.X[source], data.y[source], X_target=X_new[:60], y_target=y_new[:60])
    >>> model.score(X_new[60:], y_new[60:]) > 0.6
    True
    """
