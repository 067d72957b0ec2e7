"""Prediction from one linear model, or from a posterior over them."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from domainshift._fitting.predictors import TargetClassifier, TargetRegressor
from domainshift._inputs.domains import check_domains
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.rows import row_slices, take_rows
from domainshift._inputs.types import Column, Data, Floats, Matrix
from domainshift.primitives.algebra import affine, summarise_softmax
from domainshift.primitives.chains import Chains
from domainshift.robust._diagnostics import diagnose
from domainshift.robust._problem import Problem

_VALUES_AT_ONCE = 1 << 20
_LARGEST_R_HAT = 1.2


def check_rows(estimator: Any, X: Data, domains: Column) -> Matrix:
    """Check new rows. One model serves all domains, so theirs change nothing."""
    X = check_new_matrix(estimator, X)
    check_domains(domains, X.shape[0])
    return X


def decisions(X: Matrix, coef: Floats, intercept: Floats, centre: Floats) -> Floats:
    """The decision values of each row, for models along the leading axes of `coef`."""
    flat = coef.reshape(-1, X.shape[1])
    offset = np.ravel(intercept) + np.einsum("kj,j->k", flat, centre)
    return affine(X, flat.T, centre=centre, offset=offset).reshape(-1, *coef.shape[:-1])


def _in_batches(
    X: Matrix, coef: Floats, intercept: Floats, centre: Floats
) -> Iterator[tuple[slice, Floats]]:
    for rows in row_slices(X.shape[0], max(256, _VALUES_AT_ONCE // intercept.size)):
        yield rows, decisions(take_rows(X, rows), coef, intercept, centre)


def record_model(estimator: Any, problem: Problem, parameters: Floats) -> None:
    """Set what every linear head has. A regressor's has no axis of outputs."""
    is_regression = problem.loss == "squared"
    coef, intercept = problem.coordinates.model(parameters[0] if is_regression else parameters)
    estimator.coef_, estimator.intercept_ = coef, float(intercept) if is_regression else intercept
    estimator.centre_, estimator.sources_ = problem.coordinates.centre, problem.sources
    estimator.prior_scale_ = problem.coordinates.prior_scale
    if is_regression:
        estimator.noise_ = problem.coordinates.unit / float(np.sqrt(2 * problem.likelihood))


def record_posterior(estimator: Any, problem: Problem, found: Chains | Floats) -> None:
    """Set the draws and their diagnostics. A single fit is one draw, and has none."""
    draws = found.draws if isinstance(found, Chains) else found[None, None]
    record_model(estimator, problem, draws.mean(axis=(0, 1)))
    estimator.coef_draws_, estimator.intercept_draws_ = problem.coordinates.model(
        draws[:, :, 0] if problem.loss == "squared" else draws
    )
    estimator.r_hat_ = estimator.effective_draws_ = estimator.acceptance_ = np.nan
    if not isinstance(found, Chains):
        return
    r_hats, sizes = diagnose(draws.reshape(*draws.shape[:2], -1))
    estimator.r_hat_, estimator.effective_draws_ = float(r_hats.max()), float(sizes.min())
    estimator.acceptance_ = found.acceptance
    if estimator.r_hat_ > _LARGEST_R_HAT:
        warnings.warn(
            f"The chains have not mixed (r_hat_ is {estimator.r_hat_:.2f}), so predictions stay "
            "near the fit that they started from and predict_std is too small. Raise n_steps, or "
            "use fewer features.",
            ConvergenceWarning,
            stacklevel=4,
        )


class LinearClassifier(TargetClassifier):
    """Predicts from `coef_` and `intercept_`."""

    coef_: Floats
    intercept_: Floats

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_rows(self, X, domains)
        return decisions(X, self.coef_, self.intercept_, self.centre_)


class LinearRegressor(TargetRegressor):
    """Predicts from `coef_` and `intercept_`."""

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Predict for rows of any domain."""
        return decisions(check_rows(self, X, domains), self.coef_, self.intercept_, self.centre_)


class PosteriorClassifier(TargetClassifier):
    """Averages the class probabilities of the draws."""

    def predict_std(self, X: Data, *, domains: Column = None) -> Floats:
        """The standard deviation over the draws of each probability in `predict_proba`."""
        return self._over_draws(X, domains, deviations=True)

    def _logits(self, X: Data, domains: Column) -> Floats:
        means = self._over_draws(X, domains, deviations=False)
        return np.log(np.maximum(means, np.finfo(means.dtype).tiny))

    def _over_draws(self, X: Data, domains: Column, deviations: bool) -> Floats:
        X = check_rows(self, X, domains)
        coef = np.moveaxis(self.coef_draws_, 2, 0).reshape(len(self.coef_), -1, X.shape[1])
        intercept = np.moveaxis(self.intercept_draws_, 2, 0)
        out = np.empty((X.shape[0], len(self.classes_)), X.dtype)
        for rows, values in _in_batches(X, coef, intercept, self.centre_):
            summarise_softmax(values, out[rows], deviations=deviations)
        return out


class PosteriorRegressor(LinearRegressor):
    """Predicts the posterior mean. A subclass says how the models spread about it."""

    def predict(self, X: Data, *, domains: Column = None, return_std: bool = False) -> Any:
        """The predictive mean and, with `return_std`, also `predict_std`."""
        means = super().predict(X, domains=domains)
        return (means, self.predict_std(X, domains=domains)) if return_std else means

    def predict_std(self, X: Data, *, domains: Column = None) -> Floats:
        """The standard deviation of a new response: the noise and the doubt about the model."""
        X = check_rows(self, X, domains)
        out = np.empty(X.shape[0], X.dtype)
        for rows, values in _in_batches(X, *self._spread(), self.centre_):
            out[rows] = np.sqrt(np.einsum("ik,ik->i", values, values) + self.noise_**2)
        return out

    @abstractmethod
    def _spread(self) -> tuple[Floats, Floats]:
        """Models whose squared predictions sum to the posterior variance of the prediction."""
