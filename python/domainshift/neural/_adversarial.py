"""Domain-adversarial training of one network for each strength, and the choice among them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from domainshift._compute.progress import progress
from domainshift._inputs.rows import row_slices
from domainshift._inputs.types import Floats, Integers
from domainshift._models.folds import hold_out
from domainshift.neural._backend import Backend, to_array
from domainshift.neural._batches import draw_batches, require_finite
from domainshift.neural._networks import Activation, HiddenLayers, Layers, ModuleCopies
from domainshift.neural._optimiser import UnitAdam, falling_adam

Extractor = HiddenLayers | ModuleCopies
_HELD_OUT = 0.1
# A whole column of the first layer moves by this many times the rate of a single weight.
_INPUT_RATE = 5.0
# A slow or unpenalised adversary lags behind the features, and the two chase each other in circles.
_ADVERSARY_RATE = 5.0
_ADVERSARY_PENALTY = 0.3


class Task(NamedTuple):
    """Row numbers by their role, and each network's class for each labelled row."""

    labelled: Integers
    classes: Integers
    source: Integers
    target: Integers


class Networks(NamedTuple):
    features: Extractor
    class_head: Layers
    domain_head: Layers


@dataclass
class Trainer:
    """The settings that all fits share. `make_features` takes a count of networks, and rows."""

    make_features: Callable[[int, Integers, np.random.Generator], Extractor]
    row_weights: Floats
    n_classes: int
    domain_layer_sizes: Sequence[int]
    activation: Activation
    n_steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    backend: Backend

    def fit(self, task: Task, strengths: Floats, seed: int) -> Networks:
        """Train a network for each strength, all from one start and on the same batches."""
        rng = np.random.default_rng(seed)
        with self.backend.training(rng):
            networks = self._start(task, len(strengths), rng)
            self._train(networks, task, self.backend.floats(strengths), rng)
        return networks

    def probabilities(self, networks: Networks, rows: Integers) -> Floats:
        """Return the class probabilities, of shape (networks, rows, classes)."""
        if isinstance(networks.features, ModuleCopies):
            networks.features.copies.eval()
        with self.backend.predicting():
            parts = [
                networks.class_head(networks.features(rows[part])).softmax(-1)
                for part in row_slices(len(rows), 2 * self.batch_size)
            ]
        return to_array(torch.cat(parts, 1))

    def reverse_losses(
        self, source: Integers, classes: Integers, target: Integers, strengths: Floats, seed: int
    ) -> Floats:
        """For each strength, the reverse model's Brier score plus the forward one's squared bias.

        A network that puts nearly all target rows in one class can be reversed perfectly. With the
        same mix of classes on both sides, the mix that it predicts shows its error instead.
        """
        held_out = hold_out(classes, _HELD_OUT, np.random.default_rng(seed))
        kept = source[~held_out]
        forward = self.fit(Task(kept, classes[None, ~held_out], kept, target), strengths, seed)
        predicted = self.probabilities(forward, target)
        guessed = predicted.argmax(-1)
        bias = self._mean(predicted, target) - self._mean(self.probabilities(forward, kept), kept)
        del forward
        reverse = self.fit(Task(target, guessed, target, kept), strengths, seed)
        errors = self.probabilities(reverse, source[held_out]).astype(np.float64)
        errors[:, np.arange(held_out.sum()), classes[held_out]] -= 1
        return self._mean(np.square(errors).sum(-1), source[held_out]) + np.square(bias).sum(-1)

    def _mean(self, values: Floats, rows: Integers) -> Floats:
        """Return each network's weighted mean over the rows."""
        return np.average(values, axis=1, weights=self.row_weights[rows])

    def _start(self, task: Task, n_networks: int, rng: np.random.Generator) -> Networks:
        features = self.make_features(n_networks, np.concatenate([task.source, task.target]), rng)
        class_head, domain_head = (
            Layers([features.width, *sizes], self.activation, n_networks, self.backend, rng)
            for sizes in ([self.n_classes], [*self.domain_layer_sizes, 1])
        )
        return Networks(features, class_head, domain_head)

    def _train(
        self, networks: Networks, task: Task, strengths: Tensor, rng: np.random.Generator
    ) -> None:
        parameters = [*networks.features.parameters(), *networks.class_head.parameters()]
        descend = falling_adam(
            (parameters, self.learning_rate),
            (networks.domain_head.parameters(), _ADVERSARY_RATE * self.learning_rate),
        )
        input_weights = networks.features.input_weights
        unit_adam = None if input_weights is None else UnitAdam(input_weights)
        positions = draw_batches(np.arange(len(task.labelled)), self.batch_size, rng)
        sources = draw_batches(task.source, self.batch_size, rng)
        targets = draw_batches(task.target, self.batch_size, rng)
        labelled_is_source = np.array_equal(task.labelled, task.source)
        # Each of the three losses has weights with a mean of 1, so that a batch's mean is unbiased.
        weights, is_weighted = self.row_weights, np.ptp(self.row_weights) > 0
        means = [weights[rows].mean() for rows in (task.labelled, task.source, task.target)]

        for step in progress(range(self.n_steps), "DANN"):
            done = step / self.n_steps
            chosen = next(positions)
            labelled = task.labelled[chosen]
            source = labelled if labelled_is_source else next(sources)
            batch = Task(labelled, task.classes[:, chosen], source, next(targets))
            parts = zip((labelled, source, batch.target), means, strict=True)
            factors = [weights[rows, None] / mean for rows, mean in parts] if is_weighted else []
            # The adversary's strength grows from zero, since at first its gradient is noise.
            current = strengths * math.tanh(5 * done)
            descend(adversarial_loss(networks, batch, current, self.backend, factors), done)
            if unit_adam is not None:
                rate = self.learning_rate * (1 - done)
                unit_adam.step(_INPUT_RATE * rate, self.weight_decay * rate)
        require_finite(parameters, self.learning_rate)


def adversarial_loss(
    networks: Networks,
    batch: Task,
    strengths: Tensor,
    backend: Backend,
    weights: Sequence[Floats] = (),
) -> Tensor:
    """Class loss plus domain loss, summed over the networks.

    The gradient of the domain loss reaches the features multiplied by minus the strength.
    `weights` are columns that multiply the losses of the labelled, the source and the target rows.
    """
    parts = [batch.source, batch.target]
    if batch.labelled is not batch.source:
        parts.insert(0, batch.labelled)
    features = networks.features(np.concatenate(parts))
    log_probabilities = networks.class_head(features[:, : len(batch.labelled)]).log_softmax(-1)
    classes = backend.integers(batch.classes).expand(len(strengths), -1)
    class_loss = -log_probabilities.gather(2, classes[:, :, None])

    sizes = [len(batch.source), len(batch.target)]
    features = features[:, -sum(sizes) :]
    fixed = features.detach()
    reversed_ = fixed - strengths[:, None, None] * (features - fixed)
    source_odds, target_odds = torch.split(networks.domain_head(reversed_), sizes, 1)
    losses = [class_loss, softplus(-source_odds), softplus(target_odds)]
    if weights:
        losses = [loss * backend.floats(w) for loss, w in zip(losses, weights, strict=True)]
    class_loss, source_loss, target_loss = (loss.mean(1) for loss in losses)
    penalty = _ADVERSARY_PENALTY / 2 * networks.domain_head.weights[-1].square().sum()
    return (class_loss + source_loss + target_loss).sum() + penalty
