"""The candidates' outputs on labelled rows that they were fitted without."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domainshift._compute.progress import progress
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Floats, Integers, Name
from domainshift._models.folds import ordered_folds
from domainshift.auto._candidates import Candidate, attempt
from domainshift.auto._policy import POLICY, Belief
from domainshift.auto._problem import Problem

FEWEST_TARGET_LABELS = 6
_N_FOLDS, _MOST_SOURCES, _FEWEST_ROWS = 3, 4, 20
_MOST_SOURCE_ROWS, _MOST_HIDDEN_ROWS, _MOST_TARGET_ROWS = 1500, 500, 1500


class Trial(NamedTuple):
    """`outputs` has the axes candidate, row, and class or member.

    `domain` is None for rows of any source.
    """

    domain: Name | None
    outputs: Floats
    y: Array
    weights: Floats
    # How many of the target's own labels this is worth.
    n_rows: float
    # The candidates that could not run, and have the outputs of the first.
    absent: frozenset[str]


def run_trials(problem: Problem, belief: Belief, candidates: list[Candidate]) -> list[Trial]:
    """Hide each large source, or else some source rows, and then the target's labels."""
    is_like_sources = bool(belief.readings.same_rule and problem.in_target.any())
    sources = [] if is_like_sources or problem.is_frozen else list(_sources_to_hide(problem))
    trials = [
        trial
        for name, shown, hidden in progress(sources, "Holding out sources")
        if (trial := _run(problem, belief, candidates, name, shown, hidden))
    ]
    trials = [trial._replace(n_rows=_as_one_source(trial)) for trial in trials]
    if not trials and (trial := _on_some_source_rows(problem, belief, candidates)):
        trials = [trial if is_like_sources else trial._replace(n_rows=_as_one_source(trial))]
    return trials + _on_target_labels(problem, belief, candidates)


def _as_one_source(trial: Trial) -> float:
    return 1 / (1 / trial.n_rows + 1 / POLICY.rows_for_a_source)


def _sources_to_hide(problem: Problem) -> Iterator[tuple[Name, Integers, Integers]]:
    source = np.flatnonzero(~problem.in_target)
    domains = problem.rows.domains.codes[source]
    codes, first, sizes = np.unique(domains, return_index=True, return_counts=True)
    for code in codes[np.lexsort((first, -sizes))[:_MOST_SOURCES]]:
        own, rest = source[domains == code][:_MOST_HIDDEN_ROWS], source[domains != code]
        if min(len(own), len(rest)) >= _FEWEST_ROWS:
            shown = np.append(rest[:_MOST_SOURCE_ROWS], own if problem.in_target.any() else own[:0])
            yield problem.rows.domains.names[code], shown, own


def _on_some_source_rows(
    problem: Problem, belief: Belief, candidates: list[Candidate]
) -> Trial | None:
    """Without a shift there is nothing to choose by, but the probabilities can be calibrated."""
    source = np.flatnonzero(~problem.in_target)
    n_hidden = min(len(source) // 3, 2 * _MOST_HIDDEN_ROWS)
    if problem.classes is None or n_hidden < _FEWEST_ROWS:
        return None
    shown, hidden = source[n_hidden:][: 2 * _MOST_SOURCE_ROWS], source[:n_hidden]
    trial = _run(problem, belief, candidates[:1], problem.target, shown, hidden)
    if trial is None:
        return None
    return trial._replace(domain=None, outputs=np.repeat(trial.outputs, len(candidates), axis=0))


def _on_target_labels(problem: Problem, belief: Belief, candidates: list[Candidate]) -> list[Trial]:
    labelled = problem.target_labels[:_MOST_TARGET_ROWS]
    if len(labelled) < FEWEST_TARGET_LABELS:
        return []
    others = np.flatnonzero(problem.in_target & ~problem.rows.labelled)[:_MOST_TARGET_ROWS]
    source = np.flatnonzero(~problem.in_target)[:_MOST_SOURCE_ROWS]
    shown = np.sort(np.concatenate([source, labelled, others]))
    folds = ordered_folds(problem.y[labelled], _N_FOLDS)
    parts = [
        trial
        for fold in progress(range(_N_FOLDS), "Holding out the target's labels")
        if (
            trial := _run(
                problem, belief, candidates, problem.target, shown, labelled[folds == fold]
            )
        )
    ]
    if not parts:
        return []
    _, outputs, y, weights, n_rows, absent = zip(*parts, strict=True)
    joined = np.hstack(outputs), np.hstack(y), np.hstack(weights)
    return [Trial(problem.target, *joined, sum(n_rows), frozenset.intersection(*absent))]


def _run(
    problem: Problem,
    belief: Belief,
    candidates: list[Candidate],
    target: Name,
    shown: Integers,
    hidden: Integers,
) -> Trial | None:
    """A candidate that cannot run here gets the outputs of the first, which tells nothing of it."""
    is_hidden = np.zeros(len(problem.y), bool)
    is_hidden[hidden] = True
    part, X = problem.trial(shown, is_hidden, target), take_rows(problem.rows.X, hidden)
    if np.ptp(part.y[~part.in_target]) == 0:
        return None
    outputs: list[Floats] = []
    absent = set()
    for candidate in candidates:
        found = attempt(candidate, part, belief, X) if candidate.applies(part) else None
        if isinstance(found, tuple):
            outputs.append(found[1])
        elif not outputs:
            return None
        else:
            outputs.append(outputs[0])
            absent.add(candidate.name)
    weights = problem.weights[hidden]
    n_rows = weights.sum() ** 2 / np.sum(weights**2)
    y = problem.y[hidden]
    return Trial(target, np.array(outputs), y, weights, float(n_rows), frozenset(absent))
