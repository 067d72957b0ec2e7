"""A classifier that diagnoses the shift and picks its own adaptation."""

from typing import Self

import numpy as np
import pandas as pd

from domainshift._inputs.domains import check_domains, check_fitted_domains
from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.matrices import check_new_matrix
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_flag
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import check_source_and_target
from domainshift._inputs.types import Column, Data, Floats, Name
from domainshift._inputs.warn import warn
from domainshift._stored.records import from_plain, to_plain
from domainshift.auto import _explanation
from domainshift.auto._candidates import Candidates, blended, fit_candidates
from domainshift.auto._trials import (
    FEWEST_TARGET_LABELS,
    Trials,
    overrule,
    rehearse,
    try_target_labels,
)
from domainshift.base import TargetClassifier, serial_fit
from domainshift.self_training._centred import TINY
from domainshift.self_training._sample import Sample, read_sample
from domainshift.self_training._units import Units, choose_units
from domainshift.self_training._views import prediction_blocks


class AutoAdaptClassifier(TargetClassifier):
    """Diagnose the shift, and blend the methods that suit it, no adaptation among them.

    Give it raw numeric features, dense or sparse; it scales them itself. If the target looks like
    the source, it is logistic regression on standardised columns. If a change of class mix
    explains the target, it corrects for that. If the features have moved, it self-trains on the
    target's rows, unless that would only move thresholds.

    Labels can overrule the diagnosis: six or more in the target, by cross-validation, or else
    those of several sources, each held out in turn. Without target rows it does not adapt, and
    several sources decide how strongly it regularises.

    Parameters
    ----------
    validate : bool, default=True
        Test the diagnosis on target labels or held-out sources, where there are any. That takes
        three to five more fits. Target labels are trained on either way.
    target_domain : str or int, default="target"
        The name of the target in `domains`.

    Attributes
    ----------
    explanation_ : str
        What was chosen and why.
    weights_ : dict
        The methods whose probabilities are averaged, with their weights, largest first.
    shift_ : {"none", "class mix", "features", "unknown"}
        "features" may include a change of class mix. "unknown" means that no target rows came.
    shift_pvalue_ : float
        Of the test that a class mix explains the target's mean; NaN without target rows.
    target_mix_ : ndarray of shape (n_classes,)
        A cautious estimate of the target's class shares, pulled towards the source's.
    scores_ : DataFrame
        The accuracy of each method (rows) on the hidden labels of each domain (columns). Empty if
        there was nothing to validate on.
    scaling_ : {"standard", "root"}
        As in `PseudoLabelClassifier`.
    classes_ : ndarray of shape (n_classes,)
    domains_ : list
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame.

    Notes
    -----
    Rows named as a source's in `predict` get the unadapted model. A model that uses pseudo-label
    clusters holds rescaled copies of training rows, and its probabilities are not calibrated.

    Examples
    --------
    >>> import domainshift as ds
    >>> digits = ds.datasets.load_rotated_digits(angles=[0, 30])
    >>> old, new = digits.domains == "0deg", digits.domains == "30deg"
    >>> model = ds.AutoAdaptClassifier().fit(digits.X[old], digits.y[old], X_target=digits.X[new])
    >>> model.shift_
    'features'
    """

    def __init__(self, *, validate: bool = True, target_domain: Name = "target") -> None:
        self.validate = validate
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
        """Fit on labelled source rows and on whatever there is of the target."""
        validate = check_flag("validate", self.validate)
        rows, in_target = check_source_and_target(
            self, X, y, domains, X_target, y_target, needs_target=False
        )
        sample = read_sample(self, rows, in_target)
        if not in_target.any() and (unlabelled := ~rows.labelled).any():
            warn(
                f"No row is in target_domain={self.target_domain!r}, so nothing is adapted, and "
                f"the rows without a label in {listing(rows.domains.take(unlabelled).names)} are "
                "left out. If they are the target, set target_domain or pass them as X_target."
            )
        units = choose_units(sample)
        self._choose(sample, units, validate)
        self.scaling_ = "root" if units.rooted else "standard"
        return self

    def _choose(self, sample: Sample, units: Units, validate: bool) -> None:
        on_target = np.sum(sample.labels[sample.target] != UNLABELLED) >= FEWEST_TARGET_LABELS
        fit = fit_candidates(sample, units, all_of_them=validate and bool(on_target))
        self.shift_ = _explanation.kind_of_shift(fit.diagnosis, sample.n_target)
        reasons = _explanation.diagnosis_reasons(fit, sample.n_target)
        reasons += _explanation.mix_reason(self.classes_, sample.prior, fit.mix)

        blend, trials = fit.blend, Trials({})
        if validate and on_target:
            trials = try_target_labels(sample, units)
        # How the sources differ says nothing about a target whose features have not moved.
        elif validate and self.shift_ in ("features", "unknown"):
            trials = rehearse(sample, units)
            if trials.marks and self.shift_ == "unknown":
                fit = fit_candidates(sample, units, all_of_them=True)
        if trials.marks:
            blend, best, pull = overrule(blend, trials, fit.candidates.names)
            reasons.append(_explanation.trial_reason(trials, bool(on_target), best, pull))

        self.weights_ = dict(sorted(blend.items(), key=lambda item: -item[1]))
        self.explanation_ = _explanation.explain(self.weights_, reasons)
        self.shift_pvalue_, self.target_mix_ = fit.diagnosis.pvalue, fit.mix
        self._candidates = to_plain(fit.candidates.only_for(blend))
        self._target_code = sample.target_code if sample.n_target else None
        self._held_out = [self.domains_[code] for code in trials.marks]
        self._accuracies = trials.accuracies() if trials.marks else {}

    @property
    def scores_(self) -> pd.DataFrame:
        return pd.DataFrame(self._accuracies, index=self._held_out).T

    def _logits(self, X: Data, domains: Column) -> Floats:
        X = check_new_matrix(self, X, domains=domains)
        candidates, in_target = from_plain(Candidates, self._candidates), np.ones(X.shape[0], bool)
        if self._target_code is None:
            check_domains(domains, X.shape[0])
        else:
            target = self.domains_[self._target_code]
            codes = check_fitted_domains(self, domains, X.shape[0], default=target)
            in_target = codes == self._target_code
        logits = np.empty((X.shape[0], len(self.classes_)), X.dtype)
        for chosen, blend in ((in_target, self.weights_), (~in_target, candidates.unadapted)):
            for rows in prediction_blocks(np.flatnonzero(chosen), X.shape[1]):
                found = candidates.probabilities(take_rows(X, rows), list(blend))
                logits[rows] = np.log(blended(found, blend) + TINY**2)
        return logits
