"""The plain regressors inside each candidate, which target labels can weigh too.

One of them is often far better than their average, but only the target can show which: trees
cannot follow a new range, and a line misses what trees find.
"""

from copy import copy
from typing import Any

import numpy as np

from domainshift._inputs.types import Data, Floats, Name
from domainshift.learners.blend import blend_of_fitted
from domainshift.pipeline import DomainPipeline

NAMES = ("ridge", "kernel ridge", "extra trees", "boosting")


def member_outputs(model: Any, X: Data, target: Name) -> Floats:
    """Return a column of predictions for each member."""
    if isinstance(model, DomainPipeline):
        X, model = model[:-1].transform(X, domains=target), model[-1]
    return np.column_stack([member.predict(X) for member in model.estimators_]).astype(np.float64)


def with_member_weights(model: Any, weights: Floats) -> Any:
    if not isinstance(model, DomainPipeline):
        return blend_of_fitted(model.estimators_, None, weights=weights.tolist())
    pipeline, (name, last) = copy(model), model.steps[-1]
    pipeline.steps = [*model.steps[:-1], (name, with_member_weights(last, weights))]
    return pipeline
