"""Putting the columns on a common footing: by their deviations, or by roots and unit rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift._models.subsamples import by_class
from domainshift.primitives.moments import group_means, means_and_variances, standardising_scales
from domainshift.self_training._centred import Centred, with_values
from domainshift.self_training._sample import Sample

_JUDGING_ROWS, _JUDGING_NEIGHBOURS = 600, 5
_HEAD_START = 0.05


class Units(NamedTuple):
    """`rooted` suits columns that share a unit, such as counts and pixels."""

    rooted: bool
    mean: Floats
    scale: Floats

    def standardise(self, X: Matrix) -> Centred:
        return Centred.of(X, self.mean, self.scale)

    def apply(self, X: Matrix) -> Matrix:
        """Rows in these units, up to an offset that is the same for all rows of one format."""
        return unit_roots(X) if self.rooted else self.standardise(X).base


def unit_roots(X: Matrix) -> Matrix:
    """Return signed square roots, in rows of unit length."""
    values = X.data if sp.issparse(X) else X
    roots = np.abs(values)
    np.copysign(np.sqrt(roots, out=roots), values, out=roots)
    return Centred.plain(with_values(X, roots) if sp.issparse(X) else roots).unit().base


def choose_units(sample: Sample, rooted: bool | None = None) -> Units:
    """Unless told, the units in which source rows more often have neighbours of their own class."""
    [mean], [variance] = means_and_variances(sample.X)
    scale = standardising_scales(variance)
    if rooted is not None:
        return Units(rooted, mean, scale)
    rows = by_class(sample.y, _JUDGING_ROWS)
    X, labels = sample.X[rows], sample.y[rows]

    def agreement(units: Units) -> float:
        base = units.apply(X)
        return neighbour_agreement(Centred.of(base, group_means(base)).unit(), labels)

    # Roots must win by more than chance, except on sparse counts, of which neighbours say little.
    like_counts = X.min() >= 0 and (X > 0).sum() < np.prod(X.shape) / 4
    error = np.sqrt(np.sum(1 / np.bincount(labels))) / (4 * sample.n_classes)
    standard, roots = Units(False, mean, scale), Units(True, mean, scale)
    lead = agreement(roots) - agreement(standard)
    return roots if lead > (-_HEAD_START if like_counts else error) else standard


def neighbour_agreement(rows: Centred, labels: Integers) -> float:
    """How often a row's nearest neighbours are of its class, averaged over the classes."""
    neighbours = rows.nearest(min(_JUDGING_NEIGHBOURS, len(labels) - 1))
    return mean_by_class((labels[neighbours] == labels[:, None]).mean(axis=1), labels)


def mean_by_class(values: Floats, labels: Integers) -> float:
    """The mean in which every class counts the same."""
    return float(np.mean(np.bincount(labels, values) / np.bincount(labels)))
