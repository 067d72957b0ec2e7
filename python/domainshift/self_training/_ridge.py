"""Ridge regression on the classes, retrained on its own guesses for the target."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Integers
from domainshift.self_training._centred import TINY, Centred, ridge_solver
from domainshift.self_training._pseudo_labels import balance, one_hot, reweight
from domainshift.self_training._sample import Sample

RIDGE = 3.0
# Guesses are probabilities, sharpened by this power. Hard labels drift towards the target's topics.
N_ROUNDS, SHARPENING = 8, 2
# Unsure rows pull the target's scores to zero; larger responses make up for it.
TARGET_GAIN = 2.0
# A column is stretched by this much for each standard error between the classes, up to a limit.
_EMPHASIS, _MOST_ERRORS = 0.2, 6
# The power of the change in class mix that moves the thresholds; balancing does the rest.
TILT = 0.4


class SelfTrainedRidge(NamedTuple):
    """A linear model on all columns, which can use words that only the target has."""

    coef: Floats
    offset: Floats


def fit_self_trained_ridge(sample: Sample, wide: Centred, mix: Floats) -> SelfTrainedRidge:
    n_classes, known = sample.n_classes, sample.labels[sample.target]
    # Rows and responses are centred on each side, so that only `mix` sets the thresholds.
    sides = np.repeat([0, 1], [sample.n_source, sample.n_target])
    means = wide.means(sides, 2)
    emphasis = _emphasis(wide, sample)
    rows = wide.minus(means, sides).times_columns(emphasis)
    target, given = rows.take(sample.target), centred_responses(sample.y, n_classes)
    solve = ridge_solver(rows, RIDGE)

    tilt = (mix / sample.prior) ** TILT

    def calibrated(coef: Floats) -> tuple[Floats, Floats, Floats]:
        scores = target.dot(coef).astype(np.float64)
        sharpness = 1 / (scores.std() + 1e-6)
        probabilities = softmax(sharpness * scores + np.log(tilt), axis=1)
        weights = balance(probabilities, mix)
        return sharpness * coef, weights * tilt, reweight(probabilities, weights)

    coef = ridge_solver(rows.take(sample.source), RIDGE)(given)
    # A target of nearly one class has little to teach, and splitting it would only amplify noise.
    gain = TARGET_GAIN * class_variety(mix, sample.prior)
    for _ in range(N_ROUNDS):
        guesses = reweight(calibrated(coef)[2] ** SHARPENING, np.ones(n_classes))
        guesses = np.where(known[:, None] == UNLABELLED, guesses, one_hot(known, n_classes))
        coef = solve(np.vstack([given, gain * (guesses - guesses.mean(axis=0))]))
    coef, weights, _ = calibrated(coef)
    coef = coef * emphasis[:, None]
    return SelfTrainedRidge(coef, np.log(weights + TINY) - means[1] @ coef)


def class_variety(mix: Floats, prior: Floats) -> float:
    """Return how much of the source's variance between classes the target has, up to all of it."""
    return min(1.0, float((1 - mix @ mix) / (1 - prior @ prior)))


def _emphasis(rows: Centred, sample: Sample) -> Floats:
    """Column scales that favour what tells the source's classes apart, at the same total variance.

    Self-training amplifies the directions of most variance, which need not be the classes'.
    """
    cells = sample.cells, sample.n_classes + 1
    prior, means, variances = sample.prior, rows.means(*cells)[:-1], rows.variances(*cells)
    between = prior @ (means - prior @ means) ** 2
    source = prior @ variances[:-1] + between
    errors = np.sqrt(between * sample.n_source / (sample.n_classes - 1) / (source + TINY))
    scales = 1 + _EMPHASIS * np.minimum(errors, _MOST_ERRORS)
    return scales / np.sqrt(np.average(scales**2, weights=source + variances[-1] + TINY))


def centred_responses(labels: Integers, n_classes: int) -> Floats:
    members = one_hot(labels, n_classes)
    return members - members.mean(axis=0)


def out_of_fold_ridge(rows: Centred, responses: Floats, folds: Integers, ridge: float) -> Floats:
    """Each row's scores from a ridge regression on the other folds."""
    scores = np.empty_like(responses)
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        coef = ridge_solver(rows.take(train), ridge)(responses[train])
        scores[test] = rows.take(test).dot(coef)
    return scores
