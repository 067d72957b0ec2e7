"""Newton steps: by factorising a small Hessian, or else by preconditioned conjugate gradients."""

from collections.abc import Callable

import numpy as np

from domainshift._compute.algebra import NotPositiveDefinite, cholesky, solve_cholesky
from domainshift._inputs.types import Floats
from domainshift._linear.conjugate_gradients import conjugate_gradients
from domainshift._linear.losses import LossTerms
from domainshift._linear.objective import Objective, mix_groups

Solve = Callable[[Floats], Floats]

# Costs are counted in the operations of a large matrix product. These are the costs of reading
# a dense or a sparse value, and of the interpreter's share of one iteration.
_DENSE_VALUE, _SPARSE_VALUE, _ITERATION = 6, 40, 2e6
_ITERATIONS_PER_STEP = 5
_LARGEST_FACTOR = 4096
_MOST_ITERATIONS_PER_STEP = 500
# Products in float32 leave too few digits in a pivot that is a smaller share of its diagonal entry.
_SMALLEST_ROUNDED_PIVOT = 1e-4
# With few rows, most of the Hessian's eigenvalues are the penalty's. The whole diagonal would
# spread that cluster out, so the preconditioner takes only this share of it. The squared loss
# has more curvature than the log-losses, and takes less.
_DIAGONAL_SHARE, _SQUARED_DIAGONAL_SHARE = 0.01, 0.001


