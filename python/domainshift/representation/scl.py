"""Structural correspondence learning."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin

from domainshift._compute.algebra import (
    IN_BATCHES,
    affine,
    copy_dense,
    eigendecompose,
    leading_signs,
    multiply,
    outer_product,
)
from domainshift._compute.batches import row_batches
from domainshift._compute.memory import allocate, require_memory
from domainshift._inputs.domains import Domains, check_domains, find_target
from domainshift._inputs.labels import as_column, check_classes
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    is_option,
)
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Mask, Matrix, Name
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.moments import means_and_variances
from domainshift.representation import _pivot_predictors as predictors
from domainshift.representation._pivots import (
    count_by_group,
    hidden_features,
    mutual_information,
    presence,
    read_columns,
)

_RANKINGS = ("auto", "mutual_information", "frequency")
_FACTORISED_FEATURES = 1500
_ROWS_PER_PIVOT_ROW = 500
_AUTO_PENALTY = 10.0


class SCL(OneToOneFeatureMixin, DomainTransformer):
    """Features that line up what goes with the same pivots in each domain (Blitzer et al. 2006).

    Pivots are features common to all domains. A linear model predicts each from the other features,
    and the leading singular vectors of those models' weights give the new features. It is meant
    for sparse counts or indicators; a feature is present in a row if it is above zero.

    Parameters
    ----------
    n_components : int, default=50
        The number of new features, which needs at least as many pivots.
    n_pivots : int, default=500
        The most pivots to choose.
    pivots : {"auto", "mutual_information", "frequency"} or list of columns, default="auto"
        Rank by mutual information with the source's classes (Blitzer et al. 2007), or by the
        smallest count in a domain. `"auto"` takes the first if the source has classes.
    min_count : int or "auto", default="auto"
        In how many rows of each domain a chosen pivot must be. `"auto"` is one row in 500 of the
        smallest domain, and at least 2.
    predictor : {"ridge", "modified_huber", "cooccurrence"}, default="ridge"
        The last fits nothing, and takes each feature's relative counts with the pivots.
    penalty : float or "auto", default="auto"
        The weight of a predictor's squared norm beside its mean loss. `"auto"` is ten times the
        average feature variance.
    solver : {"auto", "cholesky", "iterative"}, default="auto"
        For ridge. `"auto"` factorises up to 1,500 features. Iterations are in float32.
    mask : "auto", None, array of shape (n_features,) or callable, default="auto"
        What a pivot's predictor may not see, beside the pivot. `"auto"` hides each feature that
        never occurs without the pivot, such as a bigram that contains it, or that the pivot never
        occurs without. It also hides the pivot's fellow one-hot columns, if they are adjacent. An
        array gives each feature a group, and hides the pivot's. A function maps the pivot's
        position to those to hide.
    positive : bool, default=False
        Whether to set negative weights to zero, as the 2006 paper does.
    scale : float, default=1.0
        The new features' mean L1 norm on the labelled source rows, as a multiple of the input's.
    keep_input : bool, default=True
        Whether the output begins with the input, and is then sparse if that is.
    target_domain : str or int, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    pivots_ : ndarray of shape (n_pivots,)
        Their columns, the best first.
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, and then rows of zeros if the predictors span fewer directions.
    singular_values_ : ndarray of shape (n_components,)
        Those of the predictors' weights, descending.
    scale_ : float
        The new features are `scale_ * X @ components_.T`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] J. Blitzer, R. McDonald and F. Pereira. "Domain Adaptation with Structural Correspondence
       Learning." EMNLP, 2006.
    .. [2] J. Blitzer, M. Dredze and F. Pereira. "Biographies, Bollywood, Boom-boxes and Blenders:
       Domain Adaptation for Sentiment Classification." ACL, 2007.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.linear_model import LogisticRegression
    >>> books = ["gripping and good", "dull and bad", "gripping plot", "dull plot"] * 10
    >>> kitchen = ["sturdy and good", "leaks and bad", "sturdy pan", "pan leaks"] * 10
    >>> model = ds.make_pipeline(CountVectorizer(binary=True), ds.SCL(2), LogisticRegression())
    >>> model = model.fit(books, ["liked", "disliked"] * 20, X_target=kitchen)
    >>> model.predict(["sturdy", "leaks"]).tolist()  # neither word is in a labelled row
    ['liked', 'disliked']
    """

    takes_unlabelled_rows = True

    def __init__(
        self,
        n_components: int = 50,
        *,
        n_pivots: int = 500,
        pivots: Any = "auto",
        min_count: int | str = "auto",
        predictor: str = "ridge",
        penalty: float | str = "auto",
        solver: str = "auto",
        mask: Any = "auto",
        positive: bool = False,
        scale: float = 1.0,
        keep_input: bool = True,
        target_domain: Name = "target",
    ) -> None:
        self.n_components = n_components
        self.n_pivots = n_pivots
        self.pivots = pivots
        self.min_count = min_count
        self.predictor = predictor
        self.penalty = penalty
        self.solver = solver
        self.mask = mask
        self.positive = positive
        self.scale = scale
        self.keep_input = keep_input
        self.target_domain = target_domain

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Choose the pivots, predict them, and decompose the predictors.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : array of shape (n_samples,), default=None
            Classes to rank the pivots by, missing where unknown. The target's are never used.
        domains : array of shape (n_samples,) or one name, default=None
            The domain of each row. Some must be `target_domain`, and some not.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_parameters()
        X = check_fit_matrix(self, X, domains, y=y, min_rows=2)
        found = check_domains(domains, X.shape[0])
        is_source = found.codes != find_target(found.names, self.target_domain)
        labels = None if y is None else as_column(y, X.shape[0], "y")
        labelled = is_source & (False if labels is None else ~np.ma.getmaskarray(labels))

        present = presence(X)
        counts = count_by_group(present, found.codes, len(found.names))
        if isinstance(self.pivots, str):
            self.pivots_ = self._choose_pivots(present, counts, found, labels, labelled)
        else:
            self.pivots_ = self._given_pivots()
        weights = self._predict_pivots(X, present, counts.sum(axis=0))
        if self.positive:
            np.maximum(weights, 0, out=weights)
        self.singular_values_, components = _left_singular_vectors(weights, self.n_components)
        self.components_ = components.astype(X.dtype, copy=False).T
        training = take_rows(X, labelled if labelled.any() else is_source)
        self.scale_ = self.scale * _norm_ratio(training, self.components_.T)
        return self

    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Return the new features, after the input if `keep_input`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            Not needed, since all domains are treated alike.

        Returns
        -------
        X_new : matrix of shape (n_samples, n_features + n_components)
            Without `keep_input`, only the last `n_components` columns, and always dense.
        """
        X = check_new_matrix(self, X)
        (n_rows, width), matrix = X.shape, self.scale_ * self.components_.T
        if not self.keep_input:
            return affine(X, matrix)
        if isinstance(X, np.ndarray):
            out = allocate((n_rows, width + matrix.shape[1]), X.dtype, "The output", IN_BATCHES)
            copy_dense(X, out[:, :width])
            affine(X, matrix, out=out[:, width:])
            return out
        require_memory(40 * n_rows * matrix.shape[1] + 24 * X.nnz, "The output", IN_BATCHES)
        return sp.hstack([X, sp.csr_array(affine(X, matrix))], format="csr")

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the input's names if it is kept, then `scl0`, `scl1` and so on.

        Parameters
        ----------
        input_features : array of str, default=None
            The names of the input columns; by default those seen in `fit`, or `x0`, `x1`, ...

        Returns
        -------
        names : ndarray of str
            One for each output column.
        """
        names = super().get_feature_names_out(input_features)
        new = [f"scl{k}" for k in range(len(self.components_))]
        return np.array([*(names if self.keep_input else ()), *new], dtype=object)

    def _check_parameters(self) -> None:
        check_count("n_components", self.n_components)
        check_count("n_pivots", self.n_pivots)
        if isinstance(self.pivots, str):
            check_choice("pivots", self.pivots, _RANKINGS)
            self._require_pivots(self.n_pivots, f"n_pivots is {self.n_pivots}", "raise n_pivots")
        if not is_option(self.min_count, "auto"):
            check_count("min_count", self.min_count, otherwise='"auto"')
        if not is_option(self.penalty, "auto"):
            check_number("penalty", self.penalty, above=0, otherwise='"auto"')
        check_choice("predictor", self.predictor, ("ridge", "modified_huber", "cooccurrence"))
        check_choice("solver", self.solver, ("auto", "cholesky", "iterative"))
        check_number("scale", self.scale, above=0)
        check_flag("positive", self.positive)
        check_flag("keep_input", self.keep_input)

    def _require_pivots(self, count: int, found: str, remedy: str) -> None:
        if self.n_components > count:
            raise ValueError(
                f"n_components={self.n_components} needs as many pivots, but {found}. Lower "
                f"n_components, or {remedy}."
            )

    def _given_pivots(self) -> Integers:
        names = getattr(self, "feature_names_in_", None)
        pivots = read_columns("pivots", self.pivots, self.n_features_in_, names)
        if len(np.unique(pivots)) < len(pivots):
            raise ValueError("pivots repeats a column; list each once.")
        self._require_pivots(len(pivots), f"pivots lists {len(pivots)}", "list more")
        return pivots

    def _choose_pivots(
        self, present: Matrix, counts: Integers, domains: Domains, labels: Column, labelled: Mask
    ) -> Integers:
        least: Any = self.min_count
        if is_option(least, "auto"):
            least = max(2, np.bincount(domains.codes).min() // _ROWS_PER_PIVOT_ROW)
        scores: Array = counts.min(axis=0)
        shared = np.flatnonzero((scores >= least) & (counts.sum(axis=0) < present.shape[0]))
        rule = f"above zero in at least {least} rows of each domain, without being so in all rows"
        if len(shared) == 0:
            raise ValueError(
                f"The domains share no pivots: none of the {len(scores)} feature(s) is {rule}. SCL "
                "needs counts or indicators from one vocabulary; lower min_count, or add rows."
            )
        found = f"only {len(shared)} feature(s) are {rule}"
        self._require_pivots(len(shared), found, "lower min_count")
        if (codes := self._source_classes(labels, labelled)) is not None:
            sizes = np.bincount(codes[labelled])
            scores = mutual_information(count_by_group(present, codes, len(sizes)), sizes)
        return shared[np.argsort(-scores[shared], kind="stable")[: self.n_pivots]]

    def _source_classes(self, labels: Column, labelled: Mask) -> Integers | None:
        """The codes to rank pivots by, negative for other rows; None to rank by frequency."""
        if self.pivots == "frequency":
            return None
        try:
            if not labelled.any():
                raise ValueError('pivots="mutual_information" needs labelled source rows; pass y.')
            return check_classes(np.ma.MaskedArray(labels.data, ~labelled), len(labelled)).codes
        except ValueError:
            if self.pivots == "auto":
                return None
            raise

    def _predict_pivots(self, X: Matrix, present: Matrix, totals: Integers) -> Floats:
        if isinstance(present, np.ndarray):
            where = present.take(self.pivots_, axis=1).T
            together = multiply(where, present)
        else:
            where = present[:, self.pivots_].T.tocsr()
            together = where @ present
        hidden = hidden_features(self.mask, self.pivots_, present, together, totals)
        tasks = predictors.PivotTasks(X, where, hidden)
        if self.predictor == "cooccurrence":
            return predictors.cooccurrence(tasks, together)
        [variances] = means_and_variances(X)[1]
        penalty: Any = self.penalty
        if is_option(penalty, "auto"):
            penalty = _AUTO_PENALTY * variances.mean() or 1.0
        ridge = penalty * X.shape[0]
        if self.predictor == "modified_huber":
            return predictors.modified_huber(tasks, ridge)
        is_narrow = X.shape[1] <= _FACTORISED_FEATURES
        if self.solver == "cholesky" or (self.solver == "auto" and is_narrow):
            return predictors.ridge_by_factorising(tasks, ridge)
        return predictors.ridge_iteratively(tasks, ridge, variances)


def _left_singular_vectors(weights: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest singular values, and their vectors as columns with a positive largest entry."""
    squares = np.zeros((weights.shape[1],) * 2)
    for rows in row_batches(*weights.shape):
        squares += outer_product(weights[rows].astype(np.float64).T)
    ((values, right),) = eigendecompose([squares])
    values, right = values[::-1][:count], right[::-1][:count]
    singular = np.sqrt(np.where(values > 1e-11 * values[0], values, 0))
    left = multiply(weights, right.T / np.where(singular > 0, singular, np.inf))
    left *= leading_signs(left.T, 1)
    return singular, left


def _norm_ratio(X: Matrix, matrix: Floats) -> float:
    """The L1 norm of the rows over that of their projections."""
    before = after = 0.0
    for rows in row_batches(X.shape[0], X.size // X.shape[0] + matrix.shape[1]):
        batch = take_rows(X, rows)
        before += float(abs(batch).sum(dtype=np.float64))
        after += float(np.abs(affine(batch, matrix)).sum(dtype=np.float64))
    return before / after if after > 0 else 1.0
