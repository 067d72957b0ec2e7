"""The gain and offset that move each column of a domain onto what its class mix would give."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domainshift._compute import algebra
from domainshift._features.robust_columns import known_moments
from domainshift._inputs.types import Floats, Integers
from domainshift._models.subsamples import evenly

_N_STEPS = 10
_MOST_ROWS, _MOST_COLUMNS = 2000, 300
# Added to the classes' covariance, in units of each column's variance, for what no map removes.
_RIDGE = 0.1


class Spread(NamedTuple):
    """The known values of each column, for a domain, or with leading axes for several cells."""

    counts: Floats
    means: Floats
    variances: Floats

    @classmethod
    def of_classes(cls, X: Floats, classes: Integers, n_classes: int) -> "Spread":
        absent = np.zeros((3, X.shape[1]))
        parts = (X[classes == code] for code in range(n_classes))
        return cls(*np.stack([known_moments(part) if len(part) else absent for part in parts], 1))

    def mixed(self, shares: Floats | None = None, axis: int = 0) -> "Spread":
        """Pool the cells along an axis, in their own proportions or in `shares`."""
        weights = self.counts if shares is None else shares * (self.counts > 0)
        weights = weights / np.maximum(weights.sum(axis, keepdims=True), 1e-300)
        means = np.sum(weights * self.means, axis, keepdims=True)
        variances = np.sum(weights * (self.variances + (self.means - means) ** 2), axis)
        return Spread(self.counts.sum(axis), means.squeeze(axis), variances)

    def mapped(self, gains: Floats, offsets: Floats) -> "Spread":
        return Spread(self.counts, gains * self.means + offsets, gains**2 * self.variances)


def column_map(own: Spread, goal: Spread, gain_share: float) -> tuple[Floats, Floats]:
    """Return gains and offsets. Each is shrunk as far as sampling alone could explain it."""
    n_known = np.maximum(own.counts, 1)
    varies = (own.variances > 0) & (goal.variances > 0)
    ratios = np.divide(goal.variances, own.variances, np.ones_like(own.means), where=varies)
    gains = np.exp(gain_share * _shrunk(np.log(ratios) / 2, 1 / n_known))
    gaps = np.where((own.counts > 0) & (goal.counts > 0), goal.means - own.means, 0)
    return gains, own.means * (1 - gains) + _shrunk(gaps, goal.variances / n_known)


def _shrunk(estimates: Floats, variances: Floats) -> Floats:
    return estimates**3 / np.maximum(estimates**2 + variances, 1e-300)


def source_maps(cells: Spread, gain_share: float) -> tuple[Floats, Floats, Spread]:
    """Return each source's gains and offsets, and the classes of all sources once they are mapped.

    `cells` has the axes domain, class and column.
    """
    domains, mapped = cells.mixed(axis=1), cells
    for _ in range(_N_STEPS):
        classes = mapped.mixed()
        within = np.sum(cells.counts * mapped.variances, axis=0) / np.maximum(classes.counts, 1)
        expected = Spread(*(part[None] for part in classes._replace(variances=within)))
        gains, offsets = column_map(domains, expected.mixed(cells.counts, axis=1), gain_share)
        mapped = cells.mapped(gains[:, None], offsets[:, None])
    return gains, offsets, mapped.mixed()


def likely_mix(source: Floats, y: Integers, classes: Spread, target: Floats) -> Floats:
    """Return the class mix under which the mapped target looks most like the source's classes.

    Mapping and EM take turns. The classes are normal, with one covariance.
    """
    prior = np.bincount(y, minlength=len(classes.counts)) / len(y)
    used = np.flatnonzero(classes.mixed().variances > 0)
    if len(used) == 0:
        return prior
    used = used[evenly(len(used), _MOST_COLUMNS)]
    classes, rows = Spread(*(part[:, used] for part in classes)), evenly(len(y), _MOST_ROWS)
    pooled, target = classes.mixed(), target[evenly(len(target), _MOST_ROWS)][:, used]
    scales = pooled.variances**-0.5
    residuals = np.nan_to_num((source[rows][:, used] - classes.means[y[rows]]) * scales)
    covariance = algebra.outer_product(residuals.T) / len(rows) + _RIDGE * np.eye(len(used))
    means = (classes.means - pooled.means) * scales
    directions = algebra.solve_cholesky(algebra.cholesky(covariance), means.T)
    own, mix = Spread(*known_moments(target)), prior
    for _ in range(_N_STEPS):
        gains, offsets = column_map(own, classes.mixed(mix[:, None]), 1)
        scores = np.nan_to_num((gains * target + offsets - pooled.means) * scales) @ directions
        scores += np.log(mix + 1e-9) - np.sum(means * directions.T, axis=1) / 2
        mix = softmax(scores, axis=1).mean(axis=0)
    return mix
