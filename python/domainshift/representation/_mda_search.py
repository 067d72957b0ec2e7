"""The search behind `MDAClassifier`: every setting on every fold, from shared factorisations."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import multiply
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import require_memory
from domainshift._compute.sampling import sample_rows
from domainshift._features.landmarks import (
    AUTO_LANDMARKS,
    USE_LANDMARKS,
    feature_blocks,
    feature_moments,
    landmark_penalty,
    require_feature_memory,
)
from domainshift._inputs.labels import factorize
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.primitives.moments import Cell, Moments
from domainshift.representation._discriminant import KernelSpace, MomentSpace, RowSpace
from domainshift.representation._many_cells import (
    KrylovKernelSpace,
    KrylovMomentSpace,
    KrylovSpace,
    has_many_cells,
    krylov_directions,
)
from domainshift.representation._packed_space import PackedSpace
from domainshift.representation._span import Span

Space = RowSpace | MomentSpace | KrylovSpace

# For `krylov_directions`: as far as rounding lets it go, and far enough to rank settings.
EXACT_TOLERANCE, SEARCH_TOLERANCE = 1e-13, 1e-3


class Training(NamedTuple):
    """Labelled rows, their cells (whose classes are codes) and folds, and the rows to score."""

    X: Matrix
    standardise: Callable[[Matrix], Matrix]
    cells: list[Cell]
    codes: Integers
    folds: Integers
    # Sorted by fold.
    scored: Integers
    weights: Floats | None

    @property
    def has_many_cells(self) -> bool:
        return has_many_cells(len(self.cells), len({label for _, label in self.cells}))

    def scored_by_fold(self) -> Iterator[tuple[int, Integers]]:
        for fold in np.unique(self.folds[self.scored]):
            yield fold, self.scored[self.folds[self.scored] == fold]


def is_exact_search_cheaper(folds: Integers, n_factors: int) -> bool:
    """Whether so many factorisations for each fold cost less on its rows than on landmarks."""
    sizes = np.unique(folds, return_counts=True)[1].astype(float)
    exact = n_factors * ((len(folds) - sizes) ** 3).sum() / 3
    # On landmarks, forming each system costs half as much again as factorising it.
    return exact <= AUTO_LANDMARKS**2 * (len(folds) + n_factors * len(sizes) * AUTO_LANDMARKS / 2)


class ExactSpaces:
    """All rows span the directions. One matrix of distances serves every bandwidth and fold."""

    def __init__(self, training: Training) -> None:
        X, is_krylov = training.X, training.has_many_cells
        X = X.astype(np.float64, copy=False) if is_krylov else X
        n_rows, n_solved = X.shape[0], 0 if is_krylov else len(training.cells)
        require_memory(
            n_rows * (3.3 * X.dtype.itemsize * n_rows + 32 * n_solved),
            f"The exact search on {n_rows:,} rows",
            USE_LANDMARKS,
        )
        self._training, self._space = training, KrylovKernelSpace if is_krylov else KernelSpace
        self.support = training.standardise(X)
        self._distances = Kernel("squared_distance").matrix(self.support)
        self._gram = np.empty_like(self._distances)

    def folds(self, kernel: Kernel) -> Iterator[tuple[Space, Floats]]:
        """For each fold, the space of the other rows, and the features of its scored rows."""
        training = self._training
        gram = kernel.from_distances(self._distances, self._gram)
        for fold, scored in training.scored_by_fold():
            rest = np.flatnonzero(training.folds != fold)
            present, codes = factorize(training.codes[rest])
            weights = None if training.weights is None else training.weights[rest]
            space = self._space(gram, [training.cells[k] for k in present], codes, rest, weights)
            yield space, take_rows(gram, scored).take(rest, axis=1)

    def whole(self, kernel: Kernel) -> Space:
        """The space of all rows, good for one `reduce`."""
        training, gram = self._training, kernel.from_distances(self._distances, self._gram)
        return self._space(gram, training.cells, training.codes, weights=training.weights)


class PackedSpaces:
    """All rows span the directions, for a refit. Only the latest kernel's space is held."""

    def __init__(self, training: Training) -> None:
        self._training, self.support = training, training.standardise(training.X)
        self._latest: dict[Kernel, PackedSpace] = {}

    def whole(self, kernel: Kernel) -> Space:
        if kernel not in self._latest:
            self._latest.clear()
            _, _, cells, codes, _, _, weights = self._training
            self._latest[kernel] = PackedSpace(kernel, self.support, cells, codes, weights)
        return self._latest[kernel]


