"""A model's outputs on rows that it was not trained on: by cross-fitting, or as it is if frozen."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from domainshift._compute.progress import progress
from domainshift._inputs.rows import count_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Data, Floats, Integers, Name
from domainshift._models.fitting import copy_of, copy_rows, fit_clone, part_of, target_name
from domainshift._models.folds import copies_among, stratified_folds
from domainshift._models.frozen import is_frozen, refuse_training_rows
from domainshift._models.outputs import ModelInDomain, as_target

# The fold of a row that is always trained on.
NO_FOLD = -1


def class_folds(X: Data, codes: Integers, n_folds: int, rng: np.random.Generator) -> Integers:
    """Folds with their share of each class, which keep the copies of a row together."""
    return stratified_folds(X, codes, n_folds, rng, copies_among(X))


def held_out_models(
    estimator: Any,
    source: Stack,
    folds: Integers,
    target: Stack | None = None,
    name: Name = None,
    *,
    target_folds: Integers | None = None,
    sample_weight: Floats | None = None,
    assume_held_out: bool = False,
) -> Iterator[tuple[int, Any]]:
    """Each fold, and a model that was fitted without its rows and for the target `name`.

    A frozen model has no such clones, so rows that it was evidently trained on are refused.
    """
    if is_frozen(estimator) and not assume_held_out:
        refuse_training_rows(
            fit_clone(estimator, source._replace(X=copy_of(source.X)), name=name), source
        )
    for fold in progress(np.unique(folds[folds != NO_FOLD]).tolist(), "Cross-fitting"):
        train, shown = np.flatnonzero(folds != fold), None
        if target is not None:
            rows = np.arange(count_rows(target.X))
            shown = part_of(target, rows if target_folds is None else rows[target_folds != fold])
        weights = None if sample_weight is None else sample_weight[train]
        yield fold, fit_clone(estimator, part_of(source, train), shown, name, weights)


def held_out_outputs(
    ask: Callable[[Any, Data], Array],
    estimator: Any,
    source: Stack,
    folds: Integers,
    target: Stack | None = None,
    name: Name = None,
    *,
    target_folds: Integers | None = None,
    **options: Any,
) -> Array:
    """`ask(model, rows)` for each source row in a fold, then with `target_folds` for the target's.

    Each row is answered by the one of `held_out_models` that never saw it.
    """
    name = target_name(source.domains.names) if name is None else name
    numbers, answers = [], []
    for fold, model in held_out_models(
        estimator, source, folds, target, name, target_folds=target_folds, **options
    ):
        numbers.append(np.flatnonzero(folds == fold))
        rows = part_of(source, numbers[-1])
        answers.append(ask(ModelInDomain(model, rows.domains.per_row()), rows.X))
        if target is not None and len(own := np.flatnonzero(target_folds == fold)):
            numbers.append(len(folds) + own)
            answers.append(ask(as_target(model, name), copy_rows(target.X, own)))
    return np.concatenate(answers)[np.argsort(np.concatenate(numbers))]
