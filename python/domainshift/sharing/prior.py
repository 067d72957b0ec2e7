"""PRIOR: a target model that is penalised for its distance from a fixed source model."""

import numpy as np

from domainshift._inputs.types import Floats
from domainshift._linear.solver import TOLERANCE, Penalty, solve_linear
from domainshift.sharing._base import SharedClassifier, SharedModel, SharedRegressor, Solution
from domainshift.sharing._problem import Problem
from domainshift.sharing._search import Axis, Setting, half_decades, in_units, read_axis

# An automatic target penalty, as a multiple of the coupling.
_SHRINKAGES = Axis([0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0], 0)


class _Prior(SharedModel):
    def _axes(self, has_unlabelled: bool) -> dict[str, Axis]:
        coupling = read_axis("coupling", self.coupling, half_decades(-4, 4), at_least=0)
        norm = read_axis("target_penalty", self.target_penalty, _SHRINKAGES, at_least=0)
        if 0 in coupling.values and 0 in norm.values:
            raise ValueError("With a coupling of 0, give target_penalty as a number above 0.")
        return {"coupling": coupling, **self._intercept_axis(coupling), "target_penalty": norm}

    def _solve(self, problem: Problem, axes: dict[str, Axis]) -> Solution:
        given = read_axis("source_penalty", self.source_penalty, Axis([], 0), above=0)
        source_penalty = problem.best_source_penalty(None if given.is_automatic else given)
        start, shares = problem.zeros(1), problem.shares(problem.source_rows)
        cost = _Cost(problem, problem.fit_source(source_penalty, start, shares, TOLERANCE))
        n_source, n_target = problem.n_distinct_source, problem.n_distinct_target

        def resolve(point: Setting) -> Setting:
            unit = source_penalty * n_source / n_target
            coupling = in_units(point, axes, coupling=unit)["coupling"]
            found = in_units(point, axes, target_penalty=coupling, intercept_coupling=1 / n_target)
            couplings = {"coupling": coupling, "intercept_coupling": coupling}
            return {"source_penalty": source_penalty, **couplings, **found}

        best, tried, move, value = self._search(problem, axes, resolve, cost, start)
        n_features, total = problem.target.n_features, best["coupling"] + best["target_penalty"]
        source_norm, move_norm = (np.square(p[0, :n_features]).sum() for p in (cost.source, move))
        value += best["coupling"] * best["target_penalty"] / total * source_norm
        parameters = np.concatenate(
            [cost.source] * (len(problem.sizes) - 1) + [cost.centre(best) + move]
        )
        return Solution(parameters, best, tried, float(value), float(total * move_norm))


class _Cost:
    """The two penalties are one, around a shrunk source model that enters as an offset."""

    def __init__(self, problem: Problem, source: Floats) -> None:
        self._target, self._labels = problem.target, problem.labels.take(problem.target_rows)
        self.source = source

    def centre(self, setting: Setting) -> Floats:
        centre, coupling = self.source.copy(), setting["coupling"]
        centre[:, : self._target.n_features] *= coupling / (coupling + setting["target_penalty"])
        return centre

    def decide(self, setting: Setting, move: Floats) -> Floats:
        return self._target.decide(self.centre(setting)[0] + move[0])

    def minimise(
        self, setting: Setting, start: Floats, shares: Floats, tol: float
    ) -> tuple[Floats, float]:
        """The best move away from the centre."""
        total = setting["coupling"] + setting["target_penalty"]
        return solve_linear(
            [self._target],
            self._labels.y,
            self._labels.loss,
            Penalty(np.array([[total]]), np.array([[setting["intercept_coupling"]]])),
            start,
            sample_weight=shares,
            offset=self._target.decide(self.centre(setting)[0]),
            tol=tol,
        )


class PriorClassifier(_Prior, SharedClassifier):
    """A target classifier that stays near one fitted to the source.

    PRIOR [1]_ first finds the h_s that minimises `source loss + λ1 |h_s|²` on all sources pooled.
    The target's function then minimises `target loss + λ2 |h_t|² + λ |h_t - h_s|²`. Both use the
    mean logistic or multinomial loss. It needs at least one target label, and ignores rows without
    one.

    Each of the first four parameters is a number, a list to choose from, or `"auto"`. λ1 is chosen
    by cross-validation on the source rows, and the others on the labelled target rows.

    Parameters
    ----------
    source_penalty : float, list of float or "auto", default="auto"
        The weight λ1 of the source function's squared norm.
    target_penalty : float, list of float or "auto", default="auto"
        The weight λ2 of the target function's squared norm.
    coupling : float, list of float or "auto", default="auto"
        The weight λ of the squared distance between the two functions.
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
        Each domain's coefficients. All sources have those of h_s.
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
        The minimum of the target's cost.
    n_candidates_ : int
        How many settings a bound pays for: those that the search could have reached, times a factor
        for the number of repeated target rows, on which automatic settings depend.
    penalty_value_ : float
        The value of `(λ + λ2) |h_t - c|²` at the minimum, where `c = λ h_s / (λ + λ2)`.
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
    CoRegularizedClassifier : Fits the source and the target together.

    References
    ----------
    .. [1] Chelba, C. and Acero, A. (2006). "Adaptation of maximum entropy capitalizer: Little data
           can help a lot." Computer Speech & Language 20(4).

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(n_classes=2, random_state=0)
    >>> source = data.domains != "target"
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.PriorClassifier()
    >>> model = model.fit(data.X[source], data.y[source], X_target=X_new[:20], y_target=y_new[:20])
    >>> model.score(X_new[20:], y_new[20:]) > 0.85
    True
    """


class PriorRegressor(_Prior, SharedRegressor):
    """A target regressor that stays near one fitted to the source.

    PRIOR [1]_ first finds the h_s that minimises `source loss + λ1 |h_s|²` on all sources pooled.
    The target's function then minimises `target loss + λ2 |h_t|² + λ |h_t - h_s|²`. Both use the
    mean squared error. It needs at least one target label, and ignores rows without one.

    Each of the first four parameters is a number, a list to choose from, or `"auto"`. λ1 is chosen
    by cross-validation on the source rows, and the others on the labelled target rows.

    Parameters
    ----------
    source_penalty : float, list of float or "auto", default="auto"
        The weight λ1 of the source function's squared norm.
    target_penalty : float, list of float or "auto", default="auto"
        The weight λ2 of the target function's squared norm.
    coupling : float, list of float or "auto", default="auto"
        The weight λ of the squared distance between the two functions.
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
        Each domain's coefficients. All sources have those of h_s.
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
        The minimum of the target's cost.
    n_candidates_ : int
        How many settings a bound pays for: those that the search could have reached, times a factor
        for the number of repeated target rows, on which automatic settings depend.
    penalty_value_ : float
        The value of `(λ + λ2) |h_t - c|²` at the minimum, where `c = λ h_s / (λ + λ2)`.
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
    CoRegularizedRegressor : Fits the source and the target together.

    References
    ----------
    .. [1] Chelba, C. and Acero, A. (2006). "Adaptation of maximum entropy capitalizer: Little data
           can help a lot." Computer Speech & Language 20(4).

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_linear_gaussian(random_state=0)
    >>> source = data.domains != "target"
    >>> X_new, y_new = data.X[~source], data.y[~source]
    >>> model = ds.PriorRegressor()
    >>> model = model.fit(data.X[source], data.y[source], X_target=X_new[:60], y_target=y_new[:60])
    >>> model.score(X_new[60:], y_new[60:]) > 0.6
    True
    """
