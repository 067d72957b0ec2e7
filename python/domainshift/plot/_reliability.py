"""Whether a classifier's probabilities mean the same in each domain."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from domainshift._inputs.domains import check_domains
from domainshift._inputs.frames import require_same_order
from domainshift._inputs.labels import Classes, check_classes, check_responses
from domainshift._inputs.matrices import check_matrix, to_dense
from domainshift._inputs.names import listing
from domainshift._inputs.parameters import check_count
from domainshift._inputs.types import Column, Data, Floats, Mask
from domainshift.plot import _style as style
from domainshift.plot._curves import draw_lines, positive_rows

_ROWS_A_BIN = 30
_Z_95 = 1.96


def reliability(
    y: Column,
    probability: Data,
    *,
    domains: Column,
    pos_label: Any = None,
    n_bins: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """For each domain, how often an event happened against its predicted probability.

    A calibrated model follows the diagonal. The legend has each domain's size and its expected
    calibration error (ECE), the mean gap over its rows' bins. Up to seven domains, bars show each
    bin's 95% Wilson interval.

    Parameters
    ----------
    y : array of shape (n,)
        The classes. Rows without one are left out.
    probability : array of shape (n,) or (n, n_classes)
        Of the positive class, such as that column of `Comparison.predictions`; or of each sorted
        class of `y`, as from `predict_proba`.
    domains : array of shape (n,)
        The domain of each row.
    pos_label : class label, optional
        The positive class. By default the second of two. Above two, the default event is that the
        likeliest class is right.
    n_bins : int, default=10
        The most bins. Those of a domain hold about equal numbers of rows, and about 30 or more.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import domainshift as ds
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = ds.datasets.make_spurious(random_state=0)
    >>> probability = LogisticRegression().fit(data.X[:200], data.y[:200]).predict_proba(data.X)
    >>> ax = ds.plot.reliability(data.y[200:], probability[200:], domains=data.domains[200:])
    """
    require_same_order(y=y, probability=probability, domains=domains)
    check_count("n_bins", n_bins)
    classes = check_classes(y, len(probability))
    sites = check_domains(domains, len(probability))
    predicted, happened, event = _events(classes, probability, pos_label)
    usable = classes.labelled & ~np.isnan(predicted)
    texts, bins = style.labels(sites.names), {}
    for position, rows in enumerate(sites.groups()):
        if len(rows := rows[usable[rows]]):
            bins[position] = means, shares, sizes = _binned(predicted[rows], happened[rows], n_bins)
            error = np.average(np.abs(shares - means), weights=sizes)
            texts[position] += f" (n = {len(rows):,}, ECE {error:.2f})"
    curves = [bins[code][:2] if code in bins else None for code in range(len(texts))]
    diagonal: dict[str, Any] = {"color": style.GREY, "lw": 0.8, "ls": "--"}
    keys = {"calibrated": Line2D([], [], **diagonal)}
    ax = draw_lines(curves, texts, "no labels", ax, keys, marker="o", ms=4)
    for position, (means, shares, sizes) in bins.items():
        if len(texts) <= len(style.COLOURS):
            ax.vlines(means, *_wilson(shares, sizes), color=style.colour(position), alpha=0.35)
    # A rare event fills one corner of the unit square, so the axes end where the curves do.
    top = min(1.1 * max((np.max(found[:2]) for found in bins.values()), default=1), 1) or 1
    ax.plot([0, top], [0, top], zorder=0, **diagonal)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    ax.set_xlabel(f"predicted probability of {event}", **style.PLAIN)
    ax.set_ylabel("observed share")
    return ax


def _events(classes: Classes, probability: Data, pos_label: Any) -> tuple[Floats, Mask, str]:
    """Return each row's probability of an event, whether it happened, and its name."""
    if np.ndim(probability) < 2:
        table = check_responses(probability, None, "probability")[:, None]
    else:
        table = to_dense(check_matrix(probability, "probability"))
        if table.shape[1] != len(classes.names):
            raise ValueError(
                f"probability has {table.shape[1]} columns, but y has the classes "
                f"{listing(classes.names)}. Pass a column for each, or just that of pos_label as "
                "1-D."
            )
    if ((table < 0) | (table > 1)).any():
        raise ValueError("probability must be from 0 to 1, as from predict_proba.")
    if table.shape[1] > 2 and pos_label is None:
        return table.max(axis=1), table.argmax(axis=1) == classes.codes, "the likeliest class"
    is_positive = positive_rows(classes, pos_label)
    code = classes.codes[is_positive.argmax()]
    column = table[:, code if table.shape[1] > 1 else 0]
    return column, is_positive, style.label(f"class {classes.names[code]}")


def _binned(predicted: Floats, happened: Mask, n_bins: int) -> tuple[Floats, Floats, Floats]:
    """Return each bin's mean probability, observed share and size. Ties share a bin."""
    count = np.clip(len(predicted) // _ROWS_A_BIN, 1, n_bins)
    edges = np.quantile(predicted, np.arange(1, count) / count)
    # A value that equals an edge gets a bin of its own only if it fills one, as a tree's 0 does.
    is_tie = np.isin(predicted, edges[1:][np.diff(edges) == 0])
    codes = np.unique(2 * np.searchsorted(edges, predicted) + is_tie, return_inverse=True)[1]
    sizes = np.bincount(codes).astype(float)
    return np.bincount(codes, predicted) / sizes, np.bincount(codes, happened) / sizes, sizes


def _wilson(shares: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    prior = _Z_95**2 / sizes
    centre = (shares + prior / 2) / (1 + prior)
    margin = np.sqrt(prior * shares * (1 - shares) + prior**2 / 4) / (1 + prior)
    return centre - margin, centre + margin
