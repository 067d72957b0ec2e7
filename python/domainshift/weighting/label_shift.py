"""Correcting a classifier for another mix of classes."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from domainshift._fitting.base import all_or_nothing, call_with_domains
from domainshift._fitting.class_mix import (
    calibrate,
    class_mix_by_confusion,
    class_mix_by_em,
    class_scores,
    class_shares,
)
from domainshift._fitting.predictors import TargetClassifier
from domainshift._fitting.progress import progress
from domainshift._fitting.shuffling import shuffled_folds
from domainshift._fitting.threads import inner_fit_threads
from domainshift._inputs.domains import check_fitted_domains, find_target, name_array
from domainshift._inputs.frames import column_names
from domainshift._inputs.labels import check_classes
from domainshift._inputs.matrices import match_fitted_columns, record_columns
from domainshift._inputs.parameters import (
    check_choice,
    check_classifier,
    check_count,
    check_flag,
    check_seed,
    is_a_classifier,
)
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.stacking import Stack, stack
from domainshift._inputs.types import Column, Data, Floats, Integers, Name, Seed


class LabelShiftClassifier(MetaEstimatorMixin, TargetClassifier):
    """Estimate the target's mix of classes from unlabelled rows, and predict for that mix.

    This corrects label shift: each class looks the same everywhere, but is more or less common.
    If the classes also look different in the target, the estimate can be far off.

    Parameters
    ----------
    estimator : classifier
        Cloned, and fitted on all labelled rows, which may be of any kind that it takes. Its scores
        are calibrated out of fold, so it needs no `predict_proba`.
    method : "em" or "confusion"
        The likeliest mix under the calibrated probabilities (Saerens et al. 2002; Alexandari et
        al. 2020), or the one that the confusion matrix implies (Lipton et al. 2018).
    shrink : bool
        Move the estimate towards the source's mix by as much of the evidence for a shift as chance
        would give. This guards against few target rows and weak classifiers.
    cv : int
        The number of folds.
    target_domain : str or int
    random_state : int, generator or None
        For the folds.

    Attributes
    ----------
    classes_ : ndarray
    class_mix_ : ndarray of shape (n_classes,)
        The target's estimated share of each class. Its labelled rows count as they are.
    source_mix_ : ndarray of shape (n_classes,)
        The shares among all labelled rows.
    estimator_ : classifier
    domains_ : ndarray
        Given one of the sources as `domains`, predictions are for that source's own mix.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        method: str = "em",
        shrink: bool = True,
        cv: int = 5,
        target_domain: Name = "target",
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.shrink = shrink
        self.cv = cv
        self.target_domain = target_domain
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
    ) -> Self:
        """Fit on stacked rows, or on `X` and `X_target`. Unlabelled source rows are left out."""
        self._check_parameters()
        rows = stack(X, y, domains, X_target, y_target, self.target_domain)
        self.classes_, codes = check_classes(rows.y, None)
        target = find_target(rows.domains.names, self.target_domain)
        n_classes, rng = len(self.classes_), check_seed(self.random_state)

        known = rows.labelled
        labelled, codes = rows.take(known), codes[known]
        self.estimator_ = self._fit_clone(labelled)
        held_out = self._held_out_scores(labelled, codes, rng)
        calibration = calibrate(held_out, codes)
        self.slope_, self.biases_ = calibration
        self.source_mix_ = class_shares(codes, n_classes)

        # One row's worth of the pooled mix keeps every class possible in every domain.
        counts = np.tile(self.source_mix_, (len(rows.domains.names), 1))
        np.add.at(counts, (rows.domains.codes[known], codes), 1)
        if (unknown := (rows.domains.codes == target) & ~rows.labelled).any():
            scores = _scores(self.estimator_, rows.take(unknown))
            probabilities = calibration.probabilities(scores)
            mix = self._estimate_mix(probabilities, calibration.probabilities(held_out), codes)
            counts[target] += len(scores) * mix
        self.domains_ = name_array(rows.domains.names)
        self.domain_mixes_ = counts / counts.sum(axis=1, keepdims=True)
        self.class_mix_ = self.domain_mixes_[target]
        record_columns(self, getattr(self.estimator_, "n_features_in_", 0), column_names(rows.X))
        if not self.n_features_in_:  # as for texts
            del self.n_features_in_
        return self

    def _logits(self, X: Data, domains: Column) -> Floats:
        check_is_fitted(self)
        X = match_fitted_columns(self, as_rows(X))
        codes = check_fitted_domains(self, domains, count_rows(X), default=self.target_domain)
        logits = self.slope_ * class_scores(self.estimator_, X, self.domains_[codes])
        logits += (self.biases_ + np.log(self.domain_mixes_ / self.source_mix_)).take(codes, axis=0)
        is_single = np.all(getattr(X, "dtypes", getattr(X, "dtype", None)) == np.float32)
        return log_softmax(logits, axis=1).astype(np.float32) if is_single else logits

    def _check_parameters(self) -> None:
        check_classifier("estimator", self.estimator)
        check_choice("method", self.method, ("em", "confusion"))
        check_flag("shrink", self.shrink)
        check_count("cv", self.cv, at_least=2)

    def _fit_clone(self, rows: Stack) -> Any:
        model = clone(self.estimator)
        with inner_fit_threads(rows.X):
            call_with_domains(model.fit, rows.X, np.asarray(rows.y), domains=rows.domains.per_row())
        return model

    def _held_out_scores(self, rows: Stack, codes: Integers, rng: np.random.Generator) -> Floats:
        folds = shuffled_folds(rows.X, codes, self.cv, rng)
        # The only row of a class cannot be held out, or a model would lack that class.
        folds[np.bincount(codes)[codes] == 1] = -1
        scores = np.empty((len(codes), len(self.classes_)))
        for fold in progress(np.unique(folds), "Calibration"):
            model = self.estimator_ if fold < 0 else self._fit_clone(rows.take(folds != fold))
            scores[folds == fold] = _scores(model, rows.take(folds == fold))
        return scores

    def _estimate_mix(self, target: Floats, source: Floats, codes: Integers) -> Floats:
        """From the calibrated probabilities of unlabelled target rows and of held-out rows."""
        prior, n_classes = self.source_mix_, len(self.classes_)
        mix = likeliest = class_mix_by_em(target, prior)
        if self.method == "confusion":
            # Under equal shares, so that a rare class is predicted at all.
            seen, predicted = ((rows / prior).argmax(axis=1) for rows in (source, target))
            mix = class_mix_by_confusion(seen, codes, predicted, n_classes)
        if not self.shrink:
            return mix
        # The likelihood-ratio statistic, and its mean without a shift, from noise in both samples.
        evidence = 2 * np.log((target * (likeliest / prior)).sum(axis=1)).sum()
        by_chance = (n_classes - 1) * (1 + len(target) / len(source))
        return mix + (prior - mix) * by_chance / max(evidence, by_chance)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if is_a_classifier(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _scores(model: Any, rows: Stack) -> Floats:
    return class_scores(model, rows.X, rows.domains.per_row())
