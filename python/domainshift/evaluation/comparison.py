"""The result of `compare`."""

import html
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from domainshift._display import visible_lines, without_mathematics
from domainshift._inputs.names import abridged, listing
from domainshift._inputs.parameters import check_number
from domainshift._inputs.types import Floats
from domainshift.evaluation._baselines import FEW_LABELS, NO_ADAPTATION
from domainshift.evaluation._gains import margin_over_domains, margin_over_rows, paired_gains
from domainshift.evaluation._readable import decimals, reading_of
from domainshift.evaluation._tables import mean_table, of_metric, tasks
from domainshift.evaluation._trials import describe_failures

_UNFAVOURABLE = 0.2
_TIE = 1e-12
_MOST_SHOWN = 10
# The columns of the summary that are scores, and not differences of scores.
_LEVELS = ["mean", "worst", "unfavourable"]


@dataclass(repr=False, eq=False)
class Comparison:
    """The scores of models on held-out domains. Print it for a table and plain verdicts.

    Attributes
    ----------
    scores : DataFrame
        The columns `model`, `domain`, `repeat`, `metric` and `score`, and `source` for pairs. A
        score is NaN where it is undefined or the fit failed.
    failures : DataFrame
        A row for each NaN, with the `reason`.
    baselines : dict
        The unfitted estimator behind each baseline.
    references : dict
        For each model, the name of the baseline that its gain is measured against.
    protocol : str or int
        What the models saw of each held-out domain.
    predictions : DataFrame or None
        With `keep_predictions`: for each scored `row` of `X`, its `y`, what was `predicted`, and
        for two classes the `decision` value and any `probability` of the second.
    n_scored : dict
        The number of rows scored in each domain.
    withheld : dict
        For each model with a part that got no target rows or no domains, the reason.
    jackknifed : dict or None
        For each (model, metric), the score of each split without each block of its rows.
    order : list or None
        The domains from the earliest, if each was predicted from those before it.
    negated : tuple
        The metrics that are errors with a minus sign. Printing and plots show them as positive.
    rmse : DataFrame or None
        If R² was scored, its rows of `scores` with the root mean squared error as their `score`.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y, sites = [[0], [1], [10], [11]], [0, 1, 0, 1], ["a", "a", "b", "b"]
    >>> result = ds.compare({"linear": LogisticRegression()}, X, y, domains=sites)
    >>> result.table().loc["linear"].to_dict()
    {'a': 0.5, 'b': 0.5}
    """

    scores: pd.DataFrame
    failures: pd.DataFrame
    baselines: dict[str, Any]
    references: dict[Any, str]
    protocol: str | int
    predictions: pd.DataFrame | None = None
    n_scored: dict[Any, int] | None = None
    withheld: dict[Any, str] | None = None
    jackknifed: dict[tuple[Any, str], Floats] | None = None
    order: list[Any] | None = None
    negated: tuple[str, ...] = ()
    rmse: pd.DataFrame | None = None

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Return each model's score on each held-out domain, averaged over repeats.

        Parameters
        ----------
        metric : str, default=None
            One of the metrics that were scored. By default the first.

        Returns
        -------
        DataFrame of shape (n_models, n_domains)
            The models include the baselines.
        """
        scores, _ = of_metric(self.scores, metric)
        return mean_table(scores, scores["model"], tasks(scores))

    def summary(self, metric: str | None = None, *, confidence: float = 0.95) -> pd.DataFrame:
        """Summarise each model, or with several metrics each (model, metric), in one row.

        Parameters
        ----------
        metric : str, default=None
            Summarise just this one. By default all.
        confidence : float in (0, 1), default=0.95
            The level of the interval.

        Returns
        -------
        DataFrame
            `mean` and `std` are over domains, each counting once. `worst` is the score on the
            `worst_domain`. `unfavourable` is the lowest of the domains' 20th percentiles over
            repeats. `gain` is the mean paired difference from the `baseline`, and `gain_low` and
            `gain_high` are an interval for that mean: over domains like the held-out ones, or with
            a single one, over rows like its own. `n_domains` have a score. `verdict` says it in
            words.
        """
        check_number("confidence", confidence, above=0, below=1)
        metrics = list(self.scores["metric"].unique()) if metric is None else [metric]
        chosen = {name: of_metric(self.scores, name)[0] for name in metrics}
        rows = {
            (model, name): self._summarise(chosen[name], model, confidence)
            for model in self.scores["model"].unique()
            for name in metrics
        }
        index = pd.MultiIndex.from_tuples(rows, names=["model", "metric"])
        summary = pd.DataFrame(list(rows.values()), index)
        return summary.droplevel("metric") if len(metrics) == 1 else summary

    def plot(self, metric: str | None = None, *, ax: Any = None) -> Any:
        """Draw each model's score on each domain against no adaptation; see `plot.scores`.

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

        return plot.scores(self, metric, ax=ax)

    def _summarise(self, scores: pd.DataFrame, model: Any, confidence: float) -> dict[str, Any]:
        own = scores[scores["model"] == model]
        by_task = own["score"].groupby(tasks(own), sort=False)
        means = by_task.mean()
        scored = means.dropna()
        reference = self.references.get(model, NO_ADAPTATION if model in FEW_LABELS else model)
        gain, margin = self._gain(scores, model, reference, confidence)
        verdict = "baseline"
        if model in self.references:
            verdict = _verdict(gain, margin, reference) if len(scored) else "no score"
            for rival in filter(self.baselines.__contains__, ("target only", "pooled")):
                lead, noise = self._gain(scores, model, rival, confidence)
                verdict += f"; {_verdict(lead, noise, rival)}" if lead < -_TIE else ""
            if len(scored) and model in (self.withheld or {}):
                verdict += f", but {(self.withheld or {})[model]}"
        if 0 < len(scored) < len(means):
            verdict += f"; no score on {listing(means.index[means.isna()])}"
        if n_missing := int(own["score"][tasks(own).isin(scored.index)].isna().sum()):
            verdict += f"; {n_missing} repeat(s) without a score"
        return {
            "mean": scored.mean(),
            "std": scored.std(),
            "worst": scored.min(),
            "worst_domain": scored.idxmin() if len(scored) else None,
            "unfavourable": by_task.quantile(_UNFAVOURABLE).min(),
            "gain": gain,
            "gain_low": gain - margin,
            "gain_high": gain + margin,
            "baseline": reference,
            "n_domains": len(scored),
            "verdict": verdict,
        }

    def _gain(
        self, scores: pd.DataFrame, model: Any, reference: Any, confidence: float
    ) -> tuple[float, float]:
        """The mean gain on the splits where both have a score, and the interval's half width."""
        gains = paired_gains(scores, model, reference)
        by_domain = gains.groupby("domain", sort=False)["gain"].mean()
        margin, jackknifed = math.nan, None
        if len(gains) and self.jackknifed:
            own, other = (self.jackknifed[n, gains["metric"].iloc[0]] for n in (model, reference))
            jackknifed = own - other
        if len(by_domain) > 1:
            margin = margin_over_domains(gains, jackknifed, self.n_scored or {}, confidence)
        elif jackknifed is not None and self.n_scored:
            n_shown = 0 if isinstance(self.protocol, str) else self.protocol
            share = n_shown / (n_shown + self.n_scored[by_domain.index[0]])
            margin = margin_over_rows(gains, jackknifed, share, confidence)
        return by_domain.mean(), margin

    @property
    def _has_repeats(self) -> bool:
        return bool(self.scores["repeat"].nunique() > 1)

    def _mean_rmse(self, metric: str) -> pd.Series | None:
        """Each model's mean RMSE over domains, if this metric is R²."""
        if self.rmse is None or self.rmse["metric"].iloc[0] != metric:
            return None
        return mean_table(self.rmse, self.rmse["model"], tasks(self.rmse)).mean(axis=1)

    def _printed_names(self) -> dict[Any, Any]:
        """The entries that get a line. A baseline that repeats another's scores joins its line."""
        names: dict[Any, Any] = {}
        table = {
            model: own.to_numpy()
            for model, own in self.scores.groupby("model", sort=False)["score"]
        }
        for model, own in table.items():
            earlier = [other for other in names if {model, other} <= self.baselines.keys()]
            same = [o for o in earlier if np.allclose(own, table[o], 1e-9, 0, equal_nan=True)]
            if same and not np.isnan(own).all():
                names[same[0]] += f" = {model}"
            else:
                names[model] = model
        return names

    def _of_one_metric(self, metric: str) -> tuple[pd.DataFrame, list[str]]:
        """The printed table of one metric, and a sentence for each model."""
        summary, reading = self.summary(metric), reading_of(metric, self.negated)
        summary[_LEVELS] *= reading.sign
        summary.loc[summary["baseline"] == summary.index, ["gain", "gain_low", "gain_high"]] = (
            np.nan
        )
        digits = decimals(summary["mean"])
        table = summary.drop(columns=["baseline", "n_domains", "verdict"])
        if tasks(self.scores).nunique() == 1:
            table = table.drop(columns=["std", "worst", "worst_domain"])
        if not self._has_repeats:
            table = table.drop(columns="unfavourable")
        for column in table.columns.drop("worst_domain", errors="ignore"):
            table[column] = _as_text(table[column], digits)
        if (rmse := self._mean_rmse(metric)) is not None:
            table.insert(1, "RMSE", _as_text(rmse, decimals(rmse)))
        lines = []
        for model, reference in self.references.items():
            own, other = table.loc[model], table.loc[reference]
            shown = f" {own['mean']} against {other['mean']}"
            shown += "" if rmse is None else f" (RMSE {own['RMSE']} against {other['RMSE']})"
            # Means over different domains would not show the gain.
            scored = self.table(metric).loc[[model, reference]].notna().to_numpy()
            shown = shown if scored.any() and (scored[0] == scored[1]).all() else ""
            lines.append(f"{model}, {reading.name}{shown}: {summary.loc[model, 'verdict']}.")
        names = self._printed_names()
        table = table.loc[list(names)].set_axis(list(names.values()))
        return table.rename_axis(columns=reading.with_direction), lines

    def _report(self) -> tuple[list[pd.DataFrame], list[str]]:
        """A table for each metric, and the sentences to go below them."""
        parts = [self._of_one_metric(metric) for metric in self.scores["metric"].unique()]
        verdicts = [line for _, lines in parts for line in lines]
        lines = [*self._held_out(), *verdicts, *describe_failures(self.failures)]
        return [table for table, _ in parts], lines

    def _held_out(self) -> list[str]:
        """Which domains count, so that a misspelt or a tiny one can be seen."""
        if not self.n_scored:
            return []
        sizes = [f"{name!r} ({count:,})" for name, count in self.n_scored.items()]
        scope = "the mean over such domains" if len(sizes) > 1 else "that domain alone"
        lines = [f"Rows scored: {abridged(sizes, _MOST_SHOWN)}.", f"Intervals are for {scope}."]
        if self._has_repeats:
            lines.append("Unfavourable: the score that four repeats in five reach in every domain.")
        if self.order:
            lines.append(f"Each was predicted from earlier domains, starting at {self.order[0]!r}.")
        if self.negated:
            lines.append("For an error, the gain is how far it fell.")
        return lines

    def __repr__(self) -> str:
        tables, lines = self._report()
        return visible_lines("\n".join([*(f"{table.to_string()}\n" for table in tables), *lines]))

    def _repr_html_(self) -> str:
        tables, lines = self._report()
        items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
        return without_mathematics(f"{''.join(t.to_html() for t in tables)}<ul>{items}</ul>")


def _as_text(values: pd.Series, digits: int) -> pd.Series:
    return values.map(lambda value: "-" if math.isnan(value) else f"{value:z.{digits}f}")


def _verdict(gain: float, margin: float, reference: str) -> str:
    if math.isnan(gain):
        return f"{reference} has no score to compare with"
    if abs(gain) <= _TIE:
        return f"same as {reference}"
    if abs(gain) <= margin:
        return f"no clear difference from {reference}"
    outcome, size = "beat" if gain > 0 else "lost to", abs(gain)
    amount = f"{size:.3g}" if size < 100 else f"{size:.0f}"
    return f"{outcome} {reference} by {amount}{' (no interval)' * math.isnan(margin)}"
