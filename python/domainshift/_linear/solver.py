"""The one linear solver: Newton's method on a weighted loss plus a quadratic penalty.

`fit_linear` fits one model. `solve_linear` fits one for each of several groups of rows, tied
together by the penalty. For other objectives, `Design.decide`, `loss_terms` and `Design.gather`
give losses and gradients.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from domainshift._compute.algebra import affine
from domainshift._compute.memory import require_memory
from domainshift._compute.native import serial_blas
from domainshift._inputs.types import Array, Floats, Mask, Matrix
from domainshift._inputs.warn import warn
from domainshift._linear.design import Design
from domainshift._linear.losses import LossTerms, class_loss, loss_terms
from domainshift._linear.newton_steps import NewtonSteps
from domainshift._linear.objective import Objective, Penalty, inner

__all__ = [
    "Design",
    "LinearModel",
    "Penalty",
    "as_model",
    "class_loss",
    "fit_linear",
    "loss_terms",
    "solve_linear",
]

TOLERANCE = 1e-12
_FLOAT32_TOLERANCE = 1e-9
_MOST_STEPS = 200
_MOST_TRIALS = 40


class LinearModel(NamedTuple):
    """`coef` has the shape (d, k) and `intercept` (k,). `objective` is the minimum reached."""

    coef: Floats
    intercept: Floats
    objective: float = np.nan

    def decide(self, X: Matrix) -> Floats:
        """The decision values of checked rows, of shape (n, k) and their dtype."""
        return affine(X, self.coef, offset=self.intercept)


def fit_linear(
    X: Matrix | Design,
    y: Array,
    loss: str,
    *,
    penalty: float,
    sample_weight: Floats | None = None,
    n_outputs: int | None = None,
    start: LinearModel | None = None,
    tol: float = TOLERANCE,
) -> LinearModel:
    """Minimise `sum(sample_weight * loss(X @ coef + intercept, y)) + penalty * |coef|^2`.

    `loss` and `y` are as in `loss_terms`, and the weights are 1 / n by default. The intercept is
    not penalised. A `Design` for `X` is reused, and may have no intercept. `n_outputs`
    counts the classes of the multinomial loss, should `y` lack the last. `tol` is the relative
    excess of the objective to aim for; 1e-6 is plenty inside a search.
    """
    design = X if isinstance(X, Design) else Design(X)
    if start is not None:
        n_outputs, parameters = start.coef.shape[1], start.coef
        if design.fit_intercept:
            parameters = np.vstack([start.coef, start.intercept + design.centre @ start.coef])
    else:
        n_outputs = n_outputs or (int(y.max()) + 1 if loss == "multinomial" else y[0].size)
        parameters = np.zeros((design.width, n_outputs))
    solution, value = solve_linear(
        [design],
        y,
        loss,
        Penalty(np.array([[penalty]], float)),
        parameters[None].astype(np.float64),
        sample_weight=sample_weight,
        tol=tol,
    )
    return as_model(design, solution[0], value)


def as_model(design: Design, parameters: Floats, objective: float = np.nan) -> LinearModel:
    """The model for uncentred rows that has these parameters on a design."""
    coef = parameters[: design.n_features]
    at_centre = parameters[-1] if design.fit_intercept else 0
    return LinearModel(coef, at_centre - np.einsum("j,jk->k", design.centre, coef), objective)


def solve_linear(
    designs: Sequence[Design],
    y: Array,
    loss: str,
    penalty: Penalty,
    start: Floats,
    *,
    sample_weight: Floats | None = None,
    offset: Floats | None = None,
    free: Mask | None = None,
    tol: float = TOLERANCE,
) -> tuple[Floats, float]:
    """The best parameters, of the shape (designs, width, k) and dtype of `start`, and the minimum.

    `y`, the weights and the offsets run through the rows of each design in turn. Parameters that
    are not `free` keep their starting values.
    """
    # Conjugate gradients keep this many arrays like the parameters, and like the decision values.
    require_memory(
        10 * start.nbytes + 6 * len(y) * start[0, 0].nbytes,
        f"A linear model with {start.size:,} parameters",
        "Use fewer features or classes.",
    )
    weights = np.full(len(y), 1 / len(y)) if sample_weight is None else sample_weight
    objective = Objective(designs, weights.astype(start.dtype, copy=False), penalty, free)
    if designs[0].rows.dtype == np.float32:
        tol = max(tol, _FLOAT32_TOLERANCE)
    if loss == "multinomial":  # only the penalty sees a shift of all classes
        start = start - start.mean(axis=2, keepdims=True)
    with serial_blas:
        decisions = objective.decide(start)
        if offset is not None:
            decisions += offset.reshape(len(y), -1)
        if loss == "multinomial":  # as its terms are laid out; mixed layouts are slow
            decisions = np.asfortranarray(decisions)
        return _minimise(objective, loss, y, start.copy(), decisions, tol)


def _minimise(
    objective: Objective, loss: str, y: Array, parameters: Floats, decisions: Floats, tol: float
) -> tuple[Floats, float]:
    steps = NewtonSteps(objective, loss, parameters.shape)
    terms, penalty_gradient = loss_terms(loss, decisions, y), objective.penalty_gradient(parameters)
    value = inner(objective.weights, terms.values) + inner(parameters, penalty_gradient) / 2
    # Keeps the goal above zero where the rows can be fitted perfectly.
    floor, decrease = 1e-6 * value, np.inf
    for _ in range(_MOST_STEPS):
        scale = max(value, floor)
        gradient = objective.gradient(terms.slopes, penalty_gradient)
        found = steps.find(terms, gradient, scale, tol, is_settled=decrease <= np.sqrt(tol) * scale)
        if found is None:
            break
        step, change = found
        if terms.is_softmax:
            change = np.asfortranarray(change)
            step -= step.mean(axis=2, keepdims=True)
        slope = inner(gradient, step)
        if -slope <= 2 * tol * scale:
            return parameters + step, max(value + slope / 2, 0)
        penalty_change = objective.penalty_gradient(step)
        line = _Line(objective.weights, loss, y, decisions, change, terms.values)
        length, decrease, terms = line.search(
            slope, inner(step, penalty_gradient), inner(step, penalty_change)
        )
        is_near = -slope <= np.sqrt(tol) * scale
        if decrease <= is_near * np.spacing(scale):  # rounding hides any further gain
            break
        parameters += length * step
        decisions += length * change
        penalty_gradient += length * penalty_change
        value = inner(objective.weights, terms.values) + inner(parameters, penalty_gradient) / 2
    else:
        warn(
            f"The linear solver did not converge in {_MOST_STEPS} steps. Raise the penalty or "
            "standardise the features.",
            ConvergenceWarning,
        )
    return parameters, value


class _Line(NamedTuple):
    """The loss along a step, which needs no further products with the rows."""

    weights: Floats
    loss: str
    y: Array
    decisions: Floats
    change: Floats
    values: Floats

    def search(
        self, slope: float, penalty_slope: float, penalty_curvature: float
    ) -> tuple[float, float, LossTerms]:
        """Return a step length, the objective's decrease there, and the loss there."""
        weighted = self.change * self.weights[:, None]
        proposed, short, long = 1.0, 0.0, np.inf
        # Newton's method in one variable, kept between a length too short and one too long.
        for _ in range(_MOST_TRIALS):
            length = proposed
            terms = loss_terms(self.loss, self.decisions + length * self.change, self.y)
            decrease = inner(self.weights, self.values - terms.values)
            decrease -= length * (penalty_slope + length * penalty_curvature / 2)
            derivative = inner(weighted, terms.slopes) + penalty_slope + length * penalty_curvature
            is_far_enough = abs(derivative) <= -slope / 10 or (derivative < 0 and length >= 2)
            if decrease > 0 and is_far_enough:
                break
            short, long = (length, long) if derivative < 0 < decrease else (short, length)
            curvature = inner(weighted, terms.times(self.change)) + penalty_curvature
            proposed = min(length - derivative / curvature, 3 * length) if curvature > 0 else np.inf
            if not short < proposed < long:
                proposed = (3 * short + min(long, 4 * length)) / 4
        return length, decrease, terms
