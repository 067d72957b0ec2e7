"""The choice and its reasons, in words."""

import textwrap
from typing import Any

from domainshift.auto._candidates import CLUSTERS, SELF_TRAINED, Blend, Diagnosis, Fit
from domainshift.auto._trials import DIAGNOSED, Trials

_MOST_CLASSES_SHOWN = 3


def kind_of_shift(diagnosis: Diagnosis, n_target: int) -> str:
    if n_target == 0:
        return "unknown"
    if max(diagnosis.shifted, diagnosis.broken) > 0:
        return "features"
    return "class mix" if diagnosis.mix_moved else "none"


def diagnosis_reasons(fit: Fit, n_target: int) -> list[str]:
    found = fit.diagnosis
    if n_target == 0:
        return ["No target rows were given, so there is nothing to adapt to."]
    pvalue = "p < 1e-10" if found.pvalue < 1e-10 else f"p = {found.pvalue:.2g}"
    if found.shifted:
        reasons = [f"The features moved: no class mix explains the target's mean ({pvalue})."]
    elif found.mix_moved:
        reasons = [
            f"The class mix differs, which is enough to explain the target's mean ({pvalue})."
        ]
    else:
        reasons = [f"The target's mean ({pvalue}) and class mix show no clear change."]
    if found.broken >= 0.5:
        reasons.append(
            f"The source's model is off on the target: its mean score is {found.distance:.1f} "
            "within-class deviations from that of any class mix."
        )
    elif found.shifted or found.broken:
        self_trains = {CLUSTERS, SELF_TRAINED} & set(fit.blend)
        reasons.append(
            f"Self-training is {'used' if self_trains else 'not used'}: its scores correlate "
            f"{found.agreement:.2f} with the unadapted model's (near 1, it would only move "
            f"thresholds), and it changes the agreement between neighbouring target rows by "
            f"{found.coherence_gain:+.2f}."
        )
    return reasons


def mix_reason(classes: Any, prior: Any, mix: Any) -> list[str]:
    """The classes whose share is thought to have moved most, if by two points or more."""
    moves = abs(mix - prior)
    listed = [k for k in (-moves.round(9)).argsort(kind="stable") if moves[k] >= 0.02]
    shares = [f"{classes[k]} from {prior[k]:.0%} to {mix[k]:.0%}" for k in listed]
    return [f"Estimated class shares: {'; '.join(shares[:_MOST_CLASSES_SHOWN])}."] if shares else []


def trial_reason(trials: Trials, on_target: bool, best: str, pull: float) -> str:
    accuracies = {name: values.mean() for name, values in trials.accuracies().items()}
    n_rows = sum(len(marks[DIAGNOSED]) for marks in trials.marks.values())
    setting = (
        f"In cross-validation on {n_rows} labelled target rows"
        if on_target
        else f"With each of {len(trials.marks)} sources held out as the target"
    )
    verdict = f"so {pull:.0%} of the weight moved to it" if pull else "which is no clear lead"
    return (
        f"{setting}, choosing by the diagnosis scored {accuracies[DIAGNOSED]:.1%} and the "
        f"strongest single method, {best}, {accuracies[best]:.1%}, {verdict}."
    )


def explain(blend: Blend, reasons: list[str]) -> str:
    parts = [f"{name} ({weight:.0%})" for name, weight in blend.items()]
    choice = next(iter(blend)) if len(blend) == 1 else " + ".join(parts)
    bullets = [
        textwrap.fill(line, 88, initial_indent="- ", subsequent_indent="  ") for line in reasons
    ]
    return "\n".join([f"Chose: {choice}.", *bullets])
