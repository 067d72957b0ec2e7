"""Scores on held-out domains."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from domainshift._inputs.parameters import check_choice
from domainshift._inputs.types import Floats
from domainshift.evaluation._baselines import NO_ADAPTATION
from domainshift.evaluation._readable import decimals, reading_of
from domainshift.evaluation._tables import mean_table, of_metric, tasks
from domainshift.evaluation.comparison import Comparison
from domainshift.evaluation.sensitivity import Sensitivity
from domainshift.plot import _style as style


def scores(result: Comparison, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each model's score on each domain, joined by a line to its baseline's.

    The last row has the means, with the 95% interval of the gain drawn around each. One that
    crosses the grey bar shows no clear difference from no adaptation. Errors are positive numbers.

    Parameters
    ----------
    result : Comparison
        From `compare`.
    metric : str, optional
        Which of the result's metrics to show. By default the first.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import RidgeClassifier
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> models = {"scaled": ds.make_pipeline(ds.DomainScaler(), RidgeClassifier())}
    >>> result = ds.compare(models, data.X, data.y, domains=data.domains, protocol="unlabelled")
    >>> ax = ds.plot.scores(result)
    """
    found, metric = of_metric(result.scores, metric)
    reading = reading_of(metric, result.negated)
    table, baselines = reading.sign * result.table(metric), set(result.references.values())
    shown = [name for name in table.index if name not in baselines and name != "source only"]
    texts = style.labels([NO_ADAPTATION, *shown])
    if (rmse := result._mean_rmse(metric)) is not None:
        errors, digits = rmse[[NO_ADAPTATION, *shown]], decimals(rmse)
        texts = [f"{t} (RMSE {e:.{digits}f})" for t, e in zip(texts, errors, strict=True)]
    n_rows, is_compact = table.shape[1], table.shape[1] > style.MANY_ROWS
    spread_out = 0.13 * max(len(shown), 2) + 0.1
    height = 0.19 if is_compact else spread_out
    height = max(height, 0.2 * len(texts) * style.count_lines(texts) / (n_rows + 1))
    last = max(spread_out / height, 1)  # the height of the row of means, in rows
    sizes = None
    if result.n_scored:
        sizes = [result.n_scored[name] for name in found["domain"][~tasks(found).duplicated()]]
    ax = style.row_axes(ax, table.columns, height, 0.6 + style.text_width(texts), sizes, last)
    rows, middle = np.arange(n_rows), n_rows - 0.5 + last / 2
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="#F3F3F3", lw=0, zorder=0)
    handles, step = [], 0.8 / len(shown)
    offsets = (np.arange(len(shown)) + 0.5) * step - 0.4
    for position, name in enumerate(shown):
        own, base = table.loc[[name, result.references.get(name, NO_ADAPTATION)]].to_numpy()
        at, reach = (rows, 0.4) if is_compact else (rows + offsets[position], step / 2)
        colour = style.colour(position)
        ax.hlines(at, base, own, color=style.FAINT if is_compact else colour, lw=1.3, zorder=1)
        ax.vlines(base, at - reach, at + reach, color=style.GREY, lw=2)
        size = 4.5 if is_compact else 5.5
        handles += ax.plot(own, at, style.marker(position), color=colour, ms=size)
    for row, gaps in enumerate(table.loc[shown].isna().to_numpy().T):
        if gaps.any():
            style.mark_row(ax, row, "no score" if gaps.all() else f"no score for {gaps.sum()}")
    summary = result.summary(metric).loc[shown, ["mean", "gain", "gain_low", "gain_high"]]
    _draw_means(ax, reading.sign * summary, middle + last * offsets, last * step / 2)
    ax.axhline(n_rows - 0.5, color=style.GREY, lw=0.8)
    names = [text.get_text() for text in ax.get_yticklabels()]
    ax.set_yticks([*rows, middle], [*names, "mean, 95% interval"], **style.PLAIN)
    ax.get_yticklabels()[-1].set_fontweight("bold")
    label = f"{reading.with_direction} on the held-out domain"
    ax.set_xlabel(style.label(label, 70), **style.PLAIN)
    style.legend(ax, [style.key(style.GREY, "|"), *handles], texts)
    return ax


def _draw_means(ax: Axes, summary: pd.DataFrame, heights: Floats, reach: float) -> None:
    """Intervals from few domains can dwarf the scores, so an arrow cuts a long one short."""
    left, right = ax.get_xlim()
    limits = left - (right - left) / 2, right + (right - left) / 2
    for position, (mean, gain, *gains) in enumerate(summary.to_numpy()):
        at, colour, base = heights[position], style.colour(position), mean - gain
        ends = np.sort(base + np.array(gains))
        cut = np.clip(ends, *limits)
        ax.plot(cut, [at, at], color=colour, lw=1.3)
        for end, shown, arrow in zip(ends, cut, "<>", strict=True):
            ax.plot(shown, at, "|" if end == shown else arrow, color=colour, ms=5)
        ax.plot([base, base], [at - reach, at + reach], color=style.GREY, lw=2)
        ax.plot(mean, at, style.marker(position), color=colour, ms=6.5)


def boxes(
    result: Sensitivity, by: str = "embedding", metric: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """For each embedding, the spread of its scores over classifiers and domains; or the reverse.

    Parameters
    ----------
    result : Sensitivity
        From `sensitivity_analysis`.
    by : {"embedding", "classifier"}, default="embedding"
        What each box stands for.
    metric : str, optional
        Which of the result's metrics to show. By default the first.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> result = ds.sensitivity_analysis(
    ...     {"none": None, "PCA": PCA(1)},
    ...     {"ridge": RidgeClassifier(), "Bayes": GaussianNB()},
    ...     data.X, data.y, domains=data.domains,
    ... )
    >>> ax = ds.plot.boxes(result, by="classifier")
    """
    others = {"embedding": "classifier", "classifier": "embedding"}
    other = others[check_choice("by", by, others)]
    found, metric = of_metric(result.scores, metric)
    table = mean_table(found, found[by], found.groupby([found[other], tasks(found)]).ngroup())
    reading = reading_of(metric, result.negated)
    samples = [reading.sign * row[~np.isnan(row)] for row in table.to_numpy()]
    ax = style.row_axes(ax, table.index, 0.45)
    for row, sample in enumerate(samples):
        if len(sample):
            low, first, median, third, high = np.percentile(sample, [0, 25, 50, 75, 100])
            ax.hlines(row, low, high, color=style.GREY, lw=1, zorder=1)
            ax.barh(row, third - first, 0.6, first, color="#CFE5F3", ec=style.GREY, zorder=2)
            ax.vlines(median, row - 0.3, row + 0.3, color="black", lw=2, zorder=4)
            spread = row + np.linspace(-0.2, 0.2, len(sample))
            ax.plot(sample, spread, ".", color=style.colour(0), ms=4, zorder=3)
        else:
            style.mark_row(ax, row, "no score")
    ax.use_sticky_edges = False
    label = f"{reading.with_direction}, one dot for each {other} and domain"
    ax.set_xlabel(style.label(label, 70), **style.PLAIN)
    ax.set_ylabel(by)
    return ax
