"""Rows as points in a plane."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from domainshift._features.any_rows import plain_features
from domainshift._inputs.domains import check_domains
from domainshift._inputs.frames import column_names, require_same_order
from domainshift._inputs.labels import read_classes
from domainshift._inputs.matrices import check_matrix, to_dense
from domainshift._inputs.parameters import check_choice, check_count, check_seed
from domainshift._inputs.rows import as_rows, count_rows, take_rows
from domainshift._inputs.stacking import Stack, stack
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Matrix, Name, Seed
from domainshift.base import call_with_domains
from domainshift.plot import _style as style
from domainshift.representation.mda import MDA

_AXIS_NAMES = {"pca": "PC", "tsne": "t-SNE", "mda": "MDA"}
# More whole numbers than this are read as an amount, such as an age or a price.
_MAX_CLASSES = 20
_MAX_SHAPES = 6
_TSNE_INPUTS = 50
_GRID_SIDE = 200


class _Groups(NamedTuple):
    """Labels for a legend, and each row's position among them."""

    texts: list[str]
    codes: Integers
    has_unlabelled: bool = False

    def colour(self, code: int) -> str:
        is_unlabelled = self.has_unlabelled and code == len(self.texts) - 1
        return "#BBBBBB" if is_unlabelled else style.colour(code)


