"""Standardisation of each domain by itself."""

from functools import partial
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from domainshift._compute.algebra import rescale
from domainshift._inputs.domains import SOURCE, check_fitted_domains
from domainshift._inputs.matrices import (
    check_new_matrix,
)
from domainshift._inputs.names import name_array
from domainshift._inputs.types import Column, Data, Floats
from domainshift._streaming import check_batch, check_moments, lazy_on_dask
from domainshift.base import DomainTransformer, all_or_nothing
from domainshift.primitives.moments import Moments, cell_moments, read_in_blocks


class DomainScaler(OneToOneFeatureMixin, DomainTransformer):
    """Give each feature zero mean and unit variance within each domain.

    Like `CORAL`, it assumes that all domains have the same mix of classes. A feature that is
    constant in a domain is only centred there. The output is dense.

    Attributes
    ----------
    domains_ : ndarray
    counts_ : ndarray of shape (n_domains,)
    mean_, var_, scale_ : ndarray of shape (n_domains, n_features)
        As in scikit-learn's `StandardScaler`, the variance is divided by the number of rows.
    """

    takes_unlabelled_rows = True
    serves_frozen_models = True

    @all_or_nothing
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Measure each domain."""
        return self.fit_moments(_measure(X, domains))

    @all_or_nothing
    def partial_fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Add a batch of rows from any domains."""
        if (batch := check_batch(self, X, y, domains)) is None:
            return self
        moments = _measure(batch, domains)
        if hasattr(self, "domains_"):
            cells = [(name, None) for name in self.domains_]
            squares = self.var_ * self.counts_[:, None]
            moments += Moments(cells, self.counts_, self.mean_, squares, detail="diagonal")
        return self._fit_to_moments(moments)

    @all_or_nothing
    def fit_moments(self, moments: Moments) -> Self:
        """Fit from `moments(X, domains=...)` alone."""
        moments = check_moments(self, moments, "diagonal")
        return self._fit_to_moments(moments.reduced("diagonal").by_domain())

    @lazy_on_dask
    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Standardise each row as its domain, which must be one seen in `fit`."""
        X = check_new_matrix(self, X, domains=domains)
        unnamed = SOURCE if list(self.domains_) == [SOURCE] else None
        codes = check_fitted_domains(self, domains, X.shape[0], default=unnamed)
        if self.counts_.min() < 2 and (lone := self.counts_[codes] < 2).any():
            raise ValueError(
                f"The domain {self.domains_[codes[lone.argmax()]]!r} had 1 sample in fit, which "
                "gives it no scale. Add rows, or merge it with another domain."
            )
        return rescale(X, self.mean_, 1 / self.scale_, codes)

    def _fit_to_moments(self, moments: Moments) -> Self:
        self.domains_, self.counts_ = name_array(moments.domains), moments.counts
        self.mean_: Floats = moments.means
        self.var_: Floats = np.maximum(moments.scatters, 0) / moments.counts[:, None]
        deviations = moments.deviations()
        self.scale_ = np.where(deviations > 0, deviations, 1.0)
        return self


def _measure(X: Data, domains: Column) -> Moments:
    return read_in_blocks(X, None, domains, partial(cell_moments, detail="diagonal"))
