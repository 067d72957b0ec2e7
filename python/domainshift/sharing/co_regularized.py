"""Co-regularised source and target models: EasyAdapt's full cost, and EA++."""

from typing import Any

import numpy as np

from domainshift._inputs.types import Floats, Name
from domainshift._linear.solver import TOLERANCE, Penalty, solve_linear
from domainshift.sharing._base import SharedClassifier, SharedModel, SharedRegressor, Solution
from domainshift.sharing._problem import SEARCH_TOLERANCE, Problem
from domainshift.sharing._search import Axis, Setting, half_decades, read_axis, search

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
        start = problem.zeros(len(problem.sizes))
        held_out = problem.held_out_loss(
            problem.target_rows,
            self.cv,
            lambda setting, kept, near: cost.minimise(setting, near, kept, SEARCH_TOLERANCE)[0],
            lambda _, parameters: problem.target.decide(parameters[-1]),
            start,
        )
        best, tried = search(
            axes,
            lambda point: _resolve(point, axes, problem, scale, self._defaults.coupling),
            held_out,
            self._defaults.toll,
        )
        parameters, value = cost.minimise(best, start, np.ones(problem.n_target), TOLERANCE)
        coef = parameters[:, : problem.target.n_features]
        spent = np.sum(cost.penalty(best).coef * np.einsum("gjk,hjk->gh", coef, coef))
        return Solution(parameters, best, tried, value, max(float(spent), 0))


def _resolve(
    point: Setting, axes: dict[str, Axis], problem: Problem, scale: float, usual_coupling: float
) -> Setting:
    """The cost's constants at a point of the grid. `scale` is the sources' own best penalty."""
    weight, n_source = point["source_weight"], problem.n_distinct_source
    if axes["source_weight"].is_automatic:
        weight = n_source / (n_source + weight * problem.n_distinct_target)
    strength, row = weight * scale * point.get("strength", 1) / 2, weight / n_source
    units = {
        "coupling": usual_coupling * strength,
        "intercept_coupling": row,
        "unlabelled_penalty": row / max(problem.n_unlabelled, 1),
    }
    ties = {
        name: point[name] * (unit if axes[name].is_automatic else 1)
        for name, unit in units.items()
        if name in point
    }
    return {
        "source_weight": weight,
        "source_penalty": point.get("source_penalty", strength),
        "target_penalty": point.get("target_penalty", strength),
        "coupling": ties["coupling"],
        "intercept_coupling": ties.get("intercept_coupling", ties["coupling"]),
        "unlabelled_penalty": ties.get("unlabelled_penalty", 0.0),
    }


class _Cost:
    """One function for each source and one for the target; sources count by their size."""

    def __init__(self, problem: Problem) -> None:
        self._problem, ends = problem, np.cumsum(problem.sizes).tolist()
        self._shares = problem.sizes[:-1] / problem.n_source
        n_sources = len(self._shares)
        self._designs = [problem.source, problem.target]
        if n_sources > 1:
            runs = zip([0, *ends], ends[:-1], strict=False)
            self._designs[:1] = [problem.design(slice(*run)) for run in runs]
        self._unlabelled = None
        if problem.n_unlabelled:
            self._unlabelled = problem.design(slice(ends[-1], ends[-1] + problem.n_unlabelled))
        self._gaps = np.sqrt(self._shares)[:, None] * (
            np.eye(n_sources + 1)[:-1] - np.eye(n_sources + 1)[-1]
        )

    def penalty(self, setting: Setting) -> Penalty:
        ties, agreement = self._gaps.T @ self._gaps, setting["unlabelled_penalty"]
        norms = np.diag([*(setting["source_penalty"] * self._shares), setting["target_penalty"]])
        return Penalty(
            norms + setting["coupling"] * ties,
            setting["intercept_coupling"] * ties,
            self._unlabelled if agreement else None,
            np.sqrt(agreement) * self._gaps,
        )

    def minimise(
        self, setting: Setting, start: Floats, kept: Floats, tol: float
    ) -> tuple[Floats, float]:
        problem, share = self._problem, setting["source_weight"]
        weights = np.concatenate(
            [
                np.full(problem.n_source, share / problem.n_source),
                kept * (1 - share) / problem.n_target,
            ]
        )
        y, loss, _ = problem.labels
        penalty = self.penalty(setting)
        return solve_linear(self._designs, y, loss, penalty, start, sample_weight=weights, tol=tol)


