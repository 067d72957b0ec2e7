"""Principal components, plain or penalised for the gaps between means that they show."""

from typing import NamedTuple, Self

import numpy as np

from domainshift._inputs.parameters import check_count
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.primitives.algebra import multiply
from domainshift.primitives.lanczos import leading_eigenvectors
from domainshift.primitives.moments import Moments, cell_moments

DEFAULT_COMPONENTS = 30
# For wider rows, the few hundred products that the components take cost less than the matrix.
_WIDEST_FORMED = 2000
# Narrow blocks need the fewest products in all, and wide ones the fewest passes over memory.
_NARROW_BLOCK, _WIDE_BLOCK, _CACHED_VALUES = 4, 16, 1 << 20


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
        is_large = isinstance(stored, np.ndarray) and stored.size > _CACHED_VALUES
        return _WIDE_BLOCK if is_large else _NARROW_BLOCK

    def scores(self, vectors: Floats) -> Floats:
        """`vectors @ centred rows.T`."""
        is_dense, cast = isinstance(self.rows, np.ndarray), vectors.astype(self.rows.dtype)
        scores = multiply(cast, self.rows.T) if is_dense else cast @ self.rows.T
        return scores - scores.mean(axis=1, keepdims=True)

    def product(self, vectors: Floats) -> Floats:
        """`vectors @ covariance`."""
        if self.matrix is not None:
            return multiply(vectors, self.matrix)
        scores, is_dense = self.scores(vectors), isinstance(self.rows, np.ndarray)
        sums = multiply(scores, self.rows) if is_dense else scores @ self.rows
        # What rounding left of the scores' sum, which a large mean would magnify.
        return (sums - np.outer(scores.sum(axis=1, dtype=float), self.mean)) / scores.shape[1]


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
    order = np.arange(width) if covariance.order is None else covariance.order
    back = np.argsort(order)
    if gaps is None:
        axes, shrinkage = np.empty((0, width)), np.empty(0)
    else:
        _, lengths, axes = np.linalg.svd(gaps, full_matrices=False)
        shrinkage = 1 - 1 / np.hypot(1, lengths)

    def shrink(vectors: Floats) -> Floats:
        """Multiply by (I + gaps' gaps) ** -1/2."""
        return vectors - (vectors @ axes.T * shrinkage) @ axes if len(axes) else vectors

    values, vectors = leading_eigenvectors(
        lambda rows: shrink(covariance.product(shrink(rows[:, back])))[:, order],
        width,
        min(count, width),
        1e-5 if covariance.is_single else 1e-8,
        covariance.block,
    )
    vectors = shrink(vectors[:, back])
    if covariance.is_single and covariance.matrix is None:
        # Products round relative to the largest value; a direction's own scores do not.
        values = covariance.scores(vectors).var(axis=1, dtype=np.float64)
    # Rounding in float32 is relative to the features that a direction is made of.
    rounding = 1e-6 * covariance.is_single * (vectors**2 @ covariance.variances)
    kept = values > np.maximum(rounding, 1e-13 * max(values[0], 0))
    kept &= covariance.variances.any()
    return values[kept], vectors[kept] * _signs(vectors[kept][:, order])[:, None]


def _signs(vectors: Floats) -> Floats:
    """The sign of the first of each row's large entries."""
    size = np.abs(vectors)
    first = np.argmax(size > 0.9 * size.max(axis=1, keepdims=True), axis=1)
    return np.sign(vectors[np.arange(len(vectors)), first])
