"""Tuning by leaving out one domain at a time."""

import functools
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from domainshift._inputs.domains import read_domain_columns
from domainshift._inputs.frames import column_names, match_columns, require_same_order
from domainshift._inputs.labels import require_labels
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.slips import refuse_misspelt_target
from domainshift._inputs.stacking import Stack, refuse_unlikely_classes, stack
from domainshift._inputs.types import Array, Column, Data, Name, Seed
from domainshift._models.fitting import fit_clone
from domainshift._models.outputs import ModelInDomain
from domainshift._steps.fitting import rows_to_fit
from domainshift._steps.forwarding import ForwardsPredictions
from domainshift._steps.roles import LABELLED_ROWS, step_role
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
    TrialRunner,
    describe_failures,
    find_scorers,
    is_label_free,
    make_runner,
    names_label_free_scorer,
    run_all,
    tabulate,
    warn_of_failures,
)
from domainshift.evaluation.label_free import importance_weighted_score

_N_FOLDS = 5


class DomainSearchCV(VersionedState, ForwardsPredictions, MetaEstimatorMixin, BaseEstimator):
    """Choose the settings that do best on held-out source domains, then refit on everything.

    With one source it cross-validates on the labelled target rows; without those, it uses
    `importance_weighted_score`; and without any target rows, folds of the source. The search has
    every prediction method of the best estimator, each as `method(X, *, domains=None)`.

    Parameters
    ----------
    estimator : classifier, regressor or pipeline
        Clones of it are fitted. They get `sample_weight`, but no other fit parameters.
    param_grid : dict or list of dicts
        The values to try for each parameter, as in scikit-learn's `GridSearchCV`.
    protocol : {"unseen", "unlabelled"} or int, default="unseen"
        What a candidate sees of the held-out source, as in `compare`. Choose what the refitted
        model will have of the target.
    scoring : str, scorer, or a list or dict of them, default=None
        As in `compare`. The first decides. A label-free scorer is applied to the target itself,
        however many sources there are.
    aggregate : {"mean", "worst"}, default="mean"
        Whether the best candidate has the best mean over domains, or the best worst domain.
    n_repeats : int, default=None
        By default 10 where rows are drawn at random, and otherwise 1.
    pos_label : class label, default=None
        The positive class, as in `compare`.
    n_jobs : int, default=None
        How many fits joblib runs at once.
    random_state : int, generator or None, default=0
        The seed of the folds and of the draws of rows.
    target_domain : str or int, default="target"
        The name of the target's rows. It replaces the estimator's own.

    Attributes
    ----------
    best_estimator_ : estimator
        The best candidate, refitted on all rows.
    best_params_ : dict
        Its settings.
    best_score_ : float
        Its mean or worst score, by `aggregate`.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict
        For each candidate, `params`, `mean_test_score`, `std_test_score`, `worst_test_score`,
        `rank_test_score`, and a `param_<name>` for each setting. One that failed where another
        did not has NaN and ranks last.
    scores_, failures_ : DataFrame
        As in `Comparison`, by `candidate` number.
    strategy_ : str
        "source domains", "target labels", "label-free" or "source folds".
    target_domain_ : str or int
        The target's name: with a pipeline's `domain_column`, the one found in `X_target`.
    columns_ : list or None
        The column labels of a fitted frame, by which later frames are matched.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import Ridge
    >>> search = ds.DomainSearchCV(Ridge(), {"alpha": [0.01, 100]})
    >>> search = search.fit([[0], [1], [2], [3]], [0.0, 1.0, 2.0, 3.0], domains=list("aabb"))
    >>> search.best_params_, search.strategy_
    ({'alpha': 0.01}, 'source domains')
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
        sample_weight: Column = None,
    ) -> Self:
        """Score every candidate, and refit the best on the source and target rows.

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
            Weights in every fit, and in every score that uses labels. Rows of `X_target` weigh 1
            unless they are included.

        Returns
        -------
        self
            The fitted search.
        """
        check_choice("aggregate", self.aggregate, ("mean", "worst"))
        settings, candidates = self._candidates()
        X, domains, X_target, target = read_domain_columns(
            step_role(self.estimator).domain_column, X, domains, X_target, self.target_domain
        )
        rows = stack(X, require_labels(y), domains, X_target, y_target, target, sample_weight)
        refuse_misspelt_target(rows.domains.names, target)
        if is_classifier(self):
            refuse_unlikely_classes(rows, target)
        runner = make_runner(self.scoring, candidates, rows, self.pos_label)
        is_target = rows.domains.rows_of(target)
        seen = (np.flatnonzero(is_target & kind) for kind in (rows.labelled, ~rows.labelled))
        whole = Split(target, 0, np.flatnonzero(~is_target), next(seen), next(seen), NO_ROWS)
        self.strategy_, splits, runner = self._plan(rows, whole, runner)

        jobs = [(candidate, [split]) for candidate in candidates for split in splits]
        results = iter(run_all(runner.trials, rows, jobs, self.n_jobs))
        outcomes = {(i,): [next(results)[0] for _ in splits] for i in range(len(candidates))}
        # As lists, because a pickled frame need not open under another version of pandas.
        tables = tabulate(["candidate"], outcomes, splits, list(runner.scorers))
        self._scores, self._failures = (table.to_dict("list") for table in tables)
        self._rank(settings)
        warn_of_failures(self.failures_, "failures_")
        self.best_estimator_ = fit_clone(
            candidates[self.best_index_], *shown_rows(rows, whole), target
        )
        self.target_domain_, self.columns_ = target, column_names(rows.X)
        return self

    def score(
        self, X: Data, y: Column, sample_weight: Column = None, *, domains: Column = None
    ) -> float:
        """Return the best estimator's score on the rows that have a label.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Rows of the kind given to `fit`.
        y : array-like of shape (n_samples,)
            The labels, missing where a row has none.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. By default all count the same.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default the target.

        Returns
        -------
        float
            The first metric of `scoring`, or accuracy or R² if that is label-free.
        """
        check_is_fitted(self)
        rows = stack(X, require_labels(y), domains, sample_weight=sample_weight)
        rows, labels = rows_to_fit(rows, LABELLED_ROWS)
        options = {} if rows.weights is None else {"sample_weight": rows.weights}
        scoring = None if names_label_free_scorer(self.scoring) else self.scoring
        classes = self.classes_ if is_classifier(self) else labels
        scorer = next(iter(find_scorers(scoring, self, classes, self.pos_label).values()))
        model = self.best_estimator_ if scorer is own_score else self
        view = ModelInDomain(model, None if domains is None else rows.domains.per_row())
        return float(scorer(view, rows.X, labels, **options))

    @property
    def classes_(self) -> Array:
        """The best estimator's class labels."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The best estimator's number of columns."""
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The best estimator's names of the columns."""
        return self.best_estimator_.feature_names_in_

    @property
    def _final_model(self) -> Any:
        return getattr(self, "best_estimator_", self.estimator)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
        tags.target_tags.required = True
        return tags

    def _apply(self, method: str, X: Data, domains: Column, /, **options: Any) -> Any:
        check_is_fitted(self)
        require_same_order(X=X, domains=domains)
        best = self.best_estimator_
        if step_role(best).target_domain is None:
            X = match_columns(X, self.columns_, "X", "the fitted data")
        return call_with_domains(getattr(best, method), X, domains=domains, **options)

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

    def _plan(
        self, rows: Stack, whole: Split, runner: TrialRunner
    ) -> tuple[str, list[Split], TrialRunner]:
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
            free = {name: one for name, one in runner.scorers.items() if is_label_free(one)}
            return "label-free", [whole], TrialRunner(free)
        if len(names) > 1:
            parts = ("train", "labelled", "unlabelled", "test")
            splits = [
                split._replace(**{part: whole.train[getattr(split, part)] for part in parts})
                for split in domain_splits(sources, protocol, self.random_state)
            ]
            return "source domains", splits, runner
        if len(whole.labelled) > 1:
            splits = [
                whole._replace(repeat=i, labelled=np.setdiff1d(whole.labelled, test), test=test)
                for i, test in enumerate(self._folds(rows, whole.labelled))
            ]
            return "target labels", splits, runner
        if has_target:
            weighted: dict[str, Scorer] = {
                name: functools.partial(importance_weighted_score, scoring=scorer)
                for name, scorer in runner.scorers.items()
                if not is_label_free(scorer)
            }
            return "label-free", [whole], TrialRunner(weighted)
        splits = [
            Split(names[0], i, np.setdiff1d(whole.train, test), NO_ROWS, NO_ROWS, test)
            for i, test in enumerate(self._folds(rows, np.flatnonzero(rows.labelled)))
        ]
        return "source folds", splits, runner

    def _folds(self, rows: Stack, among: Array) -> list[Array]:
        """Make folds of two rows or more where there are enough, since R² and AUC need them."""
        n_folds = min(_N_FOLDS, max(len(among) // 2, 2))
        return row_folds(rows, among, n_folds, is_classifier(self), self.random_state)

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
        by_split = scores["score"].notna().groupby([scores["domain"], scores["repeat"]], sort=False)
        scores = scores[by_split.transform("any")]
        is_complete = scores["score"].notna().groupby(scores["candidate"]).all()
        if not is_complete.any():
            hint = "\nIf the estimator needs target rows, set protocol='unlabelled' or a number."
            hint = hint if (self.strategy_, self.protocol) == ("source domains", "unseen") else ""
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