def embedding(
    X: Data,
    y: Column = None,
    *,
    domains: Column = None,
    method: str = "pca",
    color: str = "domain",
    max_rows: int = 2000,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Rows in two dimensions, coloured by domain and shaped by class, or the reverse.

    Parameters
    ----------
    X : matrix or frame of shape (n, d), or list of n texts
        A finite matrix keeps its units. Texts, and tables with text or gaps, are encoded.
    y : array of shape (n,), optional
        Classes, missing where there is none. Fractions, or more than 20 different whole numbers, go
        on a colour scale; pass that many classes as text.
    domains : array of shape (n,), optional
        The domain of each row.
    method : {"pca", "tsne", "mda"}, default="pca"
        The projection. MDA is fitted to `y`, so it flatters how well the classes separate.
    color : {"domain", "class"}, default="domain"
        What the colours show. The other is shown by shape, if it has at most six values.
    max_rows : int, default=2000
        A random sample of this many rows is drawn.
    random_state : int, generator or None, default=0
        Sets the sample, and the start of t-SNE.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Notes
    -----
    For two classes MDA has one axis, and the other is what it leaves of the first principal
    component.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> ax = ds.plot.embedding(data.X, data.y, domains=data.domains)
    >>> ax.get_xlabel()
    'PC 1'
    """
    check_choice("color", color, ("domain", "class"))
    if color == "class" and y is None:
        raise ValueError('color="class" needs y.')
    rows = _sample(X, y, domains, max_rows, random_state)
    points, names = _project(rows, method, random_state)
    by_class = _classes(rows)
    both = (_domains(rows), by_class) if color == "domain" else (by_class, _domains(rows))
    ax = _draw(ax, points, rows, both[0], both[1], quantity=style.name_of(y, "y"))
    ax.set(xlabel=names[0], ylabel=names[1], xticks=[], yticks=[])
    return ax


def before_after(
    X: Data,
    X_after: Data,
    y: Column = None,
    *,
    domains: Column,
    method: str = "pca",
    max_rows: int = 2000,
    random_state: Seed = 0,
    ax: Sequence[Axes] | Array | None = None,
) -> Array:
    """The same rows before and after adaptation: by domain, and with `y` also by class.

    Each side has its own projection.

    Parameters
    ----------
    X : matrix or frame of shape (n, d), or list of n texts
        A finite matrix keeps its units. Texts, and tables with text or gaps, are encoded.
    X_after : matrix or frame of shape (n, k)
        The same rows after adaptation.
    y : array of shape (n,), optional
        Classes, missing where there is none. Fractions, or more than 20 different whole numbers, go
        on a colour scale; pass that many classes as text.
    domains : array of shape (n,)
        The domain of each row.
    method : {"pca", "tsne", "mda"}, default="pca"
        The projection. MDA is fitted to `y`, so it flatters how well the classes separate.
    max_rows : int, default=2000
        A random sample of this many rows is drawn.
    random_state : int, generator or None, default=0
        Sets the sample, and the start of t-SNE.
    ax : array of Axes, optional
        Where to draw: four axes, or two without `y`. By default a new figure.

    Returns
    -------
    ndarray of Axes of shape (2, 2), or (1, 2) without `y`
        Before on the left and after on the right; by domain above and by class below.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> scaled = ds.DomainScaler().fit_transform(data.X, domains=data.domains)
    >>> ds.plot.before_after(data.X, scaled, data.y, domains=data.domains).shape
    (2, 2)
    """
    if (sizes := [count_rows(as_rows(side)) for side in (X, X_after)])[0] != sizes[1]:
        raise ValueError(f"X has {sizes[0]} rows and X_after {sizes[1]}; pass the same rows.")
    seed = int(check_seed(random_state).integers(2**31))
    sides = [_sample(side, y, domains, max_rows, seed) for side in (X, X_after)]
    views = [_project(rows, method, seed) for rows in sides]
    colourings = [_domains(sides[0])] + ([] if y is None else [_classes(sides[0])])
    if ax is None:
        width, height = np.max([style.legend_size(g.texts) for g in colourings if g], axis=0)
        size = (width + 3, height * len(colourings))
        ax = plt.subplots(len(colourings), 2, figsize=size, layout="constrained")[1]
    if (grid := np.array(ax, dtype=object)).size != 2 * len(colourings):
        raise ValueError(f"ax must hold {2 * len(colourings)} axes; got {grid.size}.")
    grid, quantity = grid.reshape(-1, 2), style.name_of(y, "y")
    for (row, column), one in np.ndenumerate(grid):
        points, names = views[column]
        _draw(one, points, sides[0], colourings[row], None, column == 1, quantity)
        one.set(xlabel=names[0], ylabel=names[1], xticks=[], yticks=[])
        by = quantity if colourings[row] is None else ("domain", "class")[row]
        one.set_title(f"{('before', 'after')[column]}, by {by}", **style.PLAIN)
    return grid


def decision_regions(
    model: Any,
    X: Data,
    y: Column = None,
    *,
    domains: Column = None,
    as_domain: Name = None,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Where a fitted classifier of two features predicts each class, with the rows on top.

    Parameters
    ----------
    model : fitted classifier
        It must take the two columns of `X`.
    X : matrix or frame of shape (n, 2)
        The rows to draw, which also set the range of the axes.
    y : array of shape (n,), optional
        Their classes, missing where there is none.
    domains : array of shape (n,), optional
        The domain of each row.
    as_domain : name, optional
        The domain whose regions are shown, if the model tells them apart. By default the target.
    max_rows : int, default=2000
        A random sample of this many rows is drawn.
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
    >>> data = ds.datasets.make_shifted_gaussians(100, random_state=0)
    >>> model = LogisticRegression().fit(data.X, data.y)
    >>> ax = ds.plot.decision_regions(model, data.X, data.y, domains=data.domains)
    """
    require_same_order(X=X, y=y, domains=domains)
    matrix, names = check_matrix(X), column_names(X)
    if matrix.shape[1] != 2:
        raise ValueError(f"X must have two columns; got {matrix.shape[1]}. Fit on a projection.")
    rows = _sample(matrix, y, domains, max_rows, 0)
    points = to_dense(rows.X)
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.06 * (high - low), 0.5)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, _GRID_SIDE).T)
    grid = np.column_stack([across.ravel(), up.ravel()])
    asked = grid if names is None else pd.DataFrame(grid, columns=names)
    predicted = np.asarray(call_with_domains(model.predict, asked, domains=as_domain))
    # Coded together, so that a class has one colour as a region and as a point.
    coded = _classes(stack(grid, predicted, None, points, rows.y), np.inf)
    if coded is None:
        raise ValueError("model must be a classifier; its predictions are continuous.")
    by_domain = _domains(rows)
    ax = _draw(ax, points, rows, coded._replace(codes=coded.codes[len(grid) :]), by_domain)
    shades = ListedColormap([coded.colour(code) for code in range(len(coded.texts))])
    regions, limits = coded.codes[: len(grid)].reshape(across.shape), (-0.5, shades.N - 0.5)
    ax.pcolormesh(
        across, up, regions, cmap=shades, clim=limits, alpha=0.2, zorder=0, rasterized=True
    )
    ax.set(xlim=across[0, [0, -1]], ylim=up[[0, -1], 0])
    shown = style.labels(names or ["feature 1", "feature 2"])
    ax.set_xlabel(shown[0], **style.PLAIN)
    ax.set_ylabel(shown[1], **style.PLAIN)
    return ax


def _sample(X: Data, y: Column, domains: Column, max_rows: int, random_state: Seed) -> Stack:
    require_same_order(X=X, y=y, domains=domains)
    rows = stack(X, y, check_domains(domains, count_rows(X := as_rows(X))))
    check_count("max_rows", max_rows, at_least=3)
    chosen = np.sort(check_seed(random_state).permutation(count_rows(X))[:max_rows])
    labels = None if rows.y is None else rows.y[chosen]
    # Domains keep their codes, and so their colours, even if the sample misses one.
    sites = rows.domains._replace(codes=rows.domains.codes[chosen])
    return Stack(plain_features(take_rows(X, chosen)), labels, sites)


def _domains(rows: Stack) -> _Groups:
    return _Groups(style.labels(rows.domains.names), rows.domains.codes)


