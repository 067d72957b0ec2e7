"""A user's `sample_weight`."""

import numpy as np

from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import check_responses
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.types import Column, Data, Floats


def check_weights(sample_weight: Column, X: Data, n_rows: int | None = None) -> Floats | None:
    """One weight for each row of `X`, and then 1 for each row of `X_target`, up to `n_rows`."""
    if sample_weight is None:
        return None
    require_same_order(X=X, sample_weight=sample_weight)
    weights = check_responses(sample_weight, count_rows(as_rows(X)), "sample_weight")
    if not (is_valid := weights >= 0).all():
        row = is_valid.argmin()
        raise ValueError(
            f"sample_weight must not be negative or missing, but it is {weights[row]:g} for row "
            f"{row}. Give 0 to leave a row out."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for all rows; give some a weight above zero.")
    return np.concatenate([weights, np.ones((n_rows or len(weights)) - len(weights))])
