import numpy as np
import pytest
from scipy.stats import ortho_group

from domainshift._compute.chains import Chains
from domainshift.robust._runs import RunPlan, run_for, run_until_mixed


class Autoregression(Chains):
    """Standard normal coordinates, each of which keeps a share of its last value."""

    def __init__(self, memory, cost=1e7):
        super().__init__(np.zeros_like(memory), 8, np.random.default_rng(0))
        self.memory, self.cost = memory.ravel(), cost

    def _advance(self, schedule):
        _, slots, draws = schedule
        for slot in slots:
            noise = self.rng.normal(size=self.points.shape)
            self.points = self.memory * self.points + np.sqrt(1 - self.memory**2) * noise
            if slot >= 0:
                draws[slot] = self.points.ravel()
        return len(slots), len(slots) * self.cost


@pytest.fixture
def plan(rng):
    return RunPlan(8, None, 50, rng)


@pytest.mark.parametrize(("memory", "least", "most"), [(0, 160, 250), (0.98, 2000, 8000)])
def test_a_run_is_as_long_as_its_chains_need(memory, least, most, plan):
    found = run_until_mixed(Autoregression(np.full((1, 100), memory)), plan, None, 15, 1)
    assert least <= found.n_steps <= most
    assert found.r_hat < 1.1
    assert found.draws.var() == pytest.approx(1, abs=0.05)
    assert len(np.unique(found.draws)) == found.draws.size


def test_a_hopeless_run_ends_early(plan):
    chains = Autoregression(np.full((1, 100), 1 - 1e-9), cost=1e10)
    found = run_until_mixed(chains, plan, None, 15, 1)
    assert found.n_steps < 200
    assert found.r_hat > 1.5


def test_one_slow_axis_among_many_is_seen(plan):
    memory = np.append(0.9999, np.zeros(199))[None]
    axes = ortho_group.rvs(200, random_state=0)
    assert run_for(Autoregression(memory), plan, axes, 200).r_hat > 1.5


def test_the_free_mean_over_outputs_hides_nothing_and_has_its_prior(plan):
    found = run_for(Autoregression(np.full((4, 30), 1 - 1e-9)), plan, None, 200)
    assert found.r_hat > 1.5
    assert found.draws.mean(axis=2).var() == pytest.approx(1 / 4, rel=0.05)
