"""The `fit` of the linear models that learn from the sources alone."""

from abc import abstractmethod
from typing import Self

from domainshift._inputs.matrices import check_fit_matrix
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Column, Data
from domainshift._models.weighted_fit import weigh_rows
from domainshift.base import serial_fit
from domainshift.robust._problem import Problem, make_problem


class SourceFit:
    """An estimator that learns from labelled domains, and needs no target."""

    takes_unlabelled_rows = False

    @abstractmethod
    def _solve(self, problem: Problem) -> None:
        """Check the settings, solve the problem and set the fitted attributes."""

    @serial_fit
    def fit(
        self, X: Data, y: Column = None, *, domains: Column = None, sample_weight: Column = None
    ) -> Self:
        """Fit to the labelled rows, with each of `domains` as an environment.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            The labels, with None or NaN for a row that has none.
        domains : array-like of shape (n_samples,) or name, default=None
            The domain of each row, or one name for all. By default `"source"`.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each row of `X`, which counts as that many copies of it; 0 leaves it out.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = stack(check_fit_matrix(self, X, domains, y=y), y, domains)
        self._solve(make_problem(self, *weigh_rows(rows, sample_weight, X)))
        return self
