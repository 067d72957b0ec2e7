"""Prediction from one linear model, or from a posterior over them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.algebra import affine, multiply, summarise_softmax
from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._inputs.domains import check_domains
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Column, Data, Floats, Matrix
from domainshift._inputs.warn import warn
from domainshift.base import TargetClassifier, TargetRegressor
from domainshift.robust._problem import Problem
from domainshift.robust._runs import Posterior

_LARGEST_R_HAT = 1.2


def check_rows(estimator: Any, X: Data, domains: Column) -> Matrix:
    """Check new rows. One model serves all domains, so theirs change nothing."""
    X = check_new_matrix(estimator, X)
    check_domains(domains, X.shape[0])
    return X


def _as_product(coef: Floats, intercept: Floats, centre: Floats) -> tuple[Floats, Floats]:
    """The matrix and offset that give the models' decision values from centred rows."""
    flat = coef.reshape(-1, len(centre))
    return flat.T, np.ravel(intercept) + np.einsum("kj,j->k", flat, centre)


def decisions(X: Matrix, coef: Floats, intercept: Floats, centre: Floats) -> Floats:
    """The decision values of each row, for models along the leading axes of `coef`."""
    matrix, offset = _as_product(coef, intercept, centre)
    return affine(X, matrix, centre=centre, offset=offset).reshape(-1, *coef.shape[:-1])


def _in_batches(
    X: Matrix, coef: Floats, intercept: Floats, centre: Floats, *, apply_tanh: bool = False
) -> Iterator[tuple[slice, Floats]]:
    """`decisions` for some rows at a time. Each batch overwrites the last, which is in cache."""
    matrix, offset = _as_product(coef, intercept, centre)
    matrix = matrix.astype(X.dtype, order="C")
    # A smaller batch is too little work for the threads to share.
    batches = row_batches(X.shape[0], len(offset), at_least=256, values=2 * CACHED_VALUES)
    space = np.empty((batches[0].stop if batches else 0, len(offset)), X.dtype)
    for rows in batches:
        part = take_rows(X, rows)
        values = space[: part.shape[0]]
        affine(part, matrix, centre=centre, offset=offset, apply_tanh=apply_tanh, out=values)
        yield rows, values.reshape(-1, *coef.shape[:-1])


def record_model(estimator: Any, problem: Problem, parameters: Floats) -> None:
    """Set what every linear head has. A regressor's has no axis of outputs."""
    is_regression = problem.loss == "squared"
    coef, intercept = problem.coordinates.model(parameters[0] if is_regression else parameters)
    estimator.coef_, estimator.intercept_ = coef, float(intercept) if is_regression else intercept
    estimator.centre_, estimator.sources_ = problem.coordinates.centre, problem.sources
    estimator.prior_scale_ = problem.coordinates.prior_scale
    if is_regression:
        estimator.noise_ = problem.coordinates.unit / float(np.sqrt(2 * problem.likelihood))


def record_posterior(estimator: Any, problem: Problem, found: Posterior | Floats) -> None:
    """Set the draws and their diagnostics. A single fit is one draw, and has none."""
    if not isinstance(found, Posterior):
        found = Posterior(found[None, None], np.nan, np.nan, np.nan, 0)
    record_model(estimator, problem, found.draws.mean(axis=(0, 1)))
    estimator.coef_draws_, estimator.intercept_draws_ = problem.coordinates.model(
        found.draws[:, :, 0] if problem.loss == "squared" else found.draws
    )
    estimator.r_hat_, estimator.effective_draws_ = found.r_hat, found.effective_draws
    estimator.acceptance_ = found.acceptance
    estimator._is_mixed = found.n_steps == 0 or found.r_hat <= _LARGEST_R_HAT
    if not estimator._is_mixed:
        warn(
            f"{_not_mixed(estimator)} after {found.n_steps:,} steps. The model predicts, but not "
            f"from the whole posterior, and predict_std will refuse. {_remedy(estimator)}",
            ConvergenceWarning,
        )


def check_mixed(estimator: Any) -> None:
    """Refuse to report the spread of chains that have not explored the posterior."""
    if not estimator._is_mixed:
        raise ValueError(
            f"{_not_mixed(estimator)}, so the spread of their draws would understate the "
            f"uncertainty. {_remedy(estimator)}"
        )


def _not_mixed(estimator: Any) -> str:
    return f"The chains have not mixed (r_hat_ is {estimator.r_hat_:.2f}, above {_LARGEST_R_HAT})"


