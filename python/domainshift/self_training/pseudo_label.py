"""Selective pseudo-labelling in a discriminant projection."""

from typing import Self

import numpy as np

from domainshift._inputs.parameters import check_count
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix, Name
from domainshift._stored.records import from_plain, to_plain
from domainshift.base import serial_fit
from domainshift.self_training._base import SelfTrainer
from domainshift.self_training._centred import TINY
from domainshift.self_training._clusters import ClusterModel, fit_clusters, vote
from domainshift.self_training._sample import Sample
from domainshift.self_training._source_check import SourceCheck, check_on_source
from domainshift.self_training._views import ViewMap, WideFit, fit_views


class PseudoLabelClassifier(SelfTrainer):
    """Alternate between a discriminant projection and labelling the surest target rows.

    Each domain is centred by itself. Each round fits
    regularised discriminants to principal and to RBF components, smooths their vote over the
    target's nearest-neighbour graph, and trains the next round on a growing share of the surest
    rows of each class.

    It suits classes that form clusters in the target, as in image features. It always adapts,
    and can do harm where classes overlap; `AutoAdaptClassifier` checks before it uses this.

    Parameters
    ----------
    n_components : int, default=128
        The most principal components, and the most RBF components.
    n_rounds : int, default=8
        Rounds of labelling; the last takes all target rows. With 0, none is trained on.
    n_neighbors : int, default=5
        Neighbours in the target's graph; 0 for no graph. Small targets get fewer.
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
        The target's class shares as estimated from its mean, before any labelling.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    The fitted model holds centres of three near rows each, and no row itself. Probabilities are
    calibrated out of fold on the source. At most 10,000 unlabelled target rows are used.

    References
    ----------
    Q. Wang and T. Breckon, "Unsupervised domain adaptation via structured prediction based
    selective pseudo-labeling", AAAI 2020.

    Examples
    --------
    >>> import domainshift as ds
    >>> digits = ds.datasets.load_rotated_digits(angles=[0, 15])
    >>> old, new = digits.domains == "0deg", digits.domains == "15deg"
    >>> model = ds.PseudoLabelClassifier().fit(digits.X[old], digits.y[old], X_target=digits.X[new])
    >>> model.score(digits.X[new], digits.y[new]) > 0.8
    True
    """

    _uses_all_views = True

    def __init__(
        self,
        n_components: int = 128,
        *,
        n_rounds: int = 8,
        n_neighbors: int = 5,
        scaling: str = "auto",
        target_domain: Name = "target",
    ) -> None:
        self.n_components = n_components
        self.n_rounds = n_rounds
        self.n_neighbors = n_neighbors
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
        n_components = check_count("n_components", self.n_components)
        check_count("n_rounds", self.n_rounds, at_least=0)
        check_count("n_neighbors", self.n_neighbors, at_least=0)
        self._train(*self._fit_wide_view(n_components, X, y, domains, X_target, y_target))
        return self

    def _train(self, sample: Sample, fitted: WideFit) -> SourceCheck:
        view_map, views = fit_views(sample, fitted, self.n_components)
        check = check_on_source(sample, views)
        model = fit_clusters(sample, views, self.target_mix_, self.n_rounds, self.n_neighbors)
        self._view_map, self._model = to_plain(view_map), to_plain(model)
        self._sharpness = check.cluster_sharpness
        return check

    def _scores(self, X: Matrix, codes: Integers, in_target: bool) -> Floats:
        model = from_plain(ClusterModel, self._model)
        views = from_plain(ViewMap, self._view_map)(X, codes)
        found = model.probabilities(views) if in_target else vote(model.discriminants, views)
        return np.log(found + TINY)