class CoRegularizedClassifier(_CoRegularized, SharedClassifier):
    """A source and a target classifier, each pulled towards the other (Kumar et al. 2010).

    It minimises `α source loss + (1 - α) target loss + λ1 |h_s|² + λ2 |h_t|² + λ |h_s - h_t|²`
    for the mean logistic or multinomial loss. EasyAdapt is the case λ1 = λ2 = λ. Unlabelled target
    rows add EA++'s `λu Σ (h_s(x) - h_t(x))²`. Each of several sources has its own function, and
    its share of the source rows as its share of each source term.

    Each of the first six parameters is a number, a list to choose from, or `"auto"`. The choice is
    by cross-validation on the labelled target rows, and stays near a default if they are few.

    Parameters
    ----------
    source_weight : float in (0, 1), list or "auto"
        α.
    source_penalty, target_penalty, coupling : float, list or "auto"
        λ1, λ2 and λ, of which at most one may be 0.
    unlabelled_penalty : float, list or "auto"
        λu. 0 ignores the unlabelled rows.
    intercept_coupling : float, list or "auto"
        The weight of the squared gap between h_s and h_t at the mean source row. Intercepts have no
        other penalty. `"auto"` equals `coupling` if that is given.
    fit_intercept : bool
    rescale : "auto" or bool
        Whether to put the columns on one scale, measured on the source rows. `"auto"` does so if
        their units plainly differ, unless λ1, λ2, λ or `gamma` is given, or the columns as given
        do clearly better on held-out target rows.
    kernel, gamma, degree, coef0
        As in `gram`. `"median"` is taken from the source rows.
    n_landmarks : int, array, "auto" or None
        For other kernels than the linear one. `"auto"` is exact up to 10,000 rows and takes 2,000
        landmarks above.
    cv : int
        The number of folds, if there are so many labelled target rows.
    target_domain : name

    Attributes
    ----------
    classes_ : ndarray
    coef_, intercept_ : ndarray
        The target's function, as in scikit-learn. `coef_` needs the linear kernel.
    domains_ : ndarray
        The sources that have labels, and then the target.
    domain_coef_ : ndarray of shape (n_domains, n_outputs, n_features or n_support)
    domain_intercept_ : ndarray of shape (n_domains, n_outputs)
    scales_ : ndarray of shape (n_features,) or None
        The columns' factors, if they were rescaled. `coef_` is for the columns as given.
    support_ : array or None
        The rows, times `scales_`, on whose kernel values `domain_coef_` acts; None for the linear
        kernel.
    best_params_ : dict
        The constants used. As arguments they give the same model without a search.
    cv_results_ : dict of ndarray
        The settings tried and their held-out `loss`.
    objective_ : float
        The minimum of the cost.
    n_candidates_ : int
        How many settings a bound pays for: those that the search could have reached, times a
        factor for the number of repeated target rows, on which automatic settings depend.
    penalty_value_ : float
        The terms in λ1, λ2 and λ at the minimum.
    target_fit_ : ndarray
        The margin of each labelled target row: its class's score less the best other's.
    target_trace_, target_offset_
        Their summed squared distances from a reference point, and h_t at that point. It is the mean
        source row for the linear kernel with an intercept, or else the origin.
    """


class CoRegularizedRegressor(_CoRegularized, SharedRegressor):
    """A source and a target regressor, each pulled towards the other (Kumar et al. 2010).

    It is `CoRegularizedClassifier` with the mean squared error, and has the same parameters and
    attributes, but no `classes_`. `target_fit_` holds the residuals of the labelled target rows.
    """
