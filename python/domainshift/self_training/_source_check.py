"""Both self-trained models' first round, cross-validated on the source."""

from typing import NamedTuple

import numpy as np

from domainshift._inputs.labels import UNLABELLED
from domainshift._inputs.types import Floats, Integers
from domainshift._models.class_mix import calibrate
from domainshift._models.folds import ordered_folds
from domainshift._models.subsamples import by_class
from domainshift.self_training._centred import TINY, Centred
from domainshift.self_training._clusters import Discriminant, class_sums, vote
from domainshift.self_training._pseudo_labels import ramp
from domainshift.self_training._ridge import RIDGE, centred_responses, out_of_fold_ridge
from domainshift.self_training._sample import Sample
from domainshift.self_training._units import mean_by_class, neighbour_agreement
from domainshift.self_training._views import Views

_MOST_ROWS, _N_FOLDS = 900, 3
# A factor of zero would forget which class leads.
_LEAST_SHARPNESS = 0.05
# The clusters' share when both are as accurate, and what their lead in accuracy adds to it. The
# lead is noisy, so neither model is ever dropped.
_EVEN_SHARE, _SHARE_PER_LEAD, _SHARE_LIMITS = 0.55, 10, (0.35, 0.9)
# Where neighbours know much less of the class than the ridge does, as in text, clusters are of
# something else, and self-training would drift towards them. Only a part of the share then stays.
_POOR_NEIGHBOURS, _FAIR_NEIGHBOURS, _PART_THAT_STAYS = 0.3, 0.5, 0.3


class SourceCheck(NamedTuple):
    """The factors that calibrate each model's scores, and the clusters' weight in their blend."""

    cluster_sharpness: float
    ridge_sharpness: float
    cluster_share: float


def check_on_source(sample: Sample, views: Views) -> SourceCheck:
    picked = by_class(sample.y, _MOST_ROWS)
    views, y = views.take(picked), sample.y[picked]
    folds, votes = ordered_folds(y, _N_FOLDS), np.empty((len(y), sample.n_classes))
    for fold in np.unique(folds):
        known = class_sums(views, np.where(folds == fold, UNLABELLED, y), sample.n_classes)
        test = np.flatnonzero(folds == fold)
        votes[test] = vote(list(map(Discriminant.of, known)), views.take(test))
    scores = _ridge_scores(views.wide, y, folds, sample.n_classes)
    clusters, ridge = (
        mean_by_class(values.argmax(axis=1) == y, y)
        for values in (votes, scores / (scores.std(axis=0) + TINY))
    )
    share = float(np.clip(_EVEN_SHARE + _SHARE_PER_LEAD * (clusters - ridge), *_SHARE_LIMITS))
    chance, neighbours = 1 / sample.n_classes, neighbour_agreement(views.metric, y)
    known_to_neighbours = (neighbours - chance) / max(ridge - chance, 0.01)
    trust = ramp(known_to_neighbours, _POOR_NEIGHBOURS, _FAIR_NEIGHBOURS)
    share *= _PART_THAT_STAYS + (1 - _PART_THAT_STAYS) * trust
    return SourceCheck(_sharpness(np.log(votes + TINY), y), _sharpness(scores, y), share)


def ridge_sharpness(sample: Sample, wide: Centred) -> float:
    """That part of the check alone."""
    picked = by_class(sample.y, _MOST_ROWS)
    y = sample.y[picked]
    scores = _ridge_scores(wide.take(picked), y, ordered_folds(y, _N_FOLDS), sample.n_classes)
    return _sharpness(scores, y)


def _ridge_scores(wide: Centred, y: Integers, folds: Integers, n_classes: int) -> Floats:
    """Out of fold, and with unit spread."""
    rows = wide.minus(wide.means(), np.zeros(len(y), np.int64))
    scores = out_of_fold_ridge(rows, centred_responses(y, n_classes), folds, RIDGE)
    return scores / (scores.std() + TINY)


def _sharpness(logits: Floats, y: Integers) -> float:
    return max(calibrate(logits, y).slope, _LEAST_SHARPNESS)
