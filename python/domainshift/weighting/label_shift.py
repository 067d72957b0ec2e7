"""Correcting a classifier for another mix of classes."""

import functools
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags

from domainshift._inputs.domains import find_target
from domainshift._inputs.labels import check_classes
from domainshift._inputs.names import listing, name_array
from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_seed,
)
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Column, Data, Floats, Integers, Name, Seed
from domainshift._models.class_mix import calibrate, class_shares
from domainshift._models.fitting import fit_clone, part_of
from domainshift._models.folds import class_folds
from domainshift._models.frozen import refuse_other_labels
from domainshift._models.held_out import NO_FOLD, held_out_outputs
from domainshift._models.outputs import ModelInDomain, scores_of_classes
from domainshift._models.wrapping import (
    check_model_rows,
    check_wrapped,
    output_dtype,
    record_model_columns,
    with_input_tags,
    without_weightless_labels,
)
from domainshift.base import TargetClassifier, all_or_nothing
from domainshift.weighting.target_mix import estimate_target_mix


class LabelShiftClassifier(MetaEstimatorMixin, TargetClassifier):
    """Estimate the target's mix of classes from unlabelled rows, and predict for that mix.

    This corrects label shift: each class looks the same everywhere, but is more or less common.
    The correction shrinks as far as no mix of the source's classes explains the target's scores,
    as far as the scores hardly tell the classes apart, and as far as it overshoots on sources that
    are held out in turn.

    Parameters
    ----------
    estimator : classifier
        Cloned, and fitted on all labelled rows, which may be of any kind that it takes. Its scores
        are calibrated out of fold, so it needs no `predict_proba`. One in a `FrozenEstimator` is
        not fitted again, and needs labelled rows that it was not trained on.
    method : {"em", "confusion"}, default="em"
        The likeliest mix under the calibrated probabilities (Saerens et al. 2002; Alexandari et
        al. 2020), or the one that the confusion matrix implies (Lipton et al. 2018).
    shrink : bool, default=True
        Move the estimate towards the source's mix by what chance would give, by what a class mix
        fails to explain, by the sampling error in how the classes differ, and by its overshoot on
        held-out sources. False gives the papers' methods.
    cv : int, default=5
        The number of folds.
    assume_held_out : bool, default=False
        State that a frozen model was not trained on the labelled rows, even if they look so.
    target_domain : str or int, default="target"
        The name of the target's rows.
    random_state : int, generator or None, default=0
        The seed of the folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    class_mix_ : ndarray of shape (n_classes,)
        The target's estimated share of each class: the mean of its corrected probabilities. Its
        labelled rows count as they are.
    trusted_ : float in [0, 1]
        The share of the correction that is applied, after the tests of `shrink`.
    source_mix_ : ndarray of shape (n_classes,)
        The shares among all labelled rows.
    estimator_ : classifier
        The clone that was fitted on all labelled rows.
    domains_ : ndarray of shape (n_domains,)
        Given one of the sources as `domains`, predictions are for that source's own mix.
    domain_mixes_ : ndarray of shape (n_domains, n_classes)
        The mix of classes that predictions assume in each of `domains_`.
    slope_ : float
        The calibration's factor on the scores of `estimator_`.
    biases_ : ndarray of shape (n_classes,)
        What the calibration then adds to each class's score.
    n_features_in_ : int
        The number of columns, if `estimator_` has one.

    References
    ----------
    .. [1] M. Saerens, P. Latinne and C. Decaestecker, "Adjusting the outputs of a classifier to new
       a priori probabilities: a simple procedure", Neural Computation, 2002.
    .. [2] Z. Lipton, Y.-X. Wang and A. Smola, "Detecting and correcting for label shift with black
       box predictors", ICML, 2018.
    .. [3] A. Alexandari, A. Kundaje and A. Shrikumar, "Maximum likelihood with bias-corrected
       calibration is hard-to-beat at label shift adaptation", ICML, 2020.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> y, y_target = np.arange(500) % 2, np.arange(500) % 10 == 0
    >>> X, X_target = (rng.normal(3 * labels[:, None]) for labels in (y, y_target))
    >>> model = ds.LabelShiftClassifier(LogisticRegression()).fit(X, y, X_target=X_target)
    >>> model.class_mix_.round(1)
    array([0.9, 0.1])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        method: str = "em",
        shrink: bool = True,
        cv: int = 5,
        assume_held_out: bool = False,
        target_domain: Name = "target",
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.shrink = shrink
        self.cv = cv
        self.assume_held_out = assume_held_out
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
        sample_weight: Column = None,
    ) -> Self:
        """Fit the classifier, and estimate the target's mix. Unlabelled source rows are left out.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Anything that `estimator` takes. They may include the target's rows.
        y : array-like of shape (n_samples,), default=None
            The labels, missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default "source".
        X_target : rows of shape (n_target, ...), default=None
            The target's rows, unless they are in `X`.
        y_target : array-like of shape (n_target,), default=None
            Any labels that they have.
        sample_weight : array-like of shape (n_samples,) or (n_samples + n_target,), default=None
            Weights of the labelled rows in the fits, the calibration and the class mixes. A row of
            weight 0 counts as unlabelled, and each unlabelled target row counts once. Rows of
            `X_target` weigh 1 unless they are included.

        Returns
        -------
        self
            The fitted classifier.
        """
        self._check_parameters()
        rows = stack(X, y, domains, X_target, y_target, self.target_domain, sample_weight)
        rows = without_weightless_labels(rows)
        self.classes_, codes = check_classes(rows.y, None)
        target = find_target(rows.domains.names, self.target_domain)
        refuse_unlikely_classes(rows, self.target_domain)
        known, is_target = rows.labelled, rows.domains.codes == target
        rng, used = check_seed(self.random_state), part_of(rows, np.flatnonzero(known | is_target))
        self.estimator_ = fit_clone(self.estimator, used, None, self.target_domain)
        refuse_other_labels(self.estimator_, rows.y)
        if len(unseen := np.setdiff1d(self.estimator_.classes_, self.classes_)):
            raise ValueError(
                f"The frozen model predicts {listing(unseen)}, but no row of y has that class, so "
                "its scores cannot be calibrated. Pass labelled rows of every class."
            )
        scores = self._held_out_scores(rows.take(known | is_target), codes[known | is_target], rng)
        held_out, scores = (scores[part[known | is_target]] for part in (known, ~known))
        weights = np.ones(known.sum()) if rows.weights is None else rows.weights[known]
        weights = weights / weights.mean()
        self.source_mix_ = class_shares(codes[known], len(self.classes_), weights)
        # One row's worth of the pooled mix keeps every class possible in every domain.
        counts = np.tile(self.source_mix_, (len(rows.domains.names), 1))
        np.add.at(counts, (rows.domains.codes[known], codes[known]), weights)
        shares, self.trusted_ = counts[target].copy(), 1.0
        if len(scores):
            found = estimate_target_mix(
                held_out, codes[known], scores, self.method, self.shrink, weights=weights
            )
            if self.shrink:
                found = found.validated(self.estimator, rows.take(known & ~is_target), rng)
            counts[target] += len(scores) * found.prior
            shares += len(scores) * found.shares
            (self.slope_, self.biases_), self.trusted_ = found.calibration, found.trusted
        else:
            self.slope_, self.biases_ = calibrate(held_out, codes[known], weights)
        self.domains_ = name_array(rows.domains.names)
        self.domain_mixes_ = counts / counts.sum(axis=1, keepdims=True)
        self.class_mix_ = shares / shares.sum()
        record_model_columns(self, self.estimator_, rows.X)
        return self

    def _logits(self, X: Data, domains: Column) -> Floats:
        X, codes = check_model_rows(self, X, domains)
        view = ModelInDomain(self.estimator_, self.domains_[codes])
        logits = self.slope_ * scores_of_classes(view, X, self.classes_)
        logits += (self.biases_ + np.log(self.domain_mixes_ / self.source_mix_)).take(codes, axis=0)
        is_single = output_dtype(X) == np.float32
        return log_softmax(logits, axis=1).astype(np.float32) if is_single else logits

    def _check_parameters(self) -> None:
        check_wrapped(self)
        check_choice("method", self.method, ("em", "confusion"))
        check_flag("shrink", self.shrink)
        check_flag("assume_held_out", self.assume_held_out)
        check_count("cv", self.cv, at_least=2)

    def _held_out_scores(self, rows: Stack, codes: Integers, rng: np.random.Generator) -> Floats:
        """Score rows out of fold; with `shrink` also the unlabelled ones, so that they compare."""
        folds = np.empty(len(codes), np.int64)
        for part in filter(np.any, (rows.labelled, ~rows.labelled)):
            folds[part] = class_folds(take_rows(rows.X, part), codes[part], self.cv, rng)
        # The only row of a class cannot be held out, or a model would lack that class.
        is_lone = rows.labelled & (np.bincount(codes[rows.labelled])[codes] == 1)
        in_folds = ~is_lone & (rows.labelled | self.shrink)
        folds[~in_folds] = NO_FOLD
        scores = np.empty((len(codes), len(self.classes_)))
        if not in_folds.all():
            rest = rows.take(~in_folds)
            view = ModelInDomain(self.estimator_, rest.domains.per_row())
            scores[~in_folds] = scores_of_classes(view, rest.X, self.classes_)
        if in_folds.any():
            scores[in_folds] = held_out_outputs(
                functools.partial(scores_of_classes, classes=self.classes_),
                self.estimator,
                rows,
                folds,
                name=self.target_domain,
                assume_held_out=self.assume_held_out,
            )
        return scores

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)
