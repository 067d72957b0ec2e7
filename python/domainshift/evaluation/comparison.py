"""The result of `compare`."""

import html
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from domainshift._display import visible_lines, without_mathematics
from domainshift._inputs.names import abridged, listing
from domainshift._inputs.parameters import check_number
from domainshift._inputs.types import Floats
from domainshift.evaluation._baselines import FEW_LABELS, NO_ADAPTATION
from domainshift.evaluation._gains import margin_over_domains, margin_over_rows, paired_gains
from domainshift.evaluation._tables import mean_table, of_metric, tasks
from domainshift.evaluation._trials import describe_failures

_UNFAVOURABLE = 0.2
_TIE = 1e-12
_MOST_SHOWN = 10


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
        for two classes the `decision` value for the second.
    n_scored : dict
        The number of rows scored in each domain.
    withheld : dict
        For each model with a part that got no target rows or no domains, the reason.
    jackknifed : dict or None
        For each (model, metric), the score of each split without each block of its rows.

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
                verdict += f"; lost to {rival}{_caveat(lead, noise)}" if lead < -_TIE else ""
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

    def _report(self) -> tuple[pd.DataFrame, list[str]]:
        """The numbers, and the sentences to go below them."""
        summary, lines = self.summary(), self._held_out()
        for metric in self.scores["metric"].unique():
            part = summary.xs(metric, level="metric") if summary.index.nlevels > 1 else summary
            for model in self.references:
                row = part.loc[model]
                against = f" {row['mean']:.3f} against {part.loc[row['baseline'], 'mean']:.3f}"
                shown = against if row["n_domains"] else ""
                lines.append(f"{model}, {metric}{shown}: {row['verdict']}.")
        numbers = summary.drop(columns=["baseline", "n_domains", "verdict"])
        return numbers, lines + describe_failures(self.failures)

    def _held_out(self) -> list[str]:
        """Which domains count, so that a misspelt or a tiny one can be seen."""
        if not self.n_scored:
            return []
        sizes = [f"{name!r} ({count:,})" for name, count in self.n_scored.items()]
        scope = "the mean over such domains" if len(sizes) > 1 else "that domain alone"
        return [f"Rows scored: {abridged(sizes, _MOST_SHOWN)}. Intervals are for {scope}."]

    def __repr__(self) -> str:
        numbers, lines = self._report()
        table = numbers.to_string(float_format="{:.3f}".format)
        return visible_lines("\n".join([table, "", *lines]))

    def _repr_html_(self) -> str:
        numbers, lines = self._report()
        items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
        table = numbers.to_html(float_format="{:.3f}".format)
        return without_mathematics(f"{table}<ul>{items}</ul>")


def _verdict(gain: float, margin: float, reference: str) -> str:
    if math.isnan(gain):
        return f"{reference} has no score to compare with"
    if abs(gain) <= _TIE:
        return f"same as {reference}"
    outcome = "beat" if gain > 0 else "lost to"
    return f"{outcome} {reference} by {abs(gain):.3g}{_caveat(gain, margin)}"


def _caveat(gain: float, margin: float) -> str:
    if math.isnan(margin):
        return " (no interval)"
    return " (within noise)" if abs(gain) <= margin else ""
