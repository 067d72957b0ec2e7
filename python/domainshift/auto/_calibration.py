"""The last correction of a blend, from its outputs in the trials."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from domainshift._inputs.types import Floats
from domainshift.auto._trials import Trial

# Before any trial, the deviation of the logarithm of the slope, and of each class's offset.
_SLOPE_DOUBT, _OFFSET_DOUBT = 0.5, 1.5
# Keeps one row that a model ruled out from deciding the slope.
_LEAST_PROBABILITY = 1e-4


def _logs_and_weights(trial: Trial, blend: Floats) -> tuple[Floats, Floats]:
    logs = np.log(np.tensordot(blend, trial.outputs, 1) + _LEAST_PROBABILITY)
    return logs, trial.weights * trial.n_rows / trial.weights.sum()


def probability_slope(trials: list[Trial], blend: Floats) -> float:
    """Return the factor for log-probabilities that makes them as sure as they are right."""
    if not trials:
        return 1.0
    parts = [(*_logs_and_weights(trial, blend), trial.y) for trial in trials]
    logs, weights, y = (np.concatenate(values) for values in zip(*parts, strict=True))

    def loss(log_slope: float) -> float:
        own = log_softmax(np.exp(log_slope) * logs, axis=1)[np.arange(len(y)), y]
        return float((log_slope / _SLOPE_DOUBT) ** 2 / 2 - weights @ own)

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), options={"xatol": 1e-7}).x))


def class_offsets(trial: Trial, blend: Floats, slope: float) -> Floats:
    """Return the offset of each class that the target's labels ask for, as far as they show it."""
    logs, weights = _logs_and_weights(trial, blend)
    truth = np.eye(logs.shape[1])[trial.y]

    def loss(offsets: Floats) -> tuple[float, Floats]:
        moved, pull = log_softmax(slope * logs + offsets, axis=1), offsets / _OFFSET_DOUBT**2
        value = offsets @ pull / 2 - weights @ np.sum(moved * truth, axis=1)
        return value, pull + weights @ (np.exp(moved) - truth)

    best = minimize(loss, none := np.zeros(logs.shape[1]), jac=True, method="L-BFGS-B", tol=1e-12)
    return best.x * _share_beyond_noise(2 * (loss(none)[0] - best.fun) / (len(none) - 1))


def response_line(trial: Trial, blend: Floats) -> tuple[float, float]:
    """Return the slope and offset that the target's labels ask for, as far as they show them."""
    predicted = np.tensordot(blend, trial.outputs, 1)[:, 0]
    shares, errors = trial.weights / trial.weights.sum(), trial.y - predicted
    centre, level = shares @ predicted, shares @ errors
    spread = shares @ (predicted - centre) ** 2
    tilt = shares @ ((predicted - centre) * errors) / spread if spread > 0 else 0.0
    residuals = errors - level - tilt * (predicted - centre)
    # Each row's own squared error, since large responses tend to have large errors.
    squares = (shares * residuals) ** 2 * len(errors) / (len(errors) - 2)
    tiny = np.finfo(float).tiny
    tilt_noise = squares @ (predicted - centre) ** 2 + tiny
    # A slope from few rows is set by the outer ones, so it has to show more than the level does.
    tilt *= _share_beyond_noise((tilt * spread) ** 2 / tilt_noise / 4)
    level *= _share_beyond_noise(level**2 / (squares.sum() + tiny))
    return float(1 + tilt), float(level - tilt * centre)


def _share_beyond_noise(signal_over_noise: float) -> float:
    """James and Stein's factor."""
    return 1 - 1 / max(signal_over_noise, 1)
