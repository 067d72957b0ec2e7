"""What the self-trained classifiers share: the views of the rows, and prediction from them."""

from abc import abstractmethod
from typing import Any

import numpy as np

from domainshift._inputs.domains import check_fitted_domains
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix
from domainshift._stored.records import from_plain, to_plain
from domainshift.base import TargetClassifier
from domainshift.self_training._ridge import class_variety
from domainshift.self_training._sample import Sample, read_sample
from domainshift.self_training._source_check import SourceCheck, check_on_source
from domainshift.self_training._units import choose_units
from domainshift.self_training._views import ViewMap, Views, fit_views, prediction_blocks


class SelfTrainer(TargetClassifier):
    """A subclass learns from the views in `_train`, and predicts by `_scores`."""

    scaling: str
    _model: dict[str, Any]
    _sharpness: float

    @abstractmethod
    def _train(self, sample: Sample, views: Views, check: SourceCheck) -> None:
        """Set `_model`, and the `_sharpness` that calibrates its scores."""

    @abstractmethod
    def _scores(self, view_map: ViewMap, X: Matrix, codes: Integers, in_target: bool) -> Floats:
        """Return class scores for rows that are all in the target, or all outside it."""

    def _fit_views(
        self, n_components: int, *arguments: Any, mix: Floats | None = None
    ) -> tuple[Sample, Views, SourceCheck]:
        scaling = check_choice("scaling", self.scaling, ("auto", "standard", "root"))
        sample = read_sample(self, *check_source_and_target(self, *arguments))
        units = choose_units(sample, None if scaling == "auto" else scaling == "root")
        view_map, views, self.target_mix_ = fit_views(sample, units, n_components, mix)
        self._variety = class_variety(self.target_mix_, sample.prior)
        self.scaling_ = "root" if units.rooted else "standard"
        self._view_map, self._target_code = to_plain(view_map), sample.target_code
        return sample, views, check_on_source(sample, views)

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X, domains=domains)
        target = self.domains_[self._target_code]
        codes = check_fitted_domains(self, domains, X.shape[0], default=target)
        view_map = from_plain(ViewMap, self._view_map)
        logits = np.empty((X.shape[0], len(self.classes_)), X.dtype)
        for in_target in (True, False):
            chosen = np.flatnonzero((codes == self._target_code) == in_target)
            for rows in prediction_blocks(chosen, X.shape[1]):
                scores = self._scores(view_map, take_rows(X, rows), codes[rows], in_target)
                logits[rows] = self._sharpness * scores
        return logits
