"""The cost of transport, as products of centred rows plus a number for each row and each column.

Each side is centred on its own mean, so that the products keep their digits however far apart the
sides are, or however far from the origin. Further costs are further columns of the rows.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from domainshift._compute.algebra import rescale
from domainshift._compute.native import core, native
from domainshift._compute.row_sums import weighted_sums
from domainshift._inputs.types import Floats, Mask, Matrix


class Cloud(NamedTuple):
    """Rows less a centre, with masses that add up to 1."""

    rows: Matrix
    masses: Floats
    centre: Floats
    # Those of `rows`: their mean, which is 0 up to rounding if they are dense, and squared norms.
    mean: Floats
    norms: Floats

    @property
    def variance(self) -> float:
        return max(float(self.masses @ self.norms - self.mean @ self.mean), 0.0)


def make_cloud(X: Matrix, weights: Floats | None = None) -> Cloud:
    masses = np.ones(X.shape[0]) if weights is None else weights / weights.max()
    masses /= masses.sum()
    centre = _mean(X, masses)
    if sp.issparse(X):  # The mean of a column that is mostly 0 is small beside its spread.
        centre[2 * np.bincount(X.indices, minlength=X.shape[1]) <= X.shape[0]] = 0
    cloud = _about(centre, X, masses)
    precision = np.finfo(X.dtype)
    if cloud.variance > max(1e-3 * (cloud.mean @ cloud.mean), float(precision.tiny) ** 0.8):
        return cloud
    # Equal rows must become exactly 0, or the rounding of their mean would pass for a spread.
    heaviest = X[[masses.argmax()]]
    cloud = _about(np.ravel(heaviest.toarray() if sp.issparse(X) else heaviest), X, masses)
    if 0 < abs(cloud.rows).max() < (smallest := float(precision.tiny) ** 0.4):
        raise ValueError(f"The rows differ by under {smallest:.0e}, too little to square. Rescale.")
    return cloud


def _about(centre: Floats, X: Matrix, masses: Floats) -> Cloud:
    centre = centre.astype(X.dtype).astype(np.float64)
    rows = subtract_centre(X, centre)
    norms = row_norms(rows, squared=True).astype(np.float64, copy=False)
    return Cloud(rows, masses, centre, _mean(rows, masses), norms)


def subtract_centre(X: Matrix, centre: Floats) -> Matrix:
    """A copy of the rows less the centre, which is sparse if they are."""
    if not sp.issparse(X):
        return rescale(X, centre)
    ones = sp.csr_array(np.ones((X.shape[0], 1), X.dtype))
    return X - ones @ sp.csr_array(centre[None].astype(X.dtype))


def _mean(X: Matrix, masses: Floats) -> Floats:
    return weighted_sums(X, masses[:, None])[:-1, 0]


def _project(X: Matrix, direction: Floats) -> Floats:
    products = np.empty(X.shape[0])
    core.project(native(X), direction, products)
    return products


class Side(NamedTuple):
    """One side of a `Cost`. `rho` weighs the penalty on its marginal, and is infinite if exact."""

    rows: Matrix
    masses: Floats
    offsets: Floats
    rho: float = np.inf

    def take(self, kept: Mask) -> "Side":
        if kept.all():
            return self
        return Side(self.rows[kept], self.masses[kept], self.offsets[kept], self.rho)

    def terms(self, potentials: Floats, epsilon: float) -> Floats:
        """What each row adds to its products, in the softmax of a row of the other side."""
        with np.errstate(divide="ignore"):
            return -potentials - epsilon * np.log(self.masses)


class Cost(NamedTuple):
    """`x.offsets[i] + y.offsets[j] - 2 * x.rows[i] @ y.rows[j]`."""

    x: Side
    y: Side
    # The mean squared distance has two parts: the sides' variances, and that between their means.
    spread: float
    gap: float
    # A first guess at the potentials of `y`, less its offsets.
    guess: Floats

    @property
    def unit(self) -> float:
        """The mean squared distance, or 1 if all rows are equal."""
        return self.spread + self.gap or 1.0

    @property
    def capped_unit(self) -> float:
        """The same, with the gap as at most half of it, so that a shift cannot blur a plan."""
        return min(self.unit, 2 * self.spread) or self.unit

    def relaxed(self, x_rho: float, y_rho: float) -> Self:
        return self._replace(x=self.x._replace(rho=x_rho), y=self.y._replace(rho=y_rho))

    def plus(self, of_x: Floats, of_y: Floats) -> Self:
        """The cost plus `of_x @ of_y.T`."""
        x_rows, y_rows = join_columns(self.x.rows, of_x), join_columns(self.y.rows, -of_y / 2)
        return self._replace(x=self.x._replace(rows=x_rows), y=self.y._replace(rows=y_rows))


def squared_distances(x: Cloud, y: Cloud) -> Cost:
    shift = x.centre - y.centre
    gap = shift + (x.mean - y.mean)
    # The guess is exact, as epsilon falls, if `x` is a shifted and scaled copy of `y`.
    scale = np.sqrt(x.variance) / np.sqrt(y.variance) if y.variance else 0.0
    return Cost(
        Side(x.rows, x.masses, x.norms + _project(x.rows, 2 * shift) + shift @ shift),
        Side(y.rows, y.masses, y.norms - _project(y.rows, 2 * shift)),
        x.variance + y.variance,
        float(gap @ gap),
        _project(y.rows, 2 * (scale * y.mean - x.mean)) - scale * y.norms,
    )


def join_columns(X: Matrix, columns: Floats) -> Matrix:
    if sp.issparse(X):
        return sp.hstack([X, sp.csr_array(columns.astype(X.dtype))], format="csr")
    return np.hstack([X, columns], dtype=X.dtype)
