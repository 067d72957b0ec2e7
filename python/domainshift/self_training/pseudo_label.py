"""Selective pseudo-labelling in a discriminant projection."""

from typing import Self

import numpy as np

from domainshift._inputs.domains import check_fitted_domains
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.parameters import check_choice, check_count
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Name
from domainshift._stored.records import from_plain, to_plain
from domainshift.base import TargetClassifier, serial_fit
from domainshift.self_training._centred import TINY
from domainshift.self_training._clusters import ClusterModel, fit_clusters, vote
from domainshift.self_training._sample import read_sample
from domainshift.self_training._units import choose_units
from domainshift.self_training._views import ViewMap, fit_views, prediction_blocks


class PseudoLabelClassifier(TargetClassifier):
    """Alternate between a discriminant projection and labelling the surest target rows.

    After Wang and Breckon (AAAI 2020). Each domain is centred by itself. Each round fits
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
    domains_ : list
        The names of the fitted domains. Rows of any other are refused.
    scaling_ : {"standard", "root"}
    target_mix_ : ndarray of shape (n_classes,)
        The target's class shares as estimated from its mean, before any labelling.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    The fitted model holds rescaled copies of up to 10,000 target rows and 500 landmark rows.
    Its probabilities rank well but are not calibrated.
    """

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
        """Fit on labelled source rows and on target rows, which keep any labels that they have."""
        n_components = check_count("n_components", self.n_components)
        n_rounds = check_count("n_rounds", self.n_rounds, at_least=0)
        n_neighbours = check_count("n_neighbors", self.n_neighbors, at_least=0)
        scaling = check_choice("scaling", self.scaling, ("auto", "standard", "root"))
        sample = read_sample(
            self, *check_source_and_target(self, X, y, domains, X_target, y_target)
        )
        units = choose_units(sample, None if scaling == "auto" else scaling == "root")
        view_map, views, self.target_mix_ = fit_views(sample, units, n_components)
        model, _ = fit_clusters(sample, views, self.target_mix_, n_rounds, n_neighbours)
        self.scaling_ = "root" if units.rooted else "standard"
        self._view_map, self._model = to_plain(view_map), to_plain(model)
        self._target_code = sample.target_code
        return self

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X, domains=domains)
        codes = check_fitted_domains(
            self, domains, X.shape[0], default=self.domains_[self._target_code]
        )
        model, view_map = from_plain(ClusterModel, self._model), from_plain(ViewMap, self._view_map)
        logits = np.empty((X.shape[0], len(self.classes_)), X.dtype)
        for in_target in (True, False):
            chosen = np.flatnonzero((codes == self._target_code) == in_target)
            for rows in prediction_blocks(chosen, X.shape[1]):
                views = view_map(take_rows(X, rows), codes[rows])
                found = (
                    model.probabilities(views) if in_target else vote(model.discriminants, views)
                )
                logits[rows] = np.log(found + TINY)
        return logits
