"""Refusing to judge a fitted model on its own training rows, or by labels in another coding."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from domainshift._compute.sampling import row_keys
from domainshift._inputs.labels import read_codes
from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.names import listing
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Column, Data, Floats, Integers
from domainshift._models.fitting import fit_clone, part_of
from domainshift._models.folds import folds_in_turn, shuffled_order
from domainshift._models.outputs import predictions
from domainshift._steps.roles import step_role
from domainshift.base import call_with_domains

_FEWEST_STORED = 20
# On fewer rows clones learn too little to judge by, and more than the most add nothing.
_FEWEST_ROWS, _FEWEST_PER_CLASS, _MOST_ROWS = 100, 25, 2000
_N_FOLDS = 3
# So few learnt rows move a rate by less than a point.
_NEGLIGIBLE_SHARE = 0.01
# A loss is near zero if it is under this share of what a clone can reach on these rows.
_NEAR_ZERO = 0.25
_STANDARD_ERRORS, _MANY_MISTAKES, _MOST_GROWTH = 3, 10, 3


def refuse_other_labels(model: Any, y: Column, name: str = "y") -> None:
    """Labels in another coding than a fitted classifier's would all count as its mistakes."""
    if not is_classifier(model):
        return
    names, codes = read_codes(y, None, name)
    known = np.asarray(model.classes_)
    is_new = np.array([label not in known.tolist() for label in names.tolist()])
    is_recoded = len(names) == len(known) and names.dtype.kind in "iuf" and is_new.any()
    if is_new.all() or (is_recoded and np.sum(codes >= 0) >= _FEWEST_STORED):
        raise ValueError(
            f"{name} has {listing(names) or 'no labels'}, but the model predicts {listing(known)}. "
            "Use the labels that it was fitted on."
        )
    refuse_respelt_labels(known, names, name)


def refuse_respelt_labels(known: Array, labels: Array, name: str) -> None:
    """A class in another case, with spaces or as text would count as the model's mistake."""
    classes = known.tolist()
    spellings = {str(label).strip().casefold(): label for label in classes}
    for label in labels.tolist():
        if label not in classes and (plain := str(label).strip().casefold()) in spellings:
            raise ValueError(
                f"{name} has {label!r}, where the model predicts {spellings[plain]!r}. Write the "
                "labels as those that it was fitted on."
            )


def refuse_training_rows(model: Any, rows: Stack, place: str = "these rows") -> None:
    """Raise on strong evidence that the fitted model was trained on the labelled rows."""
    labelled = np.flatnonzero(rows.labelled)
    rows = part_of(rows, labelled)._replace(weights=None)
    _refuse_learnt_target_labels(model, rows)
    if len(labelled) < _FEWEST_STORED:
        return
    if evidence := _stored_rows(model, rows) or _unmatched_error(model, rows):
        raise ValueError(
            f"The fitted model seems to have been trained on {place}: {evidence}. Its results "
            "there say nothing about new rows. Pass labelled rows that it was not trained on, or "
            "an unfitted model to be cross-fitted. If it never saw them, and is that good because "
            "it learnt from far more rows, set assume_held_out=True."
        )


def _refuse_learnt_target_labels(model: Any, rows: Stack) -> None:
    """A few target labels are easily used twice, and too few for their error to show it."""
    predictor = model
    while isinstance(predictor, FrozenEstimator | Pipeline):
        predictor = predictor.estimator if isinstance(predictor, FrozenEstimator) else predictor[-1]
    if not (hasattr(predictor, "count_learnt_target_rows") and len(rows.labelled)):
        return
    n_learnt = predictor.count_learnt_target_rows(_predictor_and_input(model, rows)[1])
    if n_learnt > _NEGLIGIBLE_SHARE * len(rows.labelled):
        raise ValueError(
            f"The fitted model learnt from the labels of {n_learnt:,} of these rows, as y_target, "
            "so its errors on them are too small. Split the target's labels, and pass the others."
        )


def _stored_rows(model: Any, rows: Stack) -> str | None:
    """Neighbours, kernel machines and Gaussian processes keep their training rows."""
    predictor, X = _predictor_and_input(model, part_of(rows, np.arange(len(rows.labelled))))
    try:
        X = check_matrix(X)
    except ValueError:  # no such model takes these
        return None
    keys, counts = np.unique(_keys(X), return_counts=True)
    lone = keys[counts == 1]
    # Discrete rows coincide by chance: as often as this for each stored row, by Good and Turing.
    chance = 2 * (np.sum(counts == 2) + 1) / X.shape[0]
    for value in vars(predictor).values():
        is_matrix = (isinstance(value, np.ndarray) or sp.issparse(value)) and value.ndim == 2
        if is_matrix and value.dtype.kind in "biuf" and value.shape[1] == X.shape[1]:
            n_stored, n_found = value.shape[0], int(np.isin(lone, _keys(value)).sum())
            if n_found > max(min(n_stored, X.shape[0]) / 2, 5 * chance * n_stored, _FEWEST_STORED):
                return f"it stores {n_found:,} of them"
    return None


