"""Fitting and predicting, for the automatic classifier and regressor alike."""

from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.batches import row_batches
from domainshift._inputs.domains import check_domains, check_fitted_domains
from domainshift._inputs.frames import column_names, require_same_order
from domainshift._inputs.labels import require_labels
from domainshift._inputs.matrices import check_new_matrix, match_fitted_columns
from domainshift._inputs.mixed_tables import CONSTANT
from domainshift._inputs.parameters import check_choice, check_flag
from domainshift._inputs.rows import as_rows, count_rows, take_rows
from domainshift._inputs.stacking import stack
from domainshift._inputs.types import Array, Column, Data, Floats, Name
from domainshift._models.class_mix import class_shares
from domainshift._models.folds import value_keys
from domainshift.auto import _explanation
from domainshift.auto._choice import Choice, choose, usable_candidates
from domainshift.auto._diagnosis import Diagnosis, diagnose
from domainshift.auto._losses import find_scorer, score
from domainshift.auto._members import with_member_weights
from domainshift.auto._policy import POLICY, Belief, believe, kind_of_shift
from domainshift.auto._problem import Problem
from domainshift.auto._reading import read_problem
from domainshift.base import DomainEstimator, all_or_nothing
from domainshift.evaluation._metrics import Scorer, default_metric
from domainshift.learners._recipe import threaded_forests
from domainshift.learners.blend import blend_of_fitted
from domainshift.learners.encoder import TableEncoder

_ROWS_FOR_THE_MIX = 2000


