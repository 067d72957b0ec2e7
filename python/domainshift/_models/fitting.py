"""Fitting a clone of any estimator, on as much of the source and target as it can take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from domainshift._compute.threads import inner_fit_threads
from domainshift._inputs.domains import read_domain_columns
from domainshift._inputs.rows import as_run, take_rows
from domainshift._inputs.slips import inner_fit
from domainshift._inputs.stacking import Stack, stack
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Name
from domainshift.base import accepts, call_with_domains
from domainshift.pipeline import DomainPipeline


def fit_clone(
    estimator: Any,
    source: Stack,
    target: Stack | None = None,
    name: Name = None,
    sample_weight: Floats | None = None,
) -> Any:
    """Fit a clone for the target `name`. A frozen model is its own clone, and stays as it is.

    `sample_weight` has a value for each source row, and is for fits without a target.
    """
    name = target_name(source.domains.names) if name is None else name
    model = with_routing(clone(estimator))
    if "target_domain" in model.get_params(deep=False):
        model.set_params(target_domain=name)
    takes_all = getattr(model, "takes_unlabelled_rows", False)
    rows, options = source, {}
    if accepts(model.fit, "X_target"):
        options = target_arguments(target)
    elif target is not None and (takes_all or target.labelled.any()):
        rows = stack(source.X, source.y, source.domains, target.X, target.y, name)
    if sample_weight is not None:
        options["sample_weight"] = sample_weight if takes_all else sample_weight[rows.labelled]
    if not takes_all and not rows.labelled.all():
        rows = rows.take(rows.labelled)
    with inner_fit_threads(rows.X), inner_fit():
        call_with_domains(
            model.fit, rows.X, plain_labels(rows), domains=rows.domains.per_row(), **options
        )
    return model


def target_name(sources: Sequence[Any]) -> str:
    """A name for the target that none of the sources has."""
    name = "target"
    while name in sources:
        name = f"new {name}"
    return name


def with_routing(model: Any) -> Any:
    """scikit-learn's pipeline would quietly keep the domains from steps that take them."""
    if type(model) is Pipeline:
        fits = [step.fit for _, step in model.steps if hasattr(step, "fit")]
        if any(accepts(fit, "domains") for fit in fits):
            return DomainPipeline(model.steps)
    return model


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


def domain_column_of(model: Any) -> Any:
    """The `domain_column` of a pipeline, also from inside one of our searches or wrappers."""
    if hasattr(model, "estimator") and accepts(model.fit, "domains"):
        return domain_column_of(model.estimator)
    return getattr(model, "domain_column", None)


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
