"""The coordinates in which every parameter of a linear model has a standard normal prior."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from domainshift._compute.algebra import rescale
from domainshift._features.weighted_moments import weighted_means_and_variances
from domainshift._inputs.parameters import check_flag, check_number, is_option
from domainshift._inputs.types import Array, Floats, Matrix

# Columns with fewer non-zeros are not centred, in any container, so that sparse rows stay sparse.
_CENTRED_DENSITY = 0.3
# The prior's standard deviation of a logit, at most, and of a standardised response.
_LOGIT_SPREAD, _RESPONSE_SPREAD = 5.0, 2.0


class Coordinates(NamedTuple):
    """Rows are `(X - centre) * factors` and then a `constant`; responses are `(y - level) / unit`.

    A constant of zero stands for no intercept, and no column.
    """

    centre: Floats
    factors: Floats
    constant: float
    level: float
    unit: float
    prior_scale: float

    def rows(self, X: Matrix) -> Matrix:
        n_rows, width = X.shape
        constants = np.full((n_rows, int(self.constant > 0)), self.constant, X.dtype)
        if isinstance(X, np.ndarray) or X.nnz > _CENTRED_DENSITY * n_rows * width:
            return np.hstack([rescale(X, self.centre, self.factors), constants])
        centres = sp.csr_array(np.ones((n_rows, 1))) @ sp.csr_array(self.centre[None])
        scaled = (X - centres) @ sp.diags_array(self.factors)
        rows = sp.hstack([scaled, sp.csr_array(constants)], format="csr", dtype=X.dtype)
        return rows.sorted_indices()

    def model(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Coefficients and intercepts in the user's units, for parameters along the last axis."""
        coef = parameters[..., : len(self.factors)] * (self.factors * self.unit)
        at_centre = self.level + parameters[..., -1] * (self.constant * self.unit)
        return coef, at_centre - np.einsum("...j,j->...", coef, self.centre)


def find_coordinates(
    estimator: Any, X: Matrix, responses: Array | None, weights: Floats
) -> Coordinates:
    """Follow the estimator's `prior_scale`, `standardize` and `fit_intercept`."""
    has_intercept = check_flag("fit_intercept", estimator.fit_intercept)
    width, (means, variances) = X.shape[1], weighted_means_and_variances(X, weights)
    non_zeros = (X != 0).sum(axis=0) if (weights == 1).all() else weights @ (X != 0)
    filled = non_zeros > _CENTRED_DENSITY * weights.sum()
    centre = np.where(filled & has_intercept, means, 0)
    squares = variances + (means - centre) ** 2
    scales = np.ones(width)
    if check_flag("standardize", estimator.standardize):
        np.sqrt(squares, out=scales, where=squares > 0)

    level, unit, constant = 0.0, 1.0, 1.0
    if responses is not None:
        constant = _RESPONSE_SPREAD
        level = float(np.average(responses, weights=weights)) * has_intercept
        unit = float(np.sqrt(np.average((responses - level) ** 2, weights=weights))) or 1.0
    if is_option(estimator.prior_scale, "auto"):
        length = float(np.sqrt(np.sum(squares / scales**2))) or 1.0
        spread = _RESPONSE_SPREAD * unit
        if responses is None:
            spread = min(_LOGIT_SPREAD, np.sqrt(width))
        prior_scale = float(spread / length)
    else:
        prior_scale = check_number(
            "prior_scale", estimator.prior_scale, above=0, otherwise="'auto'"
        )
    factors = prior_scale / unit / scales
    return Coordinates(centre, factors, constant * has_intercept, level, unit, prior_scale)
