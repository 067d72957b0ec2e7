"""Whether Markov chains agree, and how many independent draws they are worth."""

import numpy as np
from scipy.fft import irfft, rfft

from domainshift._inputs.rows import row_slices
from domainshift._inputs.types import Floats


def diagnose(draws: Floats) -> tuple[Floats, Floats]:
    """Split R-hat and effective sample size of each parameter, for (chain, draw, parameter)."""
    parts = [_diagnose(draws[..., part]) for part in row_slices(draws.shape[2], 1024)]
    r_hats, sizes = zip(*parts, strict=True)
    return np.concatenate(r_hats), np.concatenate(sizes)


def _diagnose(draws: Floats) -> tuple[Floats, Floats]:
    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]])
    means = halves.mean(axis=1, keepdims=True)
    power = (np.abs(rfft(halves - means, 2 * length, axis=1)) ** 2).mean(axis=0)
    covariances = irfft(power, axis=0)[:length] / length
    # The floor makes chains that never moved look as bad as they are.
    within = np.maximum(covariances[0] * length / (length - 1), 1e-200)
    total = np.maximum(covariances[0] + means[:, 0].var(axis=0, ddof=1), 1e-200)
    r_hat = np.where(np.ptp(halves, axis=1).any(axis=0), np.sqrt(total / within), np.inf)

    # Geyer's rule: sums of neighbouring correlations are positive and fall.
    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    pairs = correlations[0 : length - 1 : 2] + correlations[1::2]
    time = 2 * np.minimum.accumulate(pairs.clip(0), axis=0).sum(axis=0) - 1
    return r_hat, len(halves) * length / np.maximum(time, 1)
