"""Testing the diagnosis on labels: the target's few, or those of each source in turn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from domainshift._compute.progress import progress
from domainshift._inputs.labels import UNLABELLED, factorize
from domainshift._inputs.types import Floats, Integers, Mask
from domainshift.auto._candidates import Blend, blended, fit_candidates, positive
from domainshift.self_training._pseudo_labels import ramp
from domainshift.self_training._sample import Sample, arrange, evenly, ordered_folds
from domainshift.self_training._units import Units

DIAGNOSED = "the diagnosis"
FEWEST_TARGET_LABELS = 6
_N_FOLDS, _MOST_REHEARSALS, _FEWEST_HELD_OUT_ROWS = 3, 5, 20
_MOST_SOURCE_ROWS, _MOST_HELD_OUT_ROWS = 3000, 1500

# For each candidate, whether it got each held-out row right.
Marks = dict[str, Mask]


class Trials(NamedTuple):
    """The marks of each trial, by the code of the domain whose labels were hidden."""

    marks: dict[int, Marks]

    def accuracies(self) -> dict[str, Floats]:
        trials = list(self.marks.values())
        shared = [name for name in trials[0] if all(name in marks for marks in trials)]
        return {name: np.array([marks[name].mean() for marks in trials]) for name in shared}

    def lead(self, name: str) -> float:
        """How many standard errors a candidate is ahead of the diagnosis."""
        gains = [marks[name] * 1.0 - marks[DIAGNOSED] for marks in self.marks.values()]
        means = np.array([gain.mean() for gain in gains])
        # One more disagreement than was seen keeps a clean sweep of a few rows from being proof.
        variance = np.mean([(gain.var() + 1 / len(gain)) / len(gain) for gain in gains])
        if len(gains) > 1:
            variance = max(variance, means.var(ddof=1))
        return float(means.mean() / np.sqrt(variance / len(gains)))


def overrule(blend: Blend, trials: Trials, available: list[str]) -> tuple[Blend, str, float]:
    """The blend moved towards the best candidate as far as its lead is sure; that one; how far."""
    accuracies = trials.accuracies()
    pulls = {name: ramp(trials.lead(name), 1, 2.5) for name in available if name in accuracies}
    best = max(pulls, key=lambda name: (pulls[name] > 0, accuracies[name].mean()))
    moved = {name: (1 - pulls[best]) * weight for name, weight in blend.items()}
    moved[best] = moved.get(best, 0) + pulls[best]
    return positive(moved), best, pulls[best]


def try_target_labels(sample: Sample, units: Units) -> Trials:
    """Hide a third of the target's labels at a time."""
    source, target = np.split(np.arange(len(sample.labels)), [sample.n_source])
    source = source[sample.domains[source] != sample.target_code]
    labelled = target[sample.labels[target] != UNLABELLED]
    folds = ordered_folds(sample.labels[labelled], _N_FOLDS)
    parts = [
        _marks(sample, units, source, target, labelled[folds == fold])
        for fold in progress(range(_N_FOLDS), "Testing on the target's labels")
    ]
    if not (ran := [marks for marks in parts if marks]):
        return Trials({})
    shared = [name for name in ran[0] if all(name in marks for marks in ran)]
    joined = {name: np.concatenate([marks[name] for marks in ran]) for name in shared}
    return Trials({sample.target_code: joined})


def rehearse(sample: Sample, units: Units) -> Trials:
    """Let each of the largest sources play the target, with or without its rows as in the task."""
    marks = {}
    for code, rest, held_out in progress(list(_held_out_sources(sample)), "Rehearsing"):
        seen = held_out if sample.n_target else held_out[:0]
        marks[code] = _marks(sample, units, rest, seen, held_out)
    ran = {code: found for code, found in marks.items() if found}
    # One source that played the target cannot show how much targets differ.
    return Trials(ran if len(ran) > 1 else {})


def _held_out_sources(sample: Sample) -> Iterator[tuple[int, Integers, Integers]]:
    domains = sample.domains[sample.source]
    codes, first, sizes = np.unique(domains, return_index=True, return_counts=True)
    for position in np.lexsort((first, -sizes))[:_MOST_REHEARSALS]:
        code = int(codes[position])
        own, rest = np.flatnonzero(domains == code), np.flatnonzero(domains != code)
        if min(len(own), len(rest)) >= _FEWEST_HELD_OUT_ROWS and code != sample.target_code:
            rest = rest[evenly(len(rest), _MOST_SOURCE_ROWS)]
            yield code, rest, own[evenly(len(own), _MOST_HELD_OUT_ROWS)]


def _marks(
    sample: Sample, units: Units, source: Integers, target: Integers, hidden: Integers
) -> Marks:
    """Fit without the labels of the `hidden` rows, and mark on them. Empty if it cannot fit."""
    labels = sample.labels.copy()
    labels[hidden] = UNLABELLED
    code = int(sample.domains[hidden[0]])
    trial = arrange(sample._replace(labels=labels, target_code=code), source, target)
    classes = factorize(trial.y)[0]
    if len(classes) < 2:
        return {}
    recoded = np.where(
        trial.labels == UNLABELLED, UNLABELLED, np.searchsorted(classes, trial.labels)
    )
    fit = fit_candidates(
        trial._replace(labels=recoded, n_classes=len(classes)), units, all_of_them=True
    )
    found = fit.candidates.probabilities(sample.X[hidden], fit.candidates.names)
    found[DIAGNOSED] = blended(found, fit.blend)
    return {name: classes[p.argmax(axis=1)] == sample.labels[hidden] for name, p in found.items()}
