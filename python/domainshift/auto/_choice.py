"""Weighing the candidates by the diagnosis and the trials together."""

from typing import NamedTuple

import numpy as np

from domainshift._inputs.types import Floats
from domainshift.auto._calibration import class_offsets, probability_slope, response_line
from domainshift.auto._candidates import CANDIDATES, Candidate
from domainshift.auto._losses import blend_losses, without_offsets
from domainshift.auto._policy import Belief, possible_blends, posterior_weights, prior_weights
from domainshift.auto._problem import Problem
from domainshift.auto._trials import Trial, run_trials
from domainshift.evaluation._metrics import Scorer


class Choice(NamedTuple):
    """The candidates, of which the first is no adaptation, and their weights before and after."""

    candidates: list[Candidate]
    prior: Floats
    weights: Floats
    trials: list[Trial]
    # The last correction of the blend, and the slope for rows of a source.
    slope: float = 1.0
    offset: float | Floats = 0.0
    unadapted_slope: float = 1.0


def choose(problem: Problem, belief: Belief, scorer: Scorer | None, validate: bool) -> Choice:
    candidates = [candidate for candidate in CANDIDATES if candidate.applies(problem)]
    shares = np.array([candidate.shares(problem, belief) for candidate in candidates], float)
    prior = prior_weights(shares, belief.readings)
    candidates, prior = [c for c, p in zip(candidates, prior, strict=True) if p], prior[prior > 0]
    trials = run_trials(problem, belief, candidates) if validate else []
    return weigh(problem, Choice(candidates, prior, prior, trials), scorer)


def weigh(problem: Problem, choice: Choice, scorer: Scorer | None) -> Choice:
    trials = judged = choice.trials
    on_target = next((trial for trial in trials if trial.domain == problem.target), None)
    if problem.classes is None and on_target:
        judged = list(map(without_offsets, trials))
    blends, log_prior = possible_blends(choice.prior)
    evidence = [
        (blend_losses(blends, trial, problem.classes, scorer), trial.n_rows)
        for trial in judged
        if trial.domain is not None
    ]
    choice = choice._replace(weights=(weights := posterior_weights(blends, log_prior, evidence)))
    if problem.classes is None:
        slope, offset = response_line(on_target, weights) if on_target else (1.0, 0.0)
        return choice._replace(slope=slope, offset=offset)
    slope, on_sources = (
        probability_slope(trials, weights),
        [t for t in trials if t is not on_target],
    )
    return choice._replace(
        slope=slope,
        offset=class_offsets(on_target, weights, slope) if on_target else 0.0,
        unadapted_slope=probability_slope(on_sources, np.eye(len(weights))[0]),
    )