def _remedy(estimator: Any) -> str:
    if estimator.sampler != "exact":
        return "Fit again with sampler='exact', or with more n_steps."
    steps = "a large number as n_steps" if estimator.n_steps == "auto" else "n_steps='auto'"
    return f"Fit again with {steps}, or on fewer features, for example after PCA."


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
        """Predict for rows of any domain.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array-like of shape (n_samples,) or name, default=None
            The domains of the rows. One model serves them all, so this changes nothing.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return decisions(check_rows(self, X, domains), self.coef_, self.intercept_, self.centre_)


class PosteriorClassifier(TargetClassifier):
    """Averages the class probabilities of the draws."""

    def predict_std(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the standard deviation over the draws of each probability in `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array-like of shape (n_samples,) or name, default=None
            The domains of the rows. One model serves them all, so this changes nothing.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The standard deviations.

        Raises
        ------
        ValueError
            If the model was sampled and its chains have not mixed: `r_hat_` is above 1.2.
        """
        check_is_fitted(self)
        check_mixed(self)
        return self._over_draws(check_rows(self, X, domains), deviations=True)

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_rows(self, X, domains)
        means = self._two_class_means(X) if len(self.coef_) == 1 else self._over_draws(X)
        return np.log(np.maximum(means, np.finfo(means.dtype).tiny))

    def _two_class_means(self, X: Matrix) -> Floats:
        """The logistic function is (1 + tanh(z / 2)) / 2, which the product applies in cache."""
        coef = self.coef_draws_.reshape(-1, X.shape[1]) / 2
        intercept, halves = self.intercept_draws_ / 2, np.empty((X.shape[0], 1), X.dtype)
        shares = np.full((len(coef), 1), 0.5 / len(coef), X.dtype)
        for rows, values in _in_batches(X, coef, intercept, self.centre_, apply_tanh=True):
            halves[rows] = multiply(values, shares)
        means = np.hstack([0.5 - halves, 0.5 + halves])
        # That difference leaves a tiny probability fewer than half of its digits.
        tiny = np.flatnonzero(abs(halves[:, 0]) > 0.5 - np.sqrt(np.finfo(X.dtype).eps))
        if len(tiny):
            means[tiny] = self._over_draws(take_rows(X, tiny))
        return means

    def _over_draws(self, X: Matrix, deviations: bool = False) -> Floats:
        coef = np.moveaxis(self.coef_draws_, 2, 0).reshape(len(self.coef_), -1, X.shape[1])
        intercept = np.moveaxis(self.intercept_draws_, 2, 0)
        if len(coef) > 1:  # Only the differences between classes count.
            coef, intercept = coef[1:] - coef[0], intercept[1:] - intercept[0]
        out = np.empty((X.shape[0], len(self.classes_)), X.dtype)
        for rows, values in _in_batches(X, coef, intercept, self.centre_):
            summarise_softmax(values, out[rows], deviations=deviations)
        return out


class PosteriorRegressor(LinearRegressor):
    """Predicts the posterior mean. A subclass says how the models spread about it."""

    def predict(self, X: Data, *, domains: Column = None, return_std: bool = False) -> Any:
        """Return the predictive mean.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array-like of shape (n_samples,) or name, default=None
            The domains of the rows. One model serves them all, so this changes nothing.
        return_std : bool, default=False
            Whether to return `predict_std` too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            Their standard deviations, only with `return_std`.
        """
        means = super().predict(X, domains=domains)
        return (means, self.predict_std(X, domains=domains)) if return_std else means

    def predict_std(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the standard deviation of a new response.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array-like of shape (n_samples,) or name, default=None
            The domains of the rows. One model serves them all, so this changes nothing.

        Returns
        -------
        ndarray of shape (n_samples,)
            The standard deviations, from both the noise and the uncertainty about the model.

        Raises
        ------
        ValueError
            If the model was sampled and its chains have not mixed: `r_hat_` is above 1.2.
        """
        X = check_rows(self, X, domains)
        out = np.empty(X.shape[0], X.dtype)
        for rows, values in _in_batches(X, *self._spread(), self.centre_):
            out[rows] = np.sqrt(np.einsum("ik,ik->i", values, values) + self.noise_**2)
        return out

    @abstractmethod
    def _spread(self) -> tuple[Floats, Floats]:
        """Models whose squared predictions sum to the posterior variance of the prediction."""
