"""The algebra that `MDA` and `MDAClassifier` share.

Both need D^-1 applied to contrasts of the g (domain, class) means, where D = invariance G +
compactness Q + I in the kernel's feature space. One Cholesky factorisation for each compactness
reduces that to g x g work. It is n x n for all rows, or as wide as explicit features are. On
thousands of rows, conjugate gradients usually reach the same solution sooner.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.algebra import (
    cholesky,
    multiply,
    pivoted_cholesky,
    refusing_singular,
    rescale,
    solve_cholesky,
    solve_triangular,
)
from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._compute.kernels import centred_ridge_system
from domainshift._compute.row_sums import weighted_sums
from domainshift._inputs.matrices import refuse_kernel_overflow
from domainshift._inputs.types import Floats, Integers
from domainshift._linear.conjugate_gradients import conjugate_gradients
from domainshift.primitives.moments import Cell, Moments, group_means
from domainshift.primitives.scatter import CellContrasts

_DEPENDENT = 1e-11
# A product with the Gram matrix is bound by reading it unless it has at least so many columns.
_NARROWEST_PRODUCT = 16


class Reduced(NamedTuple):
    """The problem at one compactness. A direction is `basis @ weights` on the space's features."""

    basis: Floats
    # The projection of the centred cell means on the basis.
    cell_means: Floats
    fixed_part: Floats
    invariance_part: Floats

    def weights(self, invariance: float | Floats, contrasts: Floats) -> Floats:
        """The weights of D^-1 applied to each row of `contrasts`, for each invariance given."""
        system = self.fixed_part + np.multiply.outer(invariance, self.invariance_part)
        return np.linalg.solve(system, contrasts.T)


def _reduce(
    cells: CellContrasts, compactness: float, basis: Floats, cell_means: Floats, base: Floats
) -> Reduced:
    within, domain = cells.contrasts.within, cells.contrasts.domain_discrepancy
    cell_means = (cell_means + cell_means.T) / 2
    fixed = base + compactness * within.T @ (within @ cell_means)
    return Reduced(basis, cell_means, fixed, domain.T @ (domain @ cell_means))


def factorise(system: Floats, compactness: float) -> Floats:
    with refusing_singular(
        f"compactness={compactness:g} is too large for kernel values of this size. Lower it, or "
        "standardise the features."
    ):
        return cholesky(system)


def gram_means(gram: Floats, averages: Floats, subset: Integers | None) -> Floats:
    """`gram @ averages` in float64, on the rows and columns of a subset."""
    if subset is None:
        return weighted_sums(gram, averages)[:-1]
    padded = np.zeros((len(gram), averages.shape[1]))
    padded[subset] = averages
    return weighted_sums(gram, padded)[subset]


def _scaled(matrix: Floats, factor: float) -> Floats:
    """`factor * matrix` on the kernels' threads."""
    return rescale(matrix, np.zeros(matrix.shape[1]), np.full(matrix.shape[1], factor))


def moment_system(
    penalty: Floats, scatter: Floats, compactness: float, epsilon: float = np.finfo(float).eps
) -> Floats:
    """The lower triangle of their weighted sum, which rounding cannot have made indefinite."""
    rounding = 4 * np.sqrt(len(scatter)) * epsilon * max(compactness, 1)
    system = _scaled(scatter, compactness)
    for rows in row_batches(*system.shape, values=CACHED_VALUES):
        system[rows, : rows.stop] += penalty[rows, : rows.stop]
    system.flat[:: len(system) + 1] += rounding * scatter.diagonal()
    return system


class RowSpace(ABC):
    """All training rows, through their Gram matrix. A row's features are its kernel values.

    A row of weight k counts as k rows, except in the spreads, which are for unweighted rows.
    """

    def __init__(self, cells: list[Cell], codes: Integers, weights: Floats | None) -> None:
        counts = np.bincount(codes, weights)
        self.cells, self._codes = CellContrasts(cells, counts), codes
        self._weights = np.ones(len(codes)) if weights is None else weights
        self._shares = self._weights / counts.sum()
        self._averages = np.eye(len(cells))[codes] / counts

    @abstractmethod
    def reduce(self, compactness: float) -> Reduced: ...

    @abstractmethod
    def _product(self, x: Floats) -> Floats:
        """The Gram matrix times `x`, in float64."""

    def _centre(self, sums: Floats, diagonal: Floats) -> None:
        """Take each row's mean kernel value in each cell, and that against itself."""
        refuse_kernel_overflow(sums)
        self.feature_mean = sums @ (self.cells.counts / self.cells.counts.sum())
        sums -= self.feature_mean[:, None]
        self._centred_sums = sums - self._shares @ sums
        self.variance = float(self._shares @ (diagonal - self.feature_mean))

    def _centred_product(self, x: Floats) -> Floats:
        image = self._product(x - np.outer(self._shares, x.sum(axis=0)))
        image -= self._shares @ image
        return image

    def _solve_by_steps(
        self, scale: float, residual: Floats, accuracy: float, **options: Any
    ) -> Floats:
        weights = self._weights[:, None]
        return conjugate_gradients(
            lambda x: scale * self._centred_product(x) + x / weights,
            residual,
            lambda squares: accuracy**2 * squares,
            "Lower compactness.",
            **options,
        )

    def _reduced(self, solved: Floats, compactness: float) -> Reduced:
        # This is I less the cells' own share of Q, without the cancellation of that difference.
        base = self.cells.counts[:, None] * multiply(self._averages.T, solved)
        basis = solved - np.outer(self._shares, solved.sum(axis=0))
        return _reduce(self.cells, compactness, basis, multiply(self._centred_sums.T, basis), base)

    def _projected_rows(self, reduced: Reduced, weights: Floats) -> Floats:
        return self._centred_product(reduced.basis @ weights)

    def spread(self) -> tuple[Floats, float]:
        """The inner products of the cell means, and the variance about them."""
        products = self._averages.T @ self._centred_sums
        between = self.cells.counts @ products.diagonal() / len(self._codes)
        return products, self.variance - between

    def projected_spread(self, reduced: Reduced, weights: Floats) -> tuple[Floats, float]:
        """The same after projection, by weights on the result of the latest `reduce`."""
        means = reduced.cell_means @ weights
        rows = self._projected_rows(reduced, weights)
        return means @ means.T, float(((rows - means[self._codes]) ** 2).sum()) / len(rows)


