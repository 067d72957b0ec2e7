"""Standardisation of each domain by itself."""

from functools import partial
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.algebra import rescale
from domainshift._inputs.domains import (
    SOURCE,
    check_domains,
    check_fitted_domains,
    check_new_domain,
)
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.names import name_array
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Name
from domainshift._streaming import check_batch, check_moments, check_new_rows, lazy_on_dask
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.moments import Moments, cell_moments, find_cells, read_in_blocks

_measure = partial(cell_moments, detail="diagonal")


class DomainScaler(OneToOneFeatureMixin, DomainTransformer):
    """Give each feature zero mean and unit variance within each domain.

    Like `CORAL`, it assumes that all domains have the same mix of classes. A feature that is
    constant in a domain is only centred there. The output is dense.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the domains.
    counts_ : ndarray of shape (n_domains,)
        The number of rows in each domain.
    mean_ : ndarray of shape (n_domains, n_features)
        Each domain's means.
    var_ : ndarray of shape (n_domains, n_features)
        Its variances, divided by the number of rows as in scikit-learn's `StandardScaler`.
    scale_ : ndarray of shape (n_domains, n_features)
        Its standard deviations, or 1 for a constant feature.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    Examples
    --------
    >>> import domainshift as ds
    >>> X, domains = [[1.0], [3.0], [100.0], [300.0]], ["a", "a", "b", "b"]
    >>> ds.DomainScaler().fit_transform(X, domains=domains).ravel()
    array([-1.,  1., -1.,  1.])
    """

    takes_unlabelled_rows = True
    serves_frozen_models = True
    domains_: Array
    counts_: Integers

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Measure each domain's means and variances.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. By default all rows are in one, named "source".

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self.fit_moments(read_in_blocks(X, None, domains, _measure))

    @serial_fit
    def partial_fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Add a batch of rows from any domains.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The batch, which may be empty.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. By default all rows are in one, named "source".

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if (batch := check_batch(self, X, y, domains)) is None:
            return self
        moments = _measure(batch, *find_cells(check_domains(domains, batch.shape[0]), None))
        if hasattr(self, "domains_"):
            cells = [(name, None) for name in self.domains_]
            squares = self.var_ * self.counts_[:, None]
            moments += Moments(cells, self.counts_, self.mean_, squares, detail="diagonal")
        return self._fit_to_moments(moments)

    @serial_fit
    def fit_moments(self, moments: Moments) -> Self:
        """Fit from `moments(X, domains=...)` alone.

        Parameters
        ----------
        moments : Moments
            The moments of all domains. Classes are merged.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        moments = check_moments(self, moments, "diagonal")
        return self._fit_to_moments(moments.reduced("diagonal").by_domain())

    @serial_fit
    def add_domain(self, X: Data, domain: Name) -> Self:
        """Learn one more domain from its own rows. The results of the others do not change.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            Two or more rows of the new domain.
        domain : str or int
            Its name, which must be new.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_is_fitted(self, "domains_")
        name, position = check_new_domain(self, domain)
        new = DomainScaler().fit(check_new_rows(self, X))
        if new.counts_[0] < 2:
            raise ValueError(f"The domain {name!r} has 1 sample, which gives it no scale.")
        self.domains_ = np.insert(self.domains_, position, name_array([name]))
        for attribute in ("counts_", "mean_", "var_", "scale_"):
            known, added = getattr(self, attribute), getattr(new, attribute)
            setattr(self, attribute, np.insert(known, position, added, axis=0))
        return self

    @lazy_on_dask
    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Standardise each row as its domain, which must be known from `fit` or `add_domain`.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row, which is required unless `fit` was given none.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The standardised rows. They are lazy if `X` is a Dask array.
        """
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
