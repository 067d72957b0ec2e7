"""Reading the rows of a predictor's `fit` with their weights. Rows of weight 0 are dropped."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import check_weights
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.stacking import Stack, check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Mask
from domainshift.base import serial_fit


def weigh_rows(rows: Stack, sample_weight: Column, X: Data) -> tuple[Stack, Floats]:
    """Return the stacked rows that have a weight above 0, and their weights: 1 unless given."""
    if sample_weight is None:
        return rows, np.ones(len(rows.labelled))
    require_same_order(X=X, sample_weight=sample_weight)
    weights = check_weights(sample_weight, count_rows(as_rows(X)), len(rows.labelled))
    return (rows, weights) if weights.all() else (rows.take(weights > 0), weights[weights > 0])


def check_weighted_rows(
    estimator: Any, X: Data, *others: Column, sample_weight: Column
) -> tuple[Stack, Mask, Floats]:
    """`check_source_and_target` of the same arguments, and then the rows' weights."""
    rows, weights = weigh_rows(check_source_and_target(estimator, X, *others)[0], sample_weight, X)
    in_target = rows.domains.rows_of(estimator.target_domain)
    if in_target.all() or not in_target.any():
        side = "source" if in_target.all() else "target"
        raise ValueError(f"sample_weight is zero for all {side} rows; give some a weight.")
    return rows, in_target, weights


class WeightedFit:
    """An estimator that learns from labelled sources and from rows of the target."""

    @abstractmethod
    def _fit(self, rows: Stack, in_target: Mask, weights: Floats) -> None:
        """Check the settings, and set the fitted attributes from the checked rows."""

    @serial_fit
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Fit to labelled source rows and to rows of the target.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            The labels, with None or NaN for a row that has none.
        domains : array-like of shape (n_samples,) or name, default=None
            The domain of each row, or one name for all. By default `"source"`.
        X_target : array-like, sparse matrix or frame of shape (n_target, n_features), default=None
            Rows of the target. They may instead be in `X`, with `target_domain` as their domain.
        y_target : array-like of shape (n_target,), default=None
            Their labels, with None or NaN for a row that has none.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each row of `X`, which counts as that many copies of it; 0 leaves it out.
            Rows of `X_target` weigh 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        arguments = X, y, domains, X_target, y_target
        self._fit(*check_weighted_rows(self, *arguments, sample_weight=sample_weight))
        return self
