import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import domainshift as ds
from conventions import Conventions
from oracles import assert_close
from simulations import one_rule

CENTRES = np.array([[0, 0], [2, 0], [0, 2]])
SOURCE_MIX, TARGET_MIX = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.7])


class TestLabelShiftClassifier(Conventions):
    estimator = ds.LabelShiftClassifier(RidgeClassifier(solver="lsqr", tol=1e-12), cv=2)
    target = "unlabelled"
    tolerance = 1e-6


def draw(rng, mix, n_rows, spread=1.0):
    y = rng.choice(3, n_rows, p=mix)
    return CENTRES[y] + spread * rng.normal(size=(n_rows, 2)), y


def bayes_probabilities(X, mix):
    return softmax(np.log(mix) - ((X[:, None] - CENTRES) ** 2).sum(axis=2) / 2, axis=1)


@pytest.mark.parametrize("method", ["em", "confusion"])
@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), LogisticRegression(C=1e-3, class_weight="balanced"), GaussianNB()],
)
def test_approaches_the_bayes_rule_of_each_domain(method, estimator, rng):
    (X, y), (target, _) = draw(rng, SOURCE_MIX, 4000), draw(rng, TARGET_MIX, 3000)
    model = ds.LabelShiftClassifier(estimator, method=method).fit(X, y, X_target=target)
    np.testing.assert_allclose(model.class_mix_, TARGET_MIX, atol=0.05)
    for domains, mix in ((None, TARGET_MIX), ("source", SOURCE_MIX)):
        found = model.predict_proba(target, domains=domains)
        assert np.abs(found - bayes_probabilities(target, mix)).mean() < 0.03


def test_em_stops_where_predictions_average_to_the_mix(rng):
    (X, y), (target, _) = draw(rng, SOURCE_MIX, 500), draw(rng, TARGET_MIX, 5000)
    model = ds.LabelShiftClassifier(LogisticRegression(), shrink=False).fit(X, y, X_target=target)
    assert_close(model.predict_proba(target).mean(axis=0), model.class_mix_, 1e-3)


def test_a_classifier_without_probabilities_gains(rng):
    (X, y), (target, y_target) = draw(rng, SOURCE_MIX, 1000), draw(rng, TARGET_MIX, 1000)
    model = ds.LabelShiftClassifier(RidgeClassifier()).fit(X, y, X_target=target)
    plain = RidgeClassifier().fit(X, y).score(target, y_target)
    assert model.score(target, y_target) > plain + 0.08


def test_weak_evidence_leaves_the_mix_near_the_sources(rng):
    errors = {True: [], False: []}
    for _ in range(8):
        (X, y), (target, _) = draw(rng, SOURCE_MIX, 300, 6), draw(rng, SOURCE_MIX, 20, 6)
        for shrink, found in errors.items():
            model = ds.LabelShiftClassifier(GaussianNB(), shrink=shrink).fit(X, y, X_target=target)
            found.append(np.abs(model.class_mix_ - SOURCE_MIX).max())
    assert np.mean(errors[True]) < 0.12 < 0.3 < np.mean(errors[False])


def test_a_class_missing_from_the_target(rng):
    (X, y), (target, _) = draw(rng, SOURCE_MIX, 2000), draw(rng, [0, 0.5, 0.5], 1000)
    model = ds.LabelShiftClassifier(LogisticRegression()).fit(X, y, X_target=target)
    assert 0 < model.class_mix_[0] < 0.04


def test_labelled_target_rows_count_as_they_are(rng):
    (X, y), (target, y_target) = draw(rng, SOURCE_MIX, 200), draw(rng, TARGET_MIX, 300)
    model = ds.LabelShiftClassifier(GaussianNB()).fit(X, y, X_target=target, y_target=y_target)
    assert_close(model.class_mix_, np.bincount(y_target) / 300, 0.005)


def test_a_float32_frame_gives_float32(rng):
    X, y = draw(rng, SOURCE_MIX, 60)
    X = pd.DataFrame(X, dtype=np.float32)
    model = ds.LabelShiftClassifier(GaussianNB()).fit(X, y, X_target=X)
    assert model.predict_proba(X).dtype == np.float32


def test_texts_and_a_class_with_one_row():
    texts = ["good fine", "very good", "bad poor", "very bad"] * 10 + ["so so"]
    y = ["up", "up", "down", "down"] * 10 + ["neither"]
    model = ds.LabelShiftClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    model.fit(texts, y, X_target=["good"] * 45 + ["bad"] * 5)
    np.testing.assert_allclose(model.class_mix_, [0.1, 0, 0.9], atol=0.07)
    assert list(model.predict(["very", "bad poor"])) == ["up", "down"]


def test_as_the_last_step_of_a_pipeline(rng):
    (X, y), (target, _) = draw(rng, SOURCE_MIX, 200), draw(rng, TARGET_MIX, 100)
    alone = ds.LabelShiftClassifier(GaussianNB()).fit(X, y, X_target=target)
    piped = ds.make_pipeline(ds.LabelShiftClassifier(GaussianNB()), target_domain="new")
    piped.fit(X, y, X_target=target)
    assert_close(piped.predict_proba(target), alone.predict_proba(target))


