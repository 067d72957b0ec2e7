"""Markov chains on restricted densities. The loops run in the core, with the chains together."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from domainshift._inputs.rows import row_slices
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.primitives.memory import allocate
from domainshift.primitives.native import core, native

_FIRST_STEP_SIZE = 0.05
_NORMALS_AT_ONCE = 1 << 21
# A margin's rounding error in single precision, relative to the norms of the row and the model.
_ROUNDING = 5e-7


class Plan(NamedTuple):
    """How long to run. The first half of the steps is burn-in; `n_kept` of the rest are kept."""

    n_chains: int
    n_steps: int
    n_kept: int
    rng: np.random.Generator
    watch: Callable[[list[slice]], Iterable[slice]] = iter

    @property
    def burn_in(self) -> int:
        return self.n_steps // 2

    def slots(self) -> Integers:
        """The draw that each step gives, or -1."""
        slots = np.full(self.n_steps, -1, np.int64)
        spacing = (self.n_steps - self.burn_in) // self.n_kept
        slots[self.n_steps - 1 - spacing * np.arange(self.n_kept)[::-1]] = np.arange(self.n_kept)
        return slots


class Chains(NamedTuple):
    """Draws of shape (chain, draw, ...), and the share of full steps taken after burn-in."""

    draws: Floats
    acceptance: float


class Term(NamedTuple):
    """Float32 rows, fastest if sorted by group and class, with one number for each group."""

    X: Matrix
    groups: Integers
    labels: Integers
    numbers: Floats
    loss: str

    def native(self) -> tuple[Any, ...]:
        return native(self.X), self.groups, self.labels, self.numbers.tolist(), self.loss

    def longest_row(self) -> float:
        X = self.X
        squares = np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else (X * X).sum(axis=1)
        return float(np.sqrt(squares.max()))


class Ellipsoids(NamedTuple):
    """Independent normals, restricted to `t @ quadratic @ t - 2 linear @ t + constant <= 0`."""

    means: Floats
    precisions: Floats
    quadratics: Floats
    linears: Floats
    constants: Floats

    def native(self) -> tuple[Floats, ...]:
        stacked = self._replace(quadratics=self.quadratics.reshape(-1, len(self.means)))
        return tuple(np.ascontiguousarray(part, np.float64) for part in stacked)


def langevin_classes(
    start: Floats,
    precision: float,
    fitted: Term | None,
    limited: Term | None,
    root: Floats,
    plan: Plan,
    *,
    exact: bool = True,
) -> Chains:
    """Sample a linear classifier, one output a row, under a centred normal prior.

    The numbers of `fitted` weigh its groups' losses, and those of `limited` bound their summed
    losses. `root` is the symmetric root of the proposal's covariance, or just its diagonal.
    """
    terms = (fitted.native() if fitted else None, limited.native() if limited else None)
    rounding = _ROUNDING * limited.longest_row() if limited else 0.0
    advance = partial(core.langevin_classes, len(start), precision, *terms, rounding)
    return _langevin(advance, start, root, plan, exact)


def langevin_ellipsoids(
    posterior: Ellipsoids, start: Floats, root: Floats, plan: Plan, *, exact: bool = True
) -> Chains:
    """Sample by Langevin steps, which are `exact` by a Metropolis test, or else are shortened."""
    return _langevin(
        partial(core.langevin_ellipsoids, posterior.native()), start, root, plan, exact
    )


def gibbs_ellipsoids(posterior: Ellipsoids, start: Floats, plan: Plan) -> Chains:
    """Sample exactly, a coordinate at a time. A step is a sweep over all of them."""
    points, draws = _storage(start, plan)
    model, slots = posterior.native(), plan.slots()
    for part in plan.watch(list(row_slices(plan.n_steps, 256))):
        core.gibbs_ellipsoids(
            model, points, plan.rng.integers(2**63, size=len(points)), slots[part], draws
        )
    return Chains(_by_chain(draws, start, plan), 1.0)


def _langevin(
    advance: Callable[..., tuple[float, int]], start: Floats, root: Floats, plan: Plan, exact: bool
) -> Chains:
    points, draws = _storage(start, plan)
    root = np.ascontiguousarray(np.atleast_2d(root), np.float64)
    slots, gains = plan.slots(), np.zeros(plan.n_steps)
    gains[: plan.burn_in] = np.maximum(0.05, 2 / np.sqrt(4 + np.arange(plan.burn_in)))
    at_once = int(np.clip(_NORMALS_AT_ONCE // points.size, 4, 500))
    cuts = sorted({*range(0, plan.n_steps, at_once), plan.burn_in, plan.n_steps})
    step_size, accepted = _FIRST_STEP_SIZE, 0
    for part in plan.watch([slice(*ends) for ends in pairwise(cuts)]):
        count = part.stop - part.start
        normals = plan.rng.standard_normal((count, points.size), np.float32)
        thresholds = -plan.rng.standard_exponential((count, plan.n_chains))
        steps = (root, exact, step_size, normals, thresholds, gains[part], slots[part])
        step_size, taken = advance(points, steps, draws)
        accepted += taken * (part.start >= plan.burn_in)
    trials = plan.n_chains * (plan.n_steps - plan.burn_in)
    return Chains(_by_chain(draws, start, plan), accepted / trials)


def _storage(start: Floats, plan: Plan) -> tuple[Floats, Floats]:
    shape = (plan.n_kept, plan.n_chains * start.size)
    draws = allocate(shape, np.float64, "The draws", "Lower n_draws, or use fewer features.")
    return np.tile(start.astype(np.float64).ravel(), (plan.n_chains, 1)), draws


def _by_chain(draws: Floats, start: Floats, plan: Plan) -> Floats:
    return draws.reshape(plan.n_kept, plan.n_chains, *start.shape).swapaxes(0, 1)
