"""Markov chains on restricted densities. The loops run in the core, with the chains together."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from domainshift._compute.batches import BATCH_VALUES
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import require_memory
from domainshift._compute.native import contiguous, core, native
from domainshift._inputs.rows import row_slices
from domainshift._inputs.types import Floats, Integers, Mask, Matrix

# A margin's rounding error in single precision, relative to the norms of the row and the model.
_ROUNDING = 5e-7

_Schedule = tuple[Floats, Integers, Floats]


class Term(NamedTuple):
    """Float32 rows, fastest if sorted by group and class, with one number for each group."""

    X: Matrix
    groups: Integers
    labels: Integers
    numbers: Floats
    loss: str

    def native(self, *, transposed: bool) -> tuple[Any, ...]:
        X = self.X.T if transposed else self.X
        X = contiguous(X) if isinstance(X, np.ndarray) else sp.csr_array(X)
        return native(X), self.groups, self.labels, self.numbers.tolist(), self.loss


class Classes(NamedTuple):
    """A linear classifier, one output a row, under a standard normal prior.

    The numbers of `fitted` weigh its groups' losses, and those of `limited` bound their summed
    losses.
    """

    n_outputs: int
    fitted: Term | None
    limited: Term | None

    def native(self, *, transposed: bool = False) -> tuple[Any, ...]:
        terms = (term and term.native(transposed=transposed) for term in self[1:])
        rounding = _ROUNDING * float(row_norms(self.limited.X).max()) if self.limited else 0.0
        return self.n_outputs, *terms, rounding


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


class Chains(ABC):
    """Chains that start together, and go on from where they stopped.

    `work` counts what they have cost, as the operations that a matrix product does in that time.
    """

    _steps_at_once = 256

    def __init__(self, start: Floats, n_chains: int, rng: np.random.Generator) -> None:
        self.shape = (n_chains, *start.shape)
        self.points = np.tile(start.astype(np.float64).ravel(), (n_chains, 1))
        self.rng = rng
        self.n_steps = 0
        self.work = 0.0

    def parts(self, n_steps: int) -> Iterator[slice]:
        """Slices of so many steps, each few enough for one call of `advance`."""
        affordable = BATCH_VALUES // (2 * self.points.size) + 4
        return row_slices(n_steps, min(self._steps_at_once, affordable))

    def advance(self, is_kept: Mask, *, tune: bool = False) -> tuple[Floats, float]:
        """Take a step for each flag. Steps that `tune` the step sizes are not exact.

        Returns the flagged draws, as (chain, draw, ...), and the sum over the steps of the share
        of proposals that were taken.
        """
        ages = self.n_steps + np.arange(len(is_kept))
        gains = tune * np.maximum(0.05, 2 / np.sqrt(4 + ages))
        slots = np.where(is_kept, np.cumsum(is_kept, dtype=np.int64) - 1, -1)
        draws = np.empty((np.count_nonzero(is_kept), self.points.size))
        accepted, work = self._advance((gains, slots, draws))
        self.n_steps += len(is_kept)
        self.work += work
        return draws.reshape(-1, *self.shape).swapaxes(0, 1), accepted

    @abstractmethod
    def _advance(self, schedule: _Schedule) -> tuple[float, float]: ...

    def _seeds(self) -> Integers:
        return self.rng.integers(2**63, size=len(self.points))

    def _normals(self, schedule: _Schedule) -> Floats:
        return self.rng.standard_normal((len(schedule[0]), self.points.size), np.float32)

    def _for_each_output(self, scales: Floats) -> Floats:
        return np.resize(scales.astype(np.float64), self.points.shape[1])


class Sweeps(Chains):
    """Exact Metropolis moves of one coefficient at a time. A step is a sweep over all of them.

    `scales`, here and below, has each feature's rough posterior standard deviation.
    """

    _steps_at_once = 32

    def __init__(
        self,
        posterior: Classes,
        start: Floats,
        scales: Floats,
        n_chains: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(start, n_chains, rng)
        self._posterior = posterior.native(transposed=True)
        # The last is for the logarithm of a factor on all the coefficients.
        strides = np.append(self._for_each_output(scales) / 4, 1 / np.sqrt(start.size))
        self._strides = strides * rng.choice([-1, 1], (n_chains, len(strides)))

    def _advance(self, schedule: _Schedule) -> tuple[float, float]:
        return core.sweep_classes(
            self._posterior, self.points, self._strides, self._seeds(), schedule
        )


class Hamiltonian(Chains):
    """Exact Hamiltonian Monte Carlo. A step is a trajectory.

    It takes no limit but one on errors, by which it is reflected, and then holds the Gram matrix
    of the limited rows. The allowed set can have separate parts, which no trajectory leaves, so
    each call of `advance` begins with some sweeps, which jump.
    """

    _steps_at_once = 16

    def __init__(
        self,
        posterior: Classes,
        start: Floats,
        scales: Floats,
        n_chains: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(start, n_chains, rng)
        self._gram = self._sweeps = None
        if (limited := posterior.limited) is not None:
            self._sweeps = Sweeps(posterior, start, scales, n_chains, rng)
            self._sweeps.points = self.points
            # Only an order by class makes the search for the next wall fast.
            order = np.argsort(limited.labels, kind="stable")
            X, groups, labels = (part[order] for part in limited[:3])
            posterior = posterior._replace(limited=Term(X, groups, labels, *limited[3:]))
            require_memory(4.0 * len(order) ** 2, "The sampler", "Use fewer source rows.")
            self._gram = Kernel("linear").matrix(X @ sp.diags_array(scales.astype(np.float32)))
        self._posterior, self._scales = posterior.native(), self._for_each_output(scales)
        self._step_size = np.array([start.size**-0.25]) / 2
        self._momenta = rng.standard_normal(self.points.shape)

    def _advance(self, schedule: _Schedule) -> tuple[float, float]:
        if self._sweeps is not None:
            gains = schedule[0]
            self._sweeps.advance(np.zeros(len(gains) // 2 + 1, bool), tune=bool(gains.any()))
        state = (self.points, self._scales, self._step_size, self._momenta, self._normals(schedule))
        seed = int(self._seeds()[0])
        return core.hamiltonian_classes(self._posterior, self._gram, *state, seed, schedule)


class LineSearch(Chains):
    """Langevin steps that are halved until they are feasible, which is not exact."""

    def __init__(
        self,
        posterior: Classes | Ellipsoids,
        start: Floats,
        scales: Floats,
        n_chains: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(start, n_chains, rng)
        is_classifier = isinstance(posterior, Classes)
        self._kernel = core.langevin_classes if is_classifier else core.langevin_ellipsoids
        self._posterior, self._scales = posterior.native(), self._for_each_output(scales)
        self._step_size = np.array([0.05])

    def _advance(self, schedule: _Schedule) -> tuple[float, float]:
        state = (self.points, self._scales, self._step_size, self._normals(schedule))
        return self._kernel(self._posterior, *state, schedule)


class Gibbs(Chains):
    """Exact draws of one coordinate at a time. A step is a sweep over all of them."""

    def __init__(
        self, posterior: Ellipsoids, start: Floats, n_chains: int, rng: np.random.Generator
    ) -> None:
        super().__init__(start, n_chains, rng)
        self._posterior = posterior.native()

    def _advance(self, schedule: _Schedule) -> tuple[float, float]:
        return core.gibbs_ellipsoids(self._posterior, self.points, self._seeds(), schedule)
