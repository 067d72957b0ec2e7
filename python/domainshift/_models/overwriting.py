"""Which models can be given rows without a copy, since they never write to them."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from domainshift._inputs.types import Data
from domainshift._models.fitting import copy_of


def rows_for(model: Any, X: Data) -> Data:
    """Return `copy_of(X)`, except for scikit-learn's linear models, whose time it would double."""
    while isinstance(model, FrozenEstimator):
        model = model.estimator
    is_linear = type(model).__module__.startswith("sklearn.linear_model.")
    # RANSAC hands the rows on to any estimator.
    is_safe = is_linear and getattr(model, "copy_X", True) and not hasattr(model, "estimator")
    return X if is_safe else copy_of(X)
