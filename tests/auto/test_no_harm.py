"""Shifts that invite a wrong adaptation. Each must end near no adaptation, or above it."""

import numpy as np
import pytest
from sklearn import datasets

import domainshift as ds
import shifts

MOST_LOSS = 0.02


def gain(X, y, new, truth, **options):
    model = ds.AutoAdaptClassifier(**options).fit(X, y, X_target=new)
    return model.score(new, truth) - model.score(new, truth, domains="source")


def classes(rng, n_rows, mix=(1 / 3,) * 3, gap=2.5):
    y = rng.choice(len(mix), n_rows, p=mix)
    return rng.normal(size=(n_rows, 8)) + gap * np.eye(8)[y], y


@pytest.mark.parametrize(
    "load", [datasets.load_breast_cancer, datasets.load_wine, datasets.load_iris]
)
def test_the_top_quarter_by_any_column(load):
    X, y = load(return_X_y=True)
    tops = [column >= np.quantile(column, 0.75) for column in X.T]
    gains = [gain(X[~top], y[~top], X[top], y[top], validate=False) for top in tops]
    assert gains[0] > -MOST_LOSS
    assert min(gains) > -2 * MOST_LOSS
    assert np.mean(gains) > -0.01


@pytest.mark.parametrize("n_columns", [2, 4, 8])
def test_an_offset_far_beyond_a_class_is_not_taken_for_more_of_that_class(rng, n_columns):
    X = rng.normal(size=(600, n_columns))
    y = X.sum(axis=1) > 0
    model = ds.AutoAdaptClassifier(validate=False).fit(X[:400], y[:400], X_target=X[400:] + 10)
    assert model.score(X[400:] + 10, y[400:]) > 0.9


def test_a_population_beyond_a_class_is_not_aligned(rng):
    X = rng.normal(size=(6000, 4))
    y, severe = X.sum(axis=1) > 0, np.argsort(X.sum(axis=1))[-200:]
    model = ds.AutoAdaptClassifier(validate=False).fit(X[:400], y[:400], X_target=X[severe])
    assert model.score(X[severe], y[severe]) > 0.97


def test_a_population_that_looks_like_a_class_mix(rng):
    X = rng.normal(size=(2, 3000, 5))
    X[1, :, :2] += 0.35
    y = rng.random((2, 3000)) < 1 / (1 + np.exp(0.3 - 0.4 * X[:, :, :2].sum(axis=2)))
    assert gain(X[0], y[0], X[1], y[1]) > -MOST_LOSS


@pytest.mark.parametrize("trouble", ["stray", "year", "row number"])
def test_one_odd_column(rng, trouble):
    (X, y), (new, truth) = classes(rng, 1000), classes(rng, 2000)
    old_column, new_column = {
        "stray": (rng.normal(size=1000), np.r_[99999, rng.normal(size=1999)]),
        "year": (rng.integers(2000, 2020, 1000), np.full(2000, 2024)),
        "row number": (np.arange(1000), 1000 + np.arange(2000)),
    }[trouble]
    assert gain(np.c_[X, old_column], y, np.c_[new, new_column], truth) > -0.01


def test_turned_digits_of_three_classes():
    data = ds.datasets.load_rotated_digits(angles=[0, 15])
    old = data.domains == "0deg"
    new = ~old & np.isin(data.y, [3, 4, 5])
    assert gain(data.X[old], data.y[old], data.X[new], data.y[new]) > -MOST_LOSS


def test_a_narrowed_spread(rng):
    (X, y), (new, truth) = (classes(rng, 1000, (0.6, 0.3, 0.1), 3) for _ in range(2))
    new = new.mean(axis=0) + 0.3 * (new - new.mean(axis=0))
    assert ds.AutoAdaptClassifier().fit(X, y, X_target=new).score(new, truth) > 0.9


def test_forty_labels_of_the_opposite_rule(rng):
    (X, y), (new, truth) = classes(rng, 1000, (0.5, 0.5)), classes(rng, 600, (0.5, 0.5))
    known = np.where(np.arange(600) < 40, 1 - truth, np.nan)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=new, y_target=known)
    assert model.score(new[40:], 1 - truth[40:]) > 0.9


@pytest.mark.parametrize(("age", "least_gain"), [(0, -0.005), (1.5, 0.15)])
def test_skewed_sensors_of_very_different_sizes(rng, age, least_gain):
    """Sixteen sensors answer to a power of each gas's concentration, and lose gain with age."""
    sensitivities = np.exp(0.45 * rng.normal(size=(6, 16)) + 2 * rng.normal(size=16))
    powers, drifts = rng.uniform(0.5, 1, (6, 16)), rng.normal(-0.5, 0.3, 16)

    def readings(age):
        y, noise = rng.integers(6, size=600), 0.1 * rng.normal(size=(600, 16))
        levels = np.exp(0.6 * rng.normal(size=(600, 1)))
        return sensitivities[y] * levels ** powers[y] * np.exp(age * drifts + noise), y

    assert gain(*readings(0), *readings(age)) > least_gain


@pytest.mark.parametrize(
    ("task", "target", "n_labels"),
    [("hpc_protocol", "N", 0), ("hpc_protocol", "J", 0), ("rain_station", "Canberra", 20)],
)
def test_real_tables(real_data, task, target, n_labels):
    pair = next(pair for pair in shifts.pairs(real_data, task) if pair.target == target)
    plain = pair.score(pair.outputs(ds.learners.PlainClassifier().fit(pair.X, pair.y)))
    assert pair.score(pair.outputs(pair.fit(ds.AutoAdaptClassifier(), n_labels))) > plain - 2
