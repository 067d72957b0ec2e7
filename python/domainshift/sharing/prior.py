"""PRIOR: a target model that is pulled towards a fixed source model."""

from typing import Any

import numpy as np

from domainshift._inputs.types import Floats, Name
from domainshift._linear.solver import TOLERANCE, Penalty, solve_linear
from domainshift.sharing._base import SharedClassifier, SharedModel, SharedRegressor, Solution
from domainshift.sharing._problem import SEARCH_TOLERANCE, Problem
from domainshift.sharing._search import Axis, Setting, half_decades, read_axis, search

# An automatic target penalty, as a multiple of the coupling.
_SHRINKAGES = Axis([0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0], 0)


class _Prior(SharedModel):
    def __init__(
        self,
        *,
        source_penalty: Any = "auto",
        target_penalty: Any = "auto",
        coupling: Any = "auto",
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
        self.source_penalty = source_penalty
        self.target_penalty = target_penalty
        self.coupling = coupling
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
        coupling = read_axis("coupling", self.coupling, half_decades(-4, 4), at_least=0)
        norm = read_axis("target_penalty", self.target_penalty, _SHRINKAGES, at_least=0)
        if 0 in coupling.values and 0 in norm.values:
            raise ValueError("With a coupling of 0, give target_penalty as a number above 0.")
        return {"coupling": coupling, **self._intercept_axis(coupling), "target_penalty": norm}

    def _solve(self, problem: Problem, axes: dict[str, Axis]) -> Solution:
        given = read_axis("source_penalty", self.source_penalty, Axis([], 0), above=0)
        source_penalty = problem.best_source_penalty(None if given.is_automatic else given)
        cost = _Cost(problem, problem.fit_source(source_penalty, problem.zeros(1)))
        n_source, n_target = problem.n_distinct_source, problem.n_distinct_target

        def resolve(point: Setting) -> Setting:
            def value(name: str, unit: float) -> float:
                return point[name] * (unit if axes[name].is_automatic else 1)

            coupling = value("coupling", source_penalty * n_source / n_target)
            tie = (
                value("intercept_coupling", 1 / n_target)
                if "intercept_coupling" in point
                else coupling
            )
            return {
                "source_penalty": source_penalty,
                "target_penalty": value("target_penalty", coupling),
                "coupling": coupling,
                "intercept_coupling": tie,
            }

        held_out = problem.held_out_loss(
            problem.target_rows,
            self.cv,
            lambda setting, kept, near: cost.minimise(setting, near, kept, SEARCH_TOLERANCE)[0],
            lambda setting, move: problem.target.decide(cost.centre(setting)[0] + move[0]),
            problem.zeros(1),
        )
        best, tried = search(axes, resolve, held_out, self._defaults.toll)
        move, value = cost.minimise(best, problem.zeros(1), np.ones(problem.n_target), TOLERANCE)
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

    def minimise(
        self, setting: Setting, start: Floats, kept: Floats, tol: float
    ) -> tuple[Floats, float]:
        """The best move away from the centre."""
        total = setting["coupling"] + setting["target_penalty"]
        return solve_linear(
            [self._target],
            self._labels.y,
            self._labels.loss,
            Penalty(np.array([[total]]), np.array([[setting["intercept_coupling"]]])),
            start,
            sample_weight=kept / len(kept),
            offset=self._target.decide(self.centre(setting)[0]),
            tol=tol,
        )


class PriorClassifier(_Prior, SharedClassifier):
    """Fit the source, then a target classifier that stays near it (Chelba and Acero 2006).

    h_s minimises `source loss + λs |h|²` on all sources pooled. The target's function minimises
    `target loss + λ2 |h|² + λ |h - h_s|²`. The losses are mean logistic or multinomial ones, and
    rows without a label are ignored.

    Each of the first four parameters is a number, a list to choose from, or `"auto"`. λs is chosen
    by cross-validation on the source rows, and the others on the labelled target rows.

    Parameters
    ----------
    source_penalty, target_penalty, coupling : float, list or "auto"
        λs, λ2 and λ.
    intercept_coupling, fit_intercept, rescale, cv, target_domain
    kernel, gamma, degree, coef0, n_landmarks
        As in `CoRegularizedClassifier`.

    Attributes
    ----------
    penalty_value_ : float
        `(λ + λ2) |h - c|²` at the minimum, where `c = λ h_s / (λ + λ2)`. The other attributes are
        those of `CoRegularizedClassifier`, with h_s as the function of every source.
    """


class PriorRegressor(_Prior, SharedRegressor):
    """Fit the source, then a target regressor that stays near it (Chelba and Acero 2006).

    It is `PriorClassifier` with the mean squared error, and has the same parameters and attributes,
    but no `classes_`. `target_fit_` holds the residuals of the labelled target rows.
    """
