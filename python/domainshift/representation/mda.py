"""Multidomain Discriminant Analysis."""

import operator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.algebra import leading_signs, rescale
from domainshift._compute.blocks import reduce_checked
from domainshift._compute.kernels import Kernel, make_kernel
from domainshift._compute.progress import progress
from domainshift._compute.sampling import sample_rows
from domainshift._features.landmarks import (
    AUTO_LANDMARKS,
    EXACT_ROWS,
    choose_landmarks,
    exact_gram,
    feature_blocks,
    feature_moments,
    landmark_penalty,
    project,
    require_feature_memory,
)
from domainshift._inputs.containers import is_dask
from domainshift._inputs.domains import check_beside_rows
from domainshift._inputs.labels import require_labels, require_two_classes
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.parameters import check_count, check_flag, check_number, is_option
from domainshift._inputs.stacking import labelled_rows
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix
from domainshift._streaming import check_batch, check_fit_rows, check_moments, lazy_on_dask
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.moments import Cell, Moments, find_cells, group_means
from domainshift.primitives.scatter import CellContrasts, labelled_cells
from domainshift.representation._discriminant import KernelSpace, MomentSpace, RowSpace
from domainshift.representation._packed_space import PackedSpace
from domainshift.representation._span import AllRows, Work, choose_span

# Above this penalty, or with an unbounded kernel, float32 cannot hold the exact system.
_FLOAT32_PENALTY = 1e3


