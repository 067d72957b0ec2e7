"""The result of `compare`."""

import html
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from domainshift._fitting.display import visible_lines, without_mathematics
from domainshift._inputs.frames import listing
from domainshift._inputs.parameters import check_number
from domainshift.evaluation._baselines import FEW_LABELS, NO_ADAPTATION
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
    predictions : DataFrame or None
        With `keep_predictions`: for each scored `row` of `X`, its `y`, what was `predicted`, and
        for two classes the `decision` value for the second.
    n_scored : dict
        The number of rows scored in each domain.
    """

    scores: pd.DataFrame
    failures: pd.DataFrame
    baselines: dict[str, Any]
    references: dict[Any, str]
    protocol: str | int
    predictions: pd.DataFrame | None = None
    n_scored: dict[Any, int] | None = None

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Models by held-out domains, averaged over repeats. By default for the first metric."""
        scores, _ = of_metric(self.scores, metric)
        return mean_table(scores, scores["model"], tasks(scores))

    def summary(self, metric: str | None = None, *, confidence: float = 0.95) -> pd.DataFrame:
        """A row for each model, or with several metrics for each (model, metric).

        Parameters
        ----------
        metric : str, optional
            Summarise just this one.
        confidence : float in (0, 1)
            The level of the interval.

        Returns
        -------
        DataFrame
            `mean` and `std` are over domains, each counting once. `worst` is the score on the
            `worst_domain`. `unfavourable` is the lowest of the domains' 20th percentiles over
            repeats. `gain` is the mean paired difference from the `baseline`, and `gain_low` and
            `gain_high` are Student's interval for it over held-out domains (over repeats, if there
            is one domain; for accuracy on one split, over its rows). `n_domains` have a score.
            `verdict` says it in words.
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
        """Draw each model's score on each domain against no adaptation; see `plot.scores`."""
        from domainshift import plot

        return plot.scores(self, metric, ax=ax)

    def _summarise(self, scores: pd.DataFrame, model: Any, confidence: float) -> dict[str, Any]:
        own = scores[scores["model"] == model]
        by_task = own["score"].groupby(tasks(own), sort=False)
        means = by_task.mean()
        scored = means.dropna()
        reference = self.references.get(model, NO_ADAPTATION if model in FEW_LABELS else model)
        gain, margin = _paired_gain(scores, model, reference, confidence, self.n_scored)
        verdict = "baseline"
        if model in self.references:
            verdict = _verdict(gain, margin, reference) if len(scored) else "no score"
            rivals = [name for name in ("target only", "pooled") if name in self.baselines]
            if better := [
                n for n in rivals if _paired_gain(scores, model, n, confidence)[0] < -_TIE
            ]:
                verdict += f"; lost to {' and '.join(better)}"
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
        rest = f" and {len(sizes) - _MOST_SHOWN} more" * (len(sizes) > _MOST_SHOWN)
        scope = "a further domain" if len(sizes) > 1 else "that domain alone"
        return [f"Rows scored: {', '.join(sizes[:_MOST_SHOWN])}{rest}. Intervals are for {scope}."]

    def __repr__(self) -> str:
        numbers, lines = self._report()
        table = numbers.to_string(float_format="{:.3f}".format)
        return visible_lines("\n".join([table, "", *lines]))

    def _repr_html_(self) -> str:
        numbers, lines = self._report()
        items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
        table = numbers.to_html(float_format="{:.3f}".format)
        return without_mathematics(f"{table}<ul>{items}</ul>")


def _paired_gain(
    scores: pd.DataFrame,
    model: Any,
    reference: Any,
    confidence: float,
    n_scored: dict[Any, int] | None = None,
) -> tuple[float, float]:
    """The mean gain on the splits where both have a score, and the interval's half width."""
    own, other = (scores[scores["model"] == name] for name in (model, reference))
    gains = (own["score"] - other["score"].to_numpy()).dropna()
    # Repeats and pairs with one target share its rows, so the domain is the independent unit.
    units = gains.groupby(own["domain"], sort=False).mean()
    least_error = 0.0
    if n_scored and len(units) > 1 and scores["score"].dropna().between(0, 1).all():
        # A few domains can agree by chance, but a gain of g takes that share of rows to differ.
        rows = units.index.map(n_scored).to_numpy(float).clip(1)
        least_error = math.sqrt((units.abs() * (1 - units.abs()) / rows).sum()) / len(units)
    if len(units) == 1:
        units = gains.groupby(own["repeat"]).mean()
    if len(units) == 1 and n_scored and own["metric"].iloc[0] == "accuracy":
        first = own["score"][gains.index].mean()
        n_rows = n_scored[own["domain"][gains.index[0]]]
        return units.mean(), _margin_over_rows(first, first - units.mean(), n_rows, confidence)
    if len(units) < 2:
        return units.mean(), math.nan
    return units.mean(), stdtrit(len(units) - 1, (1 + confidence) / 2) * max(
        units.sem(), least_error
    )


def _margin_over_rows(first: float, second: float, n_rows: int, confidence: float) -> float:
    """For two accuracies on the same rows, if they differ on as many rows as they possibly can."""
    variance = min(first + second, 2 - first - second) - (first - second) ** 2
    if n_rows < 2:
        return math.nan
    return stdtrit(n_rows - 1, (1 + confidence) / 2) * math.sqrt(max(variance, 0) / (n_rows - 1))


def _verdict(gain: float, margin: float, reference: str) -> str:
    if math.isnan(gain):
        return f"{reference} has no score to compare with"
    if abs(gain) <= _TIE:
        return f"same as {reference}"
    doubt = (
        " (no interval)" if math.isnan(margin) else " (within noise)" * bool(abs(gain) <= margin)
    )
    return f"{'beat' if gain > 0 else 'lost to'} {reference} by {abs(gain):.3g}{doubt}"
