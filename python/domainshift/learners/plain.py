"""A strong model of a frame as it comes, which adapts to nothing."""

from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.domains import check_domains
from domainshift._inputs.frames import column_names
from domainshift._inputs.matrices import match_fitted_columns, record_columns
from domainshift._inputs.rows import as_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Column, Data, Floats
from domainshift._models.folds import shuffled_order
from domainshift.base import TargetClassifier, TargetRegressor
from domainshift.learners._base import Learner
from domainshift.learners._own_model import for_encoded_rows, takes_rows_as_they_are
from domainshift.learners._prose import keep_words_if_they_decide
from domainshift.learners._recipe import plain_blend, threaded_forests
from domainshift.learners.blend import BlendClassifier, BlendRegressor
from domainshift.learners.encoder import TableEncoder


class _Plain(Learner):
    blend_: Any

    encoder_: TableEncoder | None

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def _read(self, X: Data) -> Data:
        self.encoder_ = TableEncoder().fit(X := as_rows(X))
        record_columns(self, self.encoder_.n_features_in_, column_names(X))
        return X

    def _learn(self, X: Data, y: Array, weights: Floats | None) -> None:
        encoder = cast(TableEncoder, self.encoder_)
        kind = BlendClassifier if is_classifier(self) else BlendRegressor
        labels = self.classes_[y] if is_classifier(self) else y
        if (model := self.estimator) is not None:
            rows = Stack(X, np.ma.asarray(labels), check_domains(None, len(y)))
            if takes_rows_as_they_are(model, rows):
                self.encoder_ = None
            else:
                model = for_encoded_rows(model, X := encoder.transform(X), encoder.is_category_)
            self.blend_ = kind([model]).fit(X, labels, weights)
            return
        keep_words_if_they_decide(encoder, X, np.arange(len(y)), y, is_classifier(self))
        order = shuffled_order(X := encoder.transform(X), np.random.default_rng(0), y)
        blend = plain_blend(X, encoder.is_category_, is_classifier(self))
        with threaded_forests():
            self.blend_ = blend.fit(
                X[order], labels[order], None if weights is None else weights[order]
            )

    def _encoded(self, X: Data) -> Data:
        check_is_fitted(self, "blend_")
        return (
            match_fitted_columns(self, X) if self.encoder_ is None else self.encoder_.transform(X)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class PlainClassifier(_Plain, TargetClassifier):
    """The average of logistic regression, RBF kernel ridge, extra trees and boosting.

    This is the "no adaptation" of `AutoAdaptClassifier`, and its baseline in `compare`. It takes a
    frame as `TableEncoder` does. Above 500 columns there are no trees, and sparse rows that wide
    get two linear models.

    Parameters
    ----------
    estimator : estimator, default=None
        A model to use in place of those. It gets the rows as they are, or encoded if it cannot
        take them.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    encoder_ : TableEncoder or None
        What turns rows into numbers, unless `estimator` takes them as they are.
    blend_ : BlendClassifier
        The models, fitted on those numbers.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Examples
    --------
    >>> import pandas as pd
    >>> import domainshift as ds
    >>> X = pd.DataFrame({"ward": ["a", "b", None] * 20, "age": [30, 50, 70, None] * 15})
    >>> ds.learners.PlainClassifier().fit(X, X.ward == "a").predict(X[:3])
    array([ True, False, False])
    """

    def _logits(self, X: Data, domains: Column) -> Floats:
        rows = self._encoded(X)
        return self.blend_.predict_log_proba(rows)


class PlainRegressor(_Plain, TargetRegressor):
    """The average of ridge regression, RBF kernel ridge, extra trees and boosting.

    This is the "no adaptation" of `AutoAdaptRegressor`, and its baseline in `compare`. It takes a
    frame as `TableEncoder` does. Above 500 columns there are no trees, and sparse rows that wide
    get ridge regression alone.

    Parameters
    ----------
    estimator : estimator, default=None
        A model to use in place of those. It gets the rows as they are, or encoded if it cannot
        take them.

    Attributes
    ----------
    encoder_ : TableEncoder or None
        What turns rows into numbers, unless `estimator` takes them as they are.
    blend_ : BlendRegressor
        The models, fitted on those numbers.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Examples
    --------
    >>> import pandas as pd
    >>> import domainshift as ds
    >>> X = pd.DataFrame({"ward": ["a", "b", None] * 20, "age": [30, 50, 70, None] * 15})
    >>> ds.learners.PlainRegressor().fit(X, 5.0 * (X.ward == "a")).predict(X[:1]).round()
    array([5.])
    """

    def predict(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the predicted response of each row."""
        rows = self._encoded(X)
        return self.blend_.predict(rows)