class MDA(ClassNamePrefixFeaturesOutMixin, DomainTransformer):
    """Directions that separate the classes and look alike in every domain (Hu et al. 2019).

    It needs no rows from the target. Rows without a label are left out of the fit.

    Parameters
    ----------
    n_components : int, default=None
        At most one less than the number of classes, which is the default. Directions in which the
        classes do not differ are dropped.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"}, default="rbf"
        The kernel, with scikit-learn's formula.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` is 1 / the median non-zero distance among at most 1,000
        rows in `fit`: squared for `rbf`, L1 for `laplacian`. For `polynomial` it is 1 / n_features.
    degree : int, default=3
        The power in the polynomial kernel, `(gamma x.y + coef0) ** degree`.
    coef0 : float, default=1.0
        The constant in the polynomial kernel.
    compactness : float, default=100.0
        The penalty on scatter within classes.
    invariance : float, default=100.0
        The penalty on gaps between one class's means in different domains.
    balance : float in [0, 1], default=0.5
        The weight of the gaps between pairs of classes, against the between-class scatter.
    unit_variance : bool, default=True
        Scale the output by one factor, so that its columns' variances on the labelled rows average
        1, which a penalised model after it expects. False gives the paper's wᵀDw = 1, which is
        about 1 / √compactness as large.
    n_landmarks : int, array of rows, "auto" or None, default="auto"
        The rows that span the directions. None uses all, which is exact. `"auto"` takes 2,000
        landmarks where they are cheaper and keep 90% of the variance in the kernel's feature
        space. Otherwise it takes all rows, up to 20,000 at most, and then 2,000 to 4,000
        landmarks. Above 2,000 rows it may solve only to the precision of float32.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The ratio of separation to penalty in each direction, descending.
    measures_ : dict
        For `"before"` and `"after"` the projection, the trace of each of `ScatterMatrices`.
    domain_counts_ : ndarray of shape (n_domains,)
        The number of labelled rows in each training domain.
    gamma_ : float
        The kernel's scale, as fixed at `fit`.
    kernel_ : tuple
        The kernel's name and parameters.
    support_ : matrix of shape (n_support, n_features) or None
        The training rows or landmarks. A row's features are its kernel values against these, or
        its own values if this is None.
    feature_mean_ : ndarray of shape (n_support,) or (n_features,)
        The mean of those features on the training rows.
    coef_ : ndarray of shape (n_support, n_components) or (n_features, n_components)
        The output is `(features - feature_mean_) @ coef_`.
    moments_ : Moments or None
        The moments of the features, to which `partial_fit` adds; None after an exact fit.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] S. Hu, K. Zhang, Z. Chen and L. Chan. "Domain Generalization via Multidomain Discriminant
       Analysis." UAI, 2019.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, n_sources=3, random_state=0)
    >>> seen = data.domains != "target"
    >>> X, y, domains = data.X[seen], data.y[seen], data.domains[seen]
    >>> mda = ds.MDA().fit(X, y, domains=domains)
    >>> mda.transform(data.X[~seen]).shape
    (100, 2)
    """

    kernel_: tuple[Any, ...]
    support_: Matrix
    moments_: Moments | None
    coef_: Floats
    feature_mean_: Floats

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str = "rbf",
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        compactness: float = 100.0,
        invariance: float = 100.0,
        balance: float = 0.5,
        unit_variance: bool = True,
        n_landmarks: Data = "auto",
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.compactness = compactness
        self.invariance = invariance
        self.balance = balance
        self.unit_variance = unit_variance
        self.n_landmarks = n_landmarks

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The rows of the training domains.
        y : array of shape (n_samples,), default=None
            The classes, which are required. Rows with a missing one are left out.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. By default all rows are in one, named "source".

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_parameters()
        check_beside_rows(X, y, domains)
        X = check_fit_rows(self, X)
        if is_dask(X):
            return self._fit_in_chunks(X, require_labels(y), domains)
        X, cells, codes = _rows_and_cells(X, y, domains, is_batch=False)
        require_two_classes({label for _, label in cells})
        span = self._choose_features(X, len(cells))
        if span == "packed":
            self.support_ = X.copy()
            self._solve(PackedSpace(Kernel(*self.kernel_), X, cells, codes))
        elif span == "exact":
            self._fit_exactly(X, cells, codes)
        else:
            if self.support_ is None:
                require_feature_memory(1, X.shape[1], 4)
            else:
                require_feature_memory(X.shape[0], self.support_.shape[0], 6)
            self._fit_to_moments(self._moments_of(X, cells, codes))
        return self

    def _fit_in_chunks(self, X: Data, y: Column, domains: Column) -> Self:
        def measure(_: int, rows: Matrix, labels: Column, names: Column) -> Moments | None:
            found = _rows_and_cells(rows, labels, names)
            return self._moments_of(*found) if found[1] else None

        self._choose_features(X)
        moments = reduce_checked(measure, operator.add, X, y=y, domains=domains)
        require_two_classes({label for _, label in moments.cells} if moments else ())
        self._fit_to_moments(moments)
        return self

    def _can_stream(self) -> bool:
        is_exact = self.n_landmarks is None or is_option(self.n_landmarks, "auto")
        if is_exact and not is_option(self.kernel, "linear"):
            raise AttributeError(
                'partial_fit needs kernel="linear", or a number or array as n_landmarks.'
            )
        return True

    @available_if(_can_stream)
    @serial_fit
    def partial_fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Add a batch of rows. Needs the linear kernel, or a number or array of landmarks.

        The first batch gives the `"median"` bandwidth and, for a number, the landmarks.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The batch, which may be empty.
        y : array of shape (n_samples,), default=None
            The classes, which are required. Rows with a missing one are left out.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. By default all rows are in one, named "source".

        Returns
        -------
        self : object
            The estimator, which can transform once it has seen enough classes.
        """
        self._check_parameters()
        if (batch := check_batch(self, X, y, domains)) is None:
            return self
        batch, cells, codes = _rows_and_cells(batch, y, domains)
        if not cells:
            return self
        if not hasattr(self, "moments_"):
            self._choose_features(batch)
        elif self.moments_ is None:
            raise ValueError("This MDA was fitted exactly and kept no moments; start from a clone.")
        moments = self._moments_of(batch, cells, codes)
        self.moments_ = moments if self.moments_ is None else self.moments_ + moments
        if len({label for _, label in self.moments_.cells}) > (self.n_components or 1):
            self._fit_to_moments(self.moments_)
        return self

    @serial_fit
    def fit_moments(self, moments: Moments) -> Self:
        """Fit the linear kernel from `moments(X, y, domains=...)` alone.

        Parameters
        ----------
        moments : Moments
            The moments of all domains, by class. Those without a class are left out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_parameters()
        if not is_option(self.kernel, "linear"):
            raise ValueError(f'Moments determine only kernel="linear"; got {self.kernel!r}.')
        moments = labelled_cells(check_moments(self, moments, "pooled"))
        self._choose_features(moments.means)
        self._fit_to_moments(moments)
        return self

    @lazy_on_dask
    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Project rows from any domain.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            Not needed, since all domains are treated alike.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_components)
            The projected rows. They are lazy if `X` is a Dask array.
        """
        check_is_fitted(self, "coef_", msg="This %(name)s has not been fitted on enough classes.")
        return project(self, check_new_matrix(self, X))

    def _check_parameters(self) -> None:
        if self.n_components is not None:
            check_count("n_components", self.n_components, otherwise="None")
        check_number("compactness", self.compactness, at_least=0)
        check_number("invariance", self.invariance, at_least=0)
        check_number("balance", self.balance, at_least=0, at_most=1)
        check_flag("unit_variance", self.unit_variance)
        check_number("coef0", self.coef0, at_least=0)

    def _choose_features(self, X: Matrix, n_cells: int | None = None) -> AllRows | None:
        """Set the kernel, and `support_` to any landmarks, or else return how to use all rows.

        A stream, which cannot use all rows, gives no number of cells.
        """
        kernel = make_kernel(X, self.kernel, self.gamma, self.degree, self.coef0).up_to_a_constant()
        self.kernel_, self.gamma_ = tuple(kernel), kernel.gamma
        self.support_ = self.moments_ = None
        n_rows, width = X.shape
        fits_moments = width < n_rows and (width <= EXACT_ROWS or self.n_landmarks is None)
        if kernel.name == "linear" and (n_cells is None or fits_moments):
            return None
        if n_cells is not None and is_option(self.n_landmarks, "auto"):
            # Most of the work on landmarks that does not grow with the rows is for `measures_`.
            work = Work(X, n_cells, self._allows_float32(), cubes=4)
            span = choose_span(work, kernel, lambda: sample_rows(X, AUTO_LANDMARKS))
            if isinstance(span, str):
                return span
            landmarks = sample_rows(X, span)
        elif (landmarks := choose_landmarks(self, X)) is None:
            return "exact"
        # Close landmarks leave a system that float32 moments cannot determine.
        self.support_ = landmarks.astype(np.float64)
        return None

    def _allows_float32(self) -> bool:
        is_mild = max(self.compactness, self.invariance) <= _FLOAT32_PENALTY
        return is_mild and Kernel(*self.kernel_).decays

    def _moments_of(self, X: Matrix, cells: list[Cell], codes: Integers) -> Moments:
        def features(rows: Matrix) -> Matrix:
            if self.support_ is None:
                return rows.astype(np.float64, copy=False)
            return Kernel(*self.kernel_).matrix(rows, self.support_)

        width = X.shape[1] if self.support_ is None else self.support_.shape[0]
        blocks = progress(feature_blocks(X.shape[0], width), "MDA")
        return feature_moments(X, features, cells, codes, blocks)

    def _fit_to_moments(self, moments: Moments) -> None:
        self.moments_ = moments
        is_linear = self.support_ is None
        penalty = None if is_linear else landmark_penalty(Kernel(*self.kernel_), self.support_)
        self._solve(MomentSpace(moments, penalty))

    def _fit_exactly(self, X: Matrix, cells: list[Cell], codes: Integers) -> None:
        kernel = Kernel(*self.kernel_)
        rows = self.support_ = X.astype(X.dtype if self._allows_float32() else np.float64)
        if kernel.name == "linear":
            mean = group_means(rows)[0]
            rows = rescale(rows, mean) if isinstance(rows, np.ndarray) else rows
        self._solve(KernelSpace(exact_gram(kernel, rows), cells, codes))
        if kernel.name == "linear":
            self.support_, self.feature_mean_, self.coef_ = None, mean, rows.T @ self.coef_

    def _solve(self, space: RowSpace | MomentSpace) -> None:
        cells = space.cells
        most = len(cells.classes) - 1
        if self.n_components is not None and self.n_components > most:
            raise ValueError(
                f"n_components={self.n_components} is too many: {most + 1} classes differ in at "
                f"most {most} directions."
            )
        before = _measures(cells, *space.spread())
        pairs, between = cells.contrasts.class_discrepancy, cells.contrasts.between
        numerator = np.vstack([np.sqrt(self.balance) * pairs, np.sqrt(1 - self.balance) * between])
        _, singular, directions = np.linalg.svd(numerator, full_matrices=False)
        numerator = singular[:most, None] * directions[:most]

        reduced = space.reduce(self.compactness)
        weights = reduced.weights(self.invariance, numerator)
        values, vectors = np.linalg.eigh(numerator @ reduced.cell_means @ weights)
        is_single = self.support_ is not None and self.support_.dtype == np.float32
        rounding = 1e-6 if is_single or isinstance(space, PackedSpace) else 1e-12
        if not values[-1] > 0 or before["between"] <= 1e-6 * rounding * before["within"]:
            raise ValueError("The classes have the same mean, so no direction separates them.")
        kept = np.flatnonzero(values > rounding * values[-1])[::-1][: self.n_components]
        weights = weights @ (vectors[:, kept] / np.sqrt(values[kept]))
        # The first class that is clearly off centre goes on the positive side of each direction.
        weights *= leading_signs((between @ reduced.cell_means @ weights).T, 0.1)

        products, spread = space.projected_spread(reduced, weights)
        # The cells' means are centred, so this is the variance of all rows.
        variance = spread + cells.counts @ products.diagonal() / cells.counts.sum()
        gain = len(kept) / variance if self.unit_variance else 1.0
        self.eigenvalues_ = values[kept]
        self.domain_counts_ = cells.domain_counts
        self.coef_ = reduced.basis @ (weights * np.sqrt(gain))
        self.feature_mean_ = space.feature_mean
        after = _measures(cells, gain * products, gain * spread)
        self.measures_ = {"before": before, "after": after}

    @property
    def _n_features_out(self) -> int:
        return self.coef_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _rows_and_cells(
    X: Matrix, y: Column, domains: Column, is_batch: bool = True
) -> tuple[Matrix, list[Cell], Integers]:
    X, classes, names = labelled_rows(X, y, domains, is_batch=is_batch)
    return X, *find_cells(names, classes)


def _measures(cells: CellContrasts, mean_products: Floats, variance: float) -> dict[str, Any]:
    traces = {
        name: float(((contrast @ mean_products) * contrast).sum())
        for name, contrast in cells.contrasts._asdict().items()
    }
    traces["within"] += float(variance)
    return traces
