"""From class probabilities to labels that are worth training on."""

import numpy as np

from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Integers
from domainshift.self_training._centred import TINY

_BALANCING_STEPS = 10


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low` and 1 from `high`: a threshold that rounding cannot flip."""
    return float(np.clip((value - low) / (high - low), 0, 1))


def one_hot(labels: Integers, n_classes: int) -> Floats:
    """A row of zeros where there is no label."""
    return (labels[:, None] == np.arange(n_classes)).astype(np.float64)


def reweight(probabilities: Floats, weights: Floats) -> Floats:
    weighted = probabilities * weights + TINY
    return weighted / weighted.sum(axis=1, keepdims=True)


def balance(probabilities: Floats, mix: Floats) -> Floats:
    """Class weights that pull the predicted mix part of the way to `mix` (unbalanced Sinkhorn)."""
    weights = np.ones(len(mix))
    for _ in range(_BALANCING_STEPS):
        weights = np.sqrt(weights * mix / reweight(probabilities, weights).mean(axis=0))
    return weights


def surest(probabilities: Floats, share: float, known: Integers) -> Integers:
    """The known labels, and the surest `share` of the rows predicted as each class."""
    labels, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    if share < 1:
        counts = np.bincount(labels)
        ranked = confidence[np.lexsort((confidence, labels))]
        first_kept = np.cumsum(counts) - np.maximum(np.ceil(share * counts), 1).astype(np.int64)
        # The margin keeps repeated rows together, whatever their rounding.
        labels = np.where(confidence >= ranked[first_kept[labels]] - 1e-9, labels, UNLABELLED)
    return np.where(known == UNLABELLED, labels, known)
