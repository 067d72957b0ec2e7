"""Whether a user's model needs its rows encoded, and what it then needs before it."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from domainshift._inputs.matrices import check_matrix
from domainshift._inputs.rows import count_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Data, Mask, Matrix
from domainshift._models.fitting import fit_clone
from domainshift._models.outputs import predictions
from domainshift._models.subsamples import by_class
from domainshift._steps.roles import step_role
from domainshift.learners.scaler import TableScaler

_ROWS_TO_TRY = 200


def takes_rows_as_they_are(model: Any, rows: Stack) -> bool:
    """A bare model cannot say whether it takes text and gaps, so it is tried on a few rows."""
    if step_role(model).is_frozen or _is_finite_matrix(rows.X):
        return True
    labelled = np.flatnonzero(rows.labelled)
    strata = np.unique(np.asarray(rows.y)[labelled], return_inverse=True)[1] * is_classifier(model)
    some = labelled[np.unique(by_class(strata, _ROWS_TO_TRY))]
    with warnings.catch_warnings(action="ignore"):
        try:
            predictions(fit_clone(model, rows.take(some)), rows.X)
        except (TypeError, ValueError):
            # A pipeline has its own preprocessing, whose errors are the user's to see.
            return hasattr(model, "steps") and any(hasattr(s, "transformers") for s in model)
    return True


def for_encoded_rows(model: Any, features: Matrix, is_category: Mask) -> Any:
    """Return the model behind a step that fills gaps and expands codes, which sparse rows lack."""
    if sp.issparse(features):
        return model
    return make_pipeline(TableScaler(categorical=is_category), model)


def _is_finite_matrix(X: Data) -> bool:
    try:
        return count_rows(check_matrix(X)) > 0
    except ValueError:
        return False
