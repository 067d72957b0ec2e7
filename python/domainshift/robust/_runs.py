"""How long chains run, which of their draws are kept, and whether they have mixed."""

from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.algebra import multiply
from domainshift._compute.chains import Chains
from domainshift._compute.progress import progress
from domainshift._inputs.parameters import check_count, check_seed, is_option
from domainshift._inputs.types import Floats, Integers
from domainshift.robust._diagnostics import effective_size, split_r_hat
from domainshift.robust._problem import Problem

# With fewer draws, the largest R-hat of many parameters would mostly measure its own noise. From
# 400 independent ones it is about 1.035 for a thousand parameters.
_LEAST_DRAWS, _LEAST_DRAWS_A_CHAIN = 400, 50
_WANTED_R_HAT = 1.08
# An automatic run grows by this factor at a time, and discards at least this share of its steps.
_GROWTH, _BURN_IN = 1.2, 0.2
# The work of each chain. One core does that of eight in about 0.04, 5 and 300 seconds.
_LEAST_WORK, _TRIAL_WORK, _MOST_WORK = 2e8, 2.5e10, 1.5e12
_MOST_GROWTH = 200


class RunPlan(NamedTuple):
    """The checked settings of a run. Without `n_steps`, it goes on until the chains mix."""

    n_chains: int
    n_steps: int | None
    n_draws: int
    rng: np.random.Generator

    def require_memory(self, problem: Problem) -> None:
        """Require memory for the draws, and for the copies that diagnostics and models need."""
        n_diagnosed = min(_n_diagnosed(self), (self.n_steps or 2 * _n_diagnosed(self)) // 2)
        remedy = "Lower n_draws, or use fewer features."
        problem.require_copies(4.0 * self.n_chains * n_diagnosed, "Sampling", remedy)


class Posterior(NamedTuple):
    """Draws of shape (chain, draw, ...), and the diagnostics of the run that gave them."""

    draws: Floats
    r_hat: float
    effective_draws: float
    acceptance: float
    n_steps: int


def check_run_plan(estimator: Any) -> RunPlan:
    n_steps = None
    if not is_option(estimator.n_steps, "auto"):
        n_steps = check_count("n_steps", estimator.n_steps, at_least=8, otherwise="'auto'")
    return RunPlan(
        check_count("n_chains", estimator.n_chains),
        n_steps,
        check_count("n_draws", estimator.n_draws, at_least=4),
        check_seed(estimator.random_state),
    )


def run_for(chains: Chains, plan: RunPlan, axes: Floats | None, n_steps: int) -> Posterior:
    """Tune for half of the steps, and draw from the rest.

    `axes` has a row of parameters for each of the chains' coordinates, unless they are the same.
    """
    burn_in = n_steps // 2
    run = _Run(chains, axes, min(_n_diagnosed(plan), burn_in), burn_in)
    run.extend(n_steps)
    return run.posterior(plan)


def run_until_mixed(
    chains: Chains, plan: RunPlan, axes: Floats | None, burn_in: int, spacing: int
) -> Posterior:
    """Tune for `burn_in` steps, then draw `spacing` or more steps apart until that is enough."""
    run = _Run(chains, axes, _n_diagnosed(plan), burn_in)
    run.extend(burn_in + run.n_diagnosed * spacing)
    longest = _MOST_GROWTH * chains.n_steps
    while chains.n_steps < longest and not _is_enough(chains, run.r_hat):
        run.extend(int(_GROWTH * chains.n_steps))
    return run.posterior(plan)


def _n_diagnosed(plan: RunPlan) -> int:
    return max(plan.n_draws, _LEAST_DRAWS_A_CHAIN, _LEAST_DRAWS // plan.n_chains)


def _is_enough(chains: Chains, r_hat: float) -> bool:
    """Whether the chains agree, or are in no way to do so at a bearable cost."""
    work = chains.work / len(chains.points)
    if r_hat <= _WANTED_R_HAT:
        return work >= _LEAST_WORK
    # The variance between chains, relative to that within them, falls as one over their length.
    needed = work * (r_hat**2 - 1) / (_WANTED_R_HAT**2 - 1)
    return (work >= _TRIAL_WORK and needed > 2 * _MOST_WORK) or work >= _MOST_WORK


class _Run:
    """Tuned chains, and `n_diagnosed` draws of each that are spread over their steps so far."""

    def __init__(self, chains: Chains, axes: Floats | None, n_diagnosed: int, burn_in: int) -> None:
        self.chains, self.axes, self.n_diagnosed, self.burn_in = chains, axes, n_diagnosed, burn_in
        self._by_step: dict[int, Floats] = {}
        self._accepted = 0.0
        for part in progress(list(chains.parts(burn_in)), "Tuning"):
            chains.advance(np.zeros(part.stop - part.start, bool), tune=True)

    def extend(self, end: int) -> None:
        """Run to step `end`, and diagnose the draws."""
        draws = self._draws(max(self.burn_in, int(_BURN_IN * end)), end)
        # Only the prior acts on the mean over several outputs, so it is drawn exactly, at the end.
        # Its wide spread would hide from the diagnostics how the chains differ in all the rest.
        if draws.shape[2] > 1:
            draws -= draws.mean(axis=2, keepdims=True)
        # One slow axis among many would hardly show in any single parameter, so both are checked.
        views = [draws]
        if self.axes is not None:
            draws = multiply(draws.reshape(-1, len(self.axes)), self.axes).reshape(draws.shape)
            views.append(draws)
        self._parameters = draws
        self._diagnosed = [view.reshape(*view.shape[:2], -1) for view in views]
        self.r_hat = float(max(split_r_hat(view).max() for view in self._diagnosed))

    def posterior(self, plan: RunPlan) -> Posterior:
        kept = _evenly(0, self.n_diagnosed, min(plan.n_draws, self.n_diagnosed)) - 1
        draws, n_steps = self._parameters[:, kept], self.chains.n_steps
        if (n_outputs := draws.shape[2]) > 1:
            draws += plan.rng.normal(scale=n_outputs**-0.5, size=draws[:, :, :1].shape)
        size = float(min(effective_size(view).min() for view in self._diagnosed))
        return Posterior(
            draws, self.r_hat, size, self._accepted / (n_steps - self.burn_in), n_steps
        )

    def _draws(self, start: int, end: int) -> Floats:
        wanted = _evenly(start, end, self.n_diagnosed)
        steps = np.arange(self.chains.n_steps, end) + 1
        by_step = {step: draw for step, draw in self._by_step.items() if step > start}
        for part in progress(list(self.chains.parts(len(steps))), "Sampling"):
            is_kept = np.isin(steps[part], wanted)
            draws, accepted = self.chains.advance(is_kept)
            by_step.update(zip(steps[part][is_kept].tolist(), draws.swapaxes(0, 1), strict=True))
            self._accepted += accepted
        self._by_step, recorded = by_step, np.array(list(by_step))
        # Earlier draws lie closer together than these need to, so one is near each wanted step.
        places = np.searchsorted(recorded, wanted)
        return np.stack([by_step[step] for step in recorded[places]], axis=1)


def _evenly(start: int, end: int, count: int) -> Integers:
    """So many whole numbers, evenly spread after `start` and up to `end`."""
    return start + (end - start) * np.arange(1, count + 1) // count
