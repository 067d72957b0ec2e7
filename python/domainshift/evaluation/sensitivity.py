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
from domainshift._models.fitting import part_of, plain_labels, target_arguments, with_routing
from domainshift.evaluation._readable import decimals, negated_metrics, reading_of, rmse_from_r2
from domainshift.evaluation._splits import Split, check_protocol, domain_splits
from domainshift.evaluation._study import check_models, read_rows, shown_rows
from domainshift.evaluation._tables import mean_table, of_metric, tasks
from domainshift.evaluation._trials import (
    Outcome,
    TrialRunner,
    describe_failures,
    make_runner,
    named_scoring,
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
    negated : tuple
        The metrics that are errors with a minus sign. Printing and plots show them as positive.
    rmse : DataFrame or None
        If R² was scored, its rows of `scores` with the root mean squared error as their `score`.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y, sites = [[0], [1], [10], [11]], [0, 1, 0, 1], ["a", "a", "b", "b"]
    >>> steps, models = {"none": None, "scaled": ds.DomainScaler()}, {"lr": LogisticRegression()}
    >>> grid = ds.sensitivity_analysis(steps, models, X, y, domains=sites, protocol="unlabelled")
    >>> grid.summary("classifier").loc["lr", ["worst", "best"]].tolist()
    [0.5, 1.0]
    """

    scores: pd.DataFrame
    failures: pd.DataFrame
    negated: tuple[str, ...] = ()
    rmse: pd.DataFrame | None = None

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Return the mean score over domains of each embedding with each classifier.

        Parameters
        ----------
        metric : str, default=None
            One of the metrics that were scored. By default the first.

        Returns
        -------
        DataFrame of shape (n_embeddings, n_classifiers)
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
        """Summarise each embedding's scores across classifiers, or the reverse.

        Parameters
        ----------
        by : {"embedding", "classifier"}, default="embedding"
            What each row of the result describes.
        metric : str, default=None
            One of the metrics that were scored. By default the first.

        Returns
        -------
        DataFrame
            The columns are `mean`, `std`, `variation` (the std over the absolute mean), `worst`,
            `best`, and the `count` of cells with a score.
        """
        table = self.table(metric)
        table = table.T if check_choice("by", by, _FACTORS) == "embedding" else table
        mean, std = table.mean(), table.std()
        columns = {"mean": mean, "std": std, "variation": std / mean.abs()}
        extremes = {"worst": table.min(), "best": table.max(), "count": table.count()}
        return pd.DataFrame(columns | extremes).rename_axis(by)

    def plot(self, metric: str | None = None, *, ax: Any = None) -> Any:
        """Draw the table; see `plot.heat_map`, and also `plot.boxes`.

        Parameters
        ----------
        metric : str, default=None
            One of the metrics that were scored. By default the first.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from domainshift import plot

        return plot.heat_map(self, metric, ax=ax)

    def _rmse_table(self, metric: str) -> pd.DataFrame | None:
        """The table of RMSE, if this metric is R²."""
        if self.rmse is None or self.rmse["metric"].iloc[0] != metric:
            return None
        return Sensitivity(self.rmse, self.failures).table()

    def __repr__(self) -> str:
        reading = reading_of(metric := of_metric(self.scores, None)[1], self.negated)
        table, summaries = reading.sign * self.table(), list(map(self.summary, _FACTORS))
        for summary in summaries:
            summary[["mean", "worst", "best"]] *= reading.sign
        blocks = [reading.with_direction, _as_text(table)]
        if (rmse := self._rmse_table(metric)) is not None:
            blocks += ["RMSE", _as_text(rmse), reading.name]
        blocks += [*map(_as_text, summaries), *describe_failures(self.failures)]
        return visible_lines("\n\n".join(blocks))


def _as_text(frame: pd.DataFrame) -> str:
    digits = max(decimals(frame.iloc[:, 0]), 3)
    return frame.to_string(float_format=f"{{:.{digits}f}}".format)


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
    X : rows of shape (n_samples, ...)
        Anything that the embeddings take.
    y : array-like of shape (n_samples,)
        Missing where a row has no label. Such rows are never scored.
    domains : array-like of shape (n_samples,), or the name of a column of `X`
        Each domain is held out in turn. A named column is dropped from `X`.
    protocol : {"unseen", "unlabelled"} or int, default="unseen"
        What a model sees of the held-out domain: nothing, its rows without labels, or that many
        labelled rows.
    scoring : str, scorer, or a list or dict of them, default=None
        As in `compare`. By default accuracy or R².
    n_jobs : int, default=None
        How many fits joblib runs at once.
    pairs : bool, default=False
        Train on each other domain alone, rather than on all of them.
    targets : name or list of names, default=None
        The domains to hold out; by default all that have labels.
    n_repeats : int, default=None
        By default 10 where rows are drawn at random, and otherwise 1.
    score_on : {"seen", "fresh"}, default="seen"
        Score on the unlabelled rows that the model saw, or show it half and score on the rest.
    pos_label : class label, default=None
        The positive class, as in `compare`.
    on_error : {"report", "raise"}, default="report"
        What to do when a fit or a scorer fails.
    random_state : int, generator or None, default=0
        The seed of the draws of rows.

    Returns
    -------
    Sensitivity
        The scores. Print it for tables.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y, sites = [[0], [1], [10], [11]], [0, 1, 0, 1], ["a", "a", "b", "b"]
    >>> steps, models = {"none": None, "scaled": ds.DomainScaler()}, {"lr": LogisticRegression()}
    >>> grid = ds.sensitivity_analysis(steps, models, X, y, domains=sites, protocol="unlabelled")
    >>> grid.table()["lr"].to_dict()
    {'none': 0.5, 'scaled': 1.0}
    """
    embeddings = check_models(embeddings, "embeddings", "transform")
    classifiers = check_models(classifiers, "classifiers")
    rules, rows = check_protocol(protocol, n_repeats, score_on), read_rows(X, y, domains)
    predictors = list(classifiers.values())
    runner = make_runner(scoring, predictors, rows, pos_label, on_error)
    splits = domain_splits(rows, rules, random_state, pairs=pairs, targets=targets)
    jobs = [(runner, step, predictors, split) for step in embeddings.values() for split in splits]
    results = iter(run_all(_try_embedding, rows, jobs, n_jobs))
    outcomes = {}
    for embedding in embeddings:
        by_classifier = zip(*(next(results) for _ in splits), strict=True)
        for classifier, found in zip(classifiers, by_classifier, strict=True):
            outcomes[embedding, classifier] = found
    scores, failures = tabulate(_FACTORS, outcomes, splits, list(runner.scorers))
    warn_of_failures(failures)
    named = named_scoring(scoring, predictors[0])
    rmse = rmse_from_r2(scores, named, rows, splits)
    return Sensitivity(scores, failures, negated_metrics(named), rmse)


def _try_embedding(
    rows: Stack, runner: TrialRunner, embedding: Any, predictors: Sequence[Any], split: Split
) -> list[Outcome]:
    if embedding is not None and embedding != "passthrough" and len(split.test):
        try:
            rows, split = _embed(rows, embedding, split)
        except Exception as error:
            return [runner.failure(error)] * len(predictors)
    return [runner.trials(rows, predictor, [split])[0] for predictor in predictors]


def _embed(rows: Stack, embedding: Any, split: Split) -> tuple[Stack, Split]:
    """The source, shown and scored rows in the new features, and the split among those."""
    source, target = shown_rows(rows, split)
    steps = [("embedding", with_routing(clone(embedding)))]
    pipeline = DomainPipeline(steps, target_domain=split.domain)
    options = {"domains": source.domains.per_row(), **target_arguments(target)}
    with inner_fit():
        fitted = pipeline.fit_transform(source.X, plain_labels(source), **options)
    scored = pipeline.transform(part_of(rows, split.test).X)
    seen = np.union1d(split.labelled, split.unlabelled)
    order, n_train = np.concatenate([split.train, seen, split.test]), len(split.train)
    X = join_rows(as_rows(fitted), as_rows(scored))
    return Stack(X, np.ma.asarray(rows.y)[order], rows.domains.take(order)), split._replace(
        train=np.arange(n_train),
        labelled=n_train + np.searchsorted(seen, split.labelled),
        unlabelled=n_train + np.searchsorted(seen, split.unlabelled),
        test=np.arange(n_train + len(seen), len(order)),
    )
