"""Kernel mean matching (Huang et al. 2007), with a ridge that draws the weights towards 1.

It minimises w' K w / 2 - kappa' w + n ridge |w - 1|² / 2, where K is the Gram matrix of the n
source rows and kappa is n times their mean kernel value with the target's. The weights lie between
0 and a bound, and their mean is within 1 - 1 / sqrt(n) of 1.
"""

import numpy as np

from domainshift._compute.algebra import multiply
from domainshift._compute.kernels import Kernel
from domainshift._compute.progress import progress
from domainshift._compute.sampling import sample_rows
from domainshift._features.landmarks import exact_gram
from domainshift._inputs.types import Floats, Matrix

# A larger Gram matrix is computed again, tile by tile, in each step.
STORED_BYTES = 1 << 29
_SAMPLE_ROWS = 1000
# Directions with more than this share of the kernel's variance are matched however few the rows.
_LARGEST_RIDGE = 1e-2


class KernelMeans:
    """The problem for two or more rows of each domain.

    `witness` is the target's kernel mean less the source's, at the source's rows and at a sample of
    the target's. Each row is left out of its own domain's mean.
    """

    def __init__(self, source: Matrix, target: Matrix, gamma: float) -> None:
        self._source, self._kernel = source, Kernel("rbf", gamma)
        n, m = self._sizes = source.shape[0], target.shape[0]
        is_stored = n * n * source.dtype.itemsize <= STORED_BYTES
        self._gram = exact_gram(self._kernel, source) if is_stored else None
        self._own_sums = self._times_gram(np.ones(n))
        self._kappa = self._sums(source, target) * n / m
        # The witness only sets the ridge and the overlap, which should cost less than the weights.
        sample = sample_rows(target, min(max(n, _SAMPLE_ROWS) // 4, _SAMPLE_ROWS))
        of_source = self._sums(sample, source) / n
        self.witness = (
            self._kappa / n - (self._own_sums - 1) / (n - 1),
            (self._sums(sample, target) - 1) / (m - 1) - of_source,
        )

    def noise_ridge(self) -> float:
        """Return the sampling noise over the ratio's variance, as if that were a Gaussian process.

        With the covariance `variance * k`, the squared MMD is on average `variance` times the mean
        square of the centred kernel. Below 1 / n, single rows would be matched.
        """
        n, m = self._sizes
        squared_mmd = self.witness[1].mean() - self.witness[0].mean()
        gram = self._kernel.up_to_a_constant().matrix(sample_rows(self._source, _SAMPLE_ROWS))
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        noise = (1 / n + 1 / m) * np.einsum("ij,ij->i", gram, gram).sum(dtype=float) / gram.size
        if noise >= _LARGEST_RIDGE * squared_mmd:
            return _LARGEST_RIDGE
        return min(max(float(noise / squared_mmd), 1 / n), _LARGEST_RIDGE)

    def match(
        self, ridge: float, bound: float, max_iter: int, tol: float
    ) -> tuple[Floats, int, float]:
        """Return the weights, the number of steps and their error, by accelerated gradient steps.

        Nearly all of K's largest eigenvalue belongs to the sum of the weights. That has a curvature
        of its own in each step, so the others can be far longer than 1 over that eigenvalue.
        """
        n = len(self._kappa)
        penalty, of_sum = n * ridge, 4 * self._own_sums.mean() / n
        weights: Floats = np.ones(n)
        gradient = self._own_sums - self._kappa
        ahead, gradient_ahead = weights, gradient
        curvature, n_since_restart, error = penalty + 1, 0, np.inf
        for n_iter in progress(range(1, max_iter + 1), "KMM"):  # noqa: B007
            while True:
                goal = ahead - gradient_ahead / curvature
                new = _project(goal, bound, ahead.sum(), of_sum / curvature)
                step = new - ahead
                change = self._times_gram(step) + penalty * step
                found, length = step @ change - of_sum * step.sum() ** 2, step @ step
                if found <= 1.001 * curvature * length:
                    break
                curvature = 1.25 * found / length
            # The projected gradient over the least curvature; without a ridge, that of one weight.
            error = np.sqrt(np.mean((curvature * step + of_sum * step.sum()) ** 2)) / (penalty or 1)
            n_since_restart = 0 if step @ (new - weights) < 0 else n_since_restart + 1
            momentum = n_since_restart / (n_since_restart + 3)
            new_gradient = gradient_ahead + change
            ahead = new + momentum * (new - weights)
            gradient_ahead = new_gradient + momentum * (new_gradient - gradient)
            weights, gradient = new, new_gradient
            if error < tol:
                break
        return weights, n_iter, float(error)

    def _times_gram(self, vector: Floats) -> Floats:
        if self._gram is None:
            return self._kernel.dot(self._source, self._source, vector[:, None])[:, 0].astype(float)
        return multiply(self._gram, vector[:, None])[:, 0].astype(float)

    def _sums(self, X: Matrix, Y: Matrix) -> Floats:
        return self._kernel.dot(X, Y, np.ones((Y.shape[0], 1)))[:, 0].astype(float)


def _project(goal: Floats, bound: float, total: float, stiffness: float) -> Floats:
    """Return the allowed weights with the least |w - goal|² + stiffness (sum w - total)²."""
    least = len(goal) ** 0.5
    most = 2 * len(goal) - least
    bound = min(bound, most)
    # The weights are `goal` less a shift, clipped. Their sum is linear between these shifts.
    shifts = np.concatenate([goal, goal - bound])
    shifts = shifts[order := np.argsort(-shifts)]
    n_free = np.where(order[:-1] < len(goal), 1, -1).cumsum()
    sums = np.concatenate([[0], np.cumsum(n_free * (shifts[:-1] - shifts[1:]))])
    best = np.interp(total, sums - shifts / stiffness, sums)
    return (goal - np.interp(min(max(best, least), most), sums, shifts)).clip(0, bound)
