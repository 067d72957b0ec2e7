"""The base of steps that give each source the mean and covariance of the target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from domainshift._compute.algebra import IN_BATCHES, affine, copy_dense
from domainshift._compute.blocks import is_long
from domainshift._compute.memory import allocate
from domainshift._inputs.containers import is_dask
from domainshift._inputs.domains import check_domains, find_target, fitted_groups
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.names import name_array
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix, Name
from domainshift._streaming import check_batch, check_moments, lazy_on_dask
from domainshift.base import DomainTransformer, all_or_nothing
from domainshift.primitives.moments import Cell, Moments, cell_moments, find_cells, read_in_blocks
from domainshift.primitives.whitening import (
    SpanMap,
    Spectrum,
    align,
    check_ridge,
    noise_ridge,
    require_spectra_memory,
    spectra,
)

_MANY_ROWS_PER_FEATURE = 100


class CovarianceStep(OneToOneFeatureMixin, DomainTransformer, ABC):
    """Fits from rows, batches or moments. Subclasses differ in which linear map they choose."""

    takes_unlabelled_rows = True

    def __init__(self, *, ridge: float | str = "auto", target_domain: Name = "target") -> None:
        self.ridge = ridge
        self.target_domain = target_domain

    @abstractmethod
    def _map(self, source: Spectrum, target: Spectrum, ridge: float) -> Floats | SpanMap | None:
        """Return the matrix for centred rows, or else what `align` needs beside the spectra."""

    # Not `serial_fit`: the eigensolver needs BLAS's own threads for thousands of features.
    @all_or_nothing
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Learn a map for each source domain.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. Some must be `target_domain`, and some not.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if is_long(X) and (is_dask(X) or X.shape[0] > _MANY_ROWS_PER_FEATURE * X.shape[1]):
            moments = read_in_blocks(X, None, domains, self._measure, measures_all=True)
            return self.fit_moments(moments)
        X = check_fit_matrix(self, X, domains, min_rows=2)
        found = check_domains(domains, X.shape[0])
        counts = np.bincount(found.codes)
        self._require_enough(found.names, counts)
        by_moments = counts.min() >= X.shape[1]
        require_spectra_memory(counts, X, by_moments * (len(counts) + 1) * X.shape[1])
        if by_moments:
            return self._fit_to_moments(self._measure(X, *find_cells(found, None)))
        return self._fit_domains(
            found.names, counts, [take_rows(X, rows) for rows in found.groups()]
        )

    @all_or_nothing
    def partial_fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Add a batch of rows from any domains. The target's may come in a later one.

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
            The estimator, which can transform once it has seen the target and a source.
        """
        if (batch := check_batch(self, X, y, domains)) is None:
            return self
        moments = self._measure(batch, *find_cells(check_domains(domains, batch.shape[0]), None))
        return self._fit_to_moments(
            moments + self._moments() if hasattr(self, "spectra_") else moments
        )

    @all_or_nothing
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
        moments = check_moments(self, moments, "full").by_domain()
        self._require_enough(moments.domains, moments.counts)
        return self._fit_to_moments(moments)

    @lazy_on_dask
    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Align each row by the map of its domain, which must be one seen in `fit`.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row, which is required.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The aligned rows. They are lazy if `X` is a Dask array.
        """
        X = check_new_matrix(self, X, domains=domains)
        if self.target_ is None:
            self._require_enough(list(self.domains_), self.counts_)
        groups = fitted_groups(self, domains, X.shape[0])
        out = allocate(X.shape, X.dtype, "The dense output", IN_BATCHES)
        target = Spectrum(*self.spectra_[self.target_])
        ridges = np.broadcast_to(self.ridge_, len(self.domains_))
        for code, rows in groups:
            source, matrix = Spectrum(*self.spectra_[code]), self.maps_[code]
            if code == self.target_:
                copy_dense(X, out, rows)
            elif isinstance(matrix, np.ndarray):
                affine(X, matrix, centre=source.mean, offset=target.mean, out=out, rows=rows)
            else:
                chosen = slice(0, len(out)) if rows is None else rows
                out[chosen] = align(take_rows(X, chosen), source, target, ridges[code], matrix)
        return out

    def _dense_output_width(self, n_features: int) -> int:
        return n_features

    def _measure(self, X: Matrix, cells: list[Cell], codes: Integers | None) -> Moments:
        # A small ridge would magnify the rounding of float32.
        precise = check_ridge(self.ridge) is not None
        return cell_moments(X.astype(np.float64, copy=False) if precise else X, cells, codes)

    def _require_enough(self, names: Sequence[Any], counts: Integers) -> None:
        find_target(names, self.target_domain)
        if counts.min() < 2:
            raise ValueError(
                f"The domain {names[int(counts.argmin())]!r} has 1 sample, but a covariance needs "
                "two. Add rows, or merge it with another domain."
            )

    def _fit_to_moments(self, moments: Moments) -> Self:
        return self._fit_domains(moments.domains, moments.counts, moments.split())

    def _fit_domains(
        self, names: list[Any], counts: Integers, samples: Sequence[Matrix | Moments]
    ) -> Self:
        given = check_ridge(self.ridge)
        is_ready = self.target_domain in names and len(names) > 1 and counts.min() > 1
        target = names.index(self.target_domain) if is_ready else 0
        fitted = spectra(samples, given, target)
        ridges = np.full(len(names), np.inf if given is None else given)
        self.maps_: list[Floats | SpanMap | None] = [None] * len(names)
        for code, source in enumerate(fitted):
            if is_ready and code != target:
                if given is None:
                    ridges[code] = noise_ridge(source, fitted[target], counts[code], counts[target])
                self.maps_[code] = self._map(source, fitted[target], ridges[code])
        self.domains_, self.counts_ = name_array(names), counts
        self.spectra_: list[tuple[Any, ...]] = [tuple(spectrum) for spectrum in fitted]
        self.ridge_ = ridges if given is None else given
        self.target_: Any = target if is_ready else None
        return self

    def _moments(self) -> Moments:
        fitted = [Spectrum(*fields) for fields in self.spectra_]
        covariances = np.array([spectrum.covariance() for spectrum in fitted])
        return Moments(
            [(name, None) for name in self.domains_],
            self.counts_,
            np.array([spectrum.mean for spectrum in fitted]),
            covariances * (self.counts_ - 1)[:, None, None],
        )
