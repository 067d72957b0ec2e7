"""Mini-batches of dense or sparse rows, and what a training loop needs beside them."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift.neural._backend import Backend


def draw_batches(rows: Integers, size: int, rng: np.random.Generator) -> Iterator[Integers]:
    """Endless batches of nearly equal size, at most `size`. Each pass has every row once."""
    while True:
        yield from np.array_split(rng.permutation(rows), math.ceil(len(rows) / size))


def product(batch: Matrix, weights: Tensor, backend: Backend) -> Tensor:
    """`batch @ weights`, with a gradient for the weights. A sparse batch stays sparse."""
    if isinstance(batch, np.ndarray):
        return backend.floats(batch) @ weights
    return embedding_bag(
        backend.integers(batch.indices),
        weights,
        backend.integers(batch.indptr[:-1]),
        mode="sum",
        per_sample_weights=backend.floats(batch.data),
    )


def glorot_weights(n_inputs: int, n_outputs: int, rng: np.random.Generator) -> Floats:
    limit = math.sqrt(6 / (n_inputs + n_outputs))
    return rng.uniform(-limit, limit, (n_inputs, n_outputs))


def require_finite(parameters: Iterable[Tensor], learning_rate: float) -> None:
    if not all(torch.isfinite(parameter).all() for parameter in parameters):
        raise ValueError(
            f"Training diverged with learning_rate={learning_rate:g}: the weights are no longer "
            "finite. Lower it, or scale the features."
        )
