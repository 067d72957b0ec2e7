"""A user's fitted model, of any library: checking it, asking it, and coding labels for it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.frames import column_names, match_columns
from domainshift._inputs.labels import UNLABELLED, check_responses, read_classes
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.types import Array, Column, Data
from domainshift._models.fitting import copy_of
from domainshift._models.frozen import refuse_other_labels, refuse_respelt_labels
from domainshift._models.outputs import RESPONSES, predictions, scores_of_classes
from domainshift._steps.roles import step_role
from domainshift.evaluation._metrics import positive_class
from domainshift.monitoring._expected_scores import METRICS, Answers, Metric, metrics
from domainshift.monitoring._labelled_score import Labels

# The spellings of scikit-learn and of `compare`.
_SPELLINGS = {
    "auc": "roc_auc",
    "recall": "sensitivity",
    "neg_mean_absolute_error": "mae",
    "neg_root_mean_squared_error": "rmse",
}


class _ForeignModel(BaseEstimator):
    """An object that only predicts, with scikit-learn's tags. It cannot be fitted again."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __getattr__(self, name: str) -> Any:
        if name not in (*RESPONSES, "classes_"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if hasattr(self, "classes_") else "regressor"
        return tags


def check_fitted_model(model: Any) -> Any:
    """Return the model, bare or frozen, as a scikit-learn estimator."""
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise ValueError(f"model must be a fitted classifier or regressor; got {model!r:.60}.")
    bare = model.estimator if isinstance(model, FrozenEstimator) else model
    if not (hasattr(bare, "__sklearn_tags__") and hasattr(bare, "fit")):
        if hasattr(bare, "predict_proba") and not hasattr(bare, "classes_"):
            raise ValueError("model has predict_proba but no classes_; add that list of labels.")
        return _ForeignModel(bare)
    try:
        check_is_fitted(bare)
    except NotFittedError as error:
        raise NotFittedError(
            f"model, a {type(bare).__name__}, is not fitted. Fit it on other rows than the "
            "reference, or pass it to shift_report, which cross-fits it."
        ) from error
    return model


def check_metric(scoring: Any, model: Any, classes: Array | None, pos_label: Any) -> Metric:
    """Return a metric that the model can serve. A regressor has no `classes`."""
    if scoring is None:
        scoring = "rmse" if classes is None else "accuracy"
    name = _SPELLINGS.get(scoring, scoring) if isinstance(scoring, str) else scoring
    served = [key for key, metric in METRICS.items() if bool(metric.power) == (classes is None)]
    check_choice(f"For a {'regressor' if classes is None else 'classifier'}, scoring", name, served)
    if classes is not None and METRICS[name].positive is not None:
        if len(classes) != 2:
            raise ValueError(
                f"scoring={scoring!r} needs two classes, but there are {listing(classes)}. Use "
                "'accuracy', 'balanced_accuracy' or 'roc_auc'."
            )
        return metrics(classes.tolist().index(positive_class(classes, pos_label, name)))[name]
    ranks = map(step_role(model).predicts_by, ("predict_proba", "decision_function"))
    if name == "roc_auc" and not any(ranks):
        raise ValueError(
            f"scoring={scoring!r} needs a model with predict_proba or decision_function. Use "
            "'balanced_accuracy'."
        )
    return METRICS[name]


def read_labels(
    model: Any, known: Array | None, y: Column, n_rows: int, name: str
) -> tuple[Labels, Array | None]:
    """Return the labels that are not missing, and the classes: those `known`, then any new ones."""
    if known is None:
        responses = check_responses(y, n_rows, name)
        return Labels(rows := np.flatnonzero(~np.isnan(responses)), responses[rows]), None
    names, codes = read_classes(y, n_rows, name)
    if len(rows := np.flatnonzero(codes != UNLABELLED)):
        refuse_other_labels(model, y, name)
    refuse_respelt_labels(known, names, name)
    position = {label: code for code, label in enumerate(known.tolist())}
    new = [label for label in names.tolist() if label not in position]
    position |= {label: len(known) + code for code, label in enumerate(new)}
    codes = np.array([position[label] for label in names.tolist()], np.int64)[codes[rows]]
    if np.sum(codes >= len(known)) > len(codes) / 2:
        raise ValueError(
            f"Most of {name} is {listing(new)}, but the model predicts {listing(known)}. Mark a "
            "row without a label with None or NaN."
        )
    return Labels(rows, codes), np.array([*known, *new], object) if new else known


def ask(model: Any, X: Data, classes: Array | None) -> Answers:
    """Return the model's answers, with its classes coded as their positions in `classes`."""
    wanted = list(getattr(model, "feature_names_in_", ()))
    if wanted and set(wanted) == set(column_names(X) or ()):
        X = match_columns(X, wanted, "X", "the model")
    try:
        predicted = predictions(model, copy_of(X))
    except MemoryError:
        raise
    except Exception as error:  # Each library has its own kinds.
        raise ValueError(
            "The model cannot predict on these rows. Give it the columns that it was fitted on, in "
            "the same kind of table and with the same dtypes, which a CSV file does not keep. It "
            f"raised {type(error).__name__}: {error!s:.300}"
        ) from error
    if predicted.size != len(predicted):
        raise ValueError(f"model must predict one value a row; got shape {predicted.shape}.")
    if classes is None:
        answers = Answers(predicted.ravel().astype(np.float64), np.empty((len(predicted), 0)))
    else:
        codes = pd.Index(classes).get_indexer(predicted.ravel())
        answers = Answers(codes, scores_of_classes(model, copy_of(X), classes))
    if not all(np.isfinite(part).all() for part in answers):
        raise ValueError("model answers NaN or infinity for some rows; repair it or drop them.")
    return answers


def classes_of(model: Any) -> Array | None:
    return np.asarray(model.classes_) if is_classifier(model) else None