class KernelSpace(RowSpace):
    """For a whole Gram matrix, which is solved to rounding.

    Given a `subset`, only those rows train, and `gram` is kept. Otherwise `reduce` overwrites it.
    """

    def __init__(
        self,
        gram: Floats,
        cells: list[Cell],
        codes: Integers,
        subset: Integers | None = None,
        weights: Floats | None = None,
    ) -> None:
        super().__init__(cells, codes, weights)
        self._gram, self._subset = gram, subset
        self._system = gram if subset is None else np.empty((len(codes),) * 2, gram.dtype)
        self._factor: Floats | None = None
        rows = np.arange(len(codes)) if subset is None else subset
        if weights is None:
            groups = np.full(len(gram), len(cells))
            groups[rows] = codes
            sums = group_means(gram, groups, len(cells) + 1).T[rows, :-1]
        else:
            sums = gram_means(gram, self._averages * weights[:, None], subset)
        self._centre(sums, gram.diagonal()[rows])

    def reduce(self, compactness: float) -> Reduced:
        scale, self._factor = compactness / self.cells.counts.sum(), None
        solved = self._iterate(scale) if self._subset is None else None
        if solved is None:
            centred_ridge_system(
                self._gram, self.feature_mean, self._weights, scale, self._system, self._subset
            )
            self._factor = factorise(self._system, compactness)
            solved = solve_cholesky(self._factor, self._averages).astype(np.float64, copy=False)
        return self._reduced(solved, compactness)

    def _product(self, x: Floats) -> Floats:
        return multiply(self._gram, x).astype(np.float64, copy=False)

    def _projected_rows(self, reduced: Reduced, weights: Floats) -> Floats:
        if self._factor is None:
            return super()._projected_rows(reduced, weights)
        # The factor has overwritten the Gram matrix.
        return solve_cholesky(self._factor, self._centred_sums @ weights)

    def _iterate(self, scale: float) -> Floats | None:
        """Conjugate gradients nearly to rounding, or None if factorising is the cheaper way."""
        b, weights = self._averages, self._weights[:, None]
        # With the weights as the preconditioner, the eigenvalues' excesses over 1 have this sum.
        trace = scale * weights.sum() * abs(self.variance)
        # Steps grow slowly with it, since few eigenvalues can be large. Too low a guess is safe.
        digits = -np.log10(accuracy := float(np.finfo(self._gram.dtype).eps) ** 0.75)
        expected = digits * (1 + trace) ** (1 / 6)
        affordable = len(b) / 6 / max(b.shape[1], _NARROWEST_PRODUCT)
        if expected > affordable:
            return None
        steps: list[Floats] = []

        def should_stop(length: Floats) -> bool:
            steps.append(length)
            return len(steps) > affordable

        residual = b.copy()
        solved = self._solve_by_steps(
            scale, residual, accuracy, precondition=lambda r: weights * r, should_stop=should_stop
        )
        left, start = (np.einsum("i,ij,ij->j", self._weights, a, a) for a in (residual, b))
        return solved if (left <= 2 * accuracy**2 * start).all() else None


class MomentSpace:
    """Explicit features, through their pooled moments. `penalty` gives the norm of a direction."""

    def __init__(self, moments: Moments, penalty: Floats | None) -> None:
        self.cells = CellContrasts(moments.cells, moments.counts)
        self.feature_mean = moments.counts @ moments.means / moments.counts.sum()
        self._means = moments.means - self.feature_mean
        self._within = _scaled(moments.scatters[0], 1 / moments.counts.sum())
        self._penalty = np.eye(len(self._within)) if penalty is None else penalty
        self._is_plain = penalty is None
        self._epsilon = float(np.finfo(np.float32 if moments.single_precision else float).eps)

    def _system(self, compactness: float) -> Floats:
        return moment_system(self._penalty, self._within, compactness, self._epsilon)

    def reduce(self, compactness: float) -> Reduced:
        basis = solve_cholesky(factorise(self._system(compactness), compactness), self._means.T)
        cell_means = multiply(self._means, basis)
        return _reduce(self.cells, compactness, basis, cell_means, np.eye(len(cell_means)))

    def projected_spread(self, reduced: Reduced, weights: Floats) -> tuple[Floats, float]:
        """As `RowSpace.projected_spread`."""
        means, directions = reduced.cell_means @ weights, reduced.basis @ weights
        return means @ means.T, float((directions * multiply(self._within, directions)).sum())

    def spread(self) -> tuple[Floats, float]:
        """As `RowSpace.spread`."""
        if self._is_plain:
            return self._means @ self._means.T, float(np.trace(self._within))
        # Only independent landmarks count: the rest would divide rounding by rounding.
        factor, order = pivoted_cholesky(self._system(0), _DEPENDENT)
        factor, kept = factor[: factor.shape[1]], order[: factor.shape[1]]
        whitened = solve_triangular(factor, self._means.T[kept])
        within = solve_cholesky(factor, self._within[np.ix_(kept, kept)])
        return whitened.T @ whitened, float(np.trace(within))
