"""Matrices in which NaN is a gap, and not a fault."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.frames import column_names
from domainshift._inputs.matrices import (
    check_matrix,
    match_fitted_columns,
    record_columns,
    require_fitted_width,
    to_matrix,
)
from domainshift._inputs.types import Data, Matrix


def check_matrix_with_gaps(X: Data, estimator: Any = None, *, is_fit: bool = False) -> Matrix:
    """`check_matrix`, but a dense one may hold NaN. Columns are recorded in a fit, else matched."""
    if estimator is not None and not is_fit:
        check_is_fitted(estimator, "n_features_in_")
        X = match_fitted_columns(estimator, X)
    matrix = to_matrix(X, "X")
    has_gaps = not sp.issparse(matrix) and matrix.size and np.isnan(matrix.min())
    check_matrix(np.where(np.isnan(matrix), 0, matrix) if has_gaps else matrix)
    if is_fit:
        record_columns(estimator, matrix.shape[1], column_names(X))
    elif estimator is not None:
        require_fitted_width(estimator, matrix.shape[1])
    return matrix
