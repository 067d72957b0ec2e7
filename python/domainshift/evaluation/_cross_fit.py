"""A classifier's outputs on source and target rows, each from a clone that never saw the row."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from domainshift._fitting.base import accepts, call_with_domains
from domainshift._fitting.class_mix import class_scores
from domainshift._fitting.progress import progress
from domainshift._fitting.threads import inner_fit_threads
from domainshift._inputs.domains import check_domains
from domainshift._inputs.labels import Classes
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Column, Data, Floats, Integers
from domainshift.bounds.observed import predictions, source_domains

_N_FOLDS = 5
# How far below its worst class a model scores one that was absent from its training rows.
_ABSENT = 10.0


def cross_fit(
    model: Any,
    X: tuple[Data, Data],
    orders: tuple[Integers, Integers],
    classes: Classes,
    domains: Column,
) -> tuple[Floats, Integers]:
    """Scores and predicted codes for the source's and then the target's rows in `orders`.

    The orders are random, and the source's holds only labelled rows.
    """
    if clone(model) is model:
        raise ValueError("model is frozen, so it cannot be refitted; pass the estimator inside it.")
    (source, target), (source_rows, target_rows) = X, orders
    n_source = len(source_rows)
    n_folds = min(_N_FOLDS, n_source, len(target_rows))
    folds = np.append(np.empty(n_source, np.int64), np.arange(len(target_rows)) % n_folds)
    folds[np.argsort(classes.codes[source_rows], kind="stable")] = np.arange(n_source) % n_folds
    names = None if domains is None else check_domains(domains, len(classes.codes)).per_row()
    scores, predicted = np.empty((len(folds), len(classes.names))), np.empty(len(folds), np.int64)
    position = pd.Index(classes.names)

    for fold in progress(range(n_folds), "Cross-fitting"):
        in_source, in_target = np.split(folds == fold, [n_source])
        train, test = source_rows[~in_source], source_rows[in_source]
        fitted, extra = clone(model), {}
        if accepts(fitted.fit, "X_target"):
            extra["X_target"] = take_rows(target, target_rows[~in_target])
        labels, known = classes.names[classes.codes[train]], None if names is None else names[train]
        with inner_fit_threads(source):
            call_with_domains(fitted.fit, take_rows(source, train), labels, domains=known, **extra)

        parts = (
            (
                take_rows(source, test),
                source_domains(model, None if names is None else names[test]),
            ),
            (take_rows(target, target_rows[in_target]), None),
        )
        found = np.vstack([class_scores(fitted, *part) for part in parts])
        held_out = np.flatnonzero(folds == fold)
        scores[held_out] = found.min(axis=1, keepdims=True) - _ABSENT
        scores[held_out[:, None], position.get_indexer(fitted.classes_)] = found
        predicted[held_out] = position.get_indexer(
            np.concatenate([predictions(fitted, *part) for part in parts])
        )
    return scores, predicted
