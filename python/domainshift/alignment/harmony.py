"""Harmony: a shift for each batch and soft cluster."""

import math
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from domainshift._compute.memory import require_memory
from domainshift._compute.progress import progress
from domainshift._compute.soft_clusters import SoftClusters
from domainshift._inputs.domains import (
    Domains,
    check_domains,
    check_fitted_domains,
    check_new_domain,
)
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.names import listing, name_array
from domainshift._inputs.parameters import check_count, check_number, is_option
from domainshift._inputs.types import Array, Column, Data, Floats, Name
from domainshift._streaming import lazy_on_dask
from domainshift.alignment._directions import cluster_directions, unit_rows
from domainshift.alignment._harmony_rounds import fit_round
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.moments import cell_moments

_ROWS_PER_CLUSTER, _MOST_CLUSTERS = 30, 100


class Harmony(OneToOneFeatureMixin, DomainTransformer):
    """Remove batch effects that differ from one cluster of rows to another.

    Each round puts the rows in soft clusters that favour a mix of batches, and takes from each row
    its clusters' shifts for its batch. Batches may therefore hold different mixes of types. It uses
    no labels, and is meant for a few dozen principal components or other dense features on one
    scale. Clusters go by the rows' directions from their mean.

    The fit is deterministic and ignores the order of the rows. `transform` replays its rounds on
    each row by itself, and `add_domain` takes a new batch without the training rows.

    Parameters
    ----------
    sigma : float, default=0.1
        The width of the clusters, as a squared distance between unit rows. Larger is softer.
    theta : float, default=2.0
        How strongly clusters favour a mix of batches. Larger values correct more, and 0 turns the
        preference off.
    ridge : float or "auto", default="auto"
        The penalty on the shifts, the paper's lambda, in rows. Larger values correct less. "auto"
        is a fifth of the rows that a batch would have in a cluster if all were evenly mixed, as in
        Harmony 2. Harmony 1 used 1.
    n_clusters : int or "auto", default="auto"
        The number of clusters. "auto" is one for 30 rows, and at most 100.
    max_iter : int, default=10
        The largest number of rounds.
    tol : float or None, default=0.01
        Stop when a round lowers the objective by less than this share. With None, all `max_iter`
        rounds are done.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the batches, with those from `add_domain`.
    n_clusters_ : int
        The number of clusters. It is below `n_clusters` if the rows have fewer directions.
    n_iter_ : int
        The number of rounds done.
    objective_ : ndarray of shape (n_iter_,)
        The objective of each round, per row.
    mean_ : ndarray of shape (n_features,)
        The mean of the rows of `fit`.
    directions_ : ndarray of shape (n_iter_, n_clusters_, n_features)
        The unit directions from `mean_` by which each round assigned rows to clusters.
    centres_ : ndarray of shape (n_iter_, n_clusters_, n_features)
        The centres, less `mean_`, towards which each round moved all batches.
    shares_ : ndarray of shape (n_iter_, n_clusters_)
        Each cluster's share of the rows of `fit`.
    factors_ : ndarray of shape (n_iter_, n_domains, n_clusters_)
        The factors on each batch's memberships, which are low where it crowds a cluster.
    shifts_ : ndarray of shape (n_iter_, n_domains, n_clusters_, n_features)
        Each batch's shift in each cluster. The output is the input less a mix of the last round's.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    See Also
    --------
    lisi : Measure how well the batches are mixed.

    References
    ----------
    Korsunsky et al. (2019). Fast, sensitive and accurate integration of single-cell data with
    Harmony. Nature Methods 16.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> rng = np.random.default_rng(0)
    >>> types, batches = rng.integers(3, size=600), np.repeat([0, 1], 300)
    >>> X = rng.normal(size=(600, 10)) + 10 * np.eye(10)[types] + 4 * np.eye(10)[5 + batches]
    >>> corrected = ds.Harmony().fit_transform(X, domains=batches)
    >>> print(ds.lisi(X, batches).mean().round(1), ds.lisi(corrected, batches).mean().round(1))
    1.0 1.8
    """

    takes_unlabelled_rows = True

    def __init__(
        self,
        *,
        sigma: float = 0.1,
        theta: float = 2.0,
        ridge: float | str = "auto",
        n_clusters: int | str = "auto",
        max_iter: int = 10,
        tol: float | None = 0.01,
    ) -> None:
        self.sigma = sigma
        self.theta = theta
        self.ridge = ridge
        self.n_clusters = n_clusters
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Learn the clusters, and each batch's shifts.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The stacked rows of all batches.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The batch of each row, which is required. One name makes the rows a reference that is
            left as it is, and onto which `add_domain` moves other batches.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(X, domains)
        return self

    def fit_transform(self, X: Data, y: Column = None, *, domains: Column = None) -> Floats:  # type: ignore[override]
        """Fit, and return the corrected rows, which `transform` would compute again.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The stacked rows of all batches.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The batch of each row, which is required.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The corrected rows.
        """
        return self._fit(X, domains)

    @lazy_on_dask
    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Correct each row as its batch, which must be one from `fit` or `add_domain`.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            The batch of each row, which is required.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The corrected rows. They are lazy if `X` is a Dask array.
        """
        X = check_new_matrix(self, X, domains=domains)
        codes = check_fitted_domains(self, domains, X.shape[0])
        clusters = SoftClusters(X, codes, len(self.domains_), self.mean_, self._sigma)
        for learnt in zip(self.directions_, self.factors_, self.shifts_, strict=True):
            clusters.replay(*learnt)
        return clusters.corrected

    @serial_fit
    def add_domain(self, X: Data, domain: Name) -> Self:
        """Learn one more batch from its own rows, and leave the others' results as they are.

        The clusters stay where `fit` put them, so the new batch should hold no type that the
        fitted ones lack: its rows would be drawn towards the nearest known type.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            Unlabelled rows of the new batch, in the same features as those of `fit`.
        domain : name
            A name for it that is not in `domains_`.

        Returns
        -------
        self : object
            The estimator, which is unchanged if the call fails.
        """
        X = check_new_matrix(self, X)
        name, place = check_new_domain(self, domain)
        new = check_domains(name, X.shape[0])
        _refuse_lone_rows(new)

        clusters = SoftClusters(X, new.codes, 1, self.mean_, self._sigma)
        rounds = [
            fit_round(clusters, directions, self._theta, self._ridge, (centres, shares))[0]
            for directions, centres, shares in zip(
                self.directions_, self.centres_, self.shares_, strict=True
            )
        ]
        factors, shifts = [r.factors[0] for r in rounds], [r.shifts[0] for r in rounds]
        self.factors_: Floats = np.insert(self.factors_, place, factors, axis=1)
        self.shifts_: Floats = np.insert(self.shifts_, place, shifts, axis=1)
        self.domains_: Array = np.insert(self.domains_, place, name_array([name]))
        return self

    @serial_fit
    def _fit(self, X: Data, domains: Column) -> Floats:
        # Kept as they were in the fit, whatever `set_params` does later.
        self._sigma = check_number("sigma", self.sigma, at_least=1e-6)
        self._theta = check_number("theta", self.theta, at_least=0)
        self._ridge = (
            None
            if is_option(self.ridge, "auto")
            else check_number("ridge", self.ridge, above=0, otherwise='"auto"')
        )
        max_iter = check_count("max_iter", self.max_iter)
        tol = self.tol
        if tol is not None:
            tol = check_number("tol", tol, at_least=0, otherwise="None")
        X = check_fit_matrix(self, X, domains)
        n_rows, width = X.shape
        if domains is None:
            raise ValueError("Harmony corrects batches, so pass domains= with each row's batch.")
        batches = check_domains(domains, n_rows)
        _refuse_lone_rows(batches)
        n_clusters, n_batches = self._count_clusters(n_rows), len(batches.names)
        require_memory(
            8 * (2 * max_iter + 3) * n_batches * n_clusters * width,
            f"A shift for each of {n_batches:,} domains and {n_clusters:,} clusters",
            "Reduce the features with PCA first, or lower n_clusters.",
        )

        self.mean_: Floats = cell_moments(X, detail="diagonal").means[0]
        directions = cluster_directions(X, self.mean_, n_clusters)
        clusters = SoftClusters(X, batches.codes, n_batches, self.mean_, self._sigma)
        rounds, objectives, previous = [], [], math.inf
        for _ in progress(range(max_iter), "Harmony"):
            learnt, objective = fit_round(clusters, directions, self._theta, self._ridge)
            rounds.append(learnt)
            objectives.append(objective / n_rows)
            if tol is not None and previous - objective < tol * abs(previous):
                break
            directions, previous = unit_rows(learnt.centres), objective

        self.directions_, self.centres_, self.shares_, self.factors_, self.shifts_ = map(
            np.stack, zip(*rounds, strict=True)
        )
        self.domains_, self.objective_ = name_array(batches.names), np.array(objectives)
        self.n_iter_, self.n_clusters_ = len(rounds), len(directions)
        return clusters.corrected

    def _count_clusters(self, n_rows: int) -> int:
        if is_option(self.n_clusters, "auto"):
            return min(max(round(n_rows / _ROWS_PER_CLUSTER), 1), _MOST_CLUSTERS)
        return check_count("n_clusters", self.n_clusters, at_most=n_rows, otherwise='"auto"')


def _refuse_lone_rows(batches: Domains) -> None:
    if lone := [batches.names[code] for code in np.flatnonzero(np.bincount(batches.codes) < 2)]:
        raise ValueError(
            f"The domain {listing(lone)} has 1 sample, whose own values cannot be told from a "
            "batch effect. Add rows, or merge it with another domain."
        )
