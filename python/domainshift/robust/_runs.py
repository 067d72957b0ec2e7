"""How long chains run, which of their draws are kept, and whether they have mixed."""

from typing import Any, NamedTuple

import numpy as np

from domainshift._fitting.progress import progress
from domainshift._inputs.parameters import check_count, check_seed, is_option
from domainshift._inputs.types import Floats, Integers
from domainshift.primitives.algebra import multiply
from domainshift.primitives.chains import Chains
from domainshift.primitives.memory import require_memory
from domainshift.robust._diagnostics import effective_size, split_r_hat

# With fewer draws, the largest R-hat of many parameters would mostly measure its own noise. From
# 400 independent ones it is about 1.035 for a thousand parameters.
_LEAST_DRAWS, _LEAST_DRAWS_A_CHAIN = 400, 50
_WANTED_R_HAT = 1.08
# An automatic run grows by this factor at a time, and discards at least this share of its steps.
_GROWTH, _BURN_IN = 1.2, 0.2
# The work of each chain. One core does that of eight in about 0.04, 5 and 300 seconds.
_LEAST_WORK, _TRIAL_WORK, _MOST_WORK = 2e8, 2.5e10, 1.5e12
_MOST_GROWTH = 200


class Effort(NamedTuple):
    """The checked settings of a run. Without `n_steps`, it goes on until the chains mix."""

    n_chains: int
    n_steps: int | None
    n_draws: int
    rng: np.random.Generator


class Posterior(NamedTuple):
    """Draws of shape (chain, draw, ...), and the diagnostics of the run that gave them."""

    draws: Floats
    r_hat: float
    effective_draws: float
    acceptance: float
    n_steps: int


def check_effort(estimator: Any) -> Effort:
    n_steps = None
    if not is_option(estimator.n_steps, "auto"):
        n_steps = check_count("n_steps", estimator.n_steps, at_least=8, otherwise="'auto'")
    return Effort(
        check_count("n_chains", estimator.n_chains),
        n_steps,
        check_count("n_draws", estimator.n_draws, at_least=4),
        check_seed(estimator.random_state),
    )


def run_chains(
    chains: Chains, effort: Effort, axes: Floats | None, burn_in: int, spacing: int
) -> Posterior:
    """Run for `effort.n_steps`, or else until the chains agree or have cost too much.

    An automatic run tunes for `burn_in` steps, and then keeps draws `spacing` steps apart or more.
    `axes` has a row of parameters for each of the chains' coordinates, unless they are the same.
    The diagnostics cover both, since one slow axis would hardly show in any single parameter.
    """
    n_judged = max(effort.n_draws, _LEAST_DRAWS_A_CHAIN, _LEAST_DRAWS // effort.n_chains)
    if effort.n_steps is None:
        end = burn_in + n_judged * spacing
    else:
        burn_in, end = effort.n_steps // 2, effort.n_steps
        n_judged = min(n_judged, burn_in)
    remedy = "Lower n_draws, or use fewer features."
    require_memory(6.0 * n_judged * chains.points.nbytes, "The draws", remedy)

    for part in progress(list(chains.parts(burn_in)), "Tuning"):
        chains.advance(np.zeros(part.stop - part.start, bool), tune=True)
    record, longest = _Record(chains, n_judged), _MOST_GROWTH * end
    while True:
        draws = _contrasts(record.extend(max(burn_in, int(_BURN_IN * end)), end))
        judged = [draws.reshape(effort.n_chains, n_judged, -1)]
        if axes is not None:
            draws = multiply(draws.reshape(-1, len(axes)), axes).reshape(draws.shape)
            judged.append(draws.reshape(judged[0].shape))
        r_hat = max(split_r_hat(values).max() for values in judged)
        if effort.n_steps is not None or end >= longest or _is_enough(chains, r_hat):
            break
        end = int(_GROWTH * end)
    size = min(effective_size(values).min() for values in judged)
    kept = draws[:, _evenly(0, n_judged, min(effort.n_draws, n_judged)) - 1]
    if (n_outputs := kept.shape[2]) > 1:
        kept += effort.rng.normal(scale=n_outputs**-0.5, size=kept[:, :, :1].shape)
    return Posterior(kept, float(r_hat), float(size), record.accepted / (end - burn_in), end)


def _is_enough(chains: Chains, r_hat: float) -> bool:
    """Whether the chains agree, or are in no way to do so at a bearable cost."""
    work = chains.work / len(chains.points)
    if r_hat <= _WANTED_R_HAT:
        return work >= _LEAST_WORK
    # The variance between chains, relative to that within them, falls as one over their length.
    needed = work * (r_hat**2 - 1) / (_WANTED_R_HAT**2 - 1)
    return (work >= _TRIAL_WORK and needed > 2 * _MOST_WORK) or work >= _MOST_WORK


def _contrasts(draws: Floats) -> Floats:
    """Without the mean over several outputs.

    Only the prior acts on that mean, so it can be drawn exactly. Left in, its wide spread would
    hide from the diagnostics how the chains differ in everything else.
    """
    return draws - draws.mean(axis=2, keepdims=True) if draws.shape[2] > 1 else draws


def _evenly(start: int, end: int, count: int) -> Integers:
    """So many whole numbers, evenly spread after `start` and up to `end`."""
    return start + (end - start) * np.arange(1, count + 1) // count


class _Record:
    """The draws of a growing run, by the number of steps before them."""

    def __init__(self, chains: Chains, count: int) -> None:
        self.chains, self.count = chains, count
        self.draws: dict[int, Floats] = {}
        self.accepted = 0.0

    def extend(self, start: int, end: int) -> Floats:
        """Run to step `end`, and return draws that are spread about evenly after step `start`."""
        wanted = _evenly(start, end, self.count)
        steps = np.arange(self.chains.n_steps, end) + 1
        for part in progress(list(self.chains.parts(len(steps))), "Sampling"):
            is_kept = np.isin(steps[part], wanted)
            draws, accepted = self.chains.advance(is_kept)
            self.draws.update(zip(steps[part][is_kept].tolist(), draws.swapaxes(0, 1), strict=True))
            self.accepted += accepted
        # Earlier draws lie closer together than these need to, so one is near each wanted step.
        self.draws = {step: draw for step, draw in self.draws.items() if step > start}
        recorded = np.array(list(self.draws))
        return np.stack(
            [self.draws[step] for step in recorded[np.searchsorted(recorded, wanted)]], 1
        )
