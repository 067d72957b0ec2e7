"""The choice and its reasons, in words."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from domainshift._inputs.names import abridged, listing
from domainshift._inputs.types import Array, Floats
from domainshift.auto._choice import Choice
from domainshift.auto._diagnosis import Diagnosis
from domainshift.auto._members import NAMES
from domainshift.auto._policy import POLICY, Belief, kind_of_shift, signs_of_measurement
from domainshift.auto._problem import Problem
from domainshift.auto._trials import FEWEST_TARGET_LABELS

DIAGNOSED = "the diagnosis"
_MOST_CLASSES_SHOWN, _MOST_COLUMNS_SHOWN = 3, 6
_ASSUMED = {
    "measurement": "the measurement differs",
    "population": "only the population differs, so the source's rule holds",
    "class mix": "only the class mix differs",
}


def shift_reasons(found: Diagnosis, belief: Belief, moved: list[Any], assume: str) -> Iterator[str]:
    kind, readings, signs = kind_of_shift(found), belief.readings, signs_of_measurement(found)
    pvalue = "p < 1e-10" if found.pvalue < 1e-10 else f"p = {found.pvalue:.2g}"
    if kind == "unknown":
        yield "No target rows were given, so there is nothing to adapt to."
        return
    if kind == "features":
        beyond = "" if found.mix is None else ", more than a class mix explains"
        which = f"most of all {listing(moved)}" if moved else "though no single one stands out"
        yield f"Columns moved{beyond} ({pvalue}), {which}."
    elif kind == "class mix":
        yield f"The columns moved, but no more than another class mix explains ({pvalue})."
    else:
        yield f"No column clearly changed its mean or spread ({pvalue})."
    if assume != "auto":
        yield f"You said that {_ASSUMED[assume]}."
    elif kind == "class mix" and belief.mix_trust < POLICY.mostly:
        yield (
            "The classes overlap too much to tell that from another population, so the correction "
            'is small. If you know, set assume="class mix" or assume="population".'
        )
    elif belief.converted:
        return
    elif readings.measurement > POLICY.mostly and signs.many_columns == max(signs):
        yield "Too many unrelated columns moved for a population, as between topics or cameras."
    elif readings.measurement > POLICY.mostly:
        yield (
            "That looks like another instrument and not another population: given the other "
            f"columns, they are {found.offset:.1f} deviations off in all, and typically vary "
            f"{np.exp(found.log_gain):.2f} times as much."
        )
    elif readings.unclear:
        yield (
            "The rows cannot tell a new population from a new instrument, so the diagnosis stays "
            'close to no adaptation. If you know, set assume="population" or assume="measurement".'
        )


def unit_reasons(found: Diagnosis, belief: Belief, problem: Problem, names: Any) -> Iterator[str]:
    origins = problem.encoder.origins_
    factors = [f"{names[origins[j]]!r} (× {found.units[j]:.3g})" for j in belief.converted]
    if factors:
        yield (
            "These seem to be in another unit, since the other columns did not follow, and they "
            f"alone are aligned: {abridged(factors, _MOST_COLUMNS_SHOWN)}. "
            'If they are not, set assume="population".'
        )


def model_reasons(problem: Problem, belief: Belief, refused: dict[str, str]) -> Iterator[str]:
    for candidate, reason in refused.items():
        yield f"Your model ruled out {candidate}: {reason}."
    is_text = problem.encoder.n_features_in_ == 1 < len(problem.encoder.origins_)
    if is_text and not problem.is_encoded and belief.readings.measurement > POLICY.mostly:
        yield (
            "Your model reads the texts itself, so they cannot be adapted. Without it, or after "
            "its vectoriser in a pipeline, self-training can be used."
        )


def gap_reasons(problem: Problem, names: Any) -> Iterator[str]:
    codes = problem.encoder.gap_codes_
    found = [f"{code:.0f} in {names[j]!r}" for j, code in codes.items()]
    if found and problem.is_encoded:
        yield f"These values were read as gaps: {abridged(found, _MOST_COLUMNS_SHOWN)}."


def trial_reasons(choice: Choice, scores: pd.DataFrame, metric: str, target: Any) -> Iterator[str]:
    if len(choice.candidates) == 1:
        return
    # By position, since pandas would take Boolean names for a mask.
    settings, is_target = {}, np.array([name == target for name in scores], bool)
    if n_sources := int(np.sum(~is_target)):
        which = f"each of {n_sources} sources" if n_sources > 1 else "one source"
        settings[f"With {which} held out as the target"] = ~is_target
    if is_target.any():
        settings[f"On the target's {len(choice.trials[-1].y)} labels, each held out"] = is_target
    for setting, columns in settings.items():
        # A mean over fewer domains than the others' would not compare with them.
        part = scores.iloc[:, columns].drop(DIAGNOSED).dropna(axis=1, how="all")
        means = part.mean(axis=1, skipna=False).dropna()
        if len(means):
            figures = ", ".join(f"{name} {value:.3g}" for name, value in means.items())
            yield f"{setting}, the {metric} was: {figures}."
    if settings:
        changes = choice.weights - choice.prior
        best = choice.candidates[int(changes.round(9).argmax())].name
        if changes.max() < 0.05:
            yield "That hardly changed the weights."
        else:
            yield f"That moved weight to {best}, which had {choice.prior[changes.argmax()]:.0%}."


def label_reasons(problem: Problem) -> Iterator[str]:
    if problem.classes is None:
        return
    seen = problem.classes[np.unique(problem.y[problem.target_labels])]
    if len(seen) == 1 and len(problem.target_labels) >= FEWEST_TARGET_LABELS:
        yield (
            f"The target's labels are all {listing(seen)}, and were taken as a random sample of "
            "it. If they were picked by class, leave them out or label other rows too."
        )
    if problem.is_frozen and len(unknown := np.setdiff1d(seen, problem.model.classes_)):
        yield f"The frozen model does not know {listing(unknown)}; only refitting can teach it."


def correction_reasons(choice: Choice, classifies: bool) -> Iterator[str]:
    if (members := choice.member_weights) is not None:
        shares = [f"{name} {share:.0%}" for name, share in zip(NAMES, members, strict=False)]
        yield f"Within each candidate, the labels weighed the models: {', '.join(shares)}."
    if classifies:
        if abs(np.log(choice.slope)) > 0.1:
            change = "more" if choice.slope > 1 else "less"
            yield f"Calibration made the probabilities {change} sure."
        if np.any(choice.offset):
            yield "The target's labels then moved the thresholds between the classes."
    elif (choice.slope, choice.offset) != (1, 0):
        scaled = "p" if (slope := f"{choice.slope:.3g}") == "1" else f"{slope} × p"
        yield (
            f"The target's labels then corrected each prediction p to {scaled} "
            f"{'+' if np.sum(choice.offset) >= 0 else '-'} {abs(choice.offset):.3g}."
        )


def mix_reasons(classes: Array, prior: Floats, mix: Floats) -> Iterator[str]:
    """The classes whose share is thought to have moved most, if by two points or more."""
    moves = abs(mix - prior)
    listed = [k for k in (-moves.round(9)).argsort(kind="stable") if moves[k] >= 0.02]
    if shares := [f"{classes[k]} from {prior[k]:.0%} to {mix[k]:.0%}" for k in listed]:
        yield f"Estimated class shares: {'; '.join(shares[:_MOST_CLASSES_SHOWN])}."


def explain(weights: dict[str, float], reasons: list[str]) -> str:
    parts = [f"{name} ({weight:.0%})" for name, weight in weights.items()]
    choice = next(iter(weights)) if len(weights) == 1 else " + ".join(parts)
    bullets = [
        textwrap.fill(line, 88, initial_indent="- ", subsequent_indent="  ") for line in reasons
    ]
    return "\n".join([f"Chose: {choice}.", *bullets])
