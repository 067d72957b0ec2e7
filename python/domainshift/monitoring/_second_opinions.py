"""Beliefs about unknown labels: from the model's own confidence, and from two unlike models.

What is fitted here is kept in arrays, built-in containers and public estimators, so it pickles.
"""

from typing import Any, NamedTuple, TypedDict

import numpy as np
from sklearn.linear_model import Ridge

from domainshift._compute.algebra import affine
from domainshift._compute.native import serial_blas
from domainshift._compute.sampling import row_keys
from domainshift._inputs.labels import factorize
from domainshift._inputs.slips import inner_fit
from domainshift._inputs.types import Array, Floats, Integers, Matrix
from domainshift._models.class_mix import Calibration, calibrate
from domainshift._models.folds import folds_in_turn, stratified_folds
from domainshift._models.outputs import scores_of_classes
from domainshift.learners.encoder import WIDE
from domainshift.learners.landmark_ridge import LandmarkRidgeClassifier, LandmarkRidgeRegressor
from domainshift.monitoring._expected_scores import Answers, Metric

_N_FOLDS, _N_LANDMARKS = 3, 100
# No row is believed to have less than this share of the mean loss.
_LEAST_LOSS = 0.1


class Rows(NamedTuple):
    """Dense features on one scale, the model's answers, and any groups of rows."""

    features: Floats
    answers: Answers
    groups: Integers | None = None

    def take(self, rows: Integers) -> "Rows":
        groups = None if self.groups is None else factorize(self.groups[rows])[1]
        return Rows(self.features[rows], self.answers.take(rows), groups)


class Opinions(TypedDict):
    # For each fold: a linear model's coefficients, a kernel model, and a model of the loss.
    folds: list[dict[str, Any]]
    # For a classifier, the calibration of each opinion. For a regressor, the means of `_losses`.
    calibrations: list[tuple[Any, ...]]


class Views(NamedTuple):
    """The outputs of all models side by side, and the beliefs, with the model's own first."""

    outputs: Floats
    beliefs: list[Floats]


def commonest_columns(X: Matrix) -> Integers:
    """The columns of sparse rows that are made dense for the second opinions."""
    columns, counts = np.unique(X.indices, return_counts=True)
    return np.sort(columns[np.argsort(-counts, kind="stable")[:WIDE]])


def fit_opinions(metric: Metric, rows: Rows, y: Array) -> tuple[Opinions, Views]:
    """Cross-fit the models, and return their views of the rows that they did not learn from."""
    strata = np.zeros(len(y), np.int64) if metric.power else y
    is_grouped = rows.groups is not None and rows.groups.max() >= _N_FOLDS
    folds = stratified_folds(
        rows.features, strata, _N_FOLDS, groups=rows.groups if is_grouped else None
    )
    fitted = [
        _fit_fold(metric, rows.take(np.flatnonzero(folds != fold)), y[folds != fold])
        for fold in range(_N_FOLDS)
    ]
    outputs = _outputs(fitted, rows, folds)
    calibrations: list[tuple[Any, ...]]
    if metric.power:
        loss = metric.truth(rows.answers, y).mean()
        calibrations = [(loss, guess.mean()) for guess in _losses(metric, outputs)]
    else:
        calibrations = [tuple(calibrate(scores, y)) for scores in outputs]
    opinions = Opinions(folds=fitted, calibrations=calibrations)
    return opinions, _views(metric, opinions, outputs)


def ask_opinions(metric: Metric, opinions: Opinions, rows: Rows) -> Views:
    """Each row is judged by the models of one fold, just as each reference row was."""
    folds = folds_in_turn(np.argsort(row_keys(rows.features), kind="stable"), _N_FOLDS)
    return _views(metric, opinions, _outputs(opinions["folds"], rows, folds))


def _fit_fold(metric: Metric, rows: Rows, y: Array) -> dict[str, Any]:
    X, responses = rows.features, y[:, None] if metric.power else metric.truth(rows.answers, y)
    with serial_blas:
        ridge = Ridge(alpha=X.shape[1]).fit(X, responses)
    fold = {"coef": ridge.coef_.reshape(-1, X.shape[1]).T, "intercept": ridge.intercept_}
    if metric.power:
        predicted = rows.answers.predicted
        fold["kernel"] = LandmarkRidgeRegressor(_N_LANDMARKS).fit(X, y)
        # The prediction gets half of all the variance, since errors often grow with it.
        fold["units"] = predicted.mean(), np.sqrt(X.var(axis=0).sum() / (predicted.var() or 1))
        errors = np.abs(y - predicted)
        fold["error"] = LandmarkRidgeRegressor(_N_LANDMARKS).fit(
            _with_predictions(fold, rows), errors / (errors.mean() or 1)
        )
    elif y.min() < y.max():
        with inner_fit():
            fold["kernel"] = LandmarkRidgeClassifier(_N_LANDMARKS).fit(X, y)
    return fold


def _with_predictions(fold: dict[str, Any], rows: Rows) -> Floats:
    centre, factor = fold["units"]
    return np.column_stack([rows.features, (rows.answers.predicted - centre) * factor])


def _outputs(fitted: list[dict[str, Any]], rows: Rows, folds: Integers) -> Floats:
    """The model's, the linear and the kernel outputs, and for a regressor the size of its error."""
    classifies = rows.answers.scores.shape[1] > 0
    own = rows.answers.scores if classifies else rows.answers.predicted[:, None]
    outputs = np.zeros((3 if classifies else 4, *own.shape))
    outputs[0] = own
    for number in np.unique(folds):
        fold, here = fitted[number], np.flatnonzero(folds == number)
        part = rows.take(here)
        outputs[1, here] = affine(part.features, fold["coef"]) + fold["intercept"]
        if not classifies:
            outputs[2, here, 0] = fold["kernel"].predict(part.features)
            outputs[3, here, 0] = fold["error"].predict(_with_predictions(fold, part))
        elif "kernel" in fold:
            codes = np.arange(own.shape[1])
            outputs[2, here] = scores_of_classes(fold["kernel"], part.features, codes)
    return outputs


def _losses(metric: Metric, outputs: Floats) -> list[Floats]:
    """Two measures of a row's loss, up to a factor: the learnt error, and the models' distance."""
    disagreement = np.mean(np.abs(outputs[1:3] - outputs[0]) ** metric.power, axis=0)
    return [outputs[3].clip(0) ** metric.power, disagreement]


def _views(metric: Metric, opinions: Opinions, outputs: Floats) -> Views:
    calibrations = opinions["calibrations"]
    if not metric.power:
        pairs = zip(calibrations, outputs, strict=True)
        beliefs = [Calibration(*calibration).probabilities(scores) for calibration, scores in pairs]
        return Views(np.hstack(beliefs), beliefs)
    (loss, usual_error), (_, usual_distance) = calibrations
    error, distance = _losses(metric, outputs)
    # More disagreement adds to the loss, but only in proportion where the others are far worse.
    added = (distance - usual_distance) * loss / (max(usual_distance, loss) or 1)
    beliefs = [loss * error / (usual_error or 1), loss + added]
    return Views(np.hstack([*outputs[:3]]), [b.clip(_LEAST_LOSS * loss) for b in beliefs])
