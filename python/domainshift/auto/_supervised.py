"""The models that learn from given labels alone."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from domainshift._compute.algebra import affine
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift._linear.solver import class_loss, fit_linear
from domainshift._models.class_mix import Calibration, calibrate
from domainshift.primitives.moments import group_means, means_and_variances, standardising_scales
from domainshift.self_training._centred import TINY, Centred, ridge_solver
from domainshift.self_training._pseudo_labels import one_hot, ramp
from domainshift.self_training._sample import ordered_folds
from domainshift.self_training._units import Units

_UNIT_ROWS_RIDGE, _N_FOLDS = 2.0, 3
_TOLERANCE = 1e-7


def shortage_of_rows(X: Matrix, units: Units) -> float:
    """From 0 to 1: how far a plain model would overfit columns that share a unit."""
    return units.rooted * ramp(X.shape[1] / X.shape[0], 0.2, 0.4)


class Logistic(NamedTuple):
    """Logistic regression on standardised columns, with scikit-learn's default penalty."""

    mean: Floats
    coef: Floats
    intercept: Floats

    @classmethod
    def of(cls, X: Matrix, y: Integers, units: Units, weights: Floats | None = None) -> "Logistic":
        [mean], [variance] = means_and_variances(X)
        # Nearly empty columns are not blown up where rows are too few to show them as noise.
        variance = variance + 0.5 * shortage_of_rows(X, units) * variance.mean()
        scale = standardising_scales(variance)
        model = fit_linear(
            Centred.of(X, mean, scale).base,
            y,
            class_loss(int(y.max()) + 1)[0],
            penalty=0.5 / (len(y) if weights is None else weights.sum()),
            sample_weight=None if weights is None else weights / weights.sum(),
            tol=_TOLERANCE,
        )
        coef = model.coef * scale[:, None]
        intercept = model.intercept + (mean @ coef if sp.issparse(X) else 0)
        if coef.shape[1] == 1:
            coef, intercept = coef * [-0.5, 0.5], intercept * [-0.5, 0.5]
        return cls(mean, coef, intercept)

    def scores(self, X: Matrix) -> Floats:
        return affine(X, self.coef, centre=self.mean, offset=self.intercept).astype(np.float64)

    def probabilities(self, X: Matrix) -> Floats:
        return softmax(self.scores(X), axis=1)


class ShrunkenRidge(NamedTuple):
    """Strongly penalised ridge regression on the classes, calibrated out of fold."""

    units: Units
    scale: Floats
    centre: Floats
    coef: Floats
    calibration: Calibration

    @classmethod
    def of(cls, X: Matrix, y: Integers, units: Units) -> "ShrunkenRidge":
        [mean], [variance] = means_and_variances(units.apply(X) if units.rooted else X)
        if units.rooted:
            scale = 1 / np.sqrt(variance + 0.5 * variance.mean() + TINY)
            X = _scaled_unit_rows(X, units, scale)
            [centre], column_scale, ridge = group_means(X), np.ones(X.shape[1]), _UNIT_ROWS_RIDGE
        else:
            scale = standardising_scales(variance)
            centre, column_scale, ridge = mean, scale, len(y)
        rows, responses = Centred.of(X, centre, column_scale), one_hot(y, int(y.max()) + 1)
        responses -= responses.mean(axis=0)
        coef = ridge_solver(rows, ridge)(responses) * column_scale[:, None]
        held_out = out_of_fold_ridge(rows, responses, ordered_folds(y, _N_FOLDS), ridge)
        return cls(units, scale, centre, coef, calibrate(held_out, y))

    def probabilities(self, X: Matrix) -> Floats:
        rows = _scaled_unit_rows(X, self.units, self.scale) if self.units.rooted else X
        return self.calibration.probabilities(affine(rows, self.coef, centre=self.centre))


def _scaled_unit_rows(X: Matrix, units: Units, scale: Floats) -> Matrix:
    return Centred.scaled(units.apply(X), scale).unit().base


def out_of_fold_ridge(rows: Centred, responses: Floats, folds: Integers, ridge: float) -> Floats:
    """Each row's scores from a ridge regression on the other folds."""
    scores = np.empty_like(responses)
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        coef = ridge_solver(rows.take(train), ridge)(responses[train])
        scores[test] = rows.take(test).dot(coef)
    return scores
