"""Whether a frame is prose with a few other columns, or a table with a note."""

import numpy as np

from domainshift._inputs.rows import take_rows
from domainshift._inputs.types import Array, Data, Integers
from domainshift._models.folds import shuffled_order
from domainshift.learners.encoder import TableEncoder
from domainshift.learners.landmark_ridge import LandmarkRidgeClassifier, LandmarkRidgeRegressor
from domainshift.learners.scaler import TableScaler

_MOST_ROWS, _N_LANDMARKS = 2000, 150
# Counts of ranges keep only part of what a number says, so the other columns must say little.
_LEAST_LEAD = 4


def keep_words_if_they_decide(
    encoder: TableEncoder, X: Data, labelled: Integers, y: Array, classifies: bool
) -> None:
    """Have the encoder give word counts if its topics explain `y` far better than the rest does.

    Topics lose the rare words that a new domain can be learnt from. `y` is of the `labelled` rows.
    """
    if not (is_topic := encoder._is_topic).any() or np.ptp(y) == 0:
        return
    features = encoder.transform(take_rows(X, labelled))
    rows = shuffled_order(features, np.random.default_rng(0), y)[:_MOST_ROWS]
    kind = LandmarkRidgeClassifier if classifies else LandmarkRidgeRegressor
    scaler = TableScaler(categorical=encoder.is_category_[~is_topic])
    topics, rest = features[rows][:, is_topic], scaler.fit_transform(features[rows][:, ~is_topic])
    by_topics, by_rest = (kind(_N_LANDMARKS).fit(p, y[rows]).held_out_r2_ for p in (topics, rest))
    if by_topics > max(_LEAST_LEAD * by_rest, len(rows) ** -0.5):
        encoder._keep_words(features)
