"""Self-trained ridge regression, and how much it deserves beside the clusters."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from domainshift._fitting.self_training.centred import TINY, ridge_solver
from domainshift._fitting.self_training.clusters import Discriminant, tallies, vote
from domainshift._fitting.self_training.pseudo_labels import (
    balance,
    one_hot,
    ramp,
    reweight,
    surest,
)
from domainshift._fitting.self_training.sample import Sample, by_class, deal
from domainshift._fitting.self_training.units import mean_by_class, neighbour_agreement
from domainshift._fitting.self_training.views import Views
from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Integers
from domainshift.auto._supervised import out_of_fold_ridge

RIDGE = 3.0
# The share of the target's rows that each round labels. The least sure quarter is never labelled.
SHARES = (1 / 6, 2 / 6, 3 / 6, 4 / 6, 0.75, 0.75, 0.75, 0.75)
# Unlabelled rows pull the target's scores to zero; larger responses make up for it.
TARGET_GAIN = 2.0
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
    rows = views.wide.minus(means, sides)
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
    for share in SHARES:
        labels = surest(calibrated(coef)[2], share, known)
        coef = solve(np.vstack([given, TARGET_GAIN * _responses(labels, n_classes)]))
    coef, weights, _ = calibrated(coef)
    return SelfTrainedRidge(coef, np.log(weights + TINY) - means[1] @ coef)


def _responses(labels: Integers, n_classes: int) -> Floats:
    members, labelled = one_hot(labels, n_classes), labels != UNLABELLED
    members[labelled] -= members[labelled].mean(axis=0)
    return members


def share_of_clusters(sample: Sample, views: Views) -> float:
    """The clusters' weight beside the ridge, from both models' balanced accuracy on the source."""
    picked = by_class(sample.y, _JUDGING_ROWS)
    views, y = views.take(picked), sample.y[picked]
    folds, votes = deal(y, _N_FOLDS), np.empty((len(y), sample.n_classes))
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
