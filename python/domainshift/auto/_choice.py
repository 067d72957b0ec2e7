"""Weighing the candidates by the diagnosis and the trials together."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Floats
from domainshift.auto._calibration import class_offsets, probability_slope, response_line
from domainshift.auto._candidates import CANDIDATES, Candidate, attempt
from domainshift.auto._losses import blend_losses, without_offsets
from domainshift.auto._policy import Belief, possible_blends, posterior_weights, prior_weights
from domainshift.auto._problem import Problem
from domainshift.auto._trials import FEWEST_TARGET_LABELS, Trial, run_trials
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
    member_weights: Floats | None = None


def usable_candidates(problem: Problem, belief: Belief) -> tuple[list[Candidate], dict[str, str]]:
    """Return the candidates, and the reason for each that the user's model refuses.

    To find out, those around such a model are fitted here, and keep that fit.
    """
    candidates = [candidate for candidate in CANDIDATES if candidate.applies(problem)]
    if not problem.has_own_model:
        return candidates, {}
    # The errors and warnings of the model on the rows as they are, are the user's to see.
    candidates[0].fit(problem, belief)
    usable, refused = candidates[:1], {}
    X = take_rows(problem.rows.X, np.flatnonzero(problem.in_target))
    for candidate, prior in zip(
        candidates[1:], _prior(candidates, problem, belief)[1:], strict=True
    ):
        if prior == 0:
            continue
        if isinstance(found := attempt(candidate, problem, belief, X), str):
            refused[candidate.name] = found
        else:
            usable.append(_keeping_fit(candidate, problem, found[0]))
    return usable, refused


def _keeping_fit(candidate: Candidate, problem: Problem, model: Any) -> Candidate:
    def fit(rows: Problem, belief: Belief) -> Any:
        return model if rows is problem else candidate.fit(rows, belief)

    return candidate._replace(fit=fit)


def _prior(candidates: list[Candidate], problem: Problem, belief: Belief) -> Floats:
    shares = np.array([candidate.shares(problem, belief) for candidate in candidates], float)
    return prior_weights(shares, belief.readings)


def choose(
    candidates: list[Candidate],
    problem: Problem,
    belief: Belief,
    scorer: Scorer | None,
    validate: bool,
) -> Choice:
    prior = _prior(candidates, problem, belief)
    candidates, prior = [c for c, p in zip(candidates, prior, strict=True) if p], prior[prior > 0]
    choice = Choice(candidates, prior, prior, [])
    if not validate:
        return choice
    has_labels = len(problem.target_labels) >= FEWEST_TARGET_LABELS
    shows_members = has_labels and problem.classes is None and not problem.has_own_model
    trials = run_trials(replace(problem, shows_members=shows_members), belief, candidates)
    on_target = [trial for trial in trials if trial.domain == problem.target]
    if problem.classes is None and on_target:
        return _correct_regression(choice, trials, scorer)
    if shows_members:
        trials = [_averaged(trial) for trial in trials]
    weights = _weigh(prior, trials, problem.classes, scorer)
    choice = choice._replace(weights=weights, trials=trials)
    if problem.classes is None:
        return choice
    slope, on_sources = probability_slope(trials, weights), trials[: len(trials) - len(on_target)]
    return choice._replace(
        slope=slope,
        offset=class_offsets(on_target[0], weights, slope) if on_target else 0.0,
        unadapted_slope=probability_slope(on_sources, np.eye(len(weights))[0]),
    )


def _weigh(
    prior: Floats, trials: list[Trial], classes: Array | None, scorer: Scorer | None
) -> Floats:
    blends, log_prior = possible_blends(prior)
    evidence = [
        (blend_losses(blends, trial, classes, scorer), trial.n_rows)
        for trial in trials
        if trial.domain is not None
    ]
    return posterior_weights(blends, log_prior, evidence)


def _averaged(trial: Trial, member_weights: Floats | None = None) -> Trial:
    return trial._replace(outputs=np.average(trial.outputs, 2, member_weights, keepdims=True))


def _correct_regression(choice: Choice, trials: list[Trial], scorer: Scorer | None) -> Choice:
    """Weigh the candidates, and then their members, by errors that the labels cannot correct."""
    weights = _weigh(choice.prior, [without_offsets(_averaged(t)) for t in trials], None, scorer)
    members = None
    if (n_members := trials[0].outputs.shape[2]) > 1:
        by_member = (np.tensordot(weights, trial.outputs, 1).T[:, :, None] for trial in trials)
        judged = [
            without_offsets(t._replace(outputs=o)) for t, o in zip(trials, by_member, strict=True)
        ]
        members = _weigh(np.full(n_members, 1 / n_members), judged, None, scorer)
    trials = [_averaged(trial, members) for trial in trials]
    slope, offset = response_line(trials[-1], weights)
    return Choice(choice.candidates, choice.prior, weights, trials, slope, offset, 1.0, members)
