"""What TCA and JDA share: components of much variance in which the domains' means agree."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from domainshift._compute.algebra import affine
from domainshift._compute.kernels import KERNELS, make_kernel
from domainshift._compute.progress import progress
from domainshift._compute.sampling import row_keys
from domainshift._features.column_units import choose_scales, scale_columns
from domainshift._features.landmarks import (
    CHEAPER_EXACT_ROWS,
    choose_landmarks,
    exact_gram,
    feature_blocks,
    feature_moments,
    project,
    require_feature_memory,
)
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix, refuse_kernel_overflow
from domainshift._inputs.parameters import check_choice, check_flag, check_number, is_option
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix, Name
from domainshift.alignment._components import Covariance, check_components, principal_components
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.moments import group_means


class Features(NamedTuple):
    """The features of the training rows: `rows` themselves, or made from them a block at a time."""

    rows: Matrix
    width: int
    make: Callable[[Matrix], Matrix] | None = None
    # An order of the columns that does not depend on that of the rows, if theirs does.
    order: Integers | None = None

    def blocks(self) -> Iterator[tuple[slice, Matrix]]:
        if self.make is None:
            yield slice(None), self.rows
            return
        for run in feature_blocks(self.rows.shape[0], self.width):
            yield run, self.make(take_rows(self.rows, run))

    def apply(self, function: Callable[[Matrix], Floats], rows: Integers | slice) -> Floats:
        """A function of the features of some rows."""
        if self.make is None:
            return function(self.rows)[rows]
        part = self._replace(rows=take_rows(self.rows, rows))
        return np.concatenate([function(block) for _, block in part.blocks()])

    def summarise(self, groups: Integers, n_groups: int) -> tuple[Covariance, Floats]:
        """The covariance of all rows, and the mean of each group, of which none is empty."""
        if self.make is None:
            covariance = Covariance.of_rows(self.rows)._replace(order=self.order)
            return covariance, group_means(self.rows, groups, n_groups)
        cells = [(group, None) for group in range(n_groups)]
        blocks = progress(feature_blocks(len(groups), self.width), "Kernel features")
        moments = feature_moments(self.rows, self.make, cells, groups, blocks)
        return Covariance.of_moments(moments), moments.means


class MeanMatching(ClassNamePrefixFeaturesOutMixin, DomainTransformer, ABC):
    """Solves `covariance w = value (gaps' gaps + mu I) w` on rows or their kernel values."""

    takes_unlabelled_rows = True
    # `mu="auto"`, as a share of the features' total variance.
    _auto_mu: float
    kernel_: tuple[Any, ...] | None
    support_: Matrix

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | None = "rbf",
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        mu: float | str = "auto",
        whiten: bool = False,
        rescale: bool | str = "auto",
        n_landmarks: Data = "auto",
        target_domain: Name = "target",
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.mu = mu
        self.whiten = whiten
        self.rescale = rescale
        self.n_landmarks = n_landmarks
        self.target_domain = target_domain

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : array of shape (n_samples,), default=None
            The classes, missing where a row has none. `JDA` requires them; `TCA` ignores them.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. Some must be `target_domain`, and some not.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(check_fit_matrix(self, X, domains, y=y, min_rows=2), y, domains)
        return self

    @serial_fit
    def fit_transform(self, X: Data, y: Column = None, *, domains: Column = None) -> Floats:  # type: ignore[override]
        """Fit, and project the same rows without computing their Gram matrix again.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : array of shape (n_samples,), default=None
            The classes, missing where a row has none. `JDA` requires them; `TCA` ignores them.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. Some must be `target_domain`, and some not.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_components)
            The projected rows.
        """
        X = check_fit_matrix(self, X, domains, y=y, min_rows=2)
        projected = self._fit(X, y, domains).apply(self._project, slice(None))
        return projected.astype(X.dtype, copy=False)

    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Project rows from any domain.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            Not needed, since all domains are treated alike.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_components)
            The projected rows.
        """
        return project(self, scale_columns(check_new_matrix(self, X), self.scales_))

    @abstractmethod
    def _fit(self, X: Matrix, y: Column, domains: Column) -> Features:
        """Call `_solve` on the result of `_choose_features`, and return that."""

    def _project(self, features: Matrix) -> Floats:
        return affine(features, self.coef_, centre=self.feature_mean_)

    def _choose_features(self, given: Matrix) -> Features:
        check_components(self.n_components)
        check_flag("whiten", self.whiten)
        if not is_option(self.mu, "auto"):
            check_number("mu", self.mu, above=0, otherwise='"auto"')
        has_gamma = self.kernel is not None and not is_option(self.gamma, "median")
        has_units = has_gamma or not is_option(self.mu, "auto")
        self.scales_ = choose_scales(given, self.rescale, units_are_given=has_units)
        X = scale_columns(given, self.scales_)
        if self.kernel is None:
            self.kernel_ = self.support_ = self.gamma_ = None
            return Features(X, X.shape[1])
        name = check_choice("kernel", self.kernel, KERNELS)
        kernel = make_kernel(X, name, self.gamma, self.degree, self.coef0).up_to_a_constant()
        self.kernel_, self.gamma_ = tuple(kernel), kernel.gamma
        landmarks = choose_landmarks(self, given, CHEAPER_EXACT_ROWS)
        support = X.copy() if landmarks is None else scale_columns(landmarks, self.scales_)
        self.support_ = support.astype(X.dtype if kernel.decays else np.float64, copy=False)
        width = support.shape[0]
        if landmarks is not None:
            require_feature_memory(X.shape[0], width, 4)
            return Features(X, width, partial(kernel.matrix, Y=self.support_))
        return Features(exact_gram(kernel, self.support_), width, order=np.argsort(row_keys(X)))

    def _solve(self, covariance: Covariance, gaps: Floats, n_rows: int) -> None:
        variance = float(covariance.variances.sum())
        refuse_kernel_overflow(variance)
        if variance == 0:
            raise ValueError("All rows of X have the same features, so there are no components.")
        # Each landmark stands for this many rows, so that mu means the same with any number.
        weight = 1 if self.support_ is None else n_rows / self.support_.shape[0]
        self.mu_ = self._auto_mu * weight * variance if isinstance(self.mu, str) else float(self.mu)
        count = check_components(self.n_components)
        values, vectors = principal_components(covariance, count, gaps * np.sqrt(weight / self.mu_))
        self.eigenvalues_ = values * weight * n_rows / self.mu_
        # By the number asked for, so that dropping a negligible component rescales no other.
        scales = np.sqrt(values if self.whiten else values.sum() / min(count, vectors.shape[1]))
        self.coef_ = np.ascontiguousarray(vectors.T / scales)
        self.feature_mean_ = covariance.mean

    @property
    def _n_features_out(self) -> int:
        return self.coef_.shape[1]


def gaps_to_target(means: Floats, target: int) -> Floats:
    """Each source's mean less the target's, scaled so that their squares add up to an average."""
    return (np.delete(means, target, axis=0) - means[target]) / np.sqrt(len(means) - 1)
