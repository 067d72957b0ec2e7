"""Subspace alignment."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from domainshift._compute.algebra import IN_BATCHES, affine, multiply
from domainshift._compute.memory import allocate
from domainshift._inputs.domains import check_domains, find_target, fitted_groups
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.names import name_array
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Column, Data, Floats, Name
from domainshift._streaming import check_moments
from domainshift.alignment._components import Covariance, check_components, principal_components
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.moments import Moments


class SubspaceAlignment(ClassNamePrefixFeaturesOutMixin, DomainTransformer):
    """Express each source's principal components in those of the target (Fernando et al. 2013).

    Each domain is centred and projected on its own leading components. Source rows are then
    projected on the target's. Centring assumes that all domains have the same mix of classes.

    Parameters
    ----------
    n_components : int, default=None
        The most components of each domain; by default 30. A domain whose rows span fewer
        directions keeps those, and the target's number is the width of the output.
    target_domain : str or int, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the domains.
    means_ : ndarray of shape (n_domains, n_features)
        Each domain's mean.
    maps_ : ndarray of shape (n_domains, n_features, n_components)
        A row `x` of domain `k` becomes `(x - means_[k]) @ maps_[k]`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] B. Fernando, A. Habrard, M. Sebban and T. Tuytelaars. "Unsupervised Visual Domain
       Adaptation Using Subspace Alignment." ICCV, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (200, 3)), rng.normal(5, 2, (200, 3))])
    >>> domains = np.repeat(["source", "target"], 200)
    >>> step = ds.SubspaceAlignment(n_components=2).fit(X, domains=domains)
    >>> step.transform(X[200:], domains="target").shape
    (200, 2)
    """

    takes_unlabelled_rows = True

    def __init__(self, n_components: int | None = None, *, target_domain: Name = "target") -> None:
        self.n_components = n_components
        self.target_domain = target_domain

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Learn a map for each domain.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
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
        X = check_fit_matrix(self, X, domains, min_rows=2)
        found = check_domains(domains, X.shape[0])
        covariances = (Covariance.of_rows(take_rows(X, rows)) for rows in found.groups())
        return self._fit_domains(found.names, covariances)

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
        moments = check_moments(self, moments, "full").by_domain()
        return self._fit_domains(moments.domains, map(Covariance.of_moments, moments.split()))

    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Project each row by the map of its domain, which must be one seen in `fit`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row, which is required.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_components)
            The projected rows.
        """
        X = check_new_matrix(self, X, domains=domains)
        groups = fitted_groups(self, domains, X.shape[0])
        out = allocate((X.shape[0], self._n_features_out), X.dtype, "The output", IN_BATCHES)
        for code, rows in groups:
            affine(X, self.maps_[code], centre=self.means_[code], out=out, rows=rows)
        return out

    def _fit_domains(self, names: list[Any], covariances: Iterable[Covariance]) -> Self:
        count, target = check_components(self.n_components), find_target(names, self.target_domain)
        means, bases = [], []
        for name, covariance in zip(names, covariances, strict=True):
            means.append(covariance.mean)
            bases.append(principal_components(covariance, count)[1])
            if len(bases[-1]) == 0:
                raise ValueError(
                    f"The domain {name!r} has 1 sample, or only equal ones, and so no "
                    "principal components. Add rows, or merge it with another domain."
                )
        self.domains_, self.means_ = name_array(names), np.array(means)
        self.maps_ = np.array([multiply(b.T, multiply(b, bases[target].T)) for b in bases])
        return self

    @property
    def _n_features_out(self) -> int:
        return self.maps_.shape[2]
