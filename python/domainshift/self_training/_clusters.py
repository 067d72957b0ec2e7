"""Discriminant projections of two views, which share labels smoothed over the target's graph."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from domainshift._compute.algebra import affine, cholesky, multiply, outer_product, solve_cholesky
from domainshift._compute.progress import progress
from domainshift._features.row_groups import GROUP_SIZE, N_OFFERED, group_averages
from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Integers
from domainshift.self_training._centred import Centred, inverse_root, unit_rows
from domainshift.self_training._pseudo_labels import balance, one_hot, reweight, surest
from domainshift.self_training._sample import Sample
from domainshift.self_training._views import Views

SMOOTHING, TEMPERATURE = 0.7, 0.2
_SMOOTHING_STEPS, _FEWEST_ROWS_FOR_A_GRAPH = 10, 50
# A labelled target row counts as this many others.
TARGET_LABEL_WEIGHT = 4


class ClassSums(NamedTuple):
    """What a discriminant needs of labelled rows, which are centred already."""

    counts: Floats
    sums: Floats
    products: Floats

    @classmethod
    def of(cls, X: Floats, labels: Integers, n_classes: int) -> "ClassSums":
        labelled = labels != UNLABELLED
        X, members = X[labelled], one_hot(labels[labelled], n_classes)
        if len(X) == 0:
            width = X.shape[1]
            return cls(np.zeros(n_classes), np.zeros((n_classes, width)), np.zeros((width, width)))
        products = outer_product(X.T).astype(np.float64)
        return cls(members.sum(axis=0), multiply(X.T, members).T.astype(np.float64), products)

    def plus(self, other: "ClassSums", weight: float = 1.0) -> "ClassSums":
        return ClassSums(
            *(mine + weight * theirs for mine, theirs in zip(self, other, strict=True))
        )


class Discriminant(NamedTuple):
    """Regularised linear discriminant analysis, scored by the cosine to each class mean."""

    centre: Floats
    projection: Floats
    prototypes: Floats

    @classmethod
    def of(cls, sums: ClassSums) -> "Discriminant":
        means = sums.sums / np.maximum(sums.counts, 1)[:, None]
        within = (sums.products - sums.sums.T @ means) / sums.counts.sum()
        width, rounding = len(within), 1e-5 * np.trace(sums.products) / sums.counts.sum()
        within.flat[:: width + 1] += max(np.trace(within) / width, rounding) + 1e-8
        centre = means.mean(axis=0)
        directions = solve_cholesky(cholesky(within), (means - centre).T)
        projection = directions @ inverse_root((means - centre) @ directions, 1e-6)
        return cls(centre, projection, unit_rows((means - centre) @ projection))

    def __call__(self, X: Floats) -> Floats:
        # With few classes a bare cosine would be little more than a sign.
        floor = 100 / self.projection.shape[1] ** 2
        projected = affine(X, self.projection, centre=self.centre).astype(np.float64)
        return multiply(unit_rows(projected, floor), self.prototypes.T)


def class_sums(views: Views, labels: Integers, n_classes: int) -> list[ClassSums]:
    return [ClassSums.of(view, labels, n_classes) for view in (views.linear, views.kernel)]


def vote(discriminants: list[Discriminant], views: Views) -> Floats:
    linear, kernel = discriminants
    return softmax((linear(views.linear) + kernel(views.kernel)) / (2 * TEMPERATURE), axis=1)


class ClusterModel(NamedTuple):
    """The last round's discriminants, and centres of target rows with smoothed probabilities."""

    discriminants: list[Discriminant]
    weights: Floats
    n_neighbours: int
    rows: Centred | None
    smoothed: Floats | None

    def probabilities(self, views: Views) -> Floats:
        """For rows of the target."""
        own = reweight(vote(self.discriminants, views), self.weights)
        if self.rows is None or self.smoothed is None:
            return own
        around = self.smoothed[views.metric.nearest(self.n_neighbours + 1, self.rows)].mean(axis=1)
        return (1 - SMOOTHING) * own + SMOOTHING * around


def fit_clusters(
    sample: Sample,
    views: Views,
    mix: Floats,
    n_rounds: int,
    n_neighbours: int,
) -> ClusterModel:
    n_classes, known, target = (
        sample.n_classes,
        sample.labels[sample.target],
        views.take(sample.target),
    )
    n_neighbours = min(n_neighbours, len(known) // (3 * n_classes))
    n_neighbours *= len(known) >= _FEWEST_ROWS_FOR_A_GRAPH
    nearest = np.empty((len(known), 0), np.int64)
    if n_neighbours:
        nearest = target.metric.nearest(max(n_neighbours, N_OFFERED))
    spread = _smoother(nearest[:, :n_neighbours], one_hot(known, n_classes))
    fixed = [
        source.plus(labelled, TARGET_LABEL_WEIGHT)
        for source, labelled in zip(
            class_sums(views.take(sample.source), sample.y, n_classes),
            class_sums(target, known, n_classes),
            strict=True,
        )
    ]
    smoothed: Floats = np.empty((0, n_classes))
    for done in progress(range(n_rounds + 1), "Labelling the target"):
        current = fixed
        if done:
            guessed = surest(smoothed, done / n_rounds, known)
            guessed[known != UNLABELLED] = UNLABELLED  # counted in `fixed` already
            current = list(map(ClassSums.plus, fixed, class_sums(target, guessed, n_classes)))
        discriminants = [Discriminant.of(sums) for sums in current]
        probabilities = vote(discriminants, target)
        weights = balance(probabilities, mix)
        smoothed = spread(reweight(probabilities, weights))
    if not n_neighbours:
        return ClusterModel(discriminants, weights, 0, None, None)
    near = np.column_stack([np.arange(len(known)), nearest])[target.metric.outermost_first()]
    averages = group_averages(near, len(known))
    # A centre stands for several rows, so fewer of them make the same neighbourhood.
    n_centres = min(math.ceil((n_neighbours + 1) / GROUP_SIZE), averages.shape[0])
    centres = target.metric.averaged(averages)
    return ClusterModel(discriminants, weights, n_centres - 1, centres, averages @ smoothed)


def _smoother(nearest: Integers, known: Floats) -> Callable[[Floats], Floats]:
    """Spreads probabilities over the symmetrised neighbour graph; `known` rows hold still."""
    if (n_neighbours := nearest.shape[1]) == 0:
        return lambda probabilities: probabilities
    n_rows, free = len(known), 1 - known.sum(axis=1, keepdims=True)
    starts = np.arange(n_rows + 1) * n_neighbours
    links = sp.csr_array((np.ones(starts[-1]), nearest.ravel(), starts), (n_rows, n_rows))
    links = links + links.T
    walk = sp.diags_array(SMOOTHING * free[:, 0] / links.sum(axis=1)) @ links

    def spread(probabilities: Floats) -> Floats:
        current = known + free * probabilities
        anchor = known + (1 - SMOOTHING) * free * probabilities
        for _ in range(_SMOOTHING_STEPS):
            current = walk @ current + anchor
        return current

    return spread
