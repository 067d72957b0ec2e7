"""Self-trained ridge regression, and how much it deserves beside the clusters."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Integers
from domainshift.auto._supervised import out_of_fold_ridge
from domainshift.primitives.moments import means_and_variances
from domainshift.self_training._centred import TINY, Centred, ridge_solver
from domainshift.self_training._clusters import Discriminant, tallies, vote
from domainshift.self_training._pseudo_labels import balance, one_hot, ramp, reweight
from domainshift.self_training._sample import Sample, by_class, ordered_folds
from domainshift.self_training._units import mean_by_class, neighbour_agreement
from domainshift.self_training._views import Views

RIDGE = 3.0
# Guesses are probabilities, sharpened by this power. Hard labels drift towards the target's topics.
N_ROUNDS, SHARPENING = 8, 2
# Unsure rows pull the target's scores to zero; larger responses make up for it.
TARGET_GAIN = 2.0
# A column is stretched by this much for each standard error between the classes, up to a limit.
_EMPHASIS, _MOST_ERRORS = 0.2, 6
_JUDGING_ROWS, _N_FOLDS = 900, 3
# The power of the change in class mix that moves the thresholds; balancing does the rest.
TILT = 0.4


class SelfTrainedRidge(NamedTuple):
    """A linear model on all columns, which can use words that only the target has."""

    coef: Floats
    offset: Floats

    def probabilities(self, views: Views) -> Floats:
        return softmax(views.wide.dot(self.coef) + self.offset, axis=1)


def fit_self_trained_ridge(sample: Sample, views: Views, mix: Floats) -> SelfTrainedRidge:
    n_classes, known = sample.n_classes, sample.labels[sample.target]
    # Rows and responses are centred on each side, so that only `mix` sets the thresholds.
    sides = np.repeat([0, 1], [sample.n_source, sample.n_target])
    means = views.wide.means(sides, 2)
    emphasis = _emphasis(views.wide, sample)
    rows = views.wide.minus(means, sides).times_columns(emphasis)
    target, given = rows.take(sample.target), _responses(sample.y, n_classes)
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
    gain = TARGET_GAIN * min(1.0, float((1 - mix @ mix) / (1 - sample.prior @ sample.prior)))
    for _ in range(N_ROUNDS):
        guesses = reweight(calibrated(coef)[2] ** SHARPENING, np.ones(n_classes))
        guesses = np.where(known[:, None] == UNLABELLED, guesses, one_hot(known, n_classes))
        coef = solve(np.vstack([given, gain * (guesses - guesses.mean(axis=0))]))
    coef, weights, _ = calibrated(coef)
    coef = coef * emphasis[:, None]
    return SelfTrainedRidge(coef, np.log(weights + TINY) - means[1] @ coef)


def _emphasis(rows: Centred, sample: Sample) -> Floats:
    """Column scales that favour what tells the source's classes apart, at the same total variance.

    Self-training amplifies the directions of most variance, which need not be the classes'.
    """
    means, variances = means_and_variances(rows.base, sample.cells, sample.n_classes + 1)
    prior, means = sample.prior, means[:-1]
    between = prior @ (means - prior @ means) ** 2
    source = prior @ variances[:-1] + between
    errors = np.sqrt(between * sample.n_source / (sample.n_classes - 1) / (source + TINY))
    scales = 1 + _EMPHASIS * np.minimum(errors, _MOST_ERRORS)
    return scales / np.sqrt(np.average(scales**2, weights=source + variances[-1] + TINY))


def _responses(labels: Integers, n_classes: int) -> Floats:
    members = one_hot(labels, n_classes)
    return members - members.mean(axis=0)


def share_of_clusters(sample: Sample, views: Views) -> float:
    """The clusters' weight beside the ridge, from both models' balanced accuracy on the source."""
    picked = by_class(sample.y, _JUDGING_ROWS)
    views, y = views.take(picked), sample.y[picked]
    folds, votes = ordered_folds(y, _N_FOLDS), np.empty((len(y), sample.n_classes))
    for fold in np.unique(folds):
        known = tallies(views, np.where(folds == fold, UNLABELLED, y), sample.n_classes)
        test = np.flatnonzero(folds == fold)
        votes[test] = vote(list(map(Discriminant.of, known)), views.take(test))
    rows = views.wide.minus(views.wide.means(), np.zeros(len(y), np.int64))
    scores = out_of_fold_ridge(rows, _responses(y, sample.n_classes), folds, RIDGE)
    clusters, ridge = (
        mean_by_class(values.argmax(axis=1) == y, y)
        for values in (votes, scores / (scores.std(axis=0) + TINY))
    )
    share = float(np.clip(0.55 + 10 * (clusters - ridge), 0.35, 0.9))
    # Where neighbours say much less about the class than the ridge does, as in text, clusters are
    # of something else, and self-training would drift towards them.
    chance, neighbours = 1 / sample.n_classes, neighbour_agreement(views.metric, y)
    return share * (0.3 + 0.7 * ramp((neighbours - chance) / max(ridge - chance, 0.01), 0.3, 0.5))
