"""Tuning by leaving out one domain at a time."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.domains import check_domains
from domainshift._inputs.frames import column_names, match_columns, require_same_order
from domainshift._inputs.labels import as_column, check_responses, require_labels
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.rows import as_rows, count_rows, take_rows
from domainshift._inputs.slips import refuse_misspelt_target
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Array, Column, Data, Floats, Name, Seed
from domainshift._models.fitting import fit_clone, split_off_column
from domainshift._models.outputs import ModelInDomain
from domainshift._stored.state import VersionedState
from domainshift.base import all_or_nothing, call_with_domains
from domainshift.evaluation._metrics import Scorer, own_score
from domainshift.evaluation._splits import (
    NO_ROWS,
    Split,
    check_protocol,
    domain_splits,
    labelled_domains,
    row_folds,
)
from domainshift.evaluation._study import check_models, shown_rows
from domainshift.evaluation._tables import mean_table, of_metric
from domainshift.evaluation._trials import (
    Judge,
    describe_failures,
    find_scorers,
    is_label_free,
    make_judge,
    names_label_free_scorer,
    run_all,
    tabulate,
    warn_of_failures,
)
from domainshift.evaluation.label_free import importance_weighted_score

_N_FOLDS = 5


def _best_has(method: str) -> Callable[["DomainSearchCV"], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)


class DomainSearchCV(VersionedState, MetaEstimatorMixin, BaseEstimator):
    """Choose the settings that do best on held-out source domains, then refit on everything.

    With one source it cross-validates on the labelled target rows; without those, it uses
    `importance_weighted_score`; and without any target rows, folds of the source.

    Parameters
    ----------
    estimator : classifier, regressor or pipeline
    param_grid : dict or list of dicts
        As in scikit-learn's `GridSearchCV`.
    protocol : "unseen", "unlabelled" or int
        What a candidate sees of the held-out source, as in `compare`. Choose what the refitted
        model will have of the target.
    scoring : str, scorer, or a list or dict of them, optional
        As in `compare`. The first decides. A label-free scorer is applied to the target itself,
        however many sources there are.
    aggregate : "mean" or "worst"
        Whether the best candidate has the best mean over domains, or the best worst domain.
    n_repeats, pos_label, n_jobs, random_state
        As in `compare`.
    target_domain : str or int
        The name of the target's rows. It replaces the estimator's own.

    Attributes
    ----------
    best_estimator_, best_params_, best_score_, best_index_
    cv_results_ : dict
        For each candidate, `params`, `mean_test_score`, `std_test_score`, `worst_test_score`,
        `rank_test_score`, and a `param_<name>` for each setting. One that failed where another
        did not has NaN and ranks last.
    scores_, failures_ : DataFrame
        As in `Comparison`, by `candidate` number.
    strategy_ : str
        "source domains", "target labels", "label-free" or "source folds".
    """

    takes_unlabelled_rows = True

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        protocol: str | int = "unseen",
        scoring: Any = None,
        aggregate: str = "mean",
        n_repeats: int | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        target_domain: Name = "target",
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.protocol = protocol
        self.scoring = scoring
        self.aggregate = aggregate
        self.n_repeats = n_repeats
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state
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
    ) -> Self:
        """Score every candidate, and refit the best on the source and target rows."""
        check_choice("aggregate", self.aggregate, ("mean", "worst"))
        settings, candidates = self._candidates()
        X, domains, X_target, target = split_off_column(
            self.estimator, X, domains, X_target, self.target_domain
        )
        rows = stack(X, require_labels(y), domains, X_target, y_target, target)
        refuse_misspelt_target(rows.domains.names, target)
        if is_classifier(self):
            refuse_unlikely_classes(rows, target)
        judge = make_judge(self.scoring, candidates, rows, self.pos_label)
        is_target = rows.domains.rows_of(target)
        seen = (np.flatnonzero(is_target & kind) for kind in (rows.labelled, ~rows.labelled))
        whole = Split(target, 0, np.flatnonzero(~is_target), next(seen), next(seen), NO_ROWS)
        self.strategy_, splits, judge = self._plan(rows, whole, judge)

        jobs = [(candidate, [split]) for candidate in candidates for split in splits]
        results = iter(run_all(judge.trials, rows, jobs, self.n_jobs))
        outcomes = {(i,): [next(results)[0] for _ in splits] for i in range(len(candidates))}
        # As lists, because a pickled frame need not open under another version of pandas.
        tables = tabulate(["candidate"], outcomes, splits, list(judge.scorers))
        self._scores, self._failures = (table.to_dict("list") for table in tables)
        self._rank(settings)
        warn_of_failures(self.failures_, "failures_")
        self.best_estimator_ = fit_clone(
            candidates[self.best_index_], *shown_rows(rows, whole), target
        )
        self.target_domain_, self.columns_ = target, column_names(rows.X)
        return self

    @available_if(_best_has("predict"))
    def predict(self, X: Data, *, domains: Column = None) -> Array:
        """The best estimator's predictions, for the target unless `domains` says otherwise."""
        return self._ask("predict", X, domains)

    @available_if(_best_has("predict_proba"))
    def predict_proba(self, X: Data, *, domains: Column = None) -> Floats:
        """The best estimator's probabilities, for rows taken as in `predict`."""
        return self._ask("predict_proba", X, domains)

    @available_if(_best_has("decision_function"))
    def decision_function(self, X: Data, *, domains: Column = None) -> Floats:
        """The best estimator's decision values, for rows taken as in `predict`."""
        return self._ask("decision_function", X, domains)

    def score(
        self, X: Data, y: Column, sample_weight: Column = None, *, domains: Column = None
    ) -> float:
        """The deciding metric on the labelled rows; accuracy or R² if that is label-free."""
        check_is_fitted(self)
        require_same_order(X=X, y=y, sample_weight=sample_weight, domains=domains)
        labels = as_column(require_labels(y), count_rows(X := as_rows(X)), "y")
        known = ~np.ma.getmaskarray(labels)
        if domains is not None:
            domains = check_domains(domains, len(labels)).per_row()[known]
        options = {}
        if sample_weight is not None:
            weights = check_responses(sample_weight, len(labels), "sample_weight")
            options["sample_weight"] = weights[known]
        scoring = None if names_label_free_scorer(self.scoring) else self.scoring
        classes = self.classes_ if is_classifier(self) else labels.compressed()
        scorer = next(iter(find_scorers(scoring, self, classes, self.pos_label).values()))
        model = self.best_estimator_ if scorer is own_score else self
        view, rows = ModelInDomain(model, domains), take_rows(X, known)
        return float(scorer(view, rows, labels.compressed(), **options))

    @property
    def classes_(self) -> Array:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
        tags.target_tags.required = True
        return tags

    def _ask(self, method: str, X: Data, domains: Column) -> Array:
        check_is_fitted(self)
        require_same_order(X=X, domains=domains)
        best = self.best_estimator_
        if not hasattr(best, "target_domain"):
            X = match_columns(X, self.columns_, "X", "the fitted data")
        return call_with_domains(getattr(best, method), X, domains=domains)

    def _candidates(self) -> tuple[list[dict[str, Any]], list[Any]]:
        check_models({"estimator": self.estimator}, "DomainSearchCV")
        try:
            settings = list(ParameterGrid(self.param_grid))
        except TypeError as error:
            raise ValueError(f"param_grid must map names to lists of values. {error}") from error
        if not settings:
            raise ValueError("param_grid is an empty list; pass a dict of the values to try.")
        return settings, [
            clone(self.estimator).set_params(**{k: clone(v, safe=False) for k, v in one.items()})
            for one in settings
        ]

    def _plan(self, rows: Stack, whole: Split, judge: Judge) -> tuple[str, list[Split], Judge]:
        """The strategy, its splits and its scorers."""
        protocol = check_protocol(self.protocol, self.n_repeats)
        sources = Stack(None, np.ma.asarray(rows.y)[whole.train], rows.domains.take(whole.train))
        names = labelled_domains(sources)
        has_target = len(whole.labelled) + len(whole.unlabelled) > 0
        if not names:
            raise ValueError("No source row has a label; y must label rows outside the target.")
        if names_label_free_scorer(self.scoring):
            if not has_target:
                raise ValueError(f"scoring={self.scoring!r} needs target rows; pass X_target.")
            free = {name: one for name, one in judge.scorers.items() if is_label_free(one)}
            return "label-free", [whole], Judge(free)
        if len(names) > 1:
            parts = ("train", "labelled", "unlabelled", "test")
            splits = [
                split._replace(**{part: whole.train[getattr(split, part)] for part in parts})
                for split in domain_splits(sources, protocol, self.random_state)
            ]
            return "source domains", splits, judge
        if len(whole.labelled) > 1:
            splits = [
                whole._replace(repeat=i, labelled=np.setdiff1d(whole.labelled, test), test=test)
                for i, test in enumerate(self._folds(rows, whole.labelled))
            ]
            return "target labels", splits, judge
        if has_target:
            weighted: dict[str, Scorer] = {
                name: functools.partial(importance_weighted_score, scoring=scorer)
                for name, scorer in judge.scorers.items()
                if not is_label_free(scorer)
            }
            return "label-free", [whole], Judge(weighted)
        splits = [
            Split(names[0], i, np.setdiff1d(whole.train, test), NO_ROWS, NO_ROWS, test)
            for i, test in enumerate(self._folds(rows, np.flatnonzero(rows.labelled)))
        ]
        return "source folds", splits, judge

    def _folds(self, rows: Stack, among: Array) -> list[Array]:
        """Two rows or more in each where there are enough, since R² and AUC need them."""
        n_folds = min(_N_FOLDS, max(len(among) // 2, 2))
        return list(row_folds(rows, among, n_folds, is_classifier(self), self.random_state))

    @property
    def scores_(self) -> pd.DataFrame:
        """Each candidate's score on each split."""
        return pd.DataFrame(self._scores)

    @property
    def failures_(self) -> pd.DataFrame:
        """The reason for each missing score."""
        return pd.DataFrame(self._failures)

    def _rank(self, settings: list[dict[str, Any]]) -> None:
        scores, _ = of_metric(self.scores_, None)
        # A split that no candidate could be scored on counts for none; otherwise it must count.
        is_usable = (
            scores["score"].notna().groupby([scores["domain"], scores["repeat"]], sort=False)
        )
        scores = scores[is_usable.transform("any")]
        is_complete = scores["score"].notna().groupby(scores["candidate"]).all()
        if not is_complete.any():
            hint = ""
            if self.strategy_ == "source domains" and self.protocol == "unseen":
                hint = (
                    "\nIf the estimator needs target rows, set protocol='unlabelled' or a number."
                )
            reasons = "\n".join(describe_failures(self.failures_, 3))
            raise ValueError(f"No candidate could be scored.\n{reasons}{hint}")
        table = mean_table(scores, scores["candidate"], scores["domain"]).to_numpy(float, copy=True)
        table[~is_complete.to_numpy()] = np.nan
        means, worst = table.mean(axis=1), table.min(axis=1)
        deciding = means if self.aggregate == "mean" else worst
        ranks = pd.Series(-deciding).rank(method="min", na_option="bottom").to_numpy(int)
        self.best_index_ = int(np.lexsort((-means, ranks))[0])
        self.best_params_ = settings[self.best_index_]
        self.best_score_ = float(deciding[self.best_index_])
        keys = dict.fromkeys(key for setting in settings for key in setting)
        self.cv_results_ = {
            "params": settings,
            **{f"param_{key}": [setting.get(key) for setting in settings] for key in keys},
            "mean_test_score": means,
            "std_test_score": table.std(axis=1),
            "worst_test_score": worst,
            "rank_test_score": ranks,
        }
