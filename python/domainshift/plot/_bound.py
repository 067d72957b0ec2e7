"""What a bound is made of."""

import numpy as np
from matplotlib.axes import Axes

from domainshift.bounds.result import Bound
from domainshift.plot import _style as style


def bound_terms(bound: Bound, *, ax: Axes | None = None) -> Axes:
    """The terms of a bound as steps that add up to it, and the line past which it says nothing.

    Parameters
    ----------
    bound : Bound
        From any function of `bounds`.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import domainshift as ds
    >>> ax = ds.plot.bound_terms(ds.bounds.binomial(n_errors=10, n_samples=100))
    >>> ax.get_title()
    'Target error (binomial)'
    """
    terms = np.array(list(bound.terms.values()), float)
    ax = style.row_axes(ax, [*bound.terms, "bound (vacuous)" if bound.vacuous else "bound"], 0.42)
    # An infinite term has no length to draw, but keeps its label.
    lengths = np.where(np.isfinite(terms), terms, 0)
    bars = ax.barh(
        np.arange(len(terms) + 1),
        [*lengths, lengths.sum()],
        0.65,
        [*(np.cumsum(lengths) - lengths), 0],
        color=[style.colour(0)] * len(terms) + [style.colour(5 if bound.vacuous else 2)],
    )
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    ax.bar_label(bars, [f"{value:.3g}" for value in [*terms, bound.value]], padding=4, bbox=backing)
    reach = max(np.cumsum(lengths).max(), 1e-12)
    if np.isfinite(bound.limit):
        ax.axvline(bound.limit, color=style.GREY, ls="--", lw=1)
        ax.set_xlabel(f"right of the dashed line at {bound.limit:g}, a bound says nothing")
        reach = max(reach, bound.limit)
    ax.set_xlim(min(np.cumsum(lengths).min(), 0), 1.15 * reach)
    ax.set_title(style.label(bound.name, 60), **style.PLAIN)
    return ax
