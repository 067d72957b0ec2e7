"""Several networks of one shape, which start alike and share each matrix product.

Activations have the shape (networks, rows, units).
"""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Array, Floats, Integers, Matrix
from domainshift.neural._backend import Backend, to_array
from domainshift.neural._batches import glorot_weights
from domainshift.neural._coordinates import Coordinates

Activation = Callable[[Tensor], Tensor]
_STARTING_ROWS = 256
_STARTING_SPREAD = 0.5


class Layers:
    """Affine layers with an activation between each two."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation,
        n_networks: int,
        backend: Backend,
        rng: np.random.Generator,
    ) -> None:
        self._activation = activation
        self.weights = [
            backend.parameter(np.tile(glorot_weights(*shape, rng), (n_networks, 1, 1)))
            for shape in pairwise(sizes)
        ]
        self.biases = [backend.parameter(np.zeros((n_networks, 1, size))) for size in sizes[1:]]

    def __call__(self, values: Tensor) -> Tensor:
        for depth, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, self._activation(values) if depth else values, weights)
        return values

    def parameters(self) -> list[Tensor]:
        return [*self.weights, *self.biases]

    def arrays(self) -> list[tuple[Floats, Floats]]:
        """The weights and bias of each layer of the first network."""
        pairs = zip(self.weights, self.biases, strict=True)
        return [(to_array(weights[0]), to_array(bias[0, 0])) for weights, bias in pairs]


class HiddenLayers:
    """Our own feature extractor. Its first layers lie side by side in `input_weights`."""

    def __init__(
        self,
        coordinates: Coordinates,
        sizes: Sequence[int],
        activation: Activation,
        n_networks: int,
        rows: Integers,
        rng: np.random.Generator,
    ) -> None:
        backend = coordinates.backend
        self._coordinates, self._activation, self.width = coordinates, activation, sizes[-1]
        start = _mix_rows(coordinates, rng.permutation(rows)[:_STARTING_ROWS], sizes[0], rng)
        self.input_weights = start.repeat(1, n_networks).requires_grad_()
        bias = rng.normal(0, _STARTING_SPREAD, sizes[0])
        self._bias = backend.parameter(np.tile(bias, (n_networks, 1, 1)))
        self._later = Layers(sizes, activation, n_networks, backend, rng)

    def __call__(self, rows: Integers) -> Tensor:
        first = self._coordinates.times(rows, self.input_weights)
        first = first.view(len(rows), len(self._bias), -1).transpose(0, 1)
        values = self._activation(first + self._bias)
        return self._activation(self._later(values)) if self._later.weights else values

    def parameters(self) -> list[Tensor]:
        """All but `input_weights`, which has its own optimiser."""
        return [self._bias, *self._later.parameters()]

    def arrays(self) -> list[tuple[Floats, Floats]]:
        """The weights and bias of each layer of the first network, for the user's rows."""
        bias = to_array(self._bias[0, 0])
        first = self._coordinates.for_raw_rows(to_array(self.input_weights[:, : len(bias)]), bias)
        return [first, *self._later.arrays()]


def _mix_rows(
    coordinates: Coordinates, rows: Integers, n_units: int, rng: np.random.Generator
) -> Tensor:
    """Starting weights: random combinations of the rows, scaled to saturate no unit."""
    backend = coordinates.backend
    zeros = backend.parameter(np.zeros((coordinates.width, n_units)))
    shares = backend.floats(rng.normal(size=(len(rows), n_units)))
    (weights,) = torch.autograd.grad(coordinates.times(rows, zeros), zeros, shares)
    spread = coordinates.times(rows, weights).square().mean(0).sqrt()
    return weights * (_STARTING_SPREAD / spread.clamp(min=1e-6))


class ModuleCopies:
    """A copy of the user's feature extractor for each network. Only a batch is made dense."""

    input_weights = None

    def __init__(
        self, module: torch.nn.Module, X: Matrix, n_networks: int, backend: Backend
    ) -> None:
        self._X, self._backend = X, backend
        first = copy_module(module, backend)
        with torch.no_grad():
            self.width: int = self._check_output(first, X[:2])
        self.copies = torch.nn.ModuleList(copy.deepcopy(first) for _ in range(n_networks)).train()

    def __call__(self, rows: Integers) -> Tensor:
        batch = self._backend.floats(to_dense(self._X[rows]))
        # Cloned, since a module may work in place.
        return torch.stack([module(batch.clone()) for module in self.copies])

    def parameters(self) -> list[Tensor]:
        return [parameter for parameter in self.copies.parameters() if parameter.requires_grad]

    def state(self) -> dict[str, Array]:
        """The parameters and buffers of the first copy."""
        return {name: to_array(values) for name, values in self.copies[0].state_dict().items()}

    def _check_output(self, module: torch.nn.Module, sample: Matrix) -> int:
        wanted = f"module must map a tensor of shape (n, {sample.shape[1]}) to one of shape (n, k)"
        try:
            output = module(self._backend.floats(to_dense(sample)).clone())
        except RuntimeError as error:
            raise ValueError(f"{wanted}, but it failed: {error}") from error
        if not (isinstance(output, Tensor) and output.ndim == 2 and len(output) == sample.shape[0]):
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ValueError(f"{wanted}; for n = 2 it gave {found}. End it with torch.nn.Flatten.")
        return output.shape[1]


def copy_module(module: torch.nn.Module, backend: Backend) -> torch.nn.Module:
    """A copy on the backend, in evaluation mode."""
    return copy.deepcopy(module).to(backend.device, backend.dtype).eval()
