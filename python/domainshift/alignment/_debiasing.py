"""Giving back what the entropic map averages away.

Between Gaussians that map shrinks a direction of variance v by the factor a = √(1 + q²) - q, where
q = ε / 4v (Janati et al. 2020). A faint direction keeps little but the noise of the averaged rows,
so there a row takes its own coordinate instead.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from domainshift._compute.algebra import affine, multiply, rescale
from domainshift._compute.lanczos import leading_eigenvectors
from domainshift._compute.row_sums import hessian_product, weighted_sums
from domainshift._compute.sampling import row_keys
from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.alignment._components import axes_of_few_rows

# Any further direction has under 1/32 of the variance, and is treated as their mean.
_N_DIRECTIONS, _BLOCK, _TOLERANCE = 32, 4, 1e-6


class Debiasing(NamedTuple):
    """Along each direction, a weighted sum of a row's image and of the row itself."""

    own_mean: Floats
    image_mean: Floats
    directions: Floats
    # One for each direction, and a last one for all others.
    own_weights: Floats
    image_weights: Floats

    def __call__(self, rows: Matrix, images: Floats) -> Floats:
        moved = self._weighted(rescale(images, self.image_mean), self.image_weights)
        moved += self._weighted(rescale(rows, self.own_mean), self.own_weights)
        moved += self.image_mean.astype(moved.dtype)
        return moved

    def _weighted(self, rows: Floats, weights: Floats) -> Floats:
        along = multiply(rows, self.directions.T * (weights[:-1] - weights[-1]))
        rows *= float(weights[-1])
        rows += multiply(along, self.directions)
        return rows


@dataclass(frozen=True, eq=False)
class Masses:
    """One side's rows, each with its share of the mass."""

    rows: Matrix
    shares: Floats

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        return _moments(self.rows, self.shares)

    @cached_property
    def principal_parts(self) -> tuple[Floats, Floats]:
        mean, variances = self.moments
        return _principal_parts(self.rows, self.shares, mean, float(variances.sum()))


class _Shrinkage(NamedTuple):
    """What the entropic map does along the principal directions of the rows that it moves."""

    mean: Floats
    anchor_mean: Floats
    # The size of the anchors in units of the rows.
    scale: float
    directions: Floats
    # For each direction, and last for all others: the share of the variance, and the factor.
    parts: Floats
    factors: Floats


def fit_debiasing(own: Masses, anchors: Masses, epsilon: float, floor: float) -> Debiasing | None:
    """Lift each direction's factor to the floor, or return None if that changes nothing."""
    found = _shrinkage(own, anchors, epsilon) if floor > 0 else None
    if found is None or floor <= found.factors[: len(found.mean)].min():
        return None
    kept = np.minimum(found.factors / floor, 1)
    added = found.scale * floor * (1 - kept**2)
    return Debiasing(found.mean, found.anchor_mean, found.directions, added, kept)


def floor_for_classes(source: Masses, target: Masses, epsilon: float, labels: Integers) -> float:
    """The share of the variance that the map keeps, less the factor of what separates the classes.

    A classifier gains from averaging, and does not mind if all directions shrink alike.
    """
    if (found := _shrinkage(source, target, epsilon)) is None:
        return 0.0
    signal = _class_signal(source, labels, found.directions)
    return float(found.factors**2 @ found.parts - found.factors @ signal / (signal.sum() or 1))


def _shrinkage(own: Masses, anchors: Masses, epsilon: float) -> _Shrinkage | None:
    """Return None if no column varies on both sides."""
    (mean, variances), (anchor_mean, anchor_variances) = own.moments, anchors.moments
    if not (varies := (variances > 0) & (anchor_variances > 0)).any():
        return None
    # The median, so that a change in a few loud columns does not rescale the faint ones.
    scale = float(np.median(np.sqrt(anchor_variances[varies]) / np.sqrt(variances[varies])))
    (parts, directions), total = own.principal_parts, float(variances.sum())
    rest, n_others = max(1 - parts.sum(), 0), len(mean) - len(parts)
    sharpness = 4 * np.append(parts, rest / max(n_others, 1)) * (scale * total / epsilon)
    factors = sharpness / (1 + np.hypot(1, sharpness))
    return _Shrinkage(mean, anchor_mean, scale, directions, np.append(parts, rest), factors)


def _class_signal(source: Masses, labels: Integers, directions: Floats) -> Floats:
    """Each direction's share of variance between the classes beyond chance, then the rest's sum."""
    is_used = labels != UNLABELLED
    rows, shares = source.rows[is_used], source.shares[is_used] / source.shares[is_used].sum()
    members = shares[:, None] * (labels[is_used, None] == np.unique(labels[is_used]))
    mean, variances = _moments(rows, shares)
    sizes = members.sum(axis=0)
    gaps = weighted_sums(rows, members / sizes)[:-1].T - mean
    between = sizes @ (gaps @ directions.T) ** 2
    along = shares @ affine(rows, directions.T, centre=mean) ** 2
    between = np.append(between, np.sum(sizes @ gaps**2) - between.sum())
    along = np.append(along, variances.sum() - along.sum())
    # The added variance keeps rounding in an empty direction from passing for a signal.
    ratios = between / (along + _TOLERANCE * along.sum() + np.finfo(float).tiny)
    by_chance = (len(sizes) - 1) / len(np.unique(row_keys(rows)))
    counts = np.append(np.ones(len(directions)), len(mean) - len(directions))
    return counts * np.maximum(ratios - by_chance, 0)


def _moments(rows: Matrix, shares: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and variance. That of a constant column is exactly 0."""
    rows = rows.astype(np.float64, copy=False)
    powers = rows, rows.power(2) if sp.issparse(rows) else rows**2
    mean, squares = (weighted_sums(power, shares[:, None])[:-1, 0] for power in powers)
    variances = squares - mean**2
    return mean, np.where(variances > _TOLERANCE * squares, variances, 0)


def _principal_parts(
    rows: Matrix, shares: Floats, mean: Floats, total: float
) -> tuple[Floats, Floats]:
    """The leading directions' shares of the `total` variance, and those directions as rows."""
    if not sp.issparse(rows) and len(rows) < len(mean):
        weighted = (rows - mean) * np.sqrt(shares / total)[:, None]
        values, directions = axes_of_few_rows(weighted, _N_DIRECTIONS, _TOLERANCE)
        return np.maximum(values, 0), directions

    def product(vectors: Floats) -> Floats:
        sums = hessian_product(rows, vectors.T, -(vectors @ mean), shares[:, None], None)[1].T
        # With 1 added to each value, faint directions need not be found to their own precision.
        return (sums[:, :-1] - sums[:, -1:] * mean) / total + vectors

    values, directions = leading_eigenvectors(product, len(mean), _N_DIRECTIONS, _TOLERANCE, _BLOCK)
    return np.maximum(values - 1, 0), np.ascontiguousarray(directions)
