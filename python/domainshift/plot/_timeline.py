"""A monitor's history."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from domainshift.monitoring._html import short_name
from domainshift.monitoring._score_words import harm_limit, metric_title
from domainshift.monitoring._timeline import STATES, state_of
from domainshift.monitoring.monitor import ShiftMonitor
from domainshift.plot import _style as style

_MARKS = {"steady": (2, "o"), "moved": (1, "^"), "harmful": (5, "s")}
_MOST_TICKS = 10


def timeline(monitor: ShiftMonitor, *, ax: Axes | None = None) -> Axes:
    """A monitor's estimated score in each batch, or without a model the distance, and the alarms.

    Parameters
    ----------
    monitor : ShiftMonitor
        With at least one batch.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> monitor = ds.ShiftMonitor().fit(reference)
    >>> [monitor.update(batch + move).alarm for move in (0, 1)]
    [False, True]
    >>> ds.plot.timeline(monitor).get_ylabel()
    'proxy A-distance from the reference'
    """
    if (history := monitor.history_).empty:
        raise ValueError("The monitor has no batch to draw yet; call update first.")
    ax, places = style.axes(ax, 8), np.arange(len(history))
    if (estimate := monitor.reports_[0].estimate) is None:
        values = history["proxy_a_distance"].to_numpy()
        ax.set(ylabel="proxy A-distance from the reference", ylim=(-0.05, 2.05))
    else:
        values, label = history["estimate"].to_numpy(), f"{100 * estimate.confidence:.4g}% interval"
        band: dict[str, Any] = {"color": style.colour(0), "alpha": 0.25, "label": label}
        ax.vlines(places, history["low"], history["high"], lw=min(6, 200 / len(places)), **band)
        ax.axhline(estimate.reference, color=style.GREY, lw=1, label="reference")
        limit = harm_limit(estimate, monitor._settings["tolerance"])
        ax.axhline(limit, color=style.colour(5), lw=1, ls="--", label="tolerance")
        is_measured = (history["n_labels"] == history["n_rows"]).all()
        ax.set_ylabel(f"{'measured' if is_measured else 'estimated'} {metric_title(estimate)}")
    ax.plot(places, values, color=style.GREY, lw=1)
    states = np.array([state_of(report) for report in monitor.reports_])
    for state, (colour, shape) in _MARKS.items():
        if (own := states == state).any():
            mark: dict[str, Any] = {"color": style.colour(colour), "label": STATES[state].lower()}
            ax.plot(places[own], values[own], shape, **mark)
    ticks = places[:: math.ceil(len(places) / _MOST_TICKS)]
    texts = style.labels((short_name(monitor.reports_[j].name) for j in ticks), 16)
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, texts)) > 4 else {}
    ax.set_xticks(ticks, texts, **slant, **style.PLAIN)
    ax.set(xlabel="batch", xlim=(-0.5, len(places) - 0.5))
    style.legend(ax, *ax.get_legend_handles_labels())
    return ax
