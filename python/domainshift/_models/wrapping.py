"""What estimators share that hand rows of any kind, such as frames or texts, to a user's model."""

from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.domains import check_fitted_domains
from domainshift._inputs.frames import column_names, require_same_order
from domainshift._inputs.matrices import match_fitted_columns, record_columns
from domainshift._inputs.parameters import check_predictor, is_estimator
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Column, Data, Integers


def check_wrapped(wrapper: Any, otherwise: str = "") -> None:
    """Refuse an `estimator` that is not of the wrapper's own kind."""
    check_predictor("estimator", wrapper.estimator, get_tags(wrapper).estimator_type, otherwise)


def with_input_tags(tags: Tags, model: Any) -> Tags:
    """A wrapper takes the rows that its model takes."""
    if is_estimator(model):
        tags.input_tags = get_tags(model).input_tags
    return tags


def without_weightless_labels(rows: Stack) -> Stack:
    """Make the rows of weight 0 unlabelled."""
    if rows.weights is None or rows.y is None:
        return rows
    return rows._replace(y=np.ma.masked_where(rows.weights == 0, rows.y))


def record_model_columns(wrapper: Any, model: Any, X: Data) -> None:
    """Record the names of the columns, and their number if the fitted model has one."""
    record_columns(wrapper, getattr(model, "n_features_in_", 0), column_names(X))
    if not wrapper.n_features_in_:  # as for texts
        del wrapper.n_features_in_


def check_model_rows(wrapper: Any, X: Data, domains: Column) -> tuple[Data, Integers]:
    """Return the rows with the fitted columns, and each one's position in `domains_`."""
    check_is_fitted(wrapper)
    require_same_order(X=X, domains=domains)
    X = match_fitted_columns(wrapper, as_rows(X))
    return X, check_fitted_domains(wrapper, domains, count_rows(X), default=wrapper.target_domain)


def output_dtype(X: Data) -> type[np.floating[Any]]:
    """Return the type for numbers about these rows: float32 if all columns have it."""
    is_single = np.all(getattr(X, "dtypes", getattr(X, "dtype", None)) == np.float32)
    return np.float32 if is_single else np.float64
