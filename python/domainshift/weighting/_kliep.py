"""The Kullback-Leibler importance estimation procedure (Sugiyama et al. 2008).

The ratio is sum_j coef_j k(x, centre_j) with no negative coefficient. It averages 1 over the source
and has the largest mean logarithm over the target. Once each kernel is divided by its mean over the
source, that is the fit of a mixture's shares, which EM does without a step size. Sums are taken
relative to their largest term, so that rows far from every centre do not underflow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domainshift._compute.algebra import multiply
from domainshift._compute.batches import BATCH_VALUES, CACHED_VALUES, row_batches
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import allocate
from domainshift._compute.mixture_shares import share_factors
from domainshift._compute.progress import progress
from domainshift._compute.sampling import sample_rows
from domainshift._inputs.rows import join_rows, take_rows
from domainshift._inputs.types import Floats, Matrix
from domainshift.weighting._centres import folds_with_centres

_DISTANCES = Kernel("squared_distance")
# The bandwidth is chosen on so many rows of each domain, by fits that stop within their noise.
_SEARCH_ROWS, _SEARCH_STEPS, _SEARCH_TOLERANCE = 5000, 200, 1e-2
# Smaller shares would become subnormal numbers, which are slow.
_LEAST_SHARE = 1e-15


class Ratio(NamedTuple):
    """The fitted function."""

    gamma: float
    centres: Matrix
    log_coef: Floats

    def logs(self, X: Matrix) -> Floats:
        parts = _distances(X, self.centres)
        return np.concatenate([_log_sums(part, self.gamma, self.log_coef) for part in parts])


def fit_ratio(
    source: Matrix, target: Matrix, centres: Matrix, gamma: float, max_iter: int, tol: float
) -> tuple[Ratio, tuple[Floats, Floats], int, float]:
    """Return the ratio, its logarithms in each domain, the steps, and what more could gain."""
    shape = target.shape[0], centres.shape[0]
    values = allocate(shape, target.dtype, "KLIEP's kernel values", "Lower n_landmarks.")
    # The source's distances are needed before and after the fit, and kept if they are few.
    is_kept = source.shape[0] * centres.shape[0] <= BATCH_VALUES
    kept = list(_distances(source, centres)) if is_kept else None
    parts = [_log_column_sums(part, gamma) for part in kept or _distances(source, centres)]
    log_means = np.logaddexp.reduce(parts) - np.log(source.shape[0])
    largest = _to_relative_values(_DISTANCES.matrix(target, centres, out=values), gamma, -log_means)
    shares, n_iter, gap = _fit_shares(values, max_iter, tol)
    ratio = Ratio(gamma, centres, np.log(shares) - log_means)
    in_source = [
        _log_sums(part, gamma, ratio.log_coef) for part in kept or _distances(source, centres)
    ]
    in_target = largest + np.log(multiply(values, shares[:, None])[:, 0], dtype=float)
    return ratio, (np.concatenate(in_source), in_target), n_iter, gap


def cross_validate(
    source: Matrix, target: Matrix, centres: Matrix, gammas: Floats, n_folds: int
) -> Floats:
    """Return the mean log-ratio of held-out target rows, for each fold and bandwidth."""
    source, target = sample_rows(source, _SEARCH_ROWS), sample_rows(target, _SEARCH_ROWS)
    X, sides = join_rows(source, target), np.repeat([0, 1], [source.shape[0], target.shape[0]])
    folds, own_fold = folds_with_centres(X, sides, centres, n_folds)
    shape = X.shape[0], centres.shape[0]
    distances = allocate(shape, X.dtype, "KLIEP's kernel values", "Lower n_landmarks.")
    _DISTANCES.matrix(X, centres, out=distances)
    scores = np.zeros((folds.max() + 1, len(gammas)))
    for fold in progress(range(len(scores)), "KLIEP"):
        # A held-out row's own kernel would reward ever narrower ones.
        kept = (own_fold != fold) | (own_fold == fold).all()
        (source_train, target_train), (source_test, target_test) = (
            [distances[part & (sides == side)].compress(kept, axis=1) for side in (0, 1)]
            for part in (folds != fold, folds == fold)
        )
        for position, gamma in enumerate(gammas):
            # Each kernel is taken to reach one more source row, or those that reach none would win.
            kernel, one_row = Kernel("rbf", gamma), 1 / len(source_train)
            train_means, test_means = (
                np.log(kernel.from_distances(part).mean(axis=0, dtype=float) + one_row)
                for part in (source_train, source_test)
            )
            _to_relative_values(values := target_train.copy(), gamma, -train_means)
            shares, _, _ = _fit_shares(values, _SEARCH_STEPS, _SEARCH_TOLERANCE)
            log_coef = np.log(shares) - train_means
            logs = _log_sums(target_test.copy(), gamma, log_coef)
            scores[fold, position] = logs.mean() - np.logaddexp.reduce(log_coef + test_means)
    return scores


def _fit_shares(values: Floats, max_iter: int, tol: float) -> tuple[Floats, int, float]:
    """Run EM on the target's relative values of the kernels."""
    shares = np.full(values.shape[1], 1 / values.shape[1])
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        factors = share_factors(values, shares)
        shares = np.maximum(shares * factors, _LEAST_SHARE)
        if (gap := float(factors.max()) - 1) < tol and tol > 0:
            break
    return shares / shares.sum(), n_iter, gap


def _log_column_sums(distances: Floats, gamma: float) -> Floats:
    """Return log sum_i exp(-gamma distances_ij)."""
    values = distances - (nearest := distances.min(axis=0))
    Kernel("rbf", gamma).from_distances(values, out=values)
    return np.log(values.sum(axis=0, dtype=float)) - gamma * nearest.astype(np.float64)


def _log_sums(distances: Floats, gamma: float, log_coef: Floats) -> Floats:
    """Return log sum_j coef_j exp(-gamma distances_ij), and overwrite the distances."""
    largest = _to_relative_values(distances, gamma, log_coef)
    return largest + np.log(multiply(distances, np.ones((distances.shape[1], 1)))[:, 0])


def _to_relative_values(distances: Floats, gamma: float, log_coef: Floats) -> Floats:
    """Overwrite distances with coef times kernel, over each row's largest. Return its logarithm."""
    top = log_coef.max()
    distances += ((top - log_coef) / gamma).astype(distances.dtype)
    nearest = distances.min(axis=1, keepdims=True)
    distances -= nearest
    Kernel("rbf", gamma).from_distances(distances, out=distances)
    return top - gamma * nearest[:, 0].astype(np.float64)


def _distances(X: Matrix, centres: Matrix) -> Iterator[Floats]:
    for rows in row_batches(X.shape[0], centres.shape[0], at_least=1024, values=CACHED_VALUES):
        yield _DISTANCES.matrix(take_rows(X, rows), centres)
