"""The Kullback-Leibler importance estimation procedure (Sugiyama et al. 2008).

The ratio is sum_j coef_j k(x, centre_j) with no negative coefficient. It averages 1 over the source
and has the largest mean logarithm over the target. Once each kernel is divided by its mean over the
source, that is the fit of a mixture's shares, which EM does without a step size. Sums are taken
relative to their largest term, so that rows far from every centre do not underflow.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from domainshift._compute.algebra import multiply
from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import allocate
from domainshift._compute.progress import progress
from domainshift._compute.row_sums import weighted_sums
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
        logs = np.empty(X.shape[0])
        for rows in _blocks(X, self.centres):
            distances = _DISTANCES.matrix(take_rows(X, rows), self.centres)
            logs[rows] = _log_sums(distances, self.gamma, self.log_coef)
        return logs


def fit_ratio(
    source: Matrix, target: Matrix, centres: Matrix, gamma: float, max_iter: int, tol: float
) -> tuple[Ratio, int, float]:
    """Return the ratio, the number of steps, and a bound on what further steps could gain."""
    shape = target.shape[0], centres.shape[0]
    distances = allocate(shape, target.dtype, "KLIEP's kernel values", "Lower n_landmarks.")
    parts = [
        _log_sums(_DISTANCES.matrix(centres, take_rows(source, rows)), gamma)
        for rows in _blocks(source, centres)
    ]
    log_means = logsumexp(parts, axis=0) - np.log(source.shape[0])
    _DISTANCES.matrix(target, centres, out=distances)
    log_coef, n_iter, gap = _fit_coefficients(distances, gamma, log_means, max_iter, tol)
    return Ratio(gamma, centres, log_coef), n_iter, gap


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
            [distances[np.ix_(part & (sides == side), kept)] for side in (0, 1)]
            for part in (folds != fold, folds == fold)
        )
        for position, gamma in enumerate(gammas):
            # Each kernel is taken to reach one more source row, or those that reach none would win.
            kernel, one_row = Kernel("rbf", gamma), 1 / len(source_train)
            train_means, test_means = (
                np.log(kernel.from_distances(part).mean(axis=0, dtype=float) + one_row)
                for part in (source_train, source_test)
            )
            log_coef, _, _ = _fit_coefficients(
                target_train.copy(), gamma, train_means, _SEARCH_STEPS, _SEARCH_TOLERANCE
            )
            logs = _log_sums(target_test.copy(), gamma, log_coef)
            scores[fold, position] = logs.mean() - logsumexp(log_coef + test_means)
    return scores


def _fit_coefficients(
    distances: Floats, gamma: float, log_means: Floats, max_iter: int, tol: float
) -> tuple[Floats, int, float]:
    """Run EM on the target's distances to the centres, which are overwritten."""
    _to_relative_values(distances, gamma, -log_means)
    values, shares = distances, np.full((len(log_means), 1), 1 / len(log_means))
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        factors = weighted_sums(values, 1 / multiply(values, shares))[:-1] / len(values)
        shares = np.maximum(shares * factors, _LEAST_SHARE)
        if (gap := float(factors.max()) - 1) < tol and tol > 0:
            break
    return np.log(shares[:, 0] / shares.sum()) - log_means, n_iter, gap


def _log_sums(distances: Floats, gamma: float, log_coef: Floats | None = None) -> Floats:
    """Return log sum_j coef_j exp(-gamma distances_ij), and overwrite the distances."""
    largest = _to_relative_values(distances, gamma, log_coef)
    return largest + np.log(multiply(distances, np.ones((distances.shape[1], 1)))[:, 0])


def _to_relative_values(distances: Floats, gamma: float, log_coef: Floats | None) -> Floats:
    """Overwrite distances with coef times kernel, over each row's largest. Return its logarithm."""
    top = 0.0 if log_coef is None else log_coef.max()
    if log_coef is not None:
        distances += ((top - log_coef) / gamma).astype(distances.dtype)
    nearest = distances.min(axis=1, keepdims=True)
    distances -= nearest
    Kernel("rbf", gamma).from_distances(distances, out=distances)
    return top - gamma * nearest[:, 0].astype(np.float64)


def _blocks(X: Matrix, centres: Matrix) -> list[slice]:
    return row_batches(X.shape[0], centres.shape[0], at_least=1024, values=CACHED_VALUES)
