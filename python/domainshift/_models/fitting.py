"""Fitting a clone of any estimator, on as much of the source and target as it can take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from domainshift._inputs.domains import read_domain_column
from domainshift._inputs.rows import as_run
from domainshift._inputs.slips import inner_fit
from domainshift._inputs.stacking import Stack, stack
from domainshift._inputs.types import Array, Data, Floats, Integers, Name
from domainshift._steps.fitting import fit_step, rows_to_fit, set_target_domain
from domainshift._steps.roles import ALL_ROWS, LABELLED_ROWS, step_role
from domainshift.pipeline import DomainPipeline


def fit_clone(
    estimator: Any,
    source: Stack,
    target: Stack | None = None,
    name: Name = None,
    sample_weight: Floats | None = None,
) -> Any:
    """Fit a clone for the target `name`. A frozen model is its own clone, and stays as it is.

    The rows' own weights reach the model, and `sample_weight` replaces those of the source.
    """
    name = target_name(source.domains.names) if name is None else name
    role = step_role(model := with_routing(clone(estimator)))
    set_target_domain(model, name)
    weights = source.weights if sample_weight is None else sample_weight
    rows = source._replace(weights=None if role.is_frozen else weights)
    takes_all, options = role.fitted_on == ALL_ROWS, {}
    # X_target has no weights, so weighted rows are stacked for a model that takes them so.
    if role.takes("X_target") and not (takes_all and rows.weights is not None):
        options = target_arguments(target)
    elif target is not None and (takes_all or target.labelled.any()):
        if (weights := rows.weights) is not None and target.weights is not None:
            weights = np.append(weights, target.weights)
        rows = stack(source.X, source.y, source.domains, target.X, target.y, name, weights)
    rows, y = rows_to_fit(rows, ALL_ROWS if takes_all else LABELLED_ROWS)
    with inner_fit():
        fit_step(model, rows, y, options, is_inner=True)
    return model


def target_name(sources: Sequence[Any]) -> str:
    """A name for the target that none of the sources has."""
    name = "target"
    while name in sources:
        name = f"new {name}"
    return name


def with_routing(model: Any) -> Any:
    """scikit-learn's pipeline would quietly keep the domains from steps that take them."""
    if type(model) is Pipeline and any(step_role(s).takes("domains") for _, s in model.steps):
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
    return step_role(model).domain_column


def without_domain_column(model: Any, X: Data) -> Data:
    return read_domain_column(domain_column_of(model), X)[0]


def copy_of(X: Data) -> Data:
    """Return rows that a step with `copy=False` can overwrite without spoiling later calls."""
    return X.copy() if hasattr(X, "copy") else X


def part_of(rows: Stack, numbers: Integers) -> Stack:
    """Take rows as `Stack.take` does, but never as a view."""
    part = rows.take(numbers)
    return part._replace(X=copy_of(part.X)) if isinstance(as_run(numbers), slice) else part
