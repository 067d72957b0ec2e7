"""Standard scores for linear and kernel models, from numbers with gaps, strays and categories."""

from typing import Self

import numpy as np
from sklearn.utils import Tags

from domainshift._compute.algebra import rescale
from domainshift._compute.batches import CACHED_VALUES, row_batches
from domainshift._features.robust_columns import known_moments, pull_in_strays
from domainshift._inputs.gaps import check_matrix_with_gaps
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.parameters import check_columns
from domainshift._inputs.types import Column, Data, Floats
from domainshift.base import DomainTransformer, all_or_nothing


class TableScaler(DomainTransformer):
    """Standardise numbers, flag their gaps, and give each category a column.

    A standard score z becomes 2·asinh(z / 2). That keeps ordinary values and pulls in far ones, so
    a code such as 99999 or a skewed column cannot dominate a model. A gap becomes 0.

    Parameters
    ----------
    categorical : array-like of int or bool, default=None
        The columns that hold the codes of categories. By default none.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_numbers,)
        Of each column of numbers, with stray values clipped. A constant one has the scale infinity.
    origins_ : ndarray of shape (n_features_out,)
        The input column of each output: first numbers, then flags of gaps, then categories.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> X = [[1.0, 0], [3.0, 1], [np.nan, 1]]
    >>> ds.learners.TableScaler(categorical=[1]).fit_transform(X).round(2)
    array([[-0.96,  0.  ,  1.  ,  0.  ],
           [ 0.96,  0.  ,  0.  ,  1.  ],
           [ 0.  ,  1.  ,  0.  ,  1.  ]])
    """

    uses_domains = False

    def __init__(self, *, categorical: Column = None) -> None:
        self.categorical = categorical

    @all_or_nothing
    def fit(self, X: Data, y: Column = None) -> Self:
        """Measure the columns.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            Numbers, with NaN for a gap.
        y : None, default=None
            Ignored.

        Returns
        -------
        self
            The fitted scaler.
        """
        X = to_dense(check_matrix_with_gaps(X, self, is_fit=True))
        is_category = check_columns("categorical", self.categorical, X.shape[1])
        self._numbers, numbers = np.flatnonzero(~is_category), X[:, ~is_category]
        # A few columns at a time, since each takes several float64 copies.
        runs = row_batches(numbers.shape[1], len(X), values=CACHED_VALUES) or [slice(0)]
        parts = [known_moments(pull_in_strays(numbers[:, run])) for run in runs]
        _, self.mean_, variances = np.hstack(parts)
        self.scale_ = np.where(variances > 0, np.sqrt(variances), np.inf)
        self._flagged = self._numbers[np.isnan(numbers).any(axis=0)]
        pairs = [(j, code) for j in np.flatnonzero(is_category) for code in np.unique(X[:, j])]
        self._coded = np.array([column for column, _ in pairs], int)
        self._codes = np.array([code for _, code in pairs])
        self.origins_ = np.concatenate([self._numbers, self._flagged, self._coded])
        return self

    def transform(self, X: Data) -> Floats:
        """Return the dense scores, flags and indicators. A new category gets no indicator."""
        X = to_dense(check_matrix_with_gaps(X, self))
        numbers = X if len(self._numbers) == X.shape[1] else X[:, self._numbers]
        scores = rescale(numbers, self.mean_, 0.5 / self.scale_) if numbers.size else numbers
        scores[np.isnan(scores)] = 0
        np.arcsinh(scores, out=scores)
        scores *= 2
        if len(self.origins_) == len(self._numbers):
            return scores
        return np.hstack([scores, np.isnan(X[:, self._flagged]), X[:, self._coded] == self._codes])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