class NewtonSteps:
    """Chooses the cheaper way for one problem.

    Conjugate gradients start with a diagonal preconditioner. Whenever they have cost as much as
    a factorisation, one becomes their preconditioner, so that bad conditioning cannot make them
    much slower.
    """

    def __init__(self, objective: Objective, loss: str, shape: tuple[int, ...]) -> None:
        self._objective, self._is_quadratic = objective, loss == "squared"
        n_groups, width, n_outputs = shape
        n_rows, side = len(objective.weights), n_groups * width
        is_dense = objective.designs[0].is_dense
        reading = max(_DENSE_VALUE if is_dense else _SPARSE_VALUE, 3 * n_outputs)
        overhead = _ITERATION * (n_groups + 0.5)
        iteration = overhead + 2 * reading * objective.stored + 200 * side * n_outputs
        forming = n_rows * width**2 if is_dense else 400 * objective.stored**2 / n_rows
        factorising = forming + side**3 / 3 + 200 * side**2
        self._factor_cost = factorising / iteration if side <= _LARGEST_FACTOR else np.inf

        self._is_joint = loss == "multinomial"
        if self._is_joint:
            exact = n_rows * (width * n_outputs) ** 2 + (side * n_outputs) ** 3 / 3
            exact += 500 * (side * n_outputs) ** 2
            self._is_direct = exact <= _ITERATIONS_PER_STEP * iteration
        else:
            budget = _ITERATIONS_PER_STEP * (6 if self._is_quadratic else 1)
            self._is_direct = (self._is_quadratic or n_outputs == 1) and self._factor_cost <= budget
        if objective.free is not None:
            self._is_direct, self._factor_cost = False, np.inf
        self._factor: Solve | None = None
        self._spent = 0

    def find(
        self, terms: LossTerms, gradient: Floats, scale: float, tol: float, *, is_settled: bool
    ) -> tuple[Floats, Floats] | None:
        """A step and its change to the decision values, or None if the gradient is small enough.

        `scale` is the size of the objective, and `is_settled` says that it has nearly stopped.
        """
        objective = self._objective
        if self._is_direct:
            if self._factor is None or not self._is_quadratic:
                self._factor = _solver(
                    _factorise(objective.softmax_hessian(terms))
                    if self._is_joint
                    else self._shared_factor(terms)
                )
            step = -self._factor(gradient)
            return step, objective.decide(step)
        if self._spent + _ITERATIONS_PER_STEP > self._factor_cost:
            self._factor, self._spent = _solver(self._shared_factor(terms)), 0
        return self._iterate(terms, gradient, scale, tol, is_settled)

    def _iterate(
        self, terms: LossTerms, gradient: Floats, scale: float, tol: float, is_settled: bool
    ) -> tuple[Floats, Floats] | None:
        """A step by conjugate gradients. If it is cut short, the next Newton step goes on."""
        hessian_product, first = self._objective.hessian_product(terms), self._spent
        change, changes = np.zeros_like(terms.slopes, order="C"), []

        def goal(squares: float) -> float:
            if squares <= 0 or (is_settled and squares <= tol * scale):
                return np.inf
            # Far from the minimum a rough step is as good as an exact one.
            accuracy = 0.0 if self._is_quadratic else min(0.05, np.sqrt(squares / scale))
            return min(max(accuracy * squares, tol * scale / 4), squares / 20)

        def product(direction: Floats) -> Floats:
            of_direction, image = hessian_product(direction)
            changes.append(of_direction)
            return image

        def should_stop(length: Floats) -> bool:
            change[...] += length * changes.pop()
            self._spent += 1
            needs_factor = self._factor is None and self._spent > self._factor_cost
            return needs_factor or self._spent - first == _MOST_ITERATIONS_PER_STEP

        step = conjugate_gradients(
            product,
            -gradient,
            goal,
            "Raise the penalty or standardise the features.",
            precondition=self._factor or self._diagonal(terms),
            inner=np.vdot,
            should_stop=should_stop,
        )
        return (step, change) if self._spent > first else None

    def _shared_factor(self, terms: LossTerms) -> Floats:
        """The factor of the shared Hessian, formed again in float64 if float32 proves too rough."""
        objective = self._objective
        # For the multinomial loss it is an approximation anyway, so an old scatter will do until
        # the iterations drag on.
        is_rough = self._is_joint and self._spent <= self._factor_cost + _ITERATIONS_PER_STEP
        factor = _factorise(hessian := objective.shared_hessian(terms, is_rough))
        designs = filter(None, [*objective.designs, objective.penalty.unlabelled])
        rounded = [design for design in designs if design.rounds_scatter]
        is_accurate = (factor.diagonal() ** 2 > _SMALLEST_ROUNDED_PIVOT * hessian.diagonal()).all()
        if is_accurate or not rounded:
            return factor
        for design in rounded:
            design.stop_rounding()
        return _factorise(objective.shared_hessian(terms))

    def _diagonal(self, terms: LossTerms) -> Solve:
        """Inverts the penalty plus (each group's curvature) x (each feature's mean square)."""
        objective, penalty = self._objective, self._objective.penalty
        curvature, n_features = objective.weights * terms.mean_curvature(), objective.n_features
        totals = np.array([curvature[rows].sum(dtype=float) for _, rows in objective.groups])
        totals += 1e-9 * totals.sum() + 1e-100
        squares = totals @ [design.mean_squares for design in objective.designs] / totals.sum()
        groups: Floats = np.diag(totals)
        if penalty.unlabelled is not None:
            groups += 2 * penalty.unlabelled.n_rows * penalty.contrasts.T @ penalty.contrasts
        whiten = np.linalg.inv(np.linalg.cholesky(groups))
        values, vectors = np.linalg.eigh(whiten @ (2 * penalty.coef) @ whiten.T)
        basis = vectors.T @ whiten
        share = _SQUARED_DIAGONAL_SHARE if self._is_quadratic else _DIAGONAL_SHARE
        share = 1 if len(curvature) > 10 * n_features else share
        diagonal = np.ones((len(totals), objective.width, 1), terms.slopes.dtype)
        diagonal[:, :n_features, 0] = np.maximum(values, 0)[:, None] + share * squares
        scales = 1 / np.where(diagonal > 0, diagonal, 1)
        intercepts = np.linalg.inv(
            groups + (0 if penalty.intercept is None else 2 * penalty.intercept)
        )

        def solve(residual: Floats) -> Floats:
            if len(basis) == 1:
                solved: Floats = residual * (scales * float(basis[0, 0]) ** 2)
            else:
                solved = mix_groups(basis.T, mix_groups(basis, residual) * scales)
            if objective.width > n_features:
                solved[:, -1] = intercepts @ residual[:, -1]
            return solved

        return solve


def _solver(factor: Floats) -> Solve:
    return lambda b: solve_cholesky(factor, b.reshape(len(factor), -1)).reshape(b.shape)


def _factorise(hessian: Floats) -> Floats:
    """The factor of a Hessian, damped only as much as rounding or a singular one requires."""
    diagonal = np.where(hessian.diagonal() > 0, hessian.diagonal(), 1)
    for damping in (1e-14, 1e-11, 1e-8, 1e-5, 1e-2, len(hessian)):
        factor = hessian.copy()
        factor.flat[:: len(factor) + 1] += damping * diagonal
        try:
            return cholesky(factor)
        except NotPositiveDefinite:
            continue
    raise ValueError("The features are too large for a linear model; standardise them.")
