"""The terms of the VC bounds, as far as a model and data can estimate them."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from domainshift._inputs.domains import check_domains
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import UNLABELLED, read_classes
from domainshift._inputs.names import listing
from domainshift._inputs.rows import count_rows, join_rows, take_rows
from domainshift._inputs.types import Array, Column, Data, Integers
from domainshift._models.folds import stratified_folds
from domainshift._models.outputs import predictions
from domainshift.bounds import observed
from domainshift.distances.domain_classifier import held_out_logits
from domainshift.distances.proxy import proxy_a_distance

PROXY_NOTE = (
    "The divergence is the proxy A-distance, which can only underestimate it, so this is a "
    "diagnostic and no guarantee."
)
_N_FOLDS = 5


class Evidence:
    """A fitted binary classifier, with labelled source rows and target rows."""

    def __init__(
        self,
        model: Any,
        X_source: Data,
        y_source: Column,
        X_target: Data,
        y_target: Column,
        domains: Column,
    ) -> None:
        if len(model.classes_) != 2:
            raise ValueError(
                f"VC bounds are for two classes, but model has {len(model.classes_)}. Use "
                "disagreement or binomial."
            )
        require_same_order(X_source=X_source, y_source=y_source, domains=domains)
        require_same_order(X_target=X_target, y_target=y_target)
        source, target = observed.source_and_target_rows(model, X_source, X_target)
        n_source, n_target = count_rows(source), count_rows(target)
        self.model, self.domains = model, check_domains(domains, n_source)
        domains = observed.source_domains(model, domains)
        predicted = predictions(model, source, domains)
        _, wrong = observed.mistakes(model, predicted, y_source, "y_source")
        self.source_error, self.n_labelled = float(wrong.mean()), len(wrong)
        self.n_unlabelled = min(n_source, n_target)
        features = observed.stacked_features(model, source, target, domains)
        self.source, self.target = features[:n_source], features[n_source:]
        self.source_codes = self._codes(y_source, n_source, "y_source")
        self.target_codes = np.full(n_target, UNLABELLED)
        if y_target is not None:
            self.target_codes = self._codes(y_target, n_target, "y_target")

    def completed(self, vc_dim: Any, divergence: Any, joint_error: Any) -> dict[str, Any]:
        """Return the three terms by name, estimating each that is None."""
        return {
            "vc_dim": self.vc_dim() if vc_dim is None else vc_dim,
            "divergence": self.divergence() if divergence is None else divergence,
            "joint_error": self.joint_error() if joint_error is None else joint_error,
        }

    def vc_dim(self) -> int:
        step = self.model[-1] if isinstance(self.model, Pipeline) else self.model
        # Our kernel models also have a coef_, with one entry for each row of their support.
        if getattr(step, "kernel", "linear") != "linear" or not hasattr(step, "coef_"):
            raise ValueError(f"vc_dim is known only for linear models; pass it for {step!r:.60}.")
        return int(step.n_features_in_) + 1

    def divergence(self, rows: Array | slice = slice(None)) -> float:
        return proxy_a_distance(take_rows(self.source, rows), self.target)

    def joint_error(self, rows: Array | slice = slice(None)) -> float:
        """The out-of-fold source plus target error of a linear classifier fitted on both."""
        parts = self.source_codes[rows], self.target_codes
        if min(np.count_nonzero(part >= 0) for part in parts) < _N_FOLDS:
            raise ValueError(
                "joint_error, the least source plus target error of any one classifier, cannot be "
                f"estimated without {_N_FOLDS} labels from each domain. Pass it, or y_target."
            )
        X = join_rows(take_rows(self.source, rows), self.target)
        codes, sides = np.concatenate(parts), np.repeat([0, 1], [len(part) for part in parts])
        labelled = codes >= 0
        X, codes, sides = take_rows(X, labelled), codes[labelled], sides[labelled]
        folds = stratified_folds(X, 2 * sides + codes, _N_FOLDS, np.random.default_rng(0))
        wrong = (held_out_logits(X, codes, sides, folds) > 0) != codes
        return min(float(wrong[sides == 0].mean() + wrong[sides == 1].mean()), 1.0)

    def _codes(self, y: Column, n_rows: int, name: str) -> Integers:
        """1 for the model's second class, 0 for its first, and `UNLABELLED` for no label."""
        classes = read_classes(y, n_rows, name)
        position = {label: j for j, label in enumerate(np.asarray(self.model.classes_).tolist())}
        if unknown := [label for label in classes.names.tolist() if label not in position]:
            raise ValueError(f"{name} has {listing(unknown)}, which the model does not predict.")
        return np.array([*map(position.get, classes.names.tolist()), UNLABELLED])[classes.codes]
