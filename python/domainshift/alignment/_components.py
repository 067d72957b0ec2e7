"""Principal components, plain or penalised for the gaps between means that they show."""

from typing import NamedTuple, Self

import numpy as np

from domainshift._compute.algebra import affine, leading_signs, multiply, outer_product, rescale
from domainshift._compute.lanczos import leading_eigenvectors
from domainshift._compute.row_sums import hessian_product
from domainshift._inputs.parameters import check_count
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.primitives.moments import Moments, cell_moments

DEFAULT_COMPONENTS = 30
# As a share of the largest.
_NO_VARIANCE = 1e-13
# For wider rows, the few hundred products that the components take cost less than the matrix.
_WIDEST_FORMED = 2000
# Narrow blocks need the fewest products in all, and wide ones the fewest passes over memory.
_NARROW_BLOCK, _WIDE_BLOCK, _LARGEST_CACHED = 4, 16, 1 << 23


class Covariance(NamedTuple):
    """A covariance with the divisor n: as a `matrix`, or else through the `rows` that have it."""

    mean: Floats
    variances: Floats
    is_single: bool
    matrix: Floats | None = None
    rows: Matrix = None
    # The order of the features that sets the signs, and where iterations start.
    order: Integers | None = None

    @classmethod
    def of_moments(cls, moments: Moments) -> Self:
        overall = moments.overall()
        matrix = overall.scatters[0] / moments.count
        return cls(overall.means[0], matrix.diagonal(), moments.single_precision, matrix)

    @classmethod
    def of_rows(cls, rows: Matrix) -> Self:
        n_rows, width = rows.shape
        if width < min(n_rows, _WIDEST_FORMED):
            return cls.of_moments(cell_moments(rows))
        moments = cell_moments(rows, detail="diagonal")
        variances = moments.scatters[0] / n_rows
        return cls(moments.means[0], variances, moments.single_precision, rows=rows)

    @property
    def block(self) -> int:
        """How many vectors to multiply at a time."""
        stored = self.rows if self.matrix is None else self.matrix
        is_large = isinstance(stored, np.ndarray) and stored.size > _LARGEST_CACHED
        return _WIDE_BLOCK if is_large else _NARROW_BLOCK

    def product(self, vectors: Floats) -> Floats:
        """`vectors @ covariance`."""
        if self.matrix is not None:
            return multiply(self.matrix, vectors.T).T
        share = np.full((self.rows.shape[0], 1), 1 / self.rows.shape[0])
        sums = hessian_product(self.rows, vectors.T, -(vectors @ self.mean), share, None)[1].T
        # What rounding left of the scores' sum, which a large mean would magnify.
        return sums[:, :-1] - sums[:, -1:] * self.mean


def check_components(n_components: int | None) -> int:
    if n_components is None:
        return DEFAULT_COMPONENTS
    return check_count("n_components", n_components, otherwise="None")


def principal_components(
    covariance: Covariance, count: int, gaps: Floats | None = None
) -> tuple[Floats, Floats]:
    """The leading solutions of `covariance w = value (I + gaps' gaps) w`, as values and rows.

    Each has w' (I + gaps' gaps) w = 1, so its value is the variance along it. Directions without
    variance are left out.
    """
    width = len(covariance.mean)
    order = slice(None) if covariance.order is None else covariance.order
    back = order if isinstance(order, slice) else np.argsort(order)
    if gaps is None:
        axes, shrinkage = np.empty((0, width)), np.empty(0)
    else:
        _, lengths, axes = np.linalg.svd(gaps, full_matrices=False)
        shrinkage = 1 - 1 / np.hypot(1, lengths)

    def shrink(vectors: Floats) -> Floats:
        """Multiply by (I + gaps' gaps) ** -1/2."""
        return vectors - (vectors @ axes.T * shrinkage) @ axes if len(axes) else vectors

    tolerance = 1e-5 if covariance.is_single else 1e-8
    if gaps is None and _is_wide(covariance.rows):
        centred = rescale(covariance.rows.astype(np.float64, copy=False), covariance.mean)
        values, vectors = axes_of_few_rows(centred, count, tolerance)
        values = values / len(centred)
    else:
        values, vectors = leading_eigenvectors(
            lambda rows: shrink(covariance.product(shrink(rows[:, back])))[:, order],
            width,
            count,
            tolerance,
            covariance.block,
        )
        vectors = shrink(vectors[:, back])
    if covariance.is_single and covariance.matrix is None:
        # Products round relative to the largest value; a direction's own scores do not.
        values = affine(covariance.rows, vectors.T, centre=covariance.mean).var(
            axis=0, dtype=np.float64
        )
    # Rounding in float32 is relative to the features that a direction is made of.
    rounding = 1e-6 * covariance.is_single * (vectors**2 @ covariance.variances)
    kept = values > np.maximum(rounding, _NO_VARIANCE * max(values[0], 0))
    kept &= covariance.variances.any()
    return values[kept], vectors[kept] * leading_signs(vectors[kept][:, order], 0.9)[:, None]


def _is_wide(rows: Matrix) -> bool:
    """Whether the rows are so wide that their Gram matrix is far smaller than they are."""
    return isinstance(rows, np.ndarray) and len(rows) < min(rows.shape[1] / 2, _WIDEST_FORMED)


def axes_of_few_rows(rows: Floats, count: int, tolerance: float) -> tuple[Floats, Floats]:
    """The leading eigenvalues and vectors of `rows.T @ rows`. One without variance is all zeros.

    The rows' Gram matrix has the same eigenvalues, and its eigenvectors combine the rows.
    """
    gram = outer_product(rows)
    values, combinations = leading_eigenvectors(
        lambda block: multiply(gram, block.T).T, len(rows), count, tolerance, _NARROW_BLOCK
    )
    vectors, varies = multiply(combinations, rows), values > _NO_VARIANCE * values[0]
    vectors /= np.where(varies, np.linalg.norm(vectors, axis=1), np.inf)[:, None]
    return values, vectors
