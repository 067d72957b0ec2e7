"""Unconstrained least-squares importance fitting (Kanamori, Hido and Sugiyama 2009).

The ratio of densities is sum_j coef_j k(x, centre_j). With H the mean of k k' over the source and
h the mean of k over the target, coef = (H + ridge I)^-1 h, and the squared error is
coef' H coef / 2 - h' coef up to a constant. So fitting and validating need only moments.
Negative coefficients or else negative ratios are set to 0; the latter can only lower the error.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import cholesky, eigendecompose, multiply, solve_cholesky
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import require_memory
from domainshift._compute.progress import progress
from domainshift._features.landmarks import feature_blocks, feature_moments
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Floats, Integers, Mask, Matrix
from domainshift.weighting._centres import folds_with_centres, smoothest_adequate

CLIPS = ("coefficients", "ratio")
# From the smoothest fit to the roughest.
RIDGES = 10.0 ** np.arange(1, -3.5, -0.5)
# Where the source lies beyond the reach of the kernels, its mean ratio is no scale to divide by.
_LEAST_MEAN = 1e-2
# A ridge above this share of the trace outweighs any negative eigenvalue that rounding leaves.
_SAFE_RIDGE = 1e-4


class Grid(NamedTuple):
    """The settings to choose from."""

    gammas: Floats
    clips: Sequence[str]
    ridges: Floats


class Ratio(NamedTuple):
    """The fitted function."""

    gamma: float
    centres: Matrix
    coef: Floats

    def logs(self, X: Matrix) -> Floats:
        return as_logs(Kernel("rbf", self.gamma).dot(X, self.centres, self.coef)[:, 0])


class Sums(NamedTuple):
    """Sums of k k' and k over source rows and of k over target rows, and the numbers of rows."""

    products: Floats
    source_values: Floats
    n_source: int
    target_values: Floats
    n_target: int

    def coefficients(self, ridges: Floats, clips: Sequence[str]) -> Floats:
        """A column for each clip and ridge, scaled so that the source's ratios average 1."""
        solved = _solve(self.products / self.n_source, self.target_values / self.n_target, ridges)
        solved = np.hstack([solved if clip == "ratio" else solved.clip(0) for clip in clips])
        return solved / np.maximum(self.source_values @ solved / self.n_source, _LEAST_MEAN)

    def errors(self, coefficients: Floats) -> Floats:
        squares = (coefficients * (self.products @ coefficients)).sum(axis=0) / self.n_source
        return squares / 2 - self.target_values @ coefficients / self.n_target


def _solve(system: Floats, values: Floats, ridges: Floats) -> Floats:
    """A solution for each ridge. `system` is overwritten."""
    if len(ridges) == 1 and ridges[0] > _SAFE_RIDGE * system.trace():
        system.flat[:: len(system) + 1] += ridges[0]
        return solve_cholesky(cholesky(system), values[:, None])
    [(spectrum, vectors)] = eigendecompose([system])
    return vectors.T @ ((vectors @ values)[:, None] / np.add.outer(np.maximum(spectrum, 0), ridges))


def fit_ratios(
    X: Matrix, is_target: Mask, kernel: Kernel, centres: Matrix, ridge: float, clip: str
) -> tuple[Floats, Floats]:
    """A column of coefficients, and the ratio at each row."""
    width, positions = centres.shape[0], (np.flatnonzero(~is_target), np.flatnonzero(is_target))
    if len(feature_blocks(X.shape[0], width)) > 1:
        sums = _sums(X, *positions, partial(kernel.matrix, Y=centres), width)
        coef = sums.coefficients(np.array([ridge]), [clip])
        return coef, kernel.dot(X, centres, coef)[:, 0]
    # The kernel values fit in one block, so they are kept for both passes.
    values = kernel.matrix(X, centres)
    coef = _sums(values, *positions, lambda rows: rows, width).coefficients(
        np.array([ridge]), [clip]
    )
    return coef, multiply(values, coef)[:, 0]


def as_logs(ratios: Floats) -> Floats:
    """Take logarithms in float64, with negative ratios as next to 0."""
    return np.log(np.maximum(ratios, np.finfo(ratios.dtype).tiny, dtype=np.float64))


def _sums(
    X: Matrix, source: Integers, target: Integers, features: Callable[[Matrix], Floats], width: int
) -> Sums:
    """The sums over the rows of `X` at these positions, taken in blocks."""
    require_memory(80 * width**2, f"uLSIF with {width:,} centres", "Lower n_landmarks.")

    def blocks(rows: Integers) -> list[Integers]:
        return [rows[run] for run in feature_blocks(len(rows), max(width, X.shape[1]))]

    one_cell = np.broadcast_to(np.int64(0), X.shape[0])
    moments = feature_moments(X, features, [(None, None)], one_cell, blocks(source))
    products = moments.scatters[0] + len(source) * np.outer(moments.means[0], moments.means[0])
    values = sum(features(take_rows(X, rows)).sum(axis=0, dtype=float) for rows in blocks(target))
    return Sums(
        products, len(source) * moments.means[0], len(source), np.asarray(values), len(target)
    )


def cross_validate(X: Matrix, sides: Integers, centres: Matrix, grid: Grid, n_folds: int) -> Floats:
    """Each fold's held-out error at each point of the grid. `sides` is 1 for target rows."""
    folds, own_fold = folds_with_centres(X, sides, centres, n_folds)
    n_folds = folds.max() + 1
    parts = [
        [np.flatnonzero((folds == fold) & (sides == side)) for side in (0, 1)]
        for fold in range(n_folds)
    ]
    errors = np.zeros([n_folds, *map(len, grid)])
    width, to_centres = centres.shape[0], partial(Kernel("squared_distance").matrix, Y=centres)
    # Distances that fit in one block serve all bandwidths.
    is_kept = len(feature_blocks(X.shape[0] + width, width)) == 1
    rows, centre_rows = map(to_centres, (X, centres)) if is_kept else (X, centres)
    for position, gamma in enumerate(progress(grid.gammas, "uLSIF")):
        kernel = Kernel("rbf", gamma)
        features = kernel.from_distances if is_kept else partial(kernel.matrix, Y=centres)
        sums = [_sums(rows, source, target, features, width) for source, target in parts]
        at_centres = features(centre_rows).astype(np.float64, copy=False)
        total = Sums._make(map(sum, zip(*sums, strict=True)))
        for fold, held_out in enumerate(sums):
            rest = Sums._make(map(operator.sub, total, held_out))
            # A centre's kernel value with itself would reward ever narrower kernels.
            fair = held_out._replace(target_values=held_out.target_values - (own_fold == fold))
            coefficients = rest.coefficients(grid.ridges, grid.clips)
            # A peak among target rows where no source row happens to lie would cost nothing, so
            # one more source row is charged for, at the centre where it costs most.
            unseen = ((at_centres @ coefficients) ** 2).max(axis=0) / (2 * fair.n_source)
            found = fair.errors(coefficients) + unseen
            errors[fold, position] = found.reshape(len(grid.clips), -1)
    return errors


def choose(errors: Floats) -> tuple[int, int, int]:
    """The grid point for these errors: an adequate bandwidth, with its best clip and ridge."""
    by_gamma = errors.reshape(*errors.shape[:2], -1)
    best = by_gamma.mean(axis=0).round(9).argmin(axis=1)
    gamma = smoothest_adequate(by_gamma[:, np.arange(len(best)), best])
    clip, ridge = divmod(int(best[gamma]), errors.shape[3])
    return gamma, clip, ridge
