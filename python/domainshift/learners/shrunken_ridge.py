"""Strongly penalised ridge regression on the classes, for more columns than rows."""

import numpy as np

from domainshift._compute.algebra import affine
from domainshift._compute.sampling import row_keys
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix
from domainshift._models.class_mix import calibrate
from domainshift._models.folds import ordered_folds
from domainshift.base import TargetClassifier
from domainshift.learners._base import Learner
from domainshift.primitives.moments import group_means, means_and_variances, standardising_scales
from domainshift.self_training._centred import TINY, Centred, ridge_solver
from domainshift.self_training._ridge import centred_responses, out_of_fold_ridge
from domainshift.self_training._units import unit_roots

_UNIT_ROWS_RIDGE, _N_FOLDS = 2.0, 3


class ShrunkenRidgeClassifier(Learner, TargetClassifier):
    """A strongly penalised linear classifier for wide or sparse rows, calibrated out of fold.

    Rows without negative values are taken as counts, such as those of words: it uses their square
    roots, in rows of unit length. Other columns are standardised.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    root_scale_ : ndarray of shape (n_features_in_,) or None
        The factor of each column's square roots, or None if no roots are taken.
    centre_, coef_, intercept_ : ndarray
        The log-probabilities are `(rows - centre_) @ coef_ + intercept_`, up to a constant.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> ds.learners.ShrunkenRidgeClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    def _read(self, X: Data) -> Matrix:
        return check_fit_matrix(self, X)

    def _learn(self, X: Matrix, y: Integers, weights: Floats | None) -> None:
        order = np.lexsort((y, row_keys(X)))
        X, y, are_counts = X[order], y[order], X.min() >= 0
        weights = np.ones(len(y)) if weights is None else weights[order] / weights.mean()
        [variance] = means_and_variances(unit_roots(X) if are_counts else X)[1]
        self.root_scale_ = (variance + variance.mean() / 2 + TINY) ** -0.5 if are_counts else None
        scale = np.ones(len(variance)) if are_counts else standardising_scales(variance)
        ridge, roots = _UNIT_ROWS_RIDGE if are_counts else len(y), np.sqrt(weights)
        [self.centre_] = group_means(X := self._rows(X))
        rows = Centred.of(X, self.centre_, scale).times_rows(roots)
        responses = centred_responses(y, len(self.classes_)) * roots[:, None]
        held_out = out_of_fold_ridge(rows, responses, ordered_folds(y, _N_FOLDS), ridge)
        slope, self.intercept_ = calibrate(held_out / roots[:, None], y, weights)
        self.coef_ = slope * ridge_solver(rows, ridge)(responses) * scale[:, None]

    def _rows(self, X: Matrix) -> Matrix:
        if self.root_scale_ is None:
            return X
        return Centred.scaled(unit_roots(X), self.root_scale_).unit().base

    def _logits(self, X: Data, domains: Column) -> Floats:
        rows = self._rows(check_new_matrix(self, X, domains=domains))
        return affine(rows, self.coef_, centre=self.centre_, offset=self.intercept_)
