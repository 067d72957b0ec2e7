"""Fitting from moments: of all rows, of one batch after another, or of rows seen elsewhere."""

from typing import Any

from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix, record_columns
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.types import Data, Matrix
from domainshift.primitives.moments import Detail, Moments


def check_batch(estimator: Any, X: Data) -> Matrix | None:
    """The checked rows of a `partial_fit`; None for an empty batch, which changes nothing."""
    if count_rows(as_rows(X)) == 0:
        return None
    if hasattr(estimator, "n_features_in_"):
        return check_new_matrix(estimator, X)
    return check_fit_matrix(estimator, X)


def check_moments(estimator: Any, moments: Moments, detail: Detail) -> Moments:
    """Check the argument of `fit_moments`, and record its columns on the estimator."""
    if not isinstance(moments, Moments) or moments.detail not in ("full", detail):
        raise ValueError(
            f"moments must come from moments() or Moments.load(); got {moments!r:.80}."
        )
    record_columns(estimator, moments.means.shape[1], moments.feature_names)
    return moments
