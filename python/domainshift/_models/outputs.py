"""Asking a fitted model of any kind about rows: its predictions, and its scores for each class."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from domainshift._inputs.types import Array, Column, Data, Floats, Name
from domainshift._models.overwriting import rows_for
from domainshift._steps.roles import step_role
from domainshift.base import call_with_domains

RESPONSES = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")
# A probability of 0, as from a tree, would be a score that no calibration can move.
_SMALLEST_PROBABILITY = 1e-6
# How far below its worst class a model scores one that was absent from its training rows.
_ABSENT = 10.0


def predictions(model: Any, X: Data, domains: Column = None) -> Array:
    return np.asarray(call_with_domains(model.predict, X, domains=domains))


def class_scores(model: Any, X: Data, domains: Column = None) -> Floats:
    """Any fitted classifier's log-probabilities or decision values, by `model.classes_`."""
    if step_role(model).predicts_by("predict_proba"):
        probabilities = call_with_domains(model.predict_proba, X, domains=domains)
        return np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY, dtype=np.float64))
    if step_role(model).predicts_by("decision_function"):
        values = np.asarray(call_with_domains(model.decision_function, X, domains=domains), float)
        if values.ndim == 1:
            return np.column_stack([-values, values]) / 2
        if values.shape[1] == len(model.classes_) and not _scores_pairs(model):
            return values
    return 1.0 * (predictions(model, X, domains)[:, None] == np.asarray(model.classes_))


def model_outputs(model: Any, X: Data, classes: Array | None, domains: Column = None) -> Floats:
    """Return a probability for each of `classes`, or without them one column of predictions."""
    if classes is None:
        return predictions(model, rows_for(model, X), domains).astype(np.float64).reshape(-1, 1)
    if step_role(model).predicts_by("predict_proba"):
        own = call_with_domains(model.predict_proba, rows_for(model, X), domains=domains)
    else:
        own = softmax(class_scores(model, rows_for(model, X), domains), axis=1)
    if np.array_equal(model.classes_, classes):
        return np.array(own, np.float64)
    outputs = np.zeros((len(own), len(classes)))
    position = {label: j for j, label in enumerate(classes.tolist())}
    outputs[:, [position[label] for label in np.asarray(model.classes_).tolist()]] = own
    return outputs


def _scores_pairs(model: Any) -> bool:
    """A one-against-one SVM has a column for each pair, and three classes make three pairs."""
    return any(
        _scores_pairs(part.estimator)  # a frozen model hides its parameters
        if isinstance(part, FrozenEstimator)
        else getattr(part, "decision_function_shape", None) == "ovo"
        for part in (model, *model.get_params().values())
    )


def scores_of_classes(model: Any, X: Data, classes: Array) -> Floats:
    """`class_scores` with a column for each of `classes`, which the model need not all know."""
    scores = class_scores(model, X)
    if np.array_equal(model.classes_, classes):
        return scores
    padded = np.column_stack([scores, scores.min(axis=1) - _ABSENT])
    return padded[:, pd.Index(model.classes_).get_indexer(classes)]


def target_of(model: Any, name: Name) -> Name:
    """A frozen model, or one that reads a domain column, has its own name for the target."""
    return name if (own := step_role(model).target_domain) is None else own


def as_target(model: Any, name: Name) -> "ModelInDomain":
    return ModelInDomain(model, target_of(model, name))


class ModelInDomain:
    """A view of a fitted model for scorers, which passes it the domains and caches its answers."""

    def __init__(self, model: Any, domains: Column) -> None:
        self._model, self._domains = model, domains
        self._answers: dict[str, tuple[Data, Array]] = {}

    def __getattr__(self, name: str) -> Any:
        if name in ("_model", "_domains", "_answers"):  # not yet set, as while being copied
            raise AttributeError(name)
        found = getattr(self._model, name)
        if name not in RESPONSES:
            return found

        def respond(X: Data, *others: Any, **options: Any) -> Any:
            def ask() -> Any:
                return call_with_domains(
                    found, rows_for(self._model, X), *others, domains=self._domains, **options
                )

            if others or options:
                return ask()
            if name not in self._answers or self._answers[name][0] is not X:
                self._answers[name] = X, ask()
            return self._answers[name][1]

        respond.__name__ = name  # scikit-learn's scorers read it
        return respond

    def __getitem__(self, index: Any) -> Any:
        return self._model[index]

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._model)


class Replay:
    """A model's answers for some rows `X`, given again for the row numbers that it is asked."""

    def __init__(self, model: ModelInDomain, X: Data) -> None:
        self._model, self._X = model, X

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        if name not in RESPONSES:
            return found
        return functools.wraps(found)(lambda numbers: np.asarray(found(self._X))[numbers])

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._model)
