"""Tables as coloured cells."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list, linkage

from domainshift._inputs.parameters import check_flag
from domainshift._inputs.types import Floats, Integers
from domainshift.evaluation._readable import decimals, reading_of
from domainshift.evaluation._tables import of_metric
from domainshift.evaluation.sensitivity import Sensitivity
from domainshift.plot import _style as style

_MAX_NUMBERED = 12


def heat_map(result: Sensitivity, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The mean score of each embedding with each classifier.

    Parameters
    ----------
    result : Sensitivity
        From `sensitivity_analysis`.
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
    >>> ax = ds.plot.heat_map(result)
    """
    reading = reading_of(metric := of_metric(result.scores, metric)[1], result.negated)
    table, notes = reading.sign * result.table(metric), None
    if (rmse := result._rmse_table(metric)) is not None:
        digits = decimals(rmse.to_numpy().flat)
        notes = rmse.map(lambda value: f"RMSE {value:.{digits}f}")
    ax = _cells(table, reading.with_direction, ax, notes, is_reversed=reading.sign < 0)
    ax.set(xlabel="classifier", ylabel="embedding")
    return ax


def distances(
    matrix: pd.DataFrame, *, label: str = "distance", cluster: bool = True, ax: Axes | None = None
) -> Axes:
    """The distance between each two domains, with similar ones side by side.

    Parameters
    ----------
    matrix : DataFrame of shape (n_domains, n_domains)
        From `domain_distances`.
    label : str, default="distance"
        The label of the colour bar.
    cluster : bool, default=True
        Order the domains by average-linkage clustering. False keeps their order, as for periods.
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
    >>> ax = ds.plot.distances(ds.domain_distances(data.X, domains=data.domains), label="MMD")
    """
    matrix = pd.DataFrame(matrix)
    if matrix.empty or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix must be square, as from domain_distances; got {matrix.shape}.")
    if check_flag("cluster", cluster) and len(matrix) > 2:
        order = _clustered(matrix.to_numpy(float))
        matrix = matrix.iloc[order, order]
    return _cells(matrix, label, ax)


def _clustered(matrix: Floats) -> Integers:
    pairs = ((matrix + matrix.T) / 2)[np.triu_indices(len(matrix), 1)]
    # An unknown distance counts as the greatest, and an unbiased estimate may be negative.
    pairs = np.where(np.isfinite(pairs), pairs, pairs[np.isfinite(pairs)].max(initial=0))
    return leaves_list(linkage(pairs - min(pairs.min(), 0), "average", optimal_ordering=True))


def _cells(
    table: pd.DataFrame,
    quantity: str,
    ax: Axes | None,
    notes: pd.DataFrame | None = None,
    is_reversed: bool = False,
) -> Axes:
    """Colour the cells, with any `notes` below their numbers. If reversed, low is bright."""
    values, is_numbered = table.to_numpy(float), max(table.shape) <= _MAX_NUMBERED
    width = 22 if is_numbered else 40
    rows, columns = style.labels(table.index, width), style.labels(table.columns, width)
    cell = 0.75 if is_numbered else 0.18 * style.count_lines([*rows, *columns]) + 0.04
    if is_numbered and notes is not None:
        cell = max(cell, 0.3 + style.text_width(notes.to_numpy().flat))
    left, below = style.text_width(rows), style.text_width(columns)
    is_turned = below > cell
    height = 1 + len(rows) * min(cell, 0.55) + below * is_turned
    ax = style.axes(ax, 2 + left + len(columns) * cell, max(height, 2.5))
    scale = style.SCALE + "_r" * is_reversed
    image = ax.imshow(np.ma.masked_invalid(values), cmap=scale, aspect="auto")
    ax.figure.colorbar(image, ax=ax).set_label(style.label(quantity), **style.PLAIN)
    turn: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    turn |= {} if is_numbered else {"rotation": 90, "va": "center"}
    ax.set_xticks(range(len(columns)), columns, **(turn if is_turned else {}), **style.PLAIN)
    ax.set_yticks(range(len(rows)), rows, **style.PLAIN)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if is_numbered:
        for (row, column), value in np.ndenumerate(values):
            is_dark = np.isfinite(value) and abs(np.asarray(image.norm(value)) - is_reversed) < 0.55
            text = f"{value:.3f}" if abs(value) < 10 else f"{value:.4g}"
            text += "" if notes is None else f"\n{notes.iloc[row, column]}"
            text = "no score" if np.isnan(value) else text
            ax.text(
                column, row, text, ha="center", va="center", color="white" if is_dark else "black"
            )
    return ax
