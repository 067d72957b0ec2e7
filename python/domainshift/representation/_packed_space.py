"""The discriminant on all of many rows, at about the cost of landmarks.

Conjugate gradients on a packed Gram matrix reach the precision of float32. A few landmarks hold the
kernel's large eigenvalues, so with them as a preconditioner that usually takes under ten steps.
"""

from collections.abc import Callable

import numpy as np

from domainshift._compute.algebra import multiply, rescale, solve_cholesky
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import require_memory
from domainshift._compute.packed_gram import PackedGram
from domainshift._compute.row_sums import weighted_scatter
from domainshift._compute.sampling import sample_rows
from domainshift._features.landmarks import USE_LANDMARKS, landmark_penalty
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.primitives.moments import Cell
from domainshift.representation._discriminant import Reduced, RowSpace, factorise, moment_system

PRECONDITIONER_RANK = 400


class PackedSpace(RowSpace):
    """As `KernelSpace`, for a kernel that decays. It is good for any number of `reduce` calls."""

    def __init__(
        self,
        kernel: Kernel,
        rows: Matrix,
        cells: list[Cell],
        codes: Integers,
        weights: Floats | None = None,
    ) -> None:
        # Beside the tiles: the preconditioner's features twice, and the vectors of the steps.
        n_rows = rows.shape[0]
        n_bytes = n_rows * (2 * n_rows + 8 * (2 * PRECONDITIONER_RANK + 10 * len(cells)))
        require_memory(n_bytes, f"A fit on all {n_rows:,} rows", USE_LANDMARKS)
        super().__init__(cells, codes, weights)
        self._gram = PackedGram(kernel, rows, USE_LANDMARKS)
        self._centre(self._product(self._averages * self._weights[:, None]), kernel.diagonal(rows))

        landmarks = sample_rows(rows, PRECONDITIONER_RANK).astype(np.float64, copy=False)
        features = kernel.matrix(rows, landmarks)
        self._features = rescale(features, multiply(self._shares[None], features))
        self._scatter = weighted_scatter(self._features, self._weights)
        self._penalty = landmark_penalty(kernel, landmarks)

    def _product(self, x: Floats) -> Floats:
        return self._gram.dot(x)

    def reduce(self, compactness: float) -> Reduced:
        scale = compactness / self.cells.counts.sum()
        accuracy = float(np.finfo(np.float32).eps) ** 0.75
        inverse = self._preconditioner(scale, compactness)
        solved = self._solve_by_steps(scale, self._averages.copy(), accuracy, precondition=inverse)
        return self._reduced(solved, compactness)

    def _preconditioner(self, scale: float, compactness: float) -> Callable[[Floats], Floats]:
        """The inverse of the system with the landmarks' kernel, by Woodbury's identity."""
        # Far more on the diagonal than rounding needs keeps that inverse symmetric.
        system = moment_system(self._penalty, scale * self._scatter, 1.0, epsilon=1e-11)
        factor, weights = factorise(system, compactness), self._weights[:, None]

        def apply(residual: Floats) -> Floats:
            along = solve_cholesky(factor, multiply(self._features.T, weights * residual))
            return weights * (residual - multiply(self._features, scale * along))

        return apply
