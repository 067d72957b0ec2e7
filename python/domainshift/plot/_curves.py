"""One curve for each domain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics import auc, roc_curve

from domainshift._inputs.domains import check_domains
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import Classes, check_classes, check_responses
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_number, is_option
from domainshift._inputs.types import Column, Floats, Mask
from domainshift.plot import _style as style

_GRID_POINTS = 400
_Curve = tuple[Floats, Floats] | None


def densities(values: Column, *, domains: Column, ax: Axes | None = None) -> Axes:
    """A smoothed histogram of one feature in each domain; above seven domains, one below another.

    Parameters
    ----------
    values : array or Series of shape (n,)
        The feature. Missing values are left out, and each domain's label counts the others.
    domains : array of shape (n,)
        The domain of each row.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> ax = ds.plot.densities(data.X[:, 0], domains=data.domains)
    """
    names, samples = _samples(values, domains)
    everything = np.concatenate(samples)
    low, high = everything.min(), everything.max()
    margin = 0.1 * (high - low) or 0.5
    # Measured from the lowest value, so that a narrow range of large numbers keeps its bins.
    edges = np.linspace(-margin, high - low + margin, _GRID_POINTS + 1)
    curves = [_density(sample, low, edges) if len(sample) else None for sample in samples]
    sizes = list(map(len, samples))
    if len(names) <= len(style.COLOURS):
        texts = style.with_sizes(style.labels(names), sizes)
        ax = draw_lines(curves, texts, "", ax)
        ax.set_ylabel("density")
        ax.set_ylim(bottom=0)
    else:
        ax = style.row_axes(ax, names, sizes=sizes)
        for row, curve in enumerate(curves):
            if curve is None:
                style.mark_row(ax, row, "no values")
                continue
            heights = row + 0.4 - 0.85 * curve[1] / curve[1].max()
            ax.fill_between(curve[0], row + 0.4, heights, color=style.colour(0), alpha=0.7, lw=0.5)
    ax.set_xlabel(style.name_of(values, "value", 60), **style.PLAIN)
    return ax


def cumulative_curves(values: Column, *, domains: Column, ax: Axes | None = None) -> Axes:
    """For one feature, the share of each domain's rows at or below each value.

    Parameters
    ----------
    values : array or Series of shape (n,)
        The feature. Missing values are left out, and a domain that has no others is marked.
    domains : array of shape (n,)
        The domain of each row.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> ax = ds.plot.cumulative_curves(data.X[:, 0], domains=data.domains)
    """
    names, samples = _samples(values, domains)
    curves = [_empirical_cdf(sample) if len(sample) else None for sample in samples]
    ax = draw_lines(curves, style.labels(names), "no values", ax, drawstyle="steps-post")
    ax.set_xlabel(style.name_of(values, "value", 60), **style.PLAIN)
    ax.set_ylabel("share of rows at or below")
    return ax


def roc_curves(
    y: Column,
    decision: Column,
    *,
    domains: Column,
    pos_label: Any = None,
    threshold: float | str | None = "auto",
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve of each domain, with its AUC and a dot where the threshold puts it.

    Parameters
    ----------
    y : array of shape (n,)
        The classes. Rows without one are left out, and a domain with one class is marked.
    decision : array of shape (n,)
        Higher for the positive class, such as that column of `Comparison.predictions`.
    domains : array of shape (n,)
        The domain of each row.
    pos_label : class label, optional
        The positive class. By default the second of two, as in `decision_function`.
    threshold : float, "auto" or None, default="auto"
        Rows above it are called positive. `"auto"` is 0.5 if all of `decision` is from 0 to 1, as
        probabilities are, and otherwise 0. None draws no dots.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_spurious(random_state=0)
    >>> ax = ds.plot.roc_curves(data.y, data.X[:, -1], domains=data.domains)
    """
    require_same_order(y=y, decision=decision, domains=domains)
    decision = check_responses(decision, None, "decision")
    classes, sites = check_classes(y, len(decision)), check_domains(domains, len(decision))
    is_positive = positive_rows(classes, pos_label)
    usable = classes.labelled & ~np.isnan(decision)
    if is_option(threshold, "auto"):
        threshold = 0.5 if (np.abs(decision[usable] - 0.5) <= 0.5).all() else 0
    cut = np.inf
    if threshold is not None:
        cut = check_number("threshold", threshold, otherwise='"auto" or None')
    dots = {}
    curves: list[_Curve] = []
    texts = style.labels(sites.names)
    for position, rows in enumerate(sites.groups()):
        rows = rows[usable[rows]]
        if 0 < is_positive[rows].sum() < len(rows):
            false_rate, true_rate, _ = roc_curve(is_positive[rows], decision[rows])
            curves.append((false_rate, true_rate))
            texts[position] += f" (AUC {auc(false_rate, true_rate):.2f})"
            is_called, truth = decision[rows] > cut, is_positive[rows]
            dots[position] = is_called[~truth].mean(), is_called[truth].mean()
        else:
            curves.append(None)
    keys = {} if threshold is None else {f"threshold {cut:g}": style.key(style.GREY, "o")}
    ax = draw_lines(curves, texts, "one class", ax, keys)
    for position, dot in dots.items() if keys else ():
        ax.plot(*dot, "o", color=style.colour(position), mec="white", ms=8, zorder=3)
    ax.plot([0, 1], [0, 1], color=style.FAINT, zorder=0)
    ax.set(xlabel="1 − specificity", ylabel="sensitivity")
    return ax