class AutoAdapt(DomainEstimator):
    takes_unlabelled_rows = True
    encoder_: TableEncoder | None
    # Only in files from before the state had a version.
    _takes_finite_rows = False
    _learnt_keys: Array = np.empty(0)

    def __init__(
        self,
        estimator: Any = None,
        *,
        assume: str = "auto",
        scoring: Any = None,
        validate: bool = True,
        assume_held_out: bool = False,
        target_domain: Name = "target",
    ) -> None:
        self.estimator = estimator
        self.assume = assume
        self.scoring = scoring
        self.validate = validate
        self.assume_held_out = assume_held_out
        self.target_domain = target_domain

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
        """Fit on labelled source rows, and on whatever there is of the target.

        Parameters
        ----------
        X : {frame, array-like, sparse matrix} of shape (n_samples, n_features), or list of str
            The source's rows, or the stacked rows of all domains. Text, categories, dates and
            gaps are welcome.
        y : array-like of shape (n_samples,), default=None
            The labels, missing where a row has none.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default "source". Named sources are held out in turn.
        X_target : rows like `X`, of shape (n_target, n_features), default=None
            The target's rows, unless they are in `X`.
        y_target : array-like of shape (n_target,), default=None
            Any labels that they have, missing elsewhere.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row of `X`. Rows of `X_target` weigh 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        readings = ("auto", "measurement", "population", "class mix")
        check_choice("assume", self.assume, readings if is_classifier(self) else readings[:-1])
        check_flag("assume_held_out", self.assume_held_out)
        validate = check_flag("validate", self.validate)
        require_labels(y_target if y is None else y)
        problem = read_problem(
            self, stack(X, y, domains, X_target, y_target, self.target_domain, sample_weight)
        )
        metric = default_metric(self) if self.scoring is None else self.scoring
        scorer = find_scorer(metric, problem.y[problem.rows.labelled], problem.classes)
        self.encoder_ = problem.encoder if problem.is_encoded else None
        self._takes_finite_rows = False
        self._target_code = None
        if problem.in_target.any():
            self._target_code = self.domains_.index(self.target_domain)

        # A model of the user's keeps its own threads.
        with threaded_forests() if self.estimator is None else nullcontext():
            found = diagnose(problem)
            belief = believe(found, self.assume)
            candidates, refused = usable_candidates(problem, belief)
            judge = None if self.scoring is None else scorer
            choice = choose(candidates, problem, belief, judge, validate)
            self._fit_blend(problem, belief, choice)
        self._record_scores(problem, choice, scorer)
        # A row that others equal may come again by chance.
        keys = _short_keys(problem.rows.X) if len(problem.target_labels) else np.empty(0)
        unique, counts = np.unique(keys, return_counts=True)
        self._learnt_keys = np.intersect1d(keys[problem.target_labels], unique[counts == 1])
        names = column_names(X) or range(self.n_features_in_)
        self._record_shift(found, problem.encoder, names)
        mix_reasons = self._record_mix(problem)
        name = metric if isinstance(metric, str) else "score"
        reasons = [
            *_explanation.shift_reasons(found, belief, self.moved_columns_, self.assume),
            *_explanation.unit_reasons(found, belief, problem, names),
            *_explanation.model_reasons(problem, belief, refused),
            *_explanation.trial_reasons(choice, self.scores_, name, problem.target),
            *_explanation.label_reasons(problem),
            *_explanation.correction_reasons(choice, is_classifier(self)),
            *mix_reasons,
            *_explanation.gap_reasons(problem, names),
            *(f"The column {c!r} was left out: {why}." for c, why in self._left_out().items()),
        ]
        self.explanation_ = _explanation.explain(self.weights_, reasons)
        return self

    def count_learnt_target_rows(self, X: Data) -> int:
        """Count the rows that `fit` had as labelled target rows, on which no score is honest.

        Parameters
        ----------
        X : {frame, array-like, sparse matrix} of shape (n_samples, n_features), or list of str
            Any rows. They are known by a short checksum, unless other rows of `fit` equalled them.

        Returns
        -------
        int
            Their number.
        """
        check_is_fitted(self, "blend_")
        if len(self._learnt_keys) == 0:
            return 0
        X = match_fitted_columns(self, as_rows(X))
        keys = _short_keys(X if self.encoder_ is None else self.encoder_.transform(X))
        return int(np.isin(keys, self._learnt_keys).sum())

    def _fit_blend(self, problem: Problem, belief: Belief, choice: Choice) -> None:
        order = np.argsort(-choice.weights.round(9), kind="stable")
        used = [
            (choice.candidates[k], float(choice.weights[k])) for k in order if choice.weights[k]
        ]
        self.weights_ = {candidate.name: weight for candidate, weight in used}
        self.estimators_ = {candidate.name: candidate.fit(problem, belief) for candidate, _ in used}
        if (members := choice.member_weights) is not None:
            for name, model in self.estimators_.items():
                self.estimators_[name] = with_member_weights(model, members)
        self.blend_ = blend_of_fitted(
            list(self.estimators_.values()),
            problem.classes,
            weights=list(self.weights_.values()),
            slope=choice.slope,
            offset=choice.offset,
        )
        self.unadapted_ = blend_of_fitted(
            [problem.unadapted], problem.classes, slope=choice.unadapted_slope
        )

    def _record_scores(self, problem: Problem, choice: Choice, scorer: Scorer) -> None:
        trials = [trial for trial in choice.trials if trial.domain is not None]
        names = [*(candidate.name for candidate in choice.candidates), _explanation.DIAGNOSED]
        blends = [*np.eye(len(choice.prior)), choice.prior]
        self._held_out = [trial.domain for trial in trials]
        self._scores = {
            name: [
                np.nan
                if name in t.absent
                else score(scorer, np.tensordot(blend, t.outputs, 1), t, problem.classes)
                for t in trials
            ]
            for name, blend in zip(names, blends, strict=True)
            if trials
        }

    def _record_shift(self, found: Diagnosis, encoder: TableEncoder, names: Any) -> None:
        self.shift_, self.shift_pvalue_ = kind_of_shift(found), found.pvalue
        moved = [j for j, pvalue in found.pvalues.items() if pvalue < POLICY.level]
        origins = dict.fromkeys(encoder.origins_[moved].tolist())
        self.moved_columns_ = [names[j] for j in origins]

    def _record_mix(self, problem: Problem) -> list[str]:
        """Set `target_mix_`, and return what to say of it."""
        if problem.classes is None:
            return []
        source, target = ~problem.in_target, np.flatnonzero(problem.in_target)[:_ROWS_FOR_THE_MIX]
        prior = class_shares(problem.y[source], len(problem.classes), problem.weights[source])
        self.target_mix_ = prior
        if len(target):
            found = self.blend_._outputs(take_rows(problem.rows.X, target), problem.target)
            self.target_mix_ = np.average(softmax(found, axis=1), 0, problem.weights[target])
        is_same = self.shift_ == "none" and len(problem.target_labels) == 0
        return (
            [] if is_same else [*_explanation.mix_reasons(problem.classes, prior, self.target_mix_)]
        )

    def _left_out(self) -> dict[Any, str]:
        left_out = {} if self.encoder_ is None else self.encoder_.left_out_
        return {name: why for name, why in left_out.items() if why != CONSTANT}

    @property
    def scores_(self) -> pd.DataFrame:
        return pd.DataFrame(self._scores, index=self._held_out).T

    def _outputs(self, X: Data, domains: Column) -> Floats:
        """Return logits or a column of predictions: the blend's, or for a source the unadapted."""
        check_is_fitted(self, "blend_")
        require_same_order(X=X, domains=domains)
        X = match_fitted_columns(self, as_rows(X))
        if self._takes_finite_rows:
            X = check_new_matrix(self, X)
        n_rows = count_rows(X)
        if self._target_code is None:
            check_domains(domains, n_rows)
            names, codes = [None], np.zeros(n_rows, np.int64)
        else:
            names = self.domains_
            codes = check_fitted_domains(self, domains, n_rows, default=names[self._target_code])
        batches = row_batches(n_rows, min(max(self.n_features_in_, 50), 1000)) or [slice(0, 0)]
        return np.concatenate(
            [self._batch(take_rows(X, rows), codes[rows], names) for rows in batches]
        )

    def _batch(self, X: Data, codes: Any, names: list[Any]) -> Floats:
        X = X if self.encoder_ is None else self.encoder_.transform(X)
        groups = [np.flatnonzero(codes == code) for code in np.unique(codes)] or [codes]
        parts = []
        for rows in groups:
            code = codes[rows[0]] if len(rows) else 0
            model = self.blend_ if self._target_code in (None, code) else self.unadapted_
            parts.append(model._outputs(take_rows(X, rows), names[code]))
        return np.concatenate(parts)[np.argsort(np.concatenate(groups))]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _short_keys(X: Data) -> Array:
    """Hashed, since the key of a row of one column would be its value."""
    return pd.util.hash_array(value_keys(X)).astype(np.uint32)
