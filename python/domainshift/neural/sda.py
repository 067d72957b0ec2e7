"""Stacked denoising autoencoders."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from domainshift._compute.algebra import affine
from domainshift._inputs.domains import check_domains
from domainshift._inputs.matrices import check_fit_matrix, check_new_matrix
from domainshift._inputs.parameters import check_choice, check_count, check_number, check_seed
from domainshift._inputs.types import Column, Data, Floats, Matrix, Seed
from domainshift.base import DomainTransformer, all_or_nothing
from domainshift.neural._autoencoder import (
    BinaryDenoiser,
    CodeDenoiser,
    Denoiser,
    RealDenoiser,
    Schedule,
)
from domainshift.neural._backend import Device, check_device
from domainshift.neural._input_units import choose_input_units
from domainshift.neural._parameters import check_rate, check_sizes, check_steps

_FEWEST_STEPS = 300
_PASSES = 15


class SDA(ClassNamePrefixFeaturesOutMixin, DomainTransformer):
    """Features that domains share, from stacked autoencoders that undo noise.

    Fit it on the rows of all domains; it uses no labels [1]_. Layers of rectifiers are trained one
    at a time, and the output is the last one's. For text, give it the presence of words, not
    counts.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(1000,)
        The units in each layer.
    noise : float, default=0.8
        The probability, below 1, that a feature is zeroed while the first layer trains.
    hidden_noise : float, default=0.5
        The Gaussian noise that later layers undo. It is added before the previous rectifier, in
        units of the standard deviation there.
    sparsity : float, default=1e-3
        The weight of the L1 penalty on the activations.
    loss : {"auto", "cross_entropy", "squared"}, default="auto"
        How the first layer's reconstruction is scored. `"auto"` is the cross-entropy if all values
        lie in [0, 1].
    rescale : bool or "auto", default="auto"
        Whether to put the columns on one scale. `"auto"` does so if their units plainly differ.
        Unless it is False, the squared loss also centres the columns that are never zero.
    n_steps : int or "auto", default="auto"
        The training steps of each layer. `"auto"` is 15 passes over the rows, and at least 300
        steps.
    batch_size : int, default=128
        The rows in a step.
    learning_rate : float or "auto", default="auto"
        Adam's first rate, which falls linearly to zero. `"auto"` is 0.003.
    device : str or torch.device, default="cpu"
        Where to train. `transform` runs on the CPU.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the starting weights, the batches and the noise.

    Attributes
    ----------
    coefs_ : list of ndarray
        The weights of each layer's encoder.
    intercepts_ : list of ndarray
        Their biases.
    loss_ : str
        The first layer's loss.
    loss_curves_ : list of ndarray of shape (n_steps,)
        For each layer, the loss of each step's batch.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    domainshift.MSDA : A linear relative with a closed form, which is much quicker.

    Notes
    -----
    Unlike in [1]_, it trains with Adam and tied weights, and real values get a squared loss. Values
    that survive the noise are scaled up, so that clean rows need no correction. With the
    cross-entropy, rescaling divides each column by its largest value.

    References
    ----------
    .. [1] Glorot, X., Bordes, A. and Bengio, Y. (2011). "Domain adaptation for large-scale
           sentiment classification: A deep learning approach." ICML.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(random_state=0)
    >>> sda = ds.neural.SDA(16, noise=0.3, n_steps=50).fit(data.X)
    >>> sda.transform(data.X[:5]).shape
    (5, 16)
    """

    takes_unlabelled_rows = True

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (1000,),
        *,
        noise: float = 0.8,
        hidden_noise: float = 0.5,
        sparsity: float = 1e-3,
        loss: str = "auto",
        rescale: bool | str = "auto",
        n_steps: int | str = "auto",
        batch_size: int = 128,
        learning_rate: float | str = "auto",
        device: Device = "cpu",
        random_state: Seed = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.noise = noise
        self.hidden_noise = hidden_noise
        self.sparsity = sparsity
        self.loss = loss
        self.rescale = rescale
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state

    # Not `serial_fit`, for the reason given in `DANNClassifier`.
    @all_or_nothing
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Train each layer on the noise-free output of the one before.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows of all domains.
        y : None, default=None
            Ignored.
        domains : array-like of shape (n_samples,) or name, default=None
            The domains of the rows. One model serves them all, so this changes nothing.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = check_fit_matrix(self, X)
        check_domains(domains, X.shape[0])
        sizes = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        noise = check_number("noise", self.noise, at_least=0, below=1)
        hidden_noise = check_number("hidden_noise", self.hidden_noise, at_least=0)
        schedule, rng = self._schedule(X), check_seed(self.random_state)
        self.loss_ = self._choose_loss(X)
        units = choose_input_units(X, self.rescale, self.loss_)
        X = units.apply(X)

        first = BinaryDenoiser if self.loss_ == "cross_entropy" else RealDenoiser
        denoiser: Denoiser = first(X, noise)
        self.coefs_: list[Floats] = []
        self.intercepts_: list[Floats] = []
        self.loss_curves_: list[Floats] = []
        for depth, size in enumerate(sizes, 1):
            weights, bias, losses = denoiser.train(size, schedule, rng)
            self.coefs_.append(weights)
            self.intercepts_.append(bias)
            self.loss_curves_.append(losses)
            if depth < len(sizes):
                denoiser = CodeDenoiser(affine(X, weights, offset=bias), hidden_noise)
                X = np.maximum(denoiser.rows, 0)
        self.coefs_[0], self.intercepts_[0] = units.for_raw_rows(
            self.coefs_[0], self.intercepts_[0]
        )
        return self

    def transform(self, X: Data, *, domains: Column = None) -> Floats:
        """Return the activations of the last layer, without noise.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        domains : array-like of shape (n_samples,) or name, default=None
            The domains of the rows. One model serves them all, so this changes nothing.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
            The new features.
        """
        X = check_new_matrix(self, X)
        for weights, bias in zip(self.coefs_, self.intercepts_, strict=True):
            X = affine(X, weights, offset=bias)
            np.maximum(X, 0, out=X)
        return X

    def _dense_output_width(self, n_features: int) -> int:
        return max(check_sizes("hidden_layer_sizes", self.hidden_layer_sizes))

    @property
    def _n_features_out(self) -> int:
        return len(self.intercepts_[-1])

    def _schedule(self, X: Matrix) -> Schedule:
        batch_size = check_count("batch_size", self.batch_size)
        return Schedule(
            check_steps(self.n_steps, max(_FEWEST_STEPS, _PASSES * X.shape[0] // batch_size)),
            batch_size,
            check_rate(self.learning_rate, 0.003),
            check_number("sparsity", self.sparsity, at_least=0),
            check_device(self.device, X.dtype),
        )

    def _choose_loss(self, X: Matrix) -> str:
        loss = check_choice("loss", self.loss, ("auto", "cross_entropy", "squared"))
        lowest, highest = X.min(), X.max()
        # A min-max scaler can overshoot by rounding.
        in_range = lowest >= -1e-6 and highest <= 1 + 1e-6
        if loss == "cross_entropy" and not in_range:
            raise ValueError(
                f'loss="cross_entropy" needs X in [0, 1], but it runs from {lowest:g} to '
                f'{highest:g}. Binarise or rescale it, or use loss="squared".'
            )
        return "cross_entropy" if in_range and loss != "squared" else "squared"
