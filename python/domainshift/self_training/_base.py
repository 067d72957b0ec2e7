"""What the self-trained classifiers share: the views of the rows, and prediction from them."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from domainshift._inputs.domains import check_fitted_domains
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Integers, Matrix
from domainshift.base import TargetClassifier
from domainshift.self_training._ridge import class_variety
from domainshift.self_training._sample import Sample, read_sample
from domainshift.self_training._units import choose_units
from domainshift.self_training._views import WideFit, fit_wide_view, prediction_blocks, require_room


class SelfTrainer(TargetClassifier):
    """A subclass sets the private attributes below, and predicts by `_scores`."""

    scaling: str
    _uses_all_views: ClassVar[bool]
    _view_map: dict[str, Any]
    _model: dict[str, Any]
    # The factor that calibrates the model's scores.
    _sharpness: float

    @abstractmethod
    def _scores(self, X: Matrix, codes: Integers, in_target: bool) -> Floats:
        """Return class scores for rows that are all in the target, or all outside it."""

    def _fit_wide_view(
        self, n_components: int, *arguments: Any, mix: Floats | None = None
    ) -> tuple[Sample, WideFit]:
        scaling = check_choice("scaling", self.scaling, ("auto", "standard", "root"))
        sample = read_sample(self, *check_source_and_target(self, *arguments))
        if sp.issparse(sample.X):  # centred after the products, which would cancel in float32
            sample = sample._replace(X=sample.X.astype(np.float64, copy=False))
        units = choose_units(sample, None if scaling == "auto" else scaling == "root")
        require_room(sample.X, n_components, self._uses_all_views)
        fitted = fit_wide_view(sample, units, n_components, mix)
        self.target_mix_, self._variety = fitted.mix, class_variety(fitted.mix, sample.prior)
        self.scaling_ = "root" if units.rooted else "standard"
        self._target_code = sample.target_code
        return sample, fitted

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X, domains=domains)
        target = self.domains_[self._target_code]
        codes = check_fitted_domains(self, domains, X.shape[0], default=target)
        logits = np.empty((X.shape[0], len(self.classes_)), X.dtype)
        for in_target in (True, False):
            chosen = np.flatnonzero((codes == self._target_code) == in_target)
            for rows in prediction_blocks(chosen, X.shape[1]):
                scores = self._scores(take_rows(X, rows), codes[rows], in_target)
                logits[rows] = self._sharpness * scores
        return logits