def positive_rows(classes: Classes, pos_label: Any) -> Mask:
    names = classes.names.tolist()
    positive = names[1] if pos_label is None and len(names) == 2 else pos_label
    if positive not in names:
        raise ValueError(f"pos_label must be one of {listing(names)}; got {pos_label!r}.")
    return classes.codes == names.index(positive)


def _samples(values: Column, domains: Column) -> tuple[list[Any], list[Floats]]:
    require_same_order(values=values, domains=domains)
    numbers = check_responses(values, None, "values")
    if np.isnan(numbers).all():
        raise ValueError("values has no numbers to plot; all are missing.")
    sites = check_domains(domains, len(numbers))
    return sites.names, [numbers[rows][~np.isnan(numbers[rows])] for rows in sites.groups()]


def _density(sample: Floats, origin: float, edges: Floats) -> _Curve:
    """A Gaussian kernel estimate with Scott's bandwidth, from binned rows."""
    sample, step = sample - origin, edges[1] - edges[0]
    bins = max(sample.std() * len(sample) ** -0.2 / step, 2)
    counts = np.histogram(sample, edges)[0] / (len(sample) * step)
    return origin + edges[:-1] + step / 2, gaussian_filter1d(counts, bins, mode="constant")


def _empirical_cdf(sample: Floats) -> _Curve:
    steps, counts = np.unique(sample, return_counts=True)
    return np.r_[steps[0], steps], np.r_[0, np.cumsum(counts) / len(sample)]


def draw_lines(
    curves: Sequence[_Curve],
    texts: Sequence[str],
    why_none: str,
    ax: Axes | None,
    keys: dict[str, Line2D] | None = None,
    **options: Any,
) -> Axes:
    """Draw the curves, with a legend that ends in any further `keys`."""
    keys = keys or {}
    texts = [
        f"{text} ({why_none})" if curve is None and why_none else text
        for text, curve in zip(texts, curves, strict=True)
    ] + list(keys)
    ax = style.axes(ax, *style.legend_size(texts))
    handles = [
        Line2D([], [], ls="")
        if curve is None
        else ax.plot(*curve, lw=1.5, **style.line_style(position), **options)[0]
        for position, curve in enumerate(curves)
    ]
    style.legend(ax, [*handles, *keys.values()], texts)
    return ax
