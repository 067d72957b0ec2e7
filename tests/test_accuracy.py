"""Floors under the README's accuracy figures, in percent, on the whole of each real data set."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import domainshift as ds
import shifts

# Rounding can move a few rows across a boundary, and self-training then follows them.
SLACK = 0.6


def pairs(X, y, domains, test=None):
    X_test, y_test, test_domains = test or (X, y, domains)
    for source, target in permutations(np.unique(domains), 2):
        known, scored = domains == source, test_domains == target
        yield (X[known], y[known], None, X[domains == target]), (X_test[scored], y_test[scored])


def each_from_the_rest(X, y, domains):
    for target in (domains == name for name in np.unique(domains)):
        yield (X[~target], y[~target], domains[~target], X[target]), (X[target], y[target])


def amazon(home):
    train, test = (
        ds.datasets.fetch_amazon_reviews(split=split, data_home=home) for split in ("train", "test")
    )
    return pairs(train.X, train.y, train.domains, (test.X, test.y, test.domains))


def surf(home):
    data = ds.datasets.fetch_office_caltech(data_home=home)
    return pairs(data.X / data.X.sum(axis=1, keepdims=True), data.y, data.domains)


def digits(home):
    data = ds.datasets.fetch_mnist_usps(data_home=home)
    return pairs(data.X, data.y, data.domains)


def hospitals(home):
    data = ds.datasets.fetch_heart_disease(complete_rows=True, data_home=home)
    return each_from_the_rest(data.X, data.y, data.domains)


def accuracy(model, tasks):
    return 100 * np.mean(
        [
            model.fit(X, y, domains=domains, X_target=X_target).score(*test)
            for (X, y, domains, X_target), test in tasks
        ]
    )


@pytest.mark.parametrize(
    ("tasks", "figure"), [(amazon, 82.0), (surf, 53.5), (digits, 68.6), (hospitals, 79.1)]
)
def test_the_automatic_choice_keeps_its_figures(tasks, figure, data_home):
    assert accuracy(ds.AutoAdaptClassifier(), tasks(data_home)) > figure - SLACK


def test_no_adaptation_scores_what_the_gain_is_measured_from(data_home):
    plain = ds.make_pipeline(LogisticRegression(C=0.1, max_iter=1000))
    assert accuracy(plain, amazon(data_home)) == pytest.approx(76.7, abs=SLACK)


@pytest.mark.parametrize(
    ("task", "least_gain"),
    [("wine_colour", 2), ("lifting_subject", 20), ("tablet_instrument", 0.5)],
)
def test_the_automatic_estimators_beat_plain_models_on_real_shifts(task, least_gain, real_data):
    gains = []
    for pair in list(shifts.pairs(real_data, task))[:2]:
        plain = [pair.outputs(m.fit(pair.X, pair.y)) for m in (pair.linear(), pair.boosted())]
        kind = ds.AutoAdaptClassifier if pair.classifies else ds.AutoAdaptRegressor
        gain = pair.score(pair.outputs(pair.fit(kind()))) - pair.score(sum(plain) / 2)
        gains.append(gain if pair.classifies else -gain)
    assert np.mean(gains) > least_gain
