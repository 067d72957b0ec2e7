"""Fitting any estimator on just the rows that a split shows it, and asking it about the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from domainshift._fitting.base import accepts, call_with_domains
from domainshift._fitting.threads import inner_fit_threads
from domainshift._inputs.domains import read_domain_columns
from domainshift._inputs.frames import is_frame, pop_column
from domainshift._inputs.labels import require_labels
from domainshift._inputs.rows import as_run, take_rows
from domainshift._inputs.stacking import Stack, stack
from domainshift._inputs.types import Array, Column, Data, Integers, Name
from domainshift.bounds.observed import domain_column_of
from domainshift.evaluation._splits import Split
from domainshift.pipeline import DomainPipeline

_RESPONSES = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")


def check_models(models: Any, name: str, method: str = "fit") -> dict[Any, Any]:
    """Estimators by name. In place of a transformer there may be None or "passthrough"."""
    if not isinstance(models, Mapping) or not models:
        raise ValueError(
            f"{name} must be a non-empty dict from names to estimators; got {models!r:.60}."
        )
    for key, model in models.items():
        if method == "transform" and (model is None or model == "passthrough"):
            continue
        if isinstance(model, type) or not all(hasattr(model, m) for m in (method, "get_params")):
            raise ValueError(
                f"{name}[{key!r}] must be an estimator with a {method} method; got {model!r:.60}."
            )
    return dict(models)


def read_rows(X: Data, y: Column, domains: Column) -> Stack:
    """The rows of a study. `domains` may name a column of the frame, which is then dropped."""
    if isinstance(domains, str) and is_frame(X):
        X, domains = pop_column(X, domains, "X")
    return stack(X, require_labels(y), domains)


def split_off_column(
    estimator: Any, X: Data, domains: Column, X_target: Data, target: Name
) -> tuple[Data, Column, Data, Name]:
    """The same four without the estimator's `domain_column`, whose names they then carry."""
    if (column := domain_column_of(estimator)) is None:
        return X, domains, X_target, target
    return read_domain_columns(column, X, domains, X_target, target)


def copy_of(X: Data) -> Data:
    """Rows that a step with `copy=False` can overwrite without spoiling later calls."""
    return X.copy() if hasattr(X, "copy") else X


def copy_rows(X: Data, rows: Integers) -> Data:
    """`take_rows`, but never a view."""
    part = take_rows(X, rows)
    return copy_of(part) if isinstance(as_run(rows), slice) else part


def part_of(rows: Stack, numbers: Integers) -> Stack:
    y = None if rows.y is None else rows.y[numbers]
    return Stack(copy_rows(rows.X, numbers), y, rows.domains.take(numbers))


def shown_rows(rows: Stack, split: Split) -> tuple[Stack, Stack | None]:
    """The source rows, and the target's with all other labels erased rather than just masked."""
    seen = np.union1d(split.labelled, split.unlabelled)
    if len(seen) == 0:
        return part_of(rows, split.train), None
    y = None
    if len(split.labelled):
        labels = np.asarray(rows.y)
        y = np.ma.MaskedArray(np.zeros(len(seen), labels.dtype), True)
        y[np.searchsorted(seen, split.labelled)] = labels[split.labelled]
    return part_of(rows, split.train), Stack(copy_rows(rows.X, seen), y, rows.domains.take(seen))


def plain_labels(rows: Stack) -> Array | None:
    """Labels as a user would pass them: an array, with None or NaN where there is none."""
    if rows.y is None:
        return None
    if rows.labelled.all():
        return np.asarray(rows.y)
    if rows.y.dtype.kind == "f":
        return rows.y.filled(np.nan)
    labels = np.asarray(rows.y).astype(object)
    labels[~rows.labelled] = None
    return labels


def target_arguments(target: Stack | None) -> dict[str, Any]:
    if target is None:
        return {}
    labels = {"y_target": plain_labels(target)} if target.labelled.any() else {}
    return {"X_target": target.X, **labels}


def with_routing(model: Any) -> Any:
    """scikit-learn's pipeline would quietly keep the domains from steps that take them."""
    if type(model) is Pipeline:
        fits = [step.fit for _, step in model.steps if hasattr(step, "fit")]
        if any(accepts(fit, "domains") for fit in fits):
            return DomainPipeline(model.steps)
    return model


def fit_clone(estimator: Any, source: Stack, target: Stack | None, name: Name) -> Any:
    """Fit a clone for the target `name`, on as much of the rows as its `fit` can take."""
    model = with_routing(clone(estimator))
    if "target_domain" in model.get_params(deep=False):
        model.set_params(target_domain=name)
    takes_all = getattr(model, "takes_unlabelled_rows", False)
    rows, options = source, {}
    if accepts(model.fit, "X_target"):
        options = target_arguments(target)
    elif target is not None and (takes_all or target.labelled.any()):
        rows = stack(source.X, source.y, source.domains, target.X, target.y, name)
    if not takes_all and not rows.labelled.all():
        rows = rows.take(rows.labelled)
    with inner_fit_threads(rows.X):
        call_with_domains(
            model.fit, rows.X, plain_labels(rows), domains=rows.domains.per_row(), **options
        )
    return model


def as_target(model: Any, name: Name) -> "ModelInDomain":
    """A model that reads a domain column knows the target by the name that it found there."""
    return ModelInDomain(model, getattr(model, "target_domain_", name))


class ModelInDomain:
    """A fitted model as a scorer needs it: told the rows' domains, and predicting only once."""

    def __init__(self, model: Any, domains: Column) -> None:
        self._model, self._domains = model, domains
        self._answers: dict[str, tuple[Data, Array]] = {}

    def __getattr__(self, name: str) -> Any:
        if name in ("_model", "_domains", "_answers"):  # not yet set, as while being copied
            raise AttributeError(name)
        found = getattr(self._model, name)
        if name not in _RESPONSES:
            return found

        def respond(X: Data, *others: Any, **options: Any) -> Any:
            def ask() -> Any:
                return call_with_domains(
                    found, copy_of(X), *others, domains=self._domains, **options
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
