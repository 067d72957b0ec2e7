"""How much the choice of embedding, and of classifier, matters on held-out domains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from domainshift._display import visible_lines
from domainshift._inputs.parameters import check_choice
from domainshift._inputs.rows import as_rows, join_rows
from domainshift._inputs.slips import inner_fit
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Column, Data, Seed
from domainshift._models.fitting import copy_rows, plain_labels, target_arguments, with_routing
from domainshift.evaluation._splits import Split, check_protocol, domain_splits
from domainshift.evaluation._study import check_models, read_rows, shown_rows
from domainshift.evaluation._tables import mean_table, of_metric, tasks
from domainshift.evaluation._trials import (
    Judge,
    Outcome,
    describe_failures,
    make_judge,
    run_all,
    tabulate,
    warn_of_failures,
)
from domainshift.pipeline import DomainPipeline

_FACTORS = ("embedding", "classifier")


@dataclass(repr=False, eq=False)
class Sensitivity:
    """The scores of every embedding with every classifier.

    Attributes
    ----------
    scores, failures : DataFrame
        As in `Comparison`, with the columns `embedding` and `classifier` in place of `model`.
    """

    scores: pd.DataFrame
    failures: pd.DataFrame

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Embeddings by classifiers: the mean over domains, by default of the first metric.

        A cell that lacks a domain which others have is NaN, since its mean would not compare.
        """
        scores, _ = of_metric(self.scores, metric)
        keys = [scores["embedding"], scores["classifier"]]
        means = scores["score"].groupby([*keys, tasks(scores)], sort=False).mean().unstack()
        cells = means.dropna(axis=1, how="all").mean(axis=1, skipna=False)
        cells = cells.rename("score").reset_index()
        table = mean_table(cells, cells["embedding"], cells["classifier"])
        return table.reindex(index=keys[0].unique(), columns=keys[1].unique())

    def summary(self, by: str = "embedding", metric: str | None = None) -> pd.DataFrame:
        """For each "embedding", its scores across classifiers; or the reverse, by "classifier".

        The columns are `mean`, `std`, `variation` (the std over |mean|), `worst`, `best`,
        and the `count` of cells with a score.
        """
        table = self.table(metric)
        table = table.T if check_choice("by", by, _FACTORS) == "embedding" else table
        mean, std = table.mean(), table.std()
        columns = {"mean": mean, "std": std, "variation": std / mean.abs()}
        extremes = {"worst": table.min(), "best": table.max(), "count": table.count()}
        return pd.DataFrame(columns | extremes).rename_axis(by)

    def plot(self, metric: str | None = None, *, ax: Any = None) -> Any:
        """Draw the table; see `plot.heat_map`, and also `plot.boxes`."""
        from domainshift import plot

        return plot.heat_map(self, metric, ax=ax)

    def __repr__(self) -> str:
        frames = [self.table(), *map(self.summary, _FACTORS)]
        parts = [frame.to_string(float_format="{:.3f}".format) for frame in frames]
        blocks = [of_metric(self.scores, None)[1], *parts, *describe_failures(self.failures)]
        return visible_lines("\n\n".join(blocks))


def sensitivity_analysis(
    embeddings: Mapping[Any, Any],
    classifiers: Mapping[Any, Any],
    X: Data,
    y: Column,
    *,
    domains: Column,
    protocol: str | int = "unseen",
    scoring: Any = None,
    n_jobs: int | None = None,
    pairs: bool = False,
    targets: Any = None,
    n_repeats: int | None = None,
    score_on: str = "seen",
    pos_label: Any = None,
    on_error: str = "report",
    random_state: Seed = 0,
) -> Sensitivity:
    """Score every embedding with every classifier, fitting each embedding once for each split.

    Parameters
    ----------
    embeddings : dict from name to transformer, pipeline or None
        None leaves the rows as they are. Each gets the rows that it would in `make_pipeline`.
    classifiers : dict from name to estimator
        All classifiers, or all regressors.
    X, y, domains, protocol, scoring, n_jobs, pairs, targets, n_repeats, score_on, pos_label, \
on_error, random_state
        As in `compare`.

    Returns
    -------
    Sensitivity
    """
    embeddings = check_models(embeddings, "embeddings", "transform")
    classifiers = check_models(classifiers, "classifiers")
    rules, rows = check_protocol(protocol, n_repeats, score_on), read_rows(X, y, domains)
    predictors = list(classifiers.values())
    judge = make_judge(scoring, predictors, rows, pos_label, on_error)
    splits = domain_splits(rows, rules, random_state, pairs=pairs, targets=targets)
    jobs = [(judge, step, predictors, split) for step in embeddings.values() for split in splits]
    results = iter(run_all(_try_embedding, rows, jobs, n_jobs))
    outcomes = {}
    for embedding in embeddings:
        by_classifier = zip(*(next(results) for _ in splits), strict=True)
        for classifier, found in zip(classifiers, by_classifier, strict=True):
            outcomes[embedding, classifier] = found
    scores, failures = tabulate(_FACTORS, outcomes, splits, list(judge.scorers))
    warn_of_failures(failures)
    return Sensitivity(scores, failures)


def _try_embedding(
    rows: Stack, judge: Judge, embedding: Any, predictors: Sequence[Any], split: Split
) -> list[Outcome]:
    if embedding is not None and embedding != "passthrough" and len(split.test):
        try:
            rows, split = _embed(rows, embedding, split)
        except Exception as error:
            return [judge.failure(error)] * len(predictors)
    return [judge.trials(rows, predictor, [split])[0] for predictor in predictors]


def _embed(rows: Stack, embedding: Any, split: Split) -> tuple[Stack, Split]:
    """The source, shown and scored rows in the new features, and the split among those."""
    source, target = shown_rows(rows, split)
    steps = [("embedding", with_routing(clone(embedding)))]
    pipeline = DomainPipeline(steps, target_domain=split.domain)
    options = {"domains": source.domains.per_row(), **target_arguments(target)}
    with inner_fit():
        fitted = pipeline.fit_transform(source.X, plain_labels(source), **options)
    scored = pipeline.transform(copy_rows(rows.X, split.test))
    seen = np.union1d(split.labelled, split.unlabelled)
    order, n_train = np.concatenate([split.train, seen, split.test]), len(split.train)
    X = join_rows(as_rows(fitted), as_rows(scored))
    return Stack(X, np.ma.asarray(rows.y)[order], rows.domains.take(order)), split._replace(
        train=np.arange(n_train),
        labelled=n_train + np.searchsorted(seen, split.labelled),
        unlabelled=n_train + np.searchsorted(seen, split.unlabelled),
        test=np.arange(n_train + len(seen), len(order)),
    )
