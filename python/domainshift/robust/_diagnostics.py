"""Whether Markov chains agree, and how many independent draws they are worth."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import irfft, rfft

from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._inputs.types import Floats


def split_r_hat(draws: Floats) -> Floats:
    """The split R-hat of each parameter, for (chain, draw, parameter)."""
    return np.concatenate([_r_hat(halves) for halves in _halves(draws)])


def effective_size(draws: Floats) -> Floats:
    """The effective sample size of each parameter, for (chain, draw, parameter)."""
    return np.concatenate([_effective_size(halves) for halves in _halves(draws)])


def _halves(draws: Floats) -> Iterator[Floats]:
    length = draws.shape[1] // 2
    for part in row_batches(draws.shape[2], 2 * length * len(draws), values=CACHED_VALUES):
        yield np.concatenate([draws[:, :length, part], draws[:, -length:, part]])


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """Within the halves, and of all draws together."""
    length, spread = halves.shape[1], halves.var(axis=1).mean(axis=0)
    total = spread + halves.mean(axis=1).var(axis=0, ddof=1)
    # The floor makes chains that never moved look as bad as they are.
    return np.maximum(spread * length / (length - 1), 1e-200), np.maximum(total, 1e-200)


def _r_hat(halves: Floats) -> Floats:
    within, total = _variances(halves)
    return np.where(np.ptp(halves, axis=1).any(axis=0), np.sqrt(total / within), np.inf)


def _effective_size(halves: Floats) -> Floats:
    length, (within, total) = halves.shape[1], _variances(halves)
    deviations = halves - halves.mean(axis=1, keepdims=True)
    power = (np.abs(rfft(deviations, 2 * length, axis=1)) ** 2).mean(axis=0)
    covariances = irfft(power, axis=0)[:length] / length

    # Geyer's rule: sums of neighbouring correlations are positive and fall.
    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    pairs = correlations[0 : length - 1 : 2] + correlations[1::2]
    time = 2 * np.minimum.accumulate(pairs.clip(0), axis=0).sum(axis=0) - 1
    return len(halves) * length / np.maximum(time, 1)
