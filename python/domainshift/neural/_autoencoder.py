"""One layer of rectifiers that rebuilds its input from a noisy copy, with tied weights."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss, softplus

from domainshift._compute.memory import require_memory
from domainshift._compute.progress import progress
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.neural._backend import Backend, to_array
from domainshift.neural._batches import draw_batches, glorot_weights, product, require_finite
from domainshift.neural._optimiser import falling_adam
from domainshift.primitives.moments import group_means


class Schedule(NamedTuple):
    n_steps: int
    batch_size: int
    learning_rate: float
    sparsity: float
    backend: Backend


class Denoiser(ABC):
    """A kind of noise and a loss. Training sees the rows times `scale`."""

    scale = 1.0

    def __init__(self, rows: Matrix, noise: float) -> None:
        self.rows, self.noise = rows, noise

    @abstractmethod
    def loss(self, decoded: Tensor, clean: Tensor) -> Tensor:
        """The sum over a batch, from the decoder's output before its non-linearity."""

    def starting_bias(self) -> Floats:
        """The decoder's bias at the start."""
        return np.zeros(self.rows.shape[1])

    def clean_and_noisy(self, rows: Integers, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        """A batch, and a copy with values zeroed and the rest raised to keep the expectation."""
        clean = self.rows[rows] * self.scale
        noisy = clean.copy()
        values = noisy if isinstance(noisy, np.ndarray) else noisy.data
        # Drawn for the non-zeros only, so that dense and sparse rows get the same noise.
        present = values != 0
        values[present] *= (rng.random(present.sum()) >= self.noise) / (1 - self.noise)
        if not isinstance(noisy, np.ndarray):
            noisy.eliminate_zeros()
        return clean, noisy

    def train(
        self, n_units: int, schedule: Schedule, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """The encoder's weights and bias, and the loss a row at each step."""
        (n_rows, width), backend = self.rows.shape, schedule.backend
        require_memory(
            6 * self.rows.dtype.itemsize * width * (n_units + min(schedule.batch_size, n_rows)),
            f"Training a layer of {width:,} x {n_units:,} weights",
            "Use float32, or fewer features or units.",
        )
        with backend.training(rng):
            weights = backend.parameter(glorot_weights(width, n_units, rng))
            bias = backend.parameter(np.zeros(n_units))
            decoder_bias = backend.parameter(self.starting_bias())
            parameters = [weights, bias, decoder_bias]
            descend = falling_adam((parameters, schedule.learning_rate))
            batches = draw_batches(np.arange(n_rows), schedule.batch_size, rng)
            losses = weights.new_empty(schedule.n_steps)
            for step in progress(range(schedule.n_steps), "SDA"):
                clean, noisy = self.clean_and_noisy(next(batches), rng)
                codes = (product(noisy, weights, backend) + bias).relu()
                decoded = torch.addmm(decoder_bias, codes, weights.T)
                error = self.loss(decoded, backend.floats(to_dense(clean)))
                loss = (error + schedule.sparsity * codes.sum()) / len(codes)
                descend(loss, step / schedule.n_steps)
                losses[step] = loss.detach()
        require_finite(parameters, schedule.learning_rate)
        return to_array(weights) * self.scale, to_array(bias), to_array(losses)


class BinaryDenoiser(Denoiser):
    """Values in [0, 1]: a sigmoid decoder and the cross-entropy."""

    def loss(self, decoded: Tensor, clean: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(decoded, clean, reduction="sum")

    def starting_bias(self) -> Floats:
        n_rows = self.rows.shape[0]
        return logit(np.clip(group_means(self.rows)[0], 0.5 / n_rows, 1 - 0.5 / n_rows))


class RealDenoiser(Denoiser):
    """Any values: a linear decoder and the squared error."""

    def __init__(self, rows: Matrix, noise: float) -> None:
        super().__init__(rows, noise)
        self.scale = _unit_scale(rows)

    def loss(self, decoded: Tensor, clean: Tensor) -> Tensor:
        return mse_loss(decoded, clean, reduction="sum")

    def starting_bias(self) -> Floats:
        return group_means(self.rows)[0] * self.scale


class CodeDenoiser(Denoiser):
    """The previous layer before its rectifier: Gaussian noise there, and a softplus decoder."""

    def __init__(self, rows: Floats, noise: float) -> None:
        self.scale = _unit_scale(rows)
        super().__init__(rows, noise * math.sqrt(rows.var(axis=0).mean()) * self.scale)

    def clean_and_noisy(self, rows: Integers, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        batch = self.rows[rows] * self.scale
        noisy = batch + self.noise * rng.standard_normal(batch.shape, np.float32)
        return np.maximum(batch, 0), np.maximum(noisy, 0)

    def loss(self, decoded: Tensor, clean: Tensor) -> Tensor:
        return mse_loss(softplus(decoded), clean, reduction="sum")


def _unit_scale(rows: Matrix) -> float:
    """The factor that gives the values other than zero a root mean square of 1."""
    values = rows if isinstance(rows, np.ndarray) else rows.data[None]
    total = np.einsum("ij,ij->", values, values, dtype=float)
    return math.sqrt(np.count_nonzero(values) / total) if total else 1.0
