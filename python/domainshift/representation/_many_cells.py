"""The discriminant for hundreds of (domain, class) cells, without any work on all pairs of them.

D = D0 + invariance G, where D0 = I + compactness Q has a factorisation. One block Krylov space
of D0^-1 G then serves every invariance, and each of its steps is as wide as there are classes.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from domainshift._compute.algebra import multiply, outer_product, solve_cholesky
from domainshift._compute.kernels import centred_ridge_system
from domainshift._inputs.labels import factorize
from domainshift._inputs.types import Array, Floats, Integers
from domainshift.primitives.moments import Cell, Moments
from domainshift.representation._discriminant import factorise, gram_means, moment_system

# From weights v on the centred cell means M to the directions D^-1 M' v, and M projected on them.
Solve = Callable[[Floats], tuple[Floats, Floats]]

# A step is bound by reading the factor unless it has at least so many columns.
_NARROWEST_STEP, _USUAL_STEPS = 8, 16
_DEPENDENT = 1e-11


def has_many_cells(n_cells: int, n_classes: int) -> bool:
    """Whether a Krylov space has fewer columns to solve for than there are cells."""
    return n_cells > _USUAL_STEPS * max(n_classes, _NARROWEST_STEP)


class CellFactors:
    """What `CellContrasts` holds as square matrices, as thin factors of them."""

    def __init__(self, cells: list[Cell], counts: Array) -> None:
        self.counts = counts
        numbers: dict[object, int] = {}
        domains = np.array([numbers.setdefault(domain, len(numbers)) for domain, _ in cells])
        self.classes, self._labels = factorize(np.array([label for _, label in cells]))
        member = self._labels == np.arange(len(self.classes))[:, None]
        shares = member * (counts / np.bincount(domains, counts)[domains])
        self.class_means = shares / shares.sum(axis=1, keepdims=True)
        siblings = member.sum(axis=1)
        self._plain_means = member / siblings[:, None]
        self._pair_weights = siblings[self._labels] / max(siblings @ (siblings - 1) / 2, 1)
        # Q is the total scatter plus M' U S U' M, for these U and S.
        sizes, one = member * (counts / counts.sum()), np.eye(len(member))
        self.class_axes = np.vstack([self.class_means, sizes]).T
        self.class_part = np.block([[np.diag(sizes.sum(axis=1)), -one], [-one, 0 * one]])

    def domain_gaps(self, means: Floats) -> Floats:
        """The weights v for which G w = M' v, given the cell means projected on w."""
        return self._pair_weights[:, None] * (means - (self._plain_means @ means)[self._labels])


class KrylovKernelSpace:
    """As `KernelSpace`, for a Gram matrix in float64."""

    def __init__(
        self,
        gram: Floats,
        cells: list[Cell],
        codes: Integers,
        subset: Integers | None = None,
        weights: Floats | None = None,
    ) -> None:
        self._weights = np.ones(len(codes)) if weights is None else weights
        self.cells = CellFactors(cells, np.bincount(codes, self._weights))
        self._gram, self._subset, self._codes = gram, subset, codes
        self._system = gram if subset is None else np.empty((len(codes),) * 2)
        self._shares = self._weights / self._weights.sum()
        self._members = sp.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        self.feature_mean = gram_means(gram, self._shares[:, None], subset)[:, 0]

    def total_solver(self, compactness: float) -> Solve:
        """For I + compactness (the total scatter)."""
        scale, counts = compactness / self._weights.sum(), self.cells.counts[:, None]
        centred_ridge_system(
            self._gram, self.feature_mean, self._weights, scale, self._system, self._subset
        )
        factor = factorise(self._system, compactness)

        def solve(on_cells: Floats) -> tuple[Floats, Floats]:
            solved = solve_cholesky(factor, (on_cells / counts)[self._codes])
            # The system itself gives the Gram matrix times its solution.
            means = (on_cells - self._members @ solved) / (scale * counts)
            return solved - np.outer(self._shares, solved.sum(axis=0)), means

        return solve


class KrylovMomentSpace:
    """As `MomentSpace`, for moments in float64."""

    def __init__(self, moments: Moments, penalty: Floats) -> None:
        self.cells, self._penalty = CellFactors(moments.cells, moments.counts), penalty
        shares = moments.counts / moments.counts.sum()
        self.feature_mean = shares @ moments.means
        self._means = moments.means - self.feature_mean
        self._total = outer_product(self._means.T * np.sqrt(shares))
        self._total += moments.scatters[0] / moments.counts.sum()

    def total_solver(self, compactness: float) -> Solve:
        """For the penalty + compactness (the total scatter)."""
        factor = factorise(moment_system(self._penalty, self._total, compactness), compactness)

        def solve(on_cells: Floats) -> tuple[Floats, Floats]:
            basis = solve_cholesky(factor, multiply(self._means.T, on_cells))
            return basis, multiply(self._means, basis)

        return solve


KrylovSpace = KrylovKernelSpace | KrylovMomentSpace


def _within_solver(space: KrylovSpace, compactness: float) -> Solve:
    """For D0, by Woodbury's identity."""
    total, axes = space.total_solver(compactness), space.cells.class_axes
    along, means_along = total(axes)
    update = compactness * space.cells.class_part
    gain = np.linalg.solve(np.eye(len(update)) + update @ (axes.T @ means_along), update)

    def solve(on_cells: Floats) -> tuple[Floats, Floats]:
        basis, means = total(on_cells)
        excess = gain @ (axes.T @ means)
        return basis - along @ excess, means - means_along @ excess

    return solve


def krylov_directions(
    space: KrylovSpace, compactness: float, invariances: Floats, contrasts: Floats, tol: float
) -> tuple[Floats, Floats, Floats]:
    """A basis, the cell means on it, and for each invariance the weights of D^-1 (contrasts M)'.

    The basis is orthonormal under D0. It grows until a step adds less than a share `tol` to the
    classes' separation at the largest invariance, which is the last to converge.
    """
    solve, n_cells = _within_solver(space, compactness), contrasts.shape[1]
    sources, means, bases = np.empty((n_cells, 0)), np.empty((n_cells, 0)), []
    gaps = np.empty((0, 0))  # G on the basis
    block, separation = contrasts.T, 0.0
    while len(gaps) < n_cells:
        known = means.T @ block
        block = block - sources @ known
        block -= sources @ (means.T @ block)
        basis, new_means = solve(block)
        values, vectors = np.linalg.eigh((block.T @ new_means + new_means.T @ block) / 2)
        kept = values > _DEPENDENT * (abs(values).max() + np.vdot(known, known))
        whiten = vectors[:, kept] / np.sqrt(values[kept])
        bases.append(basis @ whiten)
        if not kept.any():
            break
        new_means = new_means @ whiten
        sources, means = np.hstack([sources, block @ whiten]), np.hstack([means, new_means])
        block = space.cells.domain_gaps(new_means)
        border = means.T @ block
        gaps = np.vstack([np.hstack([gaps, border[: len(gaps)]]), border.T])
        wanted, before = (contrasts @ means).T, separation
        hardest = np.eye(len(gaps)) + invariances.max() * gaps
        separation = float(np.vdot(wanted, np.linalg.solve(hardest, wanted)))
        if not invariances.any() or separation - before <= tol * separation:
            break
    systems = np.eye(len(gaps)) + np.multiply.outer(invariances, gaps)
    return np.hstack(bases), means, np.linalg.solve(systems, (contrasts @ means).T)
