"""Running fits side by side, and keeping each score or the reason why there is none."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.parallel import Parallel, delayed

from domainshift._compute.progress import progress
from domainshift._inputs.domains import MissingDomainError
from domainshift._inputs.labels import check_classes, check_responses
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.rows import take_rows
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Data, Floats, Integers
from domainshift._inputs.warn import warn
from domainshift._models.fitting import fit_clone, part_of, plain_labels
from domainshift._models.outputs import Replay, as_target
from domainshift._steps.roles import step_role
from domainshift.evaluation._metrics import (
    OutputScorer,
    Scorer,
    UndefinedMetric,
    default_metric,
    find_metric,
    ranking_scores,
)
from domainshift.evaluation._splits import Split
from domainshift.evaluation._study import shown_rows
from domainshift.evaluation.label_free import LABEL_FREE

_UNDEFINED = "undefined"


class Outcome(NamedTuple):
    """One model on one split. A metric is in `scores` or in `problems`."""

    scores: dict[str, float]
    problems: dict[str, str]
    predictions: dict[str, Array] | None = None
    # For each metric, the score without each of the runner's blocks of rows.
    jackknifed: dict[str, Floats] | None = None


def is_label_free(scorer: Scorer) -> bool:
    return "X_target" in inspect.signature(scorer).parameters


class TrialRunner(NamedTuple):
    """Fits models on splits and scores them, keeping the reason for each failure."""

    scorers: dict[str, Scorer]
    raises: bool = False
    keeps_predictions: bool = False
    # The block of each row, for the jackknife.
    blocks: Integers | None = None

    def failure(self, error: Exception) -> Outcome:
        return Outcome({}, dict.fromkeys(self.scorers, self._describe(error, "fit")))

    def trials(self, rows: Stack, estimator: Any, splits: Sequence[Split]) -> list[Outcome]:
        """Fit once, on what the first split shows, and score on each split."""
        first, model = splits[0], None
        if len(first.test) == 0 and not all(map(is_label_free, self.scorers.values())):
            return [self.failure(UndefinedMetric("no labelled row is left to score"))] * len(splits)
        try:
            if self.keeps_predictions or not all(map(is_label_free, self.scorers.values())):
                model = fit_clone(estimator, *shown_rows(rows, first), first.domain)
        except Exception as error:
            return [self.failure(error)] * len(splits)
        return [self._score(rows, estimator, model, split) for split in splits]

    def _score(self, rows: Stack, estimator: Any, model: Any, split: Split) -> Outcome:
        X, y = part_of(rows, split.test).X, np.asarray(rows.y)[split.test]
        model, outcome = as_target(model, split.domain), Outcome({}, {})
        weights = {} if rows.weights is None else {"sample_weight": rows.weights[split.test]}
        for metric, scorer in self.scorers.items():
            try:
                if is_label_free(scorer):
                    score = _score_without_labels(scorer, estimator, rows, split)
                else:
                    score = float(scorer(model, X, y, **weights))
                if math.isnan(score):
                    raise UndefinedMetric("the scorer gave NaN")
                outcome.scores[metric] = score
            except Exception as error:
                outcome.problems[metric] = self._describe(error, "scoring")
        if self.blocks is not None:
            jackknifed = {
                metric: _jackknife(self.scorers[metric], model, X, y, self.blocks, split.test)
                for metric in outcome.scores
                if not is_label_free(self.scorers[metric])
            }
            outcome = outcome._replace(jackknifed=jackknifed)
        works = all(why.startswith(_UNDEFINED) for why in outcome.problems.values())
        if self.keeps_predictions and works:
            return outcome._replace(predictions={"row": split.test, "y": y, **_predict(model, X)})
        return outcome

    def _describe(self, error: Exception, stage: str) -> str:
        if isinstance(error, UndefinedMetric):
            return f"{_UNDEFINED}: {error}"
        if self.raises:
            raise error
        if isinstance(error, MissingDomainError):
            remedy = 'Use protocol="unlabelled", or a number of labels.'
            return f"{stage} failed: it needs rows from the held-out domain. {remedy}"
        return f"{stage} failed: {type(error).__name__}: {error}"


def _jackknife(
    scorer: Scorer, model: Any, X: Data, y: Array, blocks: Integers, test: Integers
) -> Floats:
    """The score without each block in turn; NaN if the rest do not determine it."""
    if isinstance(scorer, OutputScorer):
        model, X = Replay(model, X), np.arange(len(y))
    scores = np.full(blocks.max() + 1, math.nan)
    for block in range(len(scores)):
        if len(kept := np.flatnonzero(blocks[test] != block)):
            with suppress(ValueError):
                scores[block] = scorer(model, take_rows(X, kept), y[kept])
    return scores


def _score_without_labels(scorer: Scorer, estimator: Any, rows: Stack, split: Split) -> float:
    source, target = shown_rows(rows, split)
    if target is None:
        raise ValueError("This scorer needs target rows; use protocol='unlabelled'.")
    options = {"X_target": target.X, "domains": source.domains.per_row()}
    options |= {} if source.weights is None else {"sample_weight": source.weights}
    return float(scorer(estimator, source.X, plain_labels(source), **options))


def _predict(model: Any, X: Data) -> dict[str, Array]:
    columns = {"predicted": np.asarray(model.predict(X))}
    has_scores = any(map(step_role(model).predicts_by, ("predict_proba", "decision_function")))
    if has_scores and len(getattr(model, "classes_", ())) == 2:
        columns["decision"] = ranking_scores(model, X)
        if step_role(model).predicts_by("predict_proba"):
            columns["probability"] = np.asarray(model.predict_proba(X))[:, 1]
    return columns


def make_runner(
    scoring: Any, estimators: Sequence[Any], rows: Stack, pos_label: Any, on_error: str = "report"
) -> TrialRunner:
    """Check the labels against the estimators, and find the scorers."""
    classifies, regresses = (any(map(kind, estimators)) for kind in (is_classifier, is_regressor))
    if classifies and regresses:
        raise ValueError("The models mix classifiers and regressors; compare one kind at a time.")
    if classifies or regresses:
        (check_classes if classifies else check_responses)(rows.y, None)
    scorers = find_scorers(scoring, estimators[0], np.asarray(rows.y)[rows.labelled], pos_label)
    return TrialRunner(scorers, check_choice("on_error", on_error, ("report", "raise")) == "raise")


def named_scoring(scoring: Any, estimator: Any) -> Mapping[str, Any]:
    """The metrics or scorers as the user gave them, by the name that each has in the results."""
    return _by_name(default_metric(estimator) if scoring is None else scoring)


def find_scorers(scoring: Any, estimator: Any, labels: Array, pos_label: Any) -> dict[str, Scorer]:
    named = named_scoring(scoring, estimator)
    found = {name: LABEL_FREE.get(str(item), item) for name, item in named.items()}
    return {name: find_metric(item, labels, pos_label) for name, item in found.items()}


def names_label_free_scorer(scoring: Any) -> bool:
    """Whether the first scorer, which decides a search, needs target rows and not their labels."""
    first = next(iter(_by_name(scoring).values()))
    return is_label_free(first) if callable(first) else str(first) in LABEL_FREE


def _by_name(scoring: Any) -> Mapping[str, Any]:
    if not isinstance(scoring, Mapping):
        listed = list(scoring) if isinstance(scoring, list | tuple) else [scoring]
        listed = sorted(scoring, key=str) if isinstance(scoring, set) else listed
        scoring = {_metric_name(item): item for item in listed}
        if len(scoring) < len(listed):
            raise ValueError("Two scorers in scoring have one name; pass a dict of them by name.")
    if not scoring:
        raise ValueError("scoring is empty; name a metric, or pass None.")
    return scoring


def _metric_name(scoring: Any) -> str:
    if isinstance(scoring, str):
        return scoring
    named = getattr(scoring, "func", scoring)
    return getattr(named, "__name__", None) or repr(scoring)


def run_all(
    work: Callable[..., Any], rows: Stack, jobs: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> list[Any]:
    """Run `work(rows, *job)` for each job, on whichever back end joblib is set to."""
    # X goes by itself, so that Dask sends it to each worker once.
    labels = rows._replace(X=None)
    calls = (delayed(_with_rows)(work, rows.X, labels, job) for job in progress(jobs, "Fitting"))
    return list(Parallel(n_jobs=n_jobs)(calls))


def _with_rows(work: Callable[..., Any], X: Data, labels: Stack, job: tuple[Any, ...]) -> Any:
    return work(labels._replace(X=X), *job)


def tabulate(
    keys: Sequence[str],
    outcomes: Mapping[tuple[Any, ...], Sequence[Outcome]],
    splits: Sequence[Split],
    metrics: Sequence[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The frame of scores, with NaN where there is none, and the frame of reasons for those."""
    places = ["domain", "repeat"] if splits[0].source is None else ["source", "domain", "repeat"]
    scores, failures = [], []
    for key, results in outcomes.items():
        for split, outcome in zip(splits, results, strict=True):
            place = (*key, *(getattr(split, field) for field in places))
            scores += [(*place, name, outcome.scores.get(name, math.nan)) for name in metrics]
            failures += [(*place, *problem) for problem in outcome.problems.items()]
    columns = [*keys, *places, "metric"]
    return (
        pd.DataFrame(scores, columns=[*columns, "score"]),
        pd.DataFrame(failures, columns=[*columns, "reason"]),
    )


def describe_failures(failures: pd.DataFrame, most: int = 10) -> list[str]:
    """A line for each distinct reason, naming the models, domains and metrics that met it."""
    keys = [
        key for key in failures if key not in ("source", "domain", "repeat", "metric", "reason")
    ]
    lines = []
    for reason, group in failures.groupby("reason", sort=False):
        who = dict.fromkeys(" + ".join(map(str, row)) for row in group[keys].to_numpy())
        where, what = (listing(group[column].unique()) for column in ("domain", "metric"))
        lines.append(f"No {what} for {listing(who)} on {where}: {reason}")
    rest = [f"... and {len(lines) - most} more reasons."] if len(lines) > most else []
    return lines[:most] + rest


def warn_of_failures(failures: pd.DataFrame, attribute: str = "failures") -> None:
    if len(failures):
        lines = "\n".join(describe_failures(failures, 3))
        warn(f"Some scores are missing; see .{attribute}.\n{lines}")
