"""A linear classifier that is trained again on its own guesses for the target."""

from typing import Self

import numpy as np

from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix, Name
from domainshift._stored.records import from_plain, to_plain
from domainshift.base import serial_fit
from domainshift.self_training._base import SelfTrainer
from domainshift.self_training._ridge import fit_self_trained_ridge
from domainshift.self_training._sample import Sample
from domainshift.self_training._source_check import ridge_sharpness
from domainshift.self_training._views import N_COMPONENTS, WideFit, WideMap


class SelfTrainedRidgeClassifier(SelfTrainer):
    """Ridge regression on the source's labels and on its own guesses for the target.

    Each domain is centred by itself, at the target's estimated class mix. Eight rounds then refit
    the model on all columns, so it learns from words that only the target has. It suits sparse
    text and other wide data. It always adapts; `AutoAdaptClassifier` checks before it uses this.

    Parameters
    ----------
    scaling : {"auto", "standard", "root"}, default="auto"
        Standardise the columns, or take signed square roots and scale rows to unit length.
        "auto" takes the one under which source rows' neighbours more often share their class.
    target_domain : str or int, default="target"
        The name of the target in `domains`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    domains_ : list
        The names of the fitted domains. Rows of any other are refused.
    scaling_ : {"standard", "root"}
        The scaling that was used.
    target_mix_ : ndarray of shape (n_classes,)
        The target's class shares as estimated from its mean, before any guessing.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    Probabilities are calibrated out of fold on the source. At most 10,000 unlabelled target rows
    are used.

    Examples
    --------
    >>> import domainshift as ds
    >>> digits = ds.datasets.load_rotated_digits(angles=[0, 15])
    >>> old, new = digits.domains == "0deg", digits.domains == "15deg"
    >>> model = ds.SelfTrainedRidgeClassifier()
    >>> _ = model.fit(digits.X[old], digits.y[old], X_target=digits.X[new])
    >>> model.score(digits.X[new], digits.y[new]) > 0.7
    True
    """

    _uses_all_views = False

    def __init__(self, *, scaling: str = "auto", target_domain: Name = "target") -> None:
        self.scaling = scaling
        self.target_domain = target_domain

    @serial_fit
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Self:
        """Fit on labelled source rows and on target rows, which keep any labels that they have.

        Parameters
        ----------
        X : {array-like, sparse matrix, frame} of shape (n_samples, n_features)
            The source's rows, or the stacked rows of all domains.
        y : array-like of shape (n_samples,), default=None
            The classes, missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default "source".
        X_target : {array-like, sparse matrix, frame} of shape (n_target, n_features), default=None
            The target's rows, unless they are in `X`.
        y_target : array-like of shape (n_target,), default=None
            Any labels that they have.

        Returns
        -------
        self
            The fitted classifier.
        """
        sample, fitted = self._fit_wide_view(N_COMPONENTS, X, y, domains, X_target, y_target)
        self._train(sample, fitted, ridge_sharpness(sample, fitted.wide))
        return self

    def _train(self, sample: Sample, fitted: WideFit, sharpness: float) -> None:
        self._view_map = to_plain(fitted.wide_map)
        self._model = to_plain(fit_self_trained_ridge(sample, fitted.wide, self.target_mix_))
        # The scores have unit spread, of which less is signal if the target lacks classes.
        self._sharpness = sharpness * self._variety

    def _scores(self, X: Matrix, codes: Integers, in_target: bool) -> Floats:
        wide_map = from_plain(WideMap, self._view_map)
        wide, _ = wide_map(X.astype(np.float64, copy=False) if wide_map.sparse else X, codes)
        return wide.dot(self._model["coef"]) + self._model["offset"]
