"""Trying the estimate on source domains that a clone of the model has not seen."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.progress import progress
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Floats, Integers
from domainshift._models.fitting import fit_clone, part_of, target_name
from domainshift._models.folds import folds_in_turn, shuffled_order, stratified_folds
from domainshift._models.frozen import unfrozen
from domainshift._models.outputs import ModelInDomain, as_target
from domainshift.learners._recipe import plain_blend
from domainshift.monitoring._expected_scores import Answers, Metric
from domainshift.monitoring._model_in_use import ask
from domainshift.monitoring._second_opinions import Rows
from domainshift.monitoring._unlabelled_score import (
    FEWEST_ROWS,
    can_learn_from,
    first_guess,
    fit_reference,
)

_N_FOLDS, _MOST_ROWS, _MOST_DOMAINS = 3, 4000, 30


class _Fold(NamedTuple):
    """The rows that serve as the reference, and those of each domain that plays the target."""

    known: Integers
    parts: list[Integers]


def held_out_errors(
    metric: Metric, model: Any, source: Stack, rows: Rows, y: Array, classes: Array | None
) -> Floats:
    """Return a row for each held-out domain, with the columns that `rule_change` describes.

    The other domains' rows are halved: one half trains a clone, and the other is its reference.
    A clone pays the whole cost of a new domain. Any share of it that the model's reference score
    already includes is taken out of the errors.
    """
    order = shuffled_order(rows.features, np.random.default_rng(0))
    domains, sizes = source.domains.codes, np.bincount(source.domains.codes)
    # By size and then by first row, so that names play no part.
    ranked = np.lexsort((np.unique(domains[order], return_index=True)[1], -sizes))
    folds, used, trials, leads = folds_in_turn(ranked, _N_FOLDS), [], [], []
    tried = ranked[sizes[ranked] >= FEWEST_ROWS][:_MOST_DOMAINS] if len(sizes) > 1 else ranked[:0]
    for fold in progress(np.unique(folds[tried]).tolist(), "Holding out domains"):
        rest = order[folds[domains[order]] != fold][:_MOST_ROWS]
        strata = np.zeros(len(rest), np.int64) if metric.power else y[rest]
        halves = stratified_folds(rows.features[rest], strata, 2, groups=rows.take(rest).groups)
        train, known = rest[halves == 0], rest[halves == 1]
        if not (can_learn_from(metric, y[train]) and can_learn_from(metric, y[known])):
            continue
        parts = [order[domains[order] == d][: _MOST_ROWS // 2] for d in tried[folds[tried] == fold]]
        new = np.concatenate(parts)
        try:
            on_known, on_new = _answers_of_clone(model, source, classes, train, known, new)
        except Exception:  # not every model can be cloned, or fitted on so few rows
            on_known, on_new = _answers_of_stand_in(rows.features, y, classes, train, known, new)
        on_parts = [on_new.take(np.flatnonzero(np.isin(new, part))) for part in parts]
        used.append(_Fold(known, parts))
        trials += _trials(metric, rows, y, used[-1], on_known, on_parts)
        at_home = _lead(metric, rows.answers.take(known), on_known, y[known])
        noise = metric.noise(metric.worth(on_known, metric.truth(on_known, y[known])))
        for part, answers in zip(parts, on_parts, strict=True):
            leads.append((at_home, _lead(metric, rows.answers.take(part), answers, y[part]), noise))
    found = np.reshape(trials, (-1, 4))
    usable = np.isfinite(found).all(axis=1)
    paid = _share_paid(np.array(leads)[usable]) if usable.any() else 0.0
    if paid:
        own, take = [], rows.answers.take
        for one in used:
            own += _trials(metric, rows, y, one, take(one.known), list(map(take, one.parts)))
        gaps = (np.array(own) - found)[usable, 1]
        found[:, 1] += paid * np.nan_to_num(gaps).mean()
    return np.column_stack([found, np.full(len(found), paid)])[usable]


def _trials(
    metric: Metric, rows: Rows, y: Array, fold: _Fold, on_known: Answers, on_parts: list[Answers]
) -> list[tuple[float, float, float, int]]:
    """Estimate each part's score from one model's answers, and compare with the truth."""
    known = rows.take(fold.known)._replace(answers=on_known)
    reference, trials = fit_reference(metric, known, y[fold.known]), []
    start = metric.stabilised(reference["value"], reference["worth"])
    for part, answers in zip(fold.parts, on_parts, strict=True):
        guess = first_guess(metric, reference, rows.take(part)._replace(answers=answers))
        truth = metric.truth(answers, y[part])
        worth = min(metric.worth(answers, truth), guess.worth)
        error = metric.stabilised(metric.score(answers, truth).value, worth) - start
        noise = metric.noise(worth) + metric.noise(reference["worth"])
        trials.append((guess.shift, error - guess.change, noise, len(part)))
    return trials


def _lead(metric: Metric, of_model: Answers, of_clone: Answers, y: Array) -> float:
    """How much better the model is than a clone on the same rows, on the stabilised scale."""
    scores = (metric.score(one, metric.truth(one, y)).value for one in (of_model, of_clone))
    ours, theirs = map(metric.stabilised, scores)
    return ours - theirs


def _share_paid(leads: Floats) -> float:
    """How much of the cost of a new domain the model bears on the reference already.

    `leads` has its lead over clones that know a domain, that over clones that do not, and the
    variance of the first. A model that was trained on these domains is as good as the former
    clones, and any other is no better than the latter.
    """
    at_home, abroad, noise = np.nan_to_num(leads).mean(axis=0)
    if at_home >= min(abroad, -np.sqrt(noise)):
        return 0.0
    # It counts only as far as it is behind by more than noise.
    return float(min(at_home / (at_home - abroad), 1) * (1 - noise / at_home**2))


def _answers_of_clone(
    model: Any,
    source: Stack,
    classes: Array | None,
    train: Integers,
    known: Integers,
    new: Integers,
) -> tuple[Answers, Answers]:
    name, reference = target_name(source.domains.names), part_of(source, known)
    target = part_of(source, new)._replace(y=None)
    with warnings.catch_warnings(action="ignore"):
        fitted = fit_clone(unfrozen(model), part_of(source, train), target, name)
        return (
            ask(ModelInDomain(fitted, reference.domains.per_row()), reference.X, classes),
            ask(as_target(fitted, name), part_of(source, new).X, classes),
        )


def _answers_of_stand_in(
    X: Floats, y: Array, classes: Array | None, train: Integers, known: Integers, new: Integers
) -> tuple[Answers, Answers]:
    blend = plain_blend(X[train], np.zeros(X.shape[1], bool), classes is not None, quick=True)
    codes = None if classes is None else np.arange(len(classes))
    with warnings.catch_warnings(action="ignore"):
        blend.fit(X[train], y[train])
    return ask(blend, X[known], codes), ask(blend, X[new], codes)