@pytest.mark.parametrize(
    "setting",
    [{"estimator": LinearRegression()}, {"estimator": None}, {"method": "bbse"}, {"cv": 1}],
)
def test_bad_settings_are_named(setting, rng):
    X, y = draw(rng, SOURCE_MIX, 30)
    with pytest.raises(ValueError, match=next(iter(setting))):
        ds.LabelShiftClassifier(**{"estimator": GaussianNB(), **setting}).fit(X, y, X_target=X)


def test_a_moved_population_is_left_uncorrected():
    gains, misses = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        (X, y), (target, y_target) = one_rule(rng, 1000, 0), one_rule(rng, 1000, 0.35)
        model = ds.LabelShiftClassifier(LogisticRegression()).fit(X, y, X_target=target)
        plain = LogisticRegression().fit(X, y)
        gains.append(model.score(target, y_target) - plain.score(target, y_target))
        misses.append(abs(model.class_mix_[1] - y_target.mean()))
    assert np.mean(gains) > -0.025
    assert np.mean(misses) < 0.1


def test_held_out_sources_show_a_correction_that_goes_astray(rng):
    """The target's move is too small to tell from a class mix, but the sources move alike."""
    parts = [one_rule(rng, 1500, move) for move in (-0.15, 0, 0.15, 0.12)]
    X, y = (np.concatenate(values) for values in zip(*parts[:3], strict=True))
    model, target = ds.LabelShiftClassifier(LogisticRegression()), parts[3][0]
    assert model.fit(X, y, X_target=target).trusted_ > 0.5
    assert model.fit(X, y, domains=np.repeat([0, 1, 2], 1500), X_target=target).trusted_ < 0.1


def test_sources_with_one_mix_do_not_stop_a_real_correction(rng):
    (X, y), (target, _) = draw(rng, SOURCE_MIX, 1500), draw(rng, TARGET_MIX, 1000)
    model = ds.LabelShiftClassifier(GaussianNB())
    model.fit(X, y, domains=np.arange(1500) % 3, X_target=target)
    assert model.trusted_ > 0.85
    np.testing.assert_allclose(model.class_mix_, TARGET_MIX, atol=0.06)


def test_the_veterans_hospital_is_not_all_ill(real_data):
    folder, names = (
        real_data / "upstream" / "heart",
        ["cleveland", "hungarian", "switzerland", "va"],
    )
    parts = [pd.read_csv(folder / f"processed.{n}.data", header=None, na_values="?") for n in names]
    rows, domains = pd.concat(parts).to_numpy(float), np.repeat(names, [*map(len, parts)])
    X, y, new = rows[:, :13], rows[:, 13] > 0, domains == "va"
    model = ds.LabelShiftClassifier(HistGradientBoostingClassifier(max_iter=40))
    model.fit(X[~new], y[~new], domains=domains[~new], X_target=X[new])
    assert abs(model.class_mix_[1] - y[new].mean()) < 0.15
    assert len(set(model.predict(X[new]))) == 2
    assert log_loss(y[new], model.predict_proba(X[new])) < 0.65


@pytest.mark.parametrize("method", ["em", "confusion"])
def test_weights_set_the_sources_mix_and_leave_the_targets_right(method, rng):
    (X, y), (target, _) = draw(rng, [1 / 3] * 3, 3000), draw(rng, mix := [0.1, 0.2, 0.7], 3000)
    weights = np.array([6.0, 1, 1])[y]
    model = ds.LabelShiftClassifier(LogisticRegression(), method=method)
    model.fit(X, y, X_target=target, sample_weight=weights)
    np.testing.assert_allclose(model.source_mix_, np.bincount(y, weights) / weights.sum())
    np.testing.assert_allclose(
        model.estimator_.coef_, LogisticRegression().fit(X, y, weights).coef_
    )
    np.testing.assert_allclose(model.class_mix_, mix, atol=0.04)
    assert np.abs(model.predict_proba(target) - bayes_probabilities(target, mix)).mean() < 0.03


def test_a_frozen_model_is_calibrated_as_on_repeated_rows(rng):
    (X, y), (target, _) = draw(rng, [1 / 3] * 3, 600), draw(rng, [0.1, 0.2, 0.7], 600)
    frozen = FrozenEstimator(LogisticRegression().fit(*draw(rng, [1 / 3] * 3, 600)))
    model, counts = ds.LabelShiftClassifier(frozen, shrink=False), rng.integers(0, 3 + y)
    weighted = model.fit(X, y, X_target=target, sample_weight=counts).predict_proba(target)
    model.fit(X.repeat(counts, axis=0), y.repeat(counts), X_target=target)
    np.testing.assert_allclose(weighted, model.predict_proba(target), atol=2e-3)


def test_scores_that_hardly_tell_the_classes_apart_are_not_followed():
    """A slight move of all rows looks like a target that is nearly all of the rare class."""
    accuracies = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y, y_target = rng.random(700) < 0.07, rng.random(200) < 0.07
        X, X_target = (rng.normal(0.3 * labels[:, None]) for labels in (y, y_target + 1.0))
        model = ds.LabelShiftClassifier(LogisticRegression()).fit(X, y, X_target=X_target)
        accuracies.append(model.score(X_target, y_target))
    assert np.median(accuracies) > 0.85
