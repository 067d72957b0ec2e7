"""What outputs lose and score on the rows of a trial."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from domainshift._inputs.types import Array, Floats
from domainshift.auto._trials import Trial
from domainshift.evaluation._metrics import Scorer, UndefinedMetric


class _GivenProbabilities(ClassifierMixin, BaseEstimator):
    """Shows a scorer the outputs that it passes as rows."""

    classes_: Array

    def predict(self, X: Floats) -> Array:
        return self.classes_[X.argmax(axis=1)]

    def predict_proba(self, X: Floats) -> Floats:
        return X


class _GivenPredictions(RegressorMixin, BaseEstimator):
    def predict(self, X: Floats) -> Floats:
        return X[:, 0]


def perfect_outputs(trial: Trial, classes: Array | None) -> Floats:
    return trial.y[:, None] if classes is None else np.eye(len(classes))[trial.y]


def score(scorer: Scorer, outputs: Floats, trial: Trial, classes: Array | None) -> float:
    """Return NaN where these rows do not determine the metric."""
    model: Any = _GivenPredictions() if classes is None else _GivenProbabilities()
    if classes is not None:
        model.classes_ = classes
    options = {"sample_weight": trial.weights} if np.ptp(trial.weights) else {}
    try:
        return scorer(model, outputs, trial.y if classes is None else classes[trial.y], **options)
    except UndefinedMetric:
        return np.nan


def blend_losses(
    blends: Floats, trial: Trial, classes: Array | None, scorer: Scorer | None
) -> Floats:
    """Return each blend's mean squared error, or how far it falls short of a perfect score."""
    perfect = perfect_outputs(trial, classes)
    if scorer is None:
        errors = (trial.outputs - perfect) * np.sqrt(trial.weights / trial.weights.sum())[:, None]
        products = np.einsum("aij,bij->ab", errors, errors)
        return np.einsum("ka,ab,kb->k", blends, products, blends).clip(0)
    blended = (np.tensordot(blend, trial.outputs, 1) for blend in blends)
    scores = np.array([score(scorer, outputs, trial, classes) for outputs in blended])
    return np.nan_to_num(score(scorer, perfect, trial, classes) - scores).clip(0)


def without_offsets(trial: Trial) -> Trial:
    """Remove each regressor's mean error, as the target's labels will for the blend."""
    errors = np.average(trial.outputs - trial.y[:, None], axis=1, weights=trial.weights)
    return trial._replace(outputs=trial.outputs - errors[:, None])
