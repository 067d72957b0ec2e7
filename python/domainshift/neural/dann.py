"""Domain-adversarial neural networks."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit

from domainshift._compute.algebra import affine
from domainshift._compute.memory import require_memory
from domainshift._features.column_units import choose_scales, scale_columns
from domainshift._inputs.domains import check_domains
from domainshift._inputs.labels import check_classes
from domainshift._inputs.matrices import check_new_matrix, to_dense
from domainshift._inputs.parameters import (
    check_choice,
    check_count,
    check_number,
    check_numbers,
    check_seed,
    is_option,
)
from domainshift._inputs.rows import row_slices
from domainshift._inputs.types import Column, Data, Floats, Matrix, Name, Seed
from domainshift._models.weighted_fit import check_weighted_rows
from domainshift.base import TargetClassifier, all_or_nothing
from domainshift.neural._adversarial import Extractor, Networks, Task, Trainer
from domainshift.neural._backend import Device, check_device, to_array
from domainshift.neural._coordinates import choose_coordinates
from domainshift.neural._networks import HiddenLayers, ModuleCopies, copy_module
from domainshift.neural._parameters import check_rate, check_sizes, check_steps

_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0)
# Each activation for training, and for prediction.
_ACTIVATIONS: dict[str, tuple[Any, Any]] = {
    "sigmoid": (torch.sigmoid, expit),
    "tanh": (torch.tanh, np.tanh),
    "relu": (torch.relu, partial(np.maximum, 0)),
}
_FEWEST_STEPS = 400
_PASSES = 10


class DANNClassifier(TargetClassifier):
    """A network whose features predict the class but hide the domain.

    One head learns the classes. Another learns to tell the target from the pooled sources, and the
    features are trained to defeat it [1]_. This needs no target labels, and assumes the same mix of
    classes on both sides.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(50,)
        The units in each layer of the feature extractor.
    strength : float, sequence of float or "auto", default="auto"
        The weight λ of the adversary. Among several, reverse validation chooses without target
        labels. `"auto"` is 0.01, 0.03, 0.1, 0.3 and 1. With 0, the network does not adapt.
    activation : {"sigmoid", "tanh", "relu"}, default="sigmoid"
        The activation of the hidden layers.
    domain_layer_sizes : int or sequence of int, default=()
        The hidden layers of the domain head. Without any, it is a logistic regression.
    module : torch.nn.Module, default=None
        A feature extractor to use instead of the hidden layers. It maps a dense batch of the rows,
        unscaled, to shape (n, k). Training starts from its weights and works on a copy.
    rescale : bool or "auto", default="auto"
        Whether to put the columns on one scale. `"auto"` does so if their units plainly differ.
        Their offsets and their common scale never matter. Not used with a module.
    n_steps : int or "auto", default="auto"
        The training steps. `"auto"` is ten passes over the labelled rows, and at least 400 steps.
    batch_size : int, default=64
        The rows from each side in a step.
    learning_rate : float or "auto", default="auto"
        Adam's first rate, which falls linearly to zero. `"auto"` is 0.01, or 0.001 with a module.
    weight_decay : float, default=1.0
        Each step shrinks the first hidden layer by the rate times this. Not used with a module.
    device : str or torch.device, default="cpu"
        Where to train. Prediction runs there too with a module, and otherwise on the CPU.
    target_domain : name, default="target"
        The name of the target among `domains`.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the starting weights and the batches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    strength_ : float
        The strength of the fitted network.
    strengths_ : ndarray of shape (n_strengths,)
        The candidates.
    reverse_losses_ : ndarray of shape (n_strengths,) or None
        For each candidate, the Brier score of the reverse model on held-out source rows, plus the
        squared gap between the mixes of classes predicted for the source and the target. It is None
        if there was only one.
    n_steps_ : int
        The steps that each network was trained for.
    activation_ : str
        The activation that it was trained with.
    coefs_ : list of ndarray
        The weights of the hidden layers and then of the class head; with a module, of the head
        alone.
    intercepts_ : list of ndarray
        The biases of the same layers.
    module_state_ : dict of ndarray or None
        The parameters and buffers of the trained module.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose column labels are all text.

    See Also
    --------
    SDA : Learns features without any labels.

    Notes
    -----
    The candidate strengths train side by side as one wide network. The gap in class mix is part of
    their loss because a network that gives nearly all target rows one class can be reversed
    perfectly. A fit leaves torch's random state and thread count as they were, and ignores a
    surrounding `no_grad`, `inference_mode` or `autocast`. Only one batch at a time goes to the
    device.

    These differ from [1]_:

    - Adam runs for a fixed number of steps, in place of SGD that is stopped early.
    - λ always rises, as λ (2 / (1 + exp(-10 p)) - 1) at progress p, also in a shallow network.
    - The domain head has an L2 penalty on its last layer and five times the rate, which keeps the
      game from circling.
    - Reverse validation has five strengths, not nine, and the Brier score, not the error rate. The
      reverse network starts afresh.

    References
    ----------
    .. [1] Ganin, Y. et al. (2016). "Domain-adversarial training of neural networks." Journal of
           Machine Learning Research 17(59).

    Examples
    --------
    >>> import domainshift as ds
    >>> import numpy as np
    >>> rng, y = np.random.default_rng(0), np.arange(400) % 2
    >>> X, X_target = rng.normal(size=(2, 400, 2)) + 1.5 * (2 * y[:, None] - 1)
    >>> X_target[:, 1] += 5  # the second feature has moved
    >>> model = ds.neural.DANNClassifier(strength=1).fit(X, y, X_target=X_target)
    >>> model.score(X_target, y) > 0.8
    True
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (50,),
        *,
        strength: float | Sequence[float] | str = "auto",
        activation: str = "sigmoid",
        domain_layer_sizes: int | Sequence[int] = (),
        module: torch.nn.Module | None = None,
        rescale: bool | str = "auto",
        n_steps: int | str = "auto",
        batch_size: int = 64,
        learning_rate: float | str = "auto",
        weight_decay: float = 1.0,
        device: Device = "cpu",
        target_domain: Name = "target",
        random_state: Seed = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.strength = strength
        self.activation = activation
        self.domain_layer_sizes = domain_layer_sizes
        self.module = module
        self.rescale = rescale
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.device = device
        self.target_domain = target_domain
        self.random_state = random_state

    # Not `serial_fit`: torch may share the BLAS that it would hold to one thread.
    @all_or_nothing
    def fit(
        self,
        X: Data,
        y: Column = None,
        *,
        domains: Column = None,
        X_target: Data = None,
        y_target: Column = None,
        sample_weight: Column = None,
    ) -> Self:
        """Choose the strength, and train on all rows.

        Labelled target rows join the class loss.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            The labels, with None or NaN for a row that has none.
        domains : array-like of shape (n_samples,) or name, default=None
            The domain of each row, or one name for all. By default `"source"`.
        X_target : array-like, sparse matrix or frame of shape (n_target, n_features), default=None
            Rows of the target. They may instead be in `X`, with `target_domain` as their domain.
        y_target : array-like of shape (n_target,), default=None
            Their labels, with None or NaN for a row that has none.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each row of `X`, in both the class loss and the domain loss; 0 leaves the
            row out. Rows of `X_target` weigh 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows, in_target, weights = check_weighted_rows(
            self, X, y, domains, X_target, y_target, sample_weight=sample_weight
        )
        classes = check_classes(rows.y, len(in_target))
        self.classes_ = classes.names
        automatic = is_option(self.strength, "auto")
        strengths = check_numbers(
            "strength", _STRENGTHS if automatic else self.strength, at_least=0
        )
        labelled = np.flatnonzero(classes.labelled)
        source, target = np.flatnonzero(~in_target), np.flatnonzero(in_target)
        labelled_source = labelled[~in_target[labelled]]
        if len(strengths) > 1 and len(labelled_source) < 2:
            raise ValueError(
                "Choosing the strength needs two labelled source rows or more; got "
                f"{len(labelled_source)} sample(s). Label more, or set strength to one number."
            )
        seed = int(check_seed(self.random_state).integers(2**63))
        scales = choose_scales(rows.X, self.rescale) if self.module is None else None
        X = scale_columns(rows.X, scales)
        trainer = self._trainer(X, weights, len(labelled), len(strengths))

        losses, best = None, 0
        if len(strengths) > 1:
            codes = classes.codes[labelled_source]
            losses = trainer.reverse_losses(labelled_source, codes, target, strengths, seed)
            best = int(losses.argmin())
        task = Task(labelled, classes.codes[None, labelled], source, target)
        self._keep(trainer.fit(task, strengths[[best]], seed))
        if scales is not None:
            self.coefs_[0] *= scales[:, None]
        self.strength_, self.strengths_ = float(strengths[best]), strengths
        self.reverse_losses_, self.n_steps_ = losses, trainer.n_steps
        return self

    def hidden_features(self, X: Data) -> Floats:
        """Return what the class head sees of each row, for a plot or a distance between domains.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
            The output of the feature extractor.
        """
        X = check_new_matrix(self, X)
        if self.module_state_ is not None:
            return self._module_features(X, self.module_state_)
        activate = _ACTIVATIONS[self.activation_][1]
        for weights, bias in zip(self.coefs_[:-1], self.intercepts_[:-1], strict=True):
            X = activate(affine(X, weights, offset=bias))
        return X

    def _logits(self, X: Data, domains: Column) -> Floats:
        features = self.hidden_features(X)
        check_domains(domains, len(features))
        return affine(features, self.coefs_[-1], offset=self.intercepts_[-1])

    def _trainer(self, X: Matrix, weights: Floats, n_labelled: int, n_strengths: int) -> Trainer:
        sizes = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        domain_sizes = check_sizes("domain_layer_sizes", self.domain_layer_sizes, may_be_empty=True)
        self.activation_ = check_choice("activation", self.activation, _ACTIVATIONS)
        activation = _ACTIVATIONS[self.activation_][0]
        batch_size = check_count("batch_size", self.batch_size)
        n_steps = check_steps(self.n_steps, max(_FEWEST_STEPS, _PASSES * n_labelled // batch_size))
        rate = check_rate(self.learning_rate, 0.01 if self.module is None else 0.001)
        decay = check_number("weight_decay", self.weight_decay, at_least=0, at_most=1 / rate)
        backend = check_device(self.device, X.dtype)

        if isinstance(module := self.module, torch.nn.Module):

            def make_features(n_networks: int, rows: Any, rng: Any) -> Extractor:
                return ModuleCopies(module, X, n_networks, backend)

        elif module is None:
            n_fits = 1 if n_strengths == 1 else 2 * n_strengths + 1
            n_visits = n_fits * n_steps * min(2 * batch_size, X.shape[0]) * sizes[0]
            coordinates = choose_coordinates(X, n_visits, backend)
            require_memory(
                X.dtype.itemsize * sizes[0] * (4 * n_strengths * coordinates.width + X.shape[1]),
                "Training the first layer",
                "Use float32, or fewer features, units or strengths.",
            )
            make_features = partial(HiddenLayers, coordinates, sizes, activation)
        else:
            raise ValueError(f"module must be a torch.nn.Module or None; got {module!r:.80}.")
        return Trainer(
            make_features,
            weights,
            len(self.classes_),
            domain_sizes,
            activation,
            n_steps,
            batch_size,
            rate,
            decay,
            backend,
        )

    def _keep(self, networks: Networks) -> None:
        layers = networks.class_head.arrays()
        self.module_state_ = None
        if isinstance(networks.features, ModuleCopies):
            self.module_state_ = networks.features.state()
        else:
            layers = networks.features.arrays() + layers
        self.coefs_ = [weights for weights, _ in layers]
        self.intercepts_ = [bias for _, bias in layers]

    def _module_features(self, X: Matrix, state: dict[str, Any]) -> Floats:
        if self.module is None:
            raise ValueError("module is None, but the model was fitted with one. Fit it again.")
        backend = check_device(self.device, X.dtype)
        module = copy_module(self.module, backend)
        module.load_state_dict(
            {name: torch.tensor(values, device=backend.device) for name, values in state.items()}
        )
        with backend.predicting():
            parts = [
                to_array(module(backend.floats(to_dense(X[rows])).clone()))
                for rows in row_slices(X.shape[0], 2 * self.batch_size)
            ]
        return np.concatenate(parts)
