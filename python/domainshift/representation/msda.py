"""Marginalised stacked denoising autoencoders."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from domainshift._compute.batches import row_batches
from domainshift._compute.block_parts import require_one_per_row
from domainshift._compute.memory import allocate, require_memory
from domainshift._compute.progress import progress
from domainshift._inputs.containers import is_dask
from domainshift._inputs.matrices import check_new_matrix, float_type
from domainshift._inputs.parameters import check_count, check_number, is_option
from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Column, Data, Integers, Matrix
from domainshift._streaming import check_fit_rows, lazy_on_dask
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.denoiser import (
    Layer,
    check_denoiser,
    denoiser_moments,
    fit_block,
    fit_layer,
    layer_costs,
    layer_from_moments,
)
from domainshift.primitives.moments import Moments, cell_moments, read_in_blocks
from domainshift.representation._joined_layers import REMEDY, JoinedLayers, touch_pages

_EXACT_FEATURES = 10_000
_AUTO_BLOCK = 5_000


class MSDA(OneToOneFeatureMixin, DomainTransformer):
    """Features that domains share, learnt by undoing noise (Chen et al. 2012).

    Fit it on the rows of all domains; it uses no labels. The output is the input followed by each
    hidden layer, all times one factor that suits a linear classifier's default penalty.

    Parameters
    ----------
    n_layers : int, default=5
        The number of hidden layers.
    noise : float in [0, 1), default=0.5
        The probability that a feature is zeroed.
    ridge : float, default=1e-5
        The penalty on the weights, but not on the bias.
    block_size : int, "auto" or None, default="auto"
        With more features than this, the first layer rebuilds only the `block_size` most frequent
        ones, from one block of features at a time, and sparse input gives sparse output. None is
        exact. `"auto"` takes blocks of 5,000 above 10,000 features. From 5,000 to 10,000, the
        first layer rebuilds the 5,000 most frequent from all features at once, and the output is
        dense. It is exact there if that is cheaper, as with few rows, and on a Dask array.
    scale : float or "auto", default="auto"
        The factor on the output; 1 is the paper's. `"auto"` shrinks the output until the hidden
        columns' total variance is at most the number of rows per hidden column, or 1 if that is
        more. So wide output does not overfit, and tall output stays as it is.

    Attributes
    ----------
    hidden_features_ : ndarray of shape (n_hidden,)
        The input column that each column of a hidden layer rebuilds.
    layers_ : list of tuple
        Each layer's weights, or a smaller factor of them, in a layout that may change.
    scale_ : float
        The factor on the output.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] M. Chen, Z. Xu, K. Weinberger and F. Sha. "Marginalized Denoising Autoencoders for Domain
       Adaptation." ICML, 2012.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> counts = np.random.default_rng(0).poisson(0.5, (100, 20))
    >>> ds.MSDA(n_layers=2).fit_transform(counts).shape
    (100, 60)
    """

    layers_: list[tuple[Any, ...]]
    takes_unlabelled_rows = True
    uses_domains = False

    def __init__(
        self,
        n_layers: int = 5,
        *,
        noise: float = 0.5,
        ridge: float = 1e-5,
        block_size: int | str | None = "auto",
        scale: float | str = "auto",
    ) -> None:
        self.n_layers = n_layers
        self.noise = noise
        self.ridge = ridge
        self.block_size = block_size
        self.scale = scale

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Fit each layer on the output of the one before.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            Not needed, since all domains are treated alike.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X = self._prepare(X, domains)
        if is_dask(X):
            self._fit_in_chunks(X)
        else:
            is_tall = X.shape[0] > len(self.hidden_features_)
            self._require_memory(X, min(self.n_layers - 1, 1 + is_tall))
            self._fit_layers(X, None)
        return self

    @serial_fit
    def fit_transform(self, X: Data, y: Column = None, *, domains: Column = None) -> Data:  # type: ignore[override]
        """Fit, and return the features that fitting computes anyway.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The stacked rows of all domains.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            Not needed, since all domains are treated alike.

        Returns
        -------
        X_new : matrix of shape (n_samples, n_features + n_layers * n_hidden)
            Sparse if `X` is sparse and was fitted in blocks, and lazy if it is a Dask array.
        """
        if is_dask(X):
            return self.fit(X).transform(X)
        X = self._prepare(X, domains)
        self._require_memory(X, self.n_layers + 1)
        output = JoinedLayers(X, self.n_layers, len(self.hidden_features_), self._has_blocks())
        self._fit_layers(X, output)
        return output.finish(self.scale_)

    @lazy_on_dask
    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Return the rows followed by their hidden layers.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The rows.
        domains : array of shape (n_samples,) or one name, default=None
            Not needed, since all domains are treated alike.

        Returns
        -------
        X_new : matrix of shape (n_samples, n_features + n_layers * n_hidden)
            Sparse if `X` is sparse and was fitted in blocks, and lazy if it is a Dask array.
        """
        X = check_new_matrix(self, X)
        width = len(self.hidden_features_)
        output = JoinedLayers(X, len(self.layers_), width, self._has_blocks())
        layers = [Layer(*fields) for fields in self.layers_]
        for rows in progress(row_batches(X.shape[0], width, at_least=2048), "mSDA"):
            previous = take_rows(X, rows)
            for depth, layer in enumerate(layers):
                layers[depth] = layer.expanded_for(X.shape[0])
                hidden = output.space(depth, rows)
                layers[depth].apply(previous, hidden)
                output.keep(depth, rows, previous := hidden)
        return output.finish(self.scale_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the input's names, then `msda1_<name>` and so on for each layer.

        Parameters
        ----------
        input_features : array of str, default=None
            The names of the input columns; by default those seen in `fit`, or `x0`, `x1`, ...

        Returns
        -------
        names : ndarray of str
            One for each output column.
        """
        names = super().get_feature_names_out(input_features)
        hidden = [
            f"msda{depth + 1}_{name}"
            for depth in range(len(self.layers_))
            for name in names[self.hidden_features_]
        ]
        return np.array([*names, *hidden], dtype=object)

    def _prepare(self, X: Data, domains: Column) -> Matrix:
        check_count("n_layers", self.n_layers)
        check_denoiser(self.noise, self.ridge)
        if not is_option(self.scale, "auto"):
            check_number("scale", self.scale, above=0, otherwise='"auto"')
        X = check_fit_rows(self, X)
        require_one_per_row({"domains": domains}, X.shape[0])
        width = size = X.shape[1]
        if is_option(self.block_size, "auto"):
            size = _auto_width(X, self.n_layers)
        elif self.block_size is not None:
            size = check_count("block_size", self.block_size, otherwise='"auto" or None')
        if size < width and is_dask(X):
            raise ValueError(
                f"X has {width:,} features, but a Dask array cannot be fitted in blocks. Select "
                "fewer features, or set block_size=None."
            )
        self.hidden_features_ = (
            np.sort(_by_frequency(X)[:size]) if size < width else np.arange(width)
        )
        return X

    def _has_blocks(self) -> bool:
        """Whether the first layer reads the features a block at a time."""
        is_auto = is_option(self.block_size, "auto")
        at_once = _EXACT_FEATURES if is_auto else len(self.hidden_features_)
        return bool(self.n_features_in_ > at_once)

    def _require_memory(self, X: Matrix, n_held: int) -> None:
        """Room for the layers and one factorisation, while the rows of so many are held."""
        width = len(self.hidden_features_)
        side = min(X.shape[0], width)
        values = width * (self.n_layers * side + n_held * X.shape[0]) + side**2
        require_memory(X.dtype.itemsize * values, "Fitting the layers", REMEDY)

    def _fit_layers(self, X: Matrix, output: JoinedLayers | None) -> None:
        shape, everything = (X.shape[0], len(self.hidden_features_)), slice(0, X.shape[0])
        self.layers_, variance = [], 0.0
        limit = self._variance_limit(X.shape[0])
        for depth in progress(range(self.n_layers), "mSDA"):
            hidden = None
            if output is not None:
                hidden = output.space(depth, everything)
            elif depth + 1 < self.n_layers or limit is not None:
                hidden = allocate(shape, X.dtype, "A hidden layer", REMEDY)
            if X.shape[1] > shape[1]:
                layer = self._fit_in_blocks(X) if self._has_blocks() else self._fit_at_once(X)
                if hidden is not None:
                    layer.apply(X, hidden)
            else:
                layer = fit_layer(X, self.noise, self.ridge, hidden)
            self.layers_.append(tuple(layer))
            if output is not None:
                output.keep(depth, everything, hidden)
            if limit is not None:
                variance += cell_moments(hidden, detail="diagonal").variances().sum()
            X = hidden
        self._set_scale(variance, limit)

    def _fit_in_chunks(self, X: Data) -> None:
        """One pass for each layer, which computes the layers below it again."""

        def outputs(rows: Matrix) -> Iterator[Matrix]:
            yield rows
            for layer in layers:
                layer.apply(rows, hidden := np.empty(rows.shape, rows.dtype))
                yield (rows := hidden)

        def measure_last(rows: Matrix, *_: Any) -> Moments:
            return denoiser_moments(deque(outputs(rows), maxlen=1)[0], self.noise)

        def measure_hidden(rows: Matrix, *_: Any) -> Moments:
            return cell_moments(np.hstack(list(outputs(rows))[1:]), detail="diagonal")

        layers: list[Layer] = []
        for _ in progress(range(self.n_layers), "mSDA"):
            moments = read_in_blocks(X, None, None, measure_last)
            layers.append(layer_from_moments(moments, self.noise, self.ridge, float_type(X.dtype)))
        self.layers_, variance = [tuple(layer) for layer in layers], 0.0
        if (limit := self._variance_limit(moments.count)) is not None:
            variance = read_in_blocks(X, None, None, measure_hidden).variances().sum()
        self._set_scale(variance, limit)

    def _variance_limit(self, n_rows: int) -> float | None:
        """The most total variance that the hidden columns may keep; None if no limit can bind."""
        n_hidden = self.n_layers * len(self.hidden_features_)
        limit = max(1.0, n_rows / n_hidden)
        # After tanh, no column has a variance above 1.
        return limit if is_option(self.scale, "auto") and limit < n_hidden else None

    def _set_scale(self, variance: float, limit: float | None) -> None:
        self.scale_ = 1.0 if is_option(self.scale, "auto") else float(self.scale)
        if limit is not None and variance > limit:
            self.scale_ = math.sqrt(limit / variance)

    def _fit_at_once(self, X: Matrix) -> Layer:
        """The exact map from all features to the most frequent ones."""
        whole, kept = fit_layer(X, self.noise, self.ridge).weights(), self.hidden_features_
        weights = allocate((len(whole), len(kept)), X.dtype, "The first layer", REMEDY)
        touch_pages(weights)
        for rows in row_batches(*whole.shape):  # so that Ctrl-C is seen
            whole[rows].take(kept, axis=1, out=weights[rows], mode="clip")
        return Layer(weights, False, np.empty((2, 0)), self.noise)

    def _fit_in_blocks(self, X: Matrix) -> Layer:
        """The mean of one map from each block of features to the most frequent ones."""
        targets = X[:, self.hidden_features_]
        order, n_blocks = _by_frequency(X), math.ceil(X.shape[1] / targets.shape[1])
        blocks = [np.sort(order[start::n_blocks]) for start in range(n_blocks)]
        weights = allocate((X.shape[1] + 1, targets.shape[1]), X.dtype, "The first layer", REMEDY)
        touch_pages(weights)
        weights[-1] = 0
        for columns in progress(blocks, "mSDA blocks"):
            part = np.empty((len(columns), targets.shape[1]), X.dtype)
            weights[-1] += fit_block(X[:, columns], targets, self.noise, self.ridge, part)
            for rows in row_batches(*part.shape):  # so that Ctrl-C is seen
                weights[columns[rows]] = part[rows]
        weights /= len(blocks)
        return Layer(weights, False, np.empty((2, 0)), self.noise)


def _auto_width(X: Matrix, n_layers: int) -> int:
    """The width of a hidden layer. Exact layers must not cost far more than wider input's do."""
    n_rows, width = X.shape
    if width > _EXACT_FEATURES:
        return _AUTO_BLOCK
    if width <= _AUTO_BLOCK or is_dask(X):
        return int(width)
    wide, narrow = (min(layer_costs(n_rows, size)) for size in (width, _AUTO_BLOCK))
    # To be cut down, a first layer that is held as a factor must be multiplied out.
    expansion = min(n_rows, width) * width**2
    return _AUTO_BLOCK if (n_layers - 1) * (wide - narrow) > expansion else int(width)


def _by_frequency(X: Matrix) -> Integers:
    """The columns, from the one that is non-zero in the most rows."""
    return np.argsort(-(X != 0).sum(axis=0), kind="stable")
