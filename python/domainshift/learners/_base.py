"""Models that learn from labelled rows alone, and know nothing of domains."""

from abc import abstractmethod
from typing import Self

import numpy as np
from sklearn.base import is_classifier

from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import UNLABELLED, check_classes, check_responses, check_weights
from domainshift._inputs.rows import count_rows, take_rows
from domainshift._inputs.types import Array, Column, Data, Floats
from domainshift.base import DomainEstimator, serial_fit


class Learner(DomainEstimator):
    """A subclass reads rows in `_read` and learns in `_learn`, and is a classifier or regressor."""

    takes_unlabelled_rows = False
    uses_domains = False

    @abstractmethod
    def _read(self, X: Data) -> Data:
        """Check the rows of a fit, and record their columns."""

    @abstractmethod
    def _learn(self, X: Data, y: Array, weights: Floats | None) -> None:
        """Learn from class codes or responses, and any weights, which are all above zero."""

    @serial_fit
    def fit(self, X: Data, y: Column = None, sample_weight: Column = None) -> Self:
        """Fit on the rows that have a label.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            Their labels, missing where a row has none.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. By default all count the same.

        Returns
        -------
        self
            The fitted model.
        """
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        n_rows = count_rows(rows := self._read(X))
        weights = None if sample_weight is None else check_weights(sample_weight, n_rows, n_rows)
        kept = np.ones(n_rows, bool) if weights is None else weights > 0
        values: Array
        if is_classifier(self):
            names, codes = check_classes(y, len(kept))
            kept &= codes != UNLABELLED
            self.classes_, values = check_classes(names[codes[kept]], None)
        else:
            kept &= ~np.isnan(responses := check_responses(y, len(kept)))
            if not len(values := responses[kept]):
                raise ValueError("No row has a label: every value of y is missing.")
        self._learn(take_rows(rows, kept), values, None if weights is None else weights[kept])
        return self
