"""Scores on held-out domains."""

import numpy as np
from matplotlib.axes import Axes

from domainshift._inputs.parameters import check_choice
from domainshift.evaluation._baselines import NO_ADAPTATION
from domainshift.evaluation._tables import mean_table, of_metric, tasks
from domainshift.evaluation.comparison import Comparison
from domainshift.evaluation.sensitivity import Sensitivity
from domainshift.plot import _style as style


def scores(result: Comparison, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each model's score on each domain, joined by a line to its baseline's.

    A dot to the left of the grey bar lost to no adaptation.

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
    table = result.table(metric)
    baselines = set(result.references.values())
    shown = [name for name in table.index if name not in baselines and name != "source only"]
    height = 0.13 * max(len(shown), 2) + 0.1
    texts = style.labels([NO_ADAPTATION, *shown])
    height = max(height, 0.2 * len(texts) * style.count_lines(texts) / table.shape[1])
    ax = style.row_axes(ax, table.columns, height, beside=0.6 + style.text_width(texts))
    rows, step = np.arange(table.shape[1]), 0.8 / len(shown)
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="#F3F3F3", lw=0, zorder=0)
    handles = []
    for position, name in enumerate(shown):
        own = table.loc[name].to_numpy()
        base = table.loc[result.references.get(name, NO_ADAPTATION)].to_numpy()
        at, colour = rows - 0.4 + (position + 0.5) * step, style.colour(position)
        ax.hlines(at, base, own, color=colour, lw=1.3)
        ax.vlines(base, at - step / 2, at + step / 2, color=style.GREY, lw=2)
        handles += ax.plot(own, at, style.marker(position), color=colour, ms=5.5)
    for row, gaps in enumerate(table.loc[shown].isna().to_numpy().T):
        if gaps.any():
            style.mark_row(ax, row, "no score" if gaps.all() else f"no score for {gaps.sum()}")
    metric = of_metric(result.scores, metric)[1]
    ax.set_xlabel(style.label(f"{metric} on the held-out domain", 60), **style.PLAIN)
    style.legend(ax, [style.key(style.GREY, "|"), *handles], texts)
    return ax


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
    samples = [row[~np.isnan(row)] for row in table.to_numpy()]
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
    ax.set_xlabel(style.label(f"{metric}, one dot for each {other} and domain", 70), **style.PLAIN)
    ax.set_ylabel(by)
    return ax
