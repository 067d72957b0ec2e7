"""What outputs lose and score on the rows of a trial."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from domainshift._inputs.names import listing
from domainshift._inputs.types import Array, Floats
from domainshift._models.subsamples import evenly
from domainshift.auto._trials import Trial
from domainshift.evaluation._metrics import Scorer, UndefinedMetric, find_metric

_NEED_A_POSITIVE_CLASS = [
    "precision",
    "recall",
    "f1",
    "jaccard",
    "average_precision",
    "sensitivity",
    "specificity",
]
_ROWS_TO_TRY = 1000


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


def perfect_outputs(y: Array, classes: Array | None) -> Floats:
    if classes is not None:
        return np.eye(len(classes))[y]
    # The Poisson deviance takes a count of zero, but no such prediction.
    return np.where(y == 0, np.finfo(float).tiny, y)[:, None]


def _ask(scorer: Scorer, outputs: Floats, y: Array, classes: Array | None, **options: Any) -> float:
    if classes is None:
        return scorer(_GivenPredictions(), outputs, y, **options)
    model = _GivenProbabilities()
    model.classes_ = classes
    return scorer(model, outputs, classes[y], **options)


def find_scorer(scoring: Any, y: Array, classes: Array | None) -> Scorer:
    """Return the scorer, if it can score a perfect model of these labels."""
    needs_positive = isinstance(scoring, str) and scoring in _NEED_A_POSITIVE_CLASS
    if needs_positive and classes is not None and len(classes) == 2 and classes.tolist()[1] != 1:
        raise ValueError(
            f"scoring={scoring!r} needs to know which of {listing(classes)} is positive. Give "
            "Boolean labels, or a scorer such as make_scorer(f1_score, pos_label=...)."
        )
    scorer = find_metric(scoring, y if classes is None else classes)
    y = y[evenly(len(y), _ROWS_TO_TRY)] if classes is None else np.tile(np.arange(len(classes)), 2)
    try:
        _ask(scorer, perfect_outputs(y, classes), y, classes)
    except UndefinedMetric:
        pass
    except (ValueError, AttributeError) as error:
        kind = "a regressor" if classes is None else "a classifier"
        raise ValueError(
            f"scoring={scoring!r} cannot score {kind} of these labels from its outputs: {error}"
        ) from error
    return scorer


def score(scorer: Scorer, outputs: Floats, trial: Trial, classes: Array | None) -> float:
    """Return NaN where the rows do not determine the metric, or it refuses these outputs."""
    options = {"sample_weight": trial.weights} if np.ptp(trial.weights) else {}
    try:
        return _ask(scorer, outputs, trial.y, classes, **options)
    except ValueError:  # as a logarithmic error does with a negative prediction
        return np.nan


def blend_losses(
    blends: Floats, trial: Trial, classes: Array | None, scorer: Scorer | None
) -> Floats:
    """Return each blend's mean squared error, or how far it falls short of a perfect score."""
    perfect = perfect_outputs(trial.y, classes)
    if scorer is None:
        errors = (trial.outputs - perfect) * np.sqrt(trial.weights / trial.weights.sum())[:, None]
        products = np.einsum("aij,bij->ab", errors, errors)
        return np.einsum("ka,ab,kb->k", blends, products, blends).clip(0)
    blended = (np.tensordot(blend, trial.outputs, 1) for blend in blends)
    scores = np.array([score(scorer, outputs, trial, classes) for outputs in blended])
    losses = (score(scorer, perfect, trial, classes) - scores).clip(0)
    # A blend that has no score counts as the worst of those that have one.
    return np.where(np.isfinite(losses), losses, losses[np.isfinite(losses)].max(initial=0))


def without_offsets(trial: Trial) -> Trial:
    """Remove each regressor's mean error, as the target's labels will for the blend."""
    errors = np.average(trial.outputs - trial.y[:, None], axis=1, weights=trial.weights)
    return trial._replace(outputs=trial.outputs - errors[:, None])