class LandmarkSpaces:
    """Landmarks span the directions. One pass for each bandwidth gives the moments of all folds."""

    def __init__(self, training: Training, landmarks: Matrix) -> None:
        sizes = np.bincount(training.folds)
        require_feature_memory(sizes.max(), landmarks.shape[0], len(sizes[sizes > 0]) + 6)
        self._training = training
        self.support = training.standardise(landmarks).astype(np.float64, copy=False)  # as in MDA
        self._space = KrylovMomentSpace if training.has_many_cells else MomentSpace
        self._totals: dict[Kernel, Moments] = {}

    def _features(self, kernel: Kernel, rows: Matrix) -> Floats:
        return kernel.matrix(self._training.standardise(rows), self.support)

    def _moments_by_fold(self, kernel: Kernel) -> dict[int, Moments]:
        X, _, cells, codes, folds, _, weights = self._training
        width = max(self.support.shape) if isinstance(X, np.ndarray) else self.support.shape[0]
        features, parts = partial(self._features, kernel), {}
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            blocks = (rows[block] for block in feature_blocks(len(rows), width))
            parts[fold] = feature_moments(X, features, cells, codes, blocks, weights)
        return parts

    def folds(self, kernel: Kernel) -> Iterator[tuple[Space, Floats]]:
        """As `ExactSpaces.folds`."""
        parts, penalty = self._moments_by_fold(kernel), landmark_penalty(kernel, self.support)
        if not (scored := dict(self._training.scored_by_fold())):
            return
        for fold, rest in zip(parts, _all_but_each(list(parts.values())), strict=True):
            if kernel not in self._totals:
                self._totals[kernel] = rest + parts[fold]
            if fold in scored:
                features = self._features(kernel, self._training.X[scored[fold]])
                yield self._space(rest, penalty), features

    def whole(self, kernel: Kernel) -> Space:
        """The space of all rows, from the moments of any earlier call for this kernel."""
        if kernel not in self._totals:
            self._totals[kernel] = reduce(operator.add, self._moments_by_fold(kernel).values())
        return self._space(self._totals[kernel], landmark_penalty(kernel, self.support))


def _all_but_each(parts: list[Moments], *outside: Moments) -> Iterator[Moments]:
    """For each of two or more parts, the sum of the others and of any moments `outside`.

    Each half is added once for all parts of the other, since sums are large and run on one thread.
    """
    if len(parts) == 1:
        yield from outside
        return
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for half, other in ((first, second), (second, first)):
        yield from _all_but_each(half, reduce(operator.add, [*outside, *other]))


Spaces = ExactSpaces | PackedSpaces | LandmarkSpaces


def spaces_for_refit(training: Training, span: Span) -> Spaces:
    if isinstance(span, str):
        return PackedSpaces(training) if span == "packed" else ExactSpaces(training)
    as_one_fold = training._replace(folds=np.zeros_like(training.folds))
    return LandmarkSpaces(as_one_fold, sample_rows(training.X, span))


class Heads(NamedTuple):
    """For invariance r, the class scores are `features @ basis @ weights[r] + offsets[r]`."""

    basis: Floats
    weights: Floats
    offsets: Floats


def nearest_mean_heads(
    space: Space, per_row: float, ratios: Floats, n_classes: int, tol: float = EXACT_TOLERANCE
) -> Heads:
    """Score a class by minus half the squared distance to its mean in MDA's full projection.

    That needs no eigenproblem. `per_row` is the compactness for each row, and `ratios` invariance
    over compactness. Scores are centred over the classes and divided by the spread of their means,
    so that all folds and settings share a scale. A class that the space lacks scores zero.
    """
    cells = space.cells
    compactness = per_row * cells.counts.sum()
    centre = cells.class_means.mean(axis=0)
    contrasts, invariances = cells.class_means - centre, compactness * ratios
    if isinstance(space, KrylovSpace):
        basis, means, weights = krylov_directions(space, compactness, invariances, contrasts, tol)
    else:
        reduced = space.reduce(compactness)
        basis, means = reduced.basis, reduced.cell_means
        weights = reduced.weights(invariances, contrasts)
    norms = np.einsum("jg,rgj->rj", contrasts @ means, weights)
    origin = space.feature_mean @ basis + centre @ means
    offsets = -origin @ weights - norms / 2

    n_present = len(cells.classes)
    spread = norms.sum(axis=1) / (n_present - 1)
    scale = 1 / np.where(spread > 1e-14, spread, np.inf)
    place = (np.eye(n_present) - 1 / n_present) @ np.eye(n_classes)[cells.classes]
    return Heads(basis, scale[:, None, None] * weights @ place, scale[:, None] * offsets @ place)


def held_out_scores(
    folds: Iterator[tuple[Space, Floats]],
    compactness_per_row: Sequence[float],
    ratios: Floats,
    n_classes: int,
    tol: float,
) -> Iterator[Floats]:
    """For each compactness, the (ratios, scored rows, classes) scores from the other folds."""
    fitted: list[list[Heads]] = [[] for _ in compactness_per_row]
    for space, features in folds:
        for heads, per_row in zip(fitted, compactness_per_row, strict=True):
            head = nearest_mean_heads(space, per_row, ratios, n_classes, tol)
            heads.append(head._replace(basis=multiply(features, head.basis)))
    for heads in fitted:
        parts = [projected @ weights + offsets[:, None] for projected, weights, offsets in heads]
        yield np.concatenate([np.empty((len(ratios), 0, n_classes)), *parts], axis=1)


def held_out_loss(scores: Floats, labels: Integers, folds: Integers, weights: Floats) -> Floats:
    """1 - r|r|, for the cosine r between the scores and the centred one-hot labels.

    For r > 0 that is the relative squared error at the best scale. Folds count equally, and then
    classes, so that a setting gains nothing from fitting the class mix.
    """
    weights = weights / np.bincount(folds, weights)[folds]
    weights /= np.bincount(labels, weights)[labels]
    weights /= weights.sum() or 1
    power = np.einsum("rnc,rnc->rn", scores, scores) @ weights * (1 - 1 / scores.shape[-1])
    cosine = scores[:, np.arange(len(labels)), labels] @ weights / np.sqrt(power + 1e-300)
    return 1 - cosine * np.abs(cosine)