def _classes(rows: Stack, most: float = _MAX_CLASSES) -> _Groups | None:
    """Group the rows by class. Return None without labels, or if they are continuous."""
    if rows.y is None:
        return None
    known = rows.y.compressed()
    is_number = known.dtype.kind in "iuf"
    if is_number and ((known % 1).any() or len(np.unique(known)) > most):
        return None
    names, codes = read_classes(rows.y, None)
    texts = style.labels(f"class {int(name)}" if is_number else name for name in names)
    if rows.labelled.all():
        return _Groups(texts, codes)
    return _Groups([*texts, "no label"], np.where(rows.labelled, codes, len(texts)), True)


def _principal(X: Matrix, count: int) -> Floats:
    if min(X.shape) <= max(count, _TSNE_INPUTS):
        X = to_dense(X)
    return np.asarray(PCA(min(count, *X.shape), random_state=0).fit_transform(X))


def _project(rows: Stack, method: str, random_state: Seed) -> tuple[Floats, list[str]]:
    name = _AXIS_NAMES[check_choice("method", method, _AXIS_NAMES)]
    if min(rows.X.shape) < 2:
        raise ValueError(f"X needs two rows and two columns or more; got shape {rows.X.shape}.")
    if not to_dense(rows.X.max(axis=0) - rows.X.min(axis=0)).any():
        points = np.zeros((rows.X.shape[0], 2))  # t-SNE would crash the interpreter on equal rows.
    elif method == "pca":
        points = _principal(rows.X, 2)
    elif method == "tsne":
        seed = int(check_seed(random_state).integers(2**31))
        tsne = TSNE(perplexity=min(30, (rows.X.shape[0] - 1) / 3), random_state=seed)
        reduced = _principal(rows.X, _TSNE_INPUTS)
        # It works in float32, where very small or large units would make the rows equal too.
        points = np.asarray(tsne.fit_transform(reduced / np.abs(reduced).max()))
    else:
        features = MDA().fit_transform(rows.X, rows.y, domains=rows.domains.per_row())
        points = np.asarray(features)[:, :2]
        if points.shape[1] == 1:  # as for two classes
            first, along = _principal(rows.X, 1), points - points.mean()
            rest = first - along * (along.T @ first) / (along.T @ along)
            return np.column_stack([points, rest]), ["MDA 1", "the rest of PC 1"]
    return points, [f"{name} 1", f"{name} 2"]


def _draw(
    ax: Axes | None,
    points: Floats,
    rows: Stack,
    colours: _Groups | None,
    shapes: _Groups | None,
    has_legend: bool = True,
    quantity: str = "y",
) -> Axes:
    """Scatter the points. If `colours` is None, the labels are continuous and go on a scale."""
    options: dict[str, Any] = {"s": np.clip(12000 / len(points), 8, 30), "lw": 0, "alpha": 0.75}
    if colours is None:
        ax = style.axes(ax)
        values = np.ma.filled(np.ma.asarray(rows.y).astype(float), np.nan)
        # A few extreme values would leave all the others one colour.
        low, high = np.nanquantile(values, [0.02, 0.98])
        limits: dict[str, Any] = {"vmin": low, "vmax": high} if low < high else {}
        scale = plt.get_cmap(style.SCALE).with_extremes(bad="#DDDDDD")
        dots = ax.scatter(
            points[:, 0],
            points[:, 1],
            c=values,
            cmap=scale,
            plotnonfinite=True,
            **limits,
            **options,
        )
        if has_legend:
            ax.figure.colorbar(dots, ax=ax, extend="both").set_label(quantity, **style.PLAIN)
        return ax
    n_colours = len(colours.texts)
    # Where colours run out, shape must help to tell their groups apart.
    if shapes is None or not 1 < len(shapes.texts) <= _MAX_SHAPES or n_colours > len(style.COLOURS):
        forms = [code // len(style.COLOURS) for code in range(n_colours)]
        shape_codes, texts = np.array(forms)[colours.codes], colours.texts
        handles = [style.key(colours.colour(i), style.marker(form)) for i, form in enumerate(forms)]
    else:
        shape_codes, texts = shapes.codes, [*colours.texts, *shapes.texts]
        handles = [style.key(colours.colour(code), "o") for code in range(n_colours)]
        handles += [style.key(style.GREY, style.marker(i)) for i in range(len(shapes.texts))]
    ax = style.axes(ax, *style.legend_size(texts))
    point_colours = np.array([colours.colour(code) for code in range(n_colours)])[colours.codes]
    # In random order and in layers, so that no group is hidden under the one drawn last.
    for layer in np.array_split(np.random.default_rng(0).permutation(len(points)), 4):
        for code in np.unique(shape_codes[layer]):
            chosen = layer[shape_codes[layer] == code]
            across, up = points[chosen].T
            ax.scatter(across, up, c=point_colours[chosen], marker=style.marker(code), **options)
    if has_legend:
        style.legend(ax, handles, texts)
    return ax
