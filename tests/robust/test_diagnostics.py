import numpy as np
import pytest
from scipy.signal import lfilter

from domainshift.robust._diagnostics import effective_size, split_r_hat


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_effective_size_of_an_autoregression(memory, rng):
    draws = lfilter([1], [1, -memory], rng.normal(size=(8, 4000, 3)), axis=1)
    r_hats, sizes = split_r_hat(draws), effective_size(draws)
    np.testing.assert_allclose(sizes, 32_000 * (1 - memory) / (1 + memory), rtol=0.2)
    assert r_hats.max() < 1.02


def test_chains_that_disagree_drift_or_stand_still_are_flagged(rng):
    draws = rng.normal(size=(4, 200, 3))
    draws[0, :, 0] += 3
    draws[:, :, 1] += np.linspace(0, 6, 200)
    draws[:, :, 2] = 0.1
    assert split_r_hat(draws).min() > 1.3


def test_the_largest_of_a_thousand_r_hats_is_not_mostly_noise(rng):
    assert split_r_hat(rng.normal(size=(8, 50, 1000))).max() < 1.05