def _predictor_and_input(model: Any, rows: Stack) -> tuple[Any, Data]:
    X, domains = rows.X, rows.domains.per_row()
    while isinstance(model, FrozenEstimator | Pipeline):
        if isinstance(model, FrozenEstimator):
            model = model.estimator
            continue
        if len(model) > 1 and step_role(steps := model[:-1]).transforms:
            X = call_with_domains(steps.transform, X, domains=domains)
        model = model[-1]
    return model, X


def _keys(X: Any) -> Floats:
    return row_keys(sp.csr_array(X, dtype=float) if sp.issparse(X) else X.astype(float))


def _unmatched_error(model: Any, rows: Stack) -> str | None:
    """Describe an error near zero that clones reach only on their own training rows."""
    rows = part_of(rows, shuffled_order(rows.X, np.random.default_rng(0))[:_MOST_ROWS])
    everything, y = np.arange(len(rows.labelled)), np.asarray(rows.y)
    classifies = is_classifier(model)
    if len(y) < max(_FEWEST_ROWS, _FEWEST_PER_CLASS * len(np.unique(y)) * classifies):
        return None

    def losses(fitted: Any, numbers: Integers) -> Floats:
        part = part_of(rows, numbers)
        predicted = predictions(fitted, part.X, part.domains.per_row())
        return 1.0 * (predicted != y[numbers]) if classifies else (predicted - y[numbers]) ** 2

    own = losses(model, everything)
    guessing = 1 - np.unique(y, return_counts=True)[1].max() / len(y) if classifies else y.var()
    if not own.mean() < _NEAR_ZERO * guessing:
        return None
    full, quarter, trained_on = np.empty(len(y)), np.empty(len(y)), []
    folds = folds_in_turn(everything, _N_FOLDS)
    try:
        with warnings.catch_warnings(action="ignore"):
            for fold in range(_N_FOLDS):
                test, train = everything[folds == fold], everything[folds != fold]
                fitted = fit_clone(unfrozen(model), part_of(rows, train))
                full[test] = losses(fitted, test)
                trained_on.append(losses(fitted, train).mean())
                quarter[test] = losses(fit_clone(unfrozen(model), part_of(rows, train[::4])), test)
    except Exception:  # a model that cannot be fitted again on these rows gives no evidence
        return None
    limit, on_own_rows = _least_error(guessing, quarter.mean(), full.mean()), np.mean(trained_on)
    noise = np.std(2 * full - quarter - own) / math.sqrt(len(y))
    is_far = own.mean() < min(_NEAR_ZERO * limit, limit - _STANDARD_ERRORS * noise)
    # Or it makes no mistake, where sixteen times the rows would still leave a clone with many.
    n_left = full.sum() * (full.mean() / max(quarter.mean(), full.mean(), 1e-9)) ** 2
    is_flawless = classifies and own.sum() == 0 and n_left >= _MANY_MISTAKES
    if (is_far and on_own_rows < limit / 2) or (is_flawless and on_own_rows < full.mean() / 10):
        loss = "error rate" if classifies else "squared error"
        return f"its {loss} on them is {own.mean():.3g}, and that of its clones {full.mean():.3g}"
    return None


def _least_error(guessing: float, with_a_quarter: float, with_all: float) -> float:
    """Extrapolate the clones' error to far more rows, by the lower of two learning curves.

    One is a + b / √n. In the other, their lead over guessing grows once more by the same factor,
    as it does while they have only begun to learn.
    """
    lead, earlier = guessing - with_all, guessing - with_a_quarter
    growth = lead / max(earlier, lead / _MOST_GROWTH) if lead > 0 else 1.0
    return min(with_all, 2 * with_all - with_a_quarter, guessing - lead * growth)


def unfrozen(model: Any) -> Any:
    if isinstance(model, FrozenEstimator):
        return unfrozen(model.estimator)
    if isinstance(model, Pipeline):
        *steps, (name, last) = model.steps
        return clone(model).set_params(steps=[*steps, (name, unfrozen(last))])
    return model
