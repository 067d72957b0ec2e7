"""A model's outputs on rows that it was not trained on: by cross-fitting, or as it is if frozen."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from domainshift._compute.progress import progress
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Data, Floats, Integers, Name
from domainshift._models.fitting import copy_of, fit_clone, part_of, target_name
from domainshift._models.folds import folds_in_turn
from domainshift._models.frozen import refuse_training_rows
from domainshift._models.outputs import ModelInDomain, as_target
from domainshift._steps.roles import step_role

# The fold of a row that is always trained on.
NO_FOLD = -1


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
    """Yield each fold, and a model that was fitted without its rows and for the target `name`.

    A frozen model has no such clones, so rows that it was evidently trained on are refused.
    """
    source = source if sample_weight is None else source._replace(weights=sample_weight)
    if step_role(estimator).is_frozen and not assume_held_out:
        ready = fit_clone(estimator, source._replace(X=copy_of(source.X)), name=name)
        refuse_training_rows(ready, source)
    for fold in progress(np.unique(folds[folds != NO_FOLD]).tolist(), "Cross-fitting"):
        train, shown = part_of(source, np.flatnonzero(folds != fold)), None
        if target is not None:
            rows = np.arange(len(target.labelled))
            shown = part_of(target, rows if target_folds is None else rows[target_folds != fold])
        yield fold, fit_clone(estimator, train, shown, name)


def held_out_outputs(
    ask: Callable[[Any, Data], Array],
    estimator: Any,
    source: Stack,
    folds: Integers,
    target: Stack | None = None,
    name: Name = None,
    **options: Any,
) -> Array:
    """Return `ask(model, rows)` for each source row in a fold, and then for each target row.

    Each row is answered by the one of `held_out_models` that never saw it. The target's rows must
    be in a random order.
    """
    name = target_name(source.domains.names) if name is None else name
    n_target = 0 if target is None else len(target.labelled)
    target_folds = folds_in_turn(np.arange(n_target), folds.max() + 1)
    numbers, answers = [], []
    for fold, model in held_out_models(
        estimator, source, folds, target, name, target_folds=target_folds, **options
    ):
        numbers.append(np.flatnonzero(folds == fold))
        rows = part_of(source, numbers[-1])
        answers.append(ask(ModelInDomain(model, rows.domains.per_row()), rows.X))
        if target is not None and len(own := np.flatnonzero(target_folds == fold)):
            numbers.append(len(folds) + own)
            answers.append(ask(as_target(model, name), part_of(target, own).X))
    return np.concatenate(answers)[np.argsort(np.concatenate(numbers))]
