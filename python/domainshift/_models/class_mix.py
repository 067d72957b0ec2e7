"""The share of each class in unlabelled rows, if only those shares differ from the source's.

Classes are codes from 0, and scores and probabilities have one column for each.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.special import log_softmax, softmax

from domainshift._compute.native import serial_blas
from domainshift._inputs.types import Floats, Integers

_EM_TOLERANCE = 1e-9


class Calibration(NamedTuple):
    """One factor for all scores and a bias for each class (Alexandari et al. 2020)."""

    slope: float
    biases: Floats

    def probabilities(self, scores: Floats) -> Floats:
        return softmax(self.slope * scores + self.biases, axis=1)


def calibrate(scores: Floats, codes: Integers, weights: Floats | None = None) -> Calibration:
    """Fit to out-of-fold `class_scores`. Their mean probability is then the mix of `codes`."""
    n_rows, n_classes = scores.shape
    # By columns, since NumPy is slow to reduce rows of a few classes.
    scores, truth = np.array(scores, order="F"), np.asfortranarray(np.eye(n_classes)[codes])
    scores -= scores.mean(axis=1, keepdims=True)
    spread = float(scores.std()) or 1.0
    scores = scores / spread
    # A faint penalty keeps the slope finite where the scores separate the classes.
    penalty = 1e-2 / n_rows
    shares = 1 / n_rows if weights is None else weights[:, None] / weights.sum()
    truth *= shares

    def loss(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax(point[0] * scores + point[1:], axis=1)
        gaps = np.exp(logs) * shares - truth
        value = penalty * point[0] ** 2 / 2 - (logs * truth).sum()
        return value, np.append((gaps * scores).sum() + penalty * point[0], gaps.sum(axis=0))

    # Callers also fit users' models, so they cannot hold BLAS throughout. Its threads, once woken
    # here, would slow the kernels that follow.
    with serial_blas:
        best = minimize(
            loss,
            np.append(1.0, np.zeros(n_classes)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, None)] + [(None, None)] * n_classes,
            options={"ftol": 1e-14, "gtol": 1e-9},
        ).x
    return Calibration(float(best[0]) / spread, best[1:])


def class_shares(codes: Integers, n_classes: int, weights: Floats | None = None) -> Floats:
    counts = np.bincount(codes, weights, n_classes)
    return counts / counts.sum()


def class_mix_by_em(
    probabilities: Floats, source_mix: Floats, *, pseudo_rows: int = 0, most_steps: int = 2000
) -> Floats:
    """The likeliest mix, from calibrated probabilities of target rows (Saerens et al. 2002).

    `pseudo_rows` of the source's mix are counted with them.
    """
    ratios, mix = probabilities / source_mix, source_mix
    with serial_blas:
        for _ in range(most_steps):
            counts = mix * ((1 / (ratios @ mix)) @ ratios) + pseudo_rows * source_mix
            mix, before = counts / (len(ratios) + pseudo_rows), mix
            if np.abs(mix - before).max() < _EM_TOLERANCE:
                break
    return mix


def non_negative_fit(system: Floats, goal: Floats) -> Floats:
    """Least squares without negative weights. SciPy 1.14's `nnls` raises if columns are alike."""
    return lsq_linear(system, goal, (0, np.inf), "bvls", tol=1e-14).x.clip(0)


def class_mix_by_confusion(
    predicted: Integers, codes: Integers, on_target: Integers, n_classes: int, weights: Any = None
) -> Floats:
    """The mix that out-of-fold confusions turn into the target's predictions (Lipton et al. 2018).

    Where the predictions cannot tell classes apart, those keep the source's proportions.
    """
    pairs = predicted * n_classes + codes
    joint = class_shares(pairs, n_classes**2, weights).reshape(n_classes, -1)
    source_mix = joint.sum(axis=0)
    penalty = 1e-5 * np.sqrt(source_mix)
    # No mix explains a prediction that the source never got, and its residual would cost digits.
    shares = class_shares(on_target, n_classes) * joint.any(axis=1)
    ratios = non_negative_fit(np.vstack([joint, np.diag(penalty)]), np.append(shares, penalty))
    return ratios * source_mix / (ratios @ source_mix)
