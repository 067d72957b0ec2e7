"""The bound on the sources' risks, and a fit within it that suits the target."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domainshift._inputs.types import Floats
from domainshift._linear.losses import class_logits
from domainshift._models.folds import stratified_folds
from domainshift.robust._duals import minimax
from domainshift.robust._problem import Problem

_ERROR_SLACK = 0.1
_WEIGHT_DIVISOR = 4.0
# The path ends before all the sources together weigh less than so many rows.
_LEAST_ROWS = 4
_FOLDS = 4
_TOLERANCE = 1e-6


class Region(NamedTuple):
    """A bound, a fit well inside it, a fit to start from, and whether the labels widened it."""

    bound: float
    inside: Floats
    start: Floats
    loosened: bool


class _Mode(NamedTuple):
    """A posterior mode for some weights of the groups, and the worst of its sources' risks."""

    weights: Floats
    parameters: Floats
    worst: float


def find_region(problem: Problem, risk: str, bound: float | None, target_weight: float) -> Region:
    """Find fits with `risk` within `bound` in each source. Without a bound, choose one too."""
    first = _source_mode(problem, risk, bound)
    is_chosen = bound is None
    if bound is None:
        bound = _with_slack(first.worst, risk)
    path = list(_downweighting_path(problem, risk, first, target_weight))

    loosened = False
    if is_chosen and len(problem.y[problem.target_rows]) >= _FOLDS and path[-1].worst > bound:
        preferred = _preferred_by_target(problem, path[_last_within(path, bound) :])
        if loosened := preferred.worst > bound:
            bound = _with_slack(preferred.worst, risk)
    return Region(bound, first.parameters, path[_last_within(path, bound)].parameters, loosened)


def _with_slack(worst: float, risk: str) -> float:
    return min(worst + _ERROR_SLACK, 1.0) if risk == "error" else 1.5 * worst + 1e-10


def _last_within(path: list[_Mode], bound: float) -> int:
    return max(place for place, mode in enumerate(path) if mode.worst <= bound)


def _mode(problem: Problem, risk: str, weights: Floats, parameters: Floats) -> _Mode:
    return _Mode(weights, parameters, float(problem.risks(parameters, risk).max()))


def _source_mode(problem: Problem, risk: str, bound: float | None) -> _Mode:
    """A fit to the sources alone that meets the bound: pooled if possible, or else minimax."""

    def candidates() -> Iterator[_Mode]:
        for strength in (1.0, 1e4):
            pooled = problem.weights(strength, 0)
            yield _mode(problem, risk, pooled, problem.solve(pooled, tol=_TOLERANCE**1.5))
            parameters, weights = minimax(problem, strength)
            yield _mode(problem, risk, problem.weights(weights, 0), parameters)

    missed = []
    for mode in candidates():
        if bound is None or mode.worst <= bound:
            return mode
        missed.append(mode)
    best = min(missed, key=lambda mode: mode.worst)
    source = problem.sources[problem.risks(best.parameters, risk).argmax()]
    units = problem.coordinates.unit**2
    assert bound is not None
    raise ValueError(
        f"No model was found with a risk of at most max_risk={bound * units:.6g} in every source. "
        f"The best found has {best.worst * units:.6g}, in {source!r}. Raise max_risk above that, "
        "or use 'auto'."
    )


def _downweighting_path(
    problem: Problem, risk: str, first: _Mode, target_weight: float
) -> Iterator[_Mode]:
    """Yield the sources' mode, then modes that count the target in full and the sources less."""
    yield first
    sources, parameters = first.weights[:-1], first.parameters
    while True:
        weights = problem.weights(sources, target_weight)
        parameters = problem.solve(weights, parameters, tol=_TOLERANCE)
        yield _mode(problem, risk, weights, parameters)
        if not sources.any():
            return
        sources = sources / _WEIGHT_DIVISOR
        if sources @ problem.sizes[:-1] < _LEAST_ROWS:
            if problem.sizes[-1] == 0:
                return
            sources = 0 * sources


def _preferred_by_target(problem: Problem, path: list[_Mode]) -> _Mode:
    """The first mode that predicts held-out target labels about as well as the best one does."""
    rows, y = problem.rows[problem.target_rows], problem.y[problem.target_rows]
    is_regression = problem.loss == "squared"
    folds = stratified_folds(rows, np.zeros(len(y), np.int64) if is_regression else y, _FOLDS)
    errors = np.empty((len(path), len(y)))
    for mode, row in zip(path, errors, strict=True):
        for fold in range(_FOLDS):
            held_out = np.flatnonzero(folds == fold)
            fit = problem.solve(mode.weights, mode.parameters, without=held_out, tol=_TOLERANCE)
            predicted = problem.target_design.decide(fit.T)[held_out]
            if is_regression:
                predicted[:, 0] -= y[held_out]
            else:  # the Brier score, which one confident mistake cannot dominate
                predicted = softmax(class_logits(predicted), axis=1)
                predicted[np.arange(len(held_out)), y[held_out]] -= 1
            row[held_out] = (predicted**2).sum(axis=1)
    row_weights = problem.row_weights[problem.target_rows]
    errors *= row_weights
    gaps = errors - errors[errors.mean(axis=1).argmin()]
    # A standard error, plus one row's mistake: a few labels of one class can agree by chance.
    mistake = errors.mean(axis=1).min() if is_regression else row_weights.mean()
    margins = gaps.std(axis=1, ddof=1) / np.sqrt(len(y)) + mistake / len(y)
    return path[int((gaps.mean(axis=1) <= margins).argmax())]
