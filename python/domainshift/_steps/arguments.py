"""Putting a pipeline's rows and further arguments in the form that one step takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.utils import get_tags

from domainshift._inputs.frames import as_pandas, is_frame, require_same_order
from domainshift._inputs.labels import check_weights
from domainshift._inputs.names import listing
from domainshift._inputs.rows import as_rows, count_rows, take_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Data
from domainshift._steps.fitting import rows_to_fit
from domainshift._steps.roles import StepRole


def params_by_step(
    fit_params: dict[str, Any], roles: dict[str, StepRole], X: Data, rows: Stack
) -> dict[str, dict[str, Any]]:
    """Sort arguments named `step__name` by step, and cut each to the rows that its step sees."""
    params: dict[str, dict[str, Any]] = {name: {} for name in roles}
    for key, value in fit_params.items():
        step, _, name = key.partition("__")
        if step not in roles or not name:
            raise ValueError(f"Name {key!r} as step__argument; the steps are {listing(roles)}.")
        n_source, n_rows = count_rows(X := as_rows(X)), len(rows.labelled)
        require_same_order(X=X, **{key: value})
        if name.split("__")[-1] == "sample_weight" and value is not None:
            value = check_weights(value, n_source, n_rows, key)
        is_array = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        if is_array and count_rows(value) in (n_source, n_rows):
            seen = rows_to_fit(rows._replace(X=np.arange(n_rows)), roles[step].fitted_on)[0].X
            if seen[-1] >= count_rows(value):
                raise ValueError(
                    f"{step!r} is also fitted on rows of X_target, so {key} needs {n_rows} values: "
                    "those for X, and then those for X_target."
                )
            value = take_rows(as_rows(value), seen)
        params[step][name] = value
    return params


def as_input_of(step: Any, X: Data) -> Data:
    """A text vectoriser would read a frame's one column name as its only document."""
    if is_frame(X) and X.shape[1] == 1 and isinstance(step, BaseEstimator):
        tags = get_tags(step).input_tags
        takes_texts = tags.string and not tags.two_d_array
        return as_pandas(X).iloc[:, 0] if takes_texts else X
    return X


@contextmanager
def gaps_as_nan(step: Any, X: Data) -> Iterator[Data]:
    """Let a `ColumnTransformer` select columns by their types, and then give it floats with NaN.

    A gap in the target makes a nullable column of Booleans or integers, which it cannot pass on.
    """
    floats = {}
    if isinstance(step, ColumnTransformer) and isinstance(X, pd.DataFrame):
        kinds = (dtype.kind in "biu" and not isinstance(dtype, np.dtype) for dtype in X.dtypes)
        floats = {name: float for name in X.columns[list(kinds)] if X[name].hasnans}
    if not floats:
        yield X
        return
    given = step.transformers
    step.transformers = [(*part, pick(X) if callable(pick) else pick) for *part, pick in given]
    try:
        yield X.astype(floats)
    finally:
        step.transformers = given
