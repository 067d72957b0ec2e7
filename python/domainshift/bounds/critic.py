"""Linear critics that agree with a model on source rows and contradict it on target rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from domainshift._compute.memory import require_memory
from domainshift._compute.native import serial_blas
from domainshift._compute.progress import progress
from domainshift._inputs.types import Floats, Integers, Mask, Matrix
from domainshift._models.folds import stratified_folds
from domainshift.distances.domain_classifier import balanced_weights, standardise_pair

N_FOLDS = 2
# Prior variances of a critic's logits, from cautious to nearly unpenalised.
_VARIANCES = (1.0, 30.0, 1000.0)
_MAX_ITER = 100
# L-BFGS and the objective hold this many arrays of the size of a critic's weights.
_COPIES = 36


class Outputs(NamedTuple):
    """For stacked rows: a model's features, `class_scores` and predicted class codes."""

    features: Matrix
    scores: Floats
    predicted: Integers
    is_target: Mask

    def take(self, rows: Mask) -> "Outputs":
        return Outputs._make(part[rows] for part in self)


def held_out_disagreement(outputs: Outputs, rng: np.random.Generator) -> tuple[float, float]:
    """How often the strongest critic contradicts the model on the source, and on the target.

    Each half of the rows is scored by critics fitted on the other, and the halves are averaged.
    """
    n_weights = outputs.features.shape[1] * outputs.scores.shape[1]
    require_memory(8 * _COPIES * n_weights, "Fitting the critics", "Use fewer features.")
    scores = outputs.scores - outputs.scores.mean(axis=1, keepdims=True)
    outputs = outputs._replace(scores=scores)
    strata = outputs.predicted + scores.shape[1] * outputs.is_target
    folds = stratified_folds(outputs.features, strata, N_FOLDS, rng)
    with serial_blas:
        rates = [
            _strongest_critic_rates(outputs.take(folds != fold), outputs.take(folds == fold))
            for fold in progress(range(N_FOLDS), "Critics")
        ]
    source, target = np.mean(rates, axis=0)
    return float(source), float(target)


def critic_loss(logits: Floats, predicted: Integers, is_target: Mask) -> tuple[Floats, Floats]:
    """Each row's loss (Rosenfeld and Garg 2023), and its gradient in the logits."""
    n_classes = logits.shape[1]
    chosen = predicted[:, None] == np.arange(n_classes)
    shifted = logits - logits.max(axis=1, keepdims=True)
    powers = np.exp(shifted)
    totals = powers.sum(axis=1)
    contrast = np.where(chosen, 1, -1 / (n_classes - 1))
    margins = np.einsum("ij,ij->i", contrast, logits)
    losses = np.where(is_target, np.logaddexp(0, margins), np.log(totals) - shifted[chosen])
    to_agree, to_differ = powers / totals[:, None] - chosen, expit(margins)[:, None] * contrast
    return losses, np.where(is_target[:, None], to_differ, to_agree)


def _strongest_critic_rates(train: Outputs, test: Outputs) -> tuple[float, float]:
    scores = standardise_pair(train.scores, test.scores)
    features = standardise_pair(train.features, test.features)
    # The model itself is a critic too. Taking the best on held-out rows only raises the bound.
    candidates = [(0.0, 0.0)]
    for blocks in ([scores], [scores, features]):
        fitted, held_out = ([block[side] for block in blocks] for side in (0, 1))
        width = 1 + sum(block.shape[1] for block in fitted)
        weights: Floats = np.zeros((width, train.scores.shape[1]))
        for variance in _VARIANCES:
            weights = _fit(fitted, train, variance, weights)
            differs = _logits(held_out, weights).argmax(axis=1) != test.predicted
            candidates.append((differs[~test.is_target].mean(), differs[test.is_target].mean()))
    return max(candidates, key=lambda rates: rates[1] - rates[0])


def _logits(blocks: list[Matrix], weights: Floats) -> Floats:
    """The first row of weights is the bias. Each block counts the same, whatever its width."""
    parts = np.split(weights[1:], np.cumsum([block.shape[1] for block in blocks])[:-1])
    return weights[0] + sum(
        block @ (part / np.sqrt(len(part))).astype(block.dtype)
        for block, part in zip(blocks, parts, strict=True)
    )


def _fit(blocks: list[Matrix], rows: Outputs, variance: float, start: Floats) -> Floats:
    shares = balanced_weights(rows.is_target.astype(np.int64))
    penalty, shares = 1 / (variance * shares.sum()), shares / shares.sum()

    def objective(point: Floats) -> tuple[float, Floats]:
        logits = _logits(blocks, point.reshape(start.shape))
        losses, slopes = critic_loss(logits, rows.predicted, rows.is_target)
        slopes *= shares[:, None]
        parts = [block.T @ slopes.astype(block.dtype) / block.shape[1] ** 0.5 for block in blocks]
        gradient = np.vstack([slopes.sum(axis=0), *parts]).ravel()
        return shares @ losses + penalty * (point @ point) / 2, gradient + penalty * point

    options = {"maxiter": _MAX_ITER, "ftol": 1e-7}
    best = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return best.x.reshape(start.shape)
