"""Fitting one step of any kind, with the rows, labels, weights and threads that suit it."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from sklearn import linear_model

from domainshift._compute.threads import inner_fit_threads
from domainshift._inputs.rows import as_rows, count_rows, join_rows, take_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Column, Data, Name
from domainshift._steps.roles import ALL_ROWS, LABELLED_ROWS, StepRole, step_role
from domainshift.base import call_with_domains

_LINEAR_MODELS = tuple(kind for kind in vars(linear_model).values() if isinstance(kind, type))


def set_target_domain(step: Any, name: Name) -> None:
    if "target_domain" in step.get_params(deep=False):
        step.set_params(target_domain=name)


def rows_to_fit(rows: Stack, fitted_on: str) -> tuple[Stack, Column]:
    """Return the rows that a step with this `StepRole.fitted_on` sees, and its `y`."""
    if fitted_on != LABELLED_ROWS or rows.y is None:
        return rows, rows.y if fitted_on == ALL_ROWS else None
    if not rows.labelled.any():
        raise ValueError("No row has a label: every value of y is missing.")
    rows = rows if rows.labelled.all() else rows.take(rows.labelled)
    return rows, np.asarray(rows.y)


def fit_step(step: Any, rows: Stack, y: Column, params: dict[str, Any], *, is_inner: bool) -> None:
    """Fit a model in place. The rows' weights multiply any that are among `params`.

    Inner fits, which alternate with our kernels, run on one BLAS thread if the rows are few. So do
    linear models. Others may do far more work than the size of the rows suggests.
    """
    if rows.weights is not None:
        if (name := step_role(step).weight_parameter) is None:
            raise ValueError(
                f"The rows have weights, but {type(step).__name__}.fit takes no sample_weight, or "
                "cannot pass it to a model inside it. Use an estimator that does."
            )
        given = params.get(name)
        params = {**params, name: rows.weights * (1 if given is None else given)}
    is_limited = is_inner or isinstance(step, _LINEAR_MODELS)
    with inner_fit_threads(rows.X) if is_limited else nullcontext():
        call_with_domains(step.fit, rows.X, y, domains=rows.domains.per_row(), **params)


def fit_and_transform(step: Any, X: Data, y: Column, domains: Column, params: Any) -> Data:
    """Prefer the step's own `fit_transform`, which may cross-fit."""
    if hasattr(step, "fit_transform"):
        output = call_with_domains(step.fit_transform, X, y, domains=domains, **params)
    else:
        call_with_domains(step.fit, X, y, domains=domains, **params)
        output = call_with_domains(step.transform, X, domains=domains)
    if output is None or count_rows(output) != count_rows(X):
        found = "None" if output is None else f"{count_rows(output):,}"
        raise ValueError(
            f"{type(step).__name__} must return a row for each of the {count_rows(X):,} that it "
            f"transforms, but it returned {found}. To leave rows out, give them a weight of 0."
        )
    return output


def fit_transformer(role: StepRole, rows: Stack, params: dict[str, Any]) -> Data:
    """Fit a transformer on the rows that it should see, and transform them all."""
    seen, y = rows_to_fit(rows, role.fitted_on)
    transformed = fit_and_transform(role.step, seen.X, y, seen.domains.per_row(), params)
    if seen is rows:
        return transformed
    rest = rows.take(~rows.labelled)
    others = call_with_domains(role.step.transform, rest.X, domains=rest.domains.per_row())
    order = np.argsort(np.argsort(~rows.labelled, kind="stable"))
    return take_rows(join_rows(as_rows(transformed), as_rows(others)), order)
