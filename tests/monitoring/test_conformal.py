import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import domainshift as ds
import shifts
from benchmarks.conformal_rates import coverages, covered, draw
from conventions import Conventions, site_data
from domainshift.monitoring._conformal_scores import quantile, ranked
from stored import store
from stored.conformal_cases import cases
from stored.test_stored import load

ZERO = FrozenEstimator(LinearRegression().fit([[0], [1]], [0, 0]))


class TestConformalClassifier(Conventions):
    estimator = ds.ConformalClassifier(LogisticRegression(tol=1e-10, max_iter=1000), cv=2)
    tolerance = 1e-5


class TestConformalRegressor(Conventions):
    estimator = ds.ConformalRegressor(Ridge(tol=1e-12), cv=2)
    tolerance = 1e-6
    expected_failures = {"check_complex_data": "y is refused first, in our own words"}  # noqa: RUF012


@pytest.mark.parametrize(
    ("confidence", "n_rows", "expected"), [(0.9, 9, 9), (0.9, 19, 18), (0.3, 9, 3), (0.7, 9, 7)]
)
@pytest.mark.parametrize("domains", ["source", "target"])
def test_the_rank_is_exact(confidence, n_rows, expected, domains):
    model = ds.ConformalRegressor(ZERO, confidence=confidence)
    model.fit(np.zeros((n_rows, 1)), np.arange(1, n_rows + 1), domains=domains)
    assert model.predict_interval([[0]]).tolist() == [[-expected, expected]]


def test_too_few_rows_rule_nothing_out():
    with pytest.warns(UserWarning, match="needs 9 labelled rows"):
        model = ds.ConformalRegressor(ZERO).fit(np.zeros((8, 1)), np.arange(1, 9))
    assert model.predict_interval([[0]]).tolist() == [[-np.inf, np.inf]]


def test_the_new_rows_weight_counts():
    scores = ranked(np.array([4.0, 1, 2, 3]), np.array([5.0, 1, 1, 1]))
    assert [quantile(*scores, level, 2) for level in (0.5, 0.9)] == [4, np.inf]


def test_weighted_intervals_follow_the_papers_formula():
    rng = np.random.default_rng(0)
    (X, y), (new, _) = draw(rng, 300, False), draw(rng, 50, False, move=0.5)
    fitted = LinearRegression().fit(*draw(rng, 100, False))
    model = ds.ConformalRegressor(FrozenEstimator(fitted)).fit(X, y, X_target=new)
    _, scaler, step = model._weighing[0]
    errors, weights = np.abs(y - fitted.predict(X)), step.weights_[:300]
    expected = [
        min(e for e in errors if weights[errors <= e].sum() / (weights.sum() + own) >= 0.9)
        for own in step.predict_weights(scaler.transform(new))
    ]
    assert len(set(expected)) > 1
    np.testing.assert_allclose(np.diff(model.predict_interval(new))[:, 0] / 2, expected)


def test_held_out_domains_count_once_each():
    rng, sites = np.random.default_rng(0), np.repeat([0, 1, 2], [200, 40, 60])
    X, y = draw(rng, 300, False)
    y, errors = y + 3 * sites, np.empty(300)
    for site in range(3):
        rest = LinearRegression().fit(X[sites != site], y[sites != site])
        errors[sites == site] = np.abs(y - rest.predict(X))[sites == site]
    shares = {e: np.mean([np.mean(errors[sites == s] <= e) for s in range(3)]) for e in errors}
    expected = min(e for e, share in shares.items() if share >= 0.9 * 301 / 300)
    model = ds.ConformalRegressor(LinearRegression()).fit(X, y, domains=sites)
    assert model.threshold_ == pytest.approx(expected)
    assert model.calibration_ == ("held-out domains", "source rows")
    assert "at least 67%" in model.guarantee_


@pytest.mark.parametrize("has_classes", [True, False])
@pytest.mark.parametrize(
    ("scenario", "is_frozen", "n_runs"),
    [
        ("no shift", True, 60),
        ("no shift", False, 20),
        ("covariate shift", True, 20),
        ("20 sources", True, 20),
        ("19 target labels", True, 100),
    ],
)
def test_stated_rates_hold(scenario, is_frozen, n_runs, has_classes):
    found = coverages(scenario, has_classes, is_frozen, n_runs)
    noise = 3 * found.std() / np.sqrt(n_runs)
    assert 0.9 - noise < found.mean() < 0.915 + noise
    if scenario in ("covariate shift", "19 target labels"):
        assert coverages(scenario, has_classes, True, 10, is_told=False).mean() < 0.85


def test_one_distant_source_widens_and_says_that_nothing_is_promised():
    rng = np.random.default_rng(0)
    (X, y), (new, _) = draw(rng, 300, False), draw(rng, 100, False, move=20)
    model, few = ds.ConformalRegressor(LinearRegression()), [0.0] * 3 + [None] * 97
    usual = clone(model).fit(X, y).threshold_
    with pytest.warns(UserWarning, match="No guarantee"):
        model.fit(X, y, X_target=new, y_target=few)
    assert 1.5 * usual < model.threshold_ < np.inf
    assert "3 target label(s) were not used" in model.guarantee_


@pytest.mark.parametrize("kind", ["wide", "flag"])
def test_overlapping_domains_are_not_taken_for_distant_ones(kind):
    rng = np.random.default_rng(0)
    for _ in range(5):
        X, new = rng.normal(size=(2, 150, 200))
        if kind == "flag":
            X, new = (1.0 * (rng.random((300, 1)) < share) for share in (0.2, 0.6))
        model = ds.ConformalRegressor(Ridge()).fit(X, rng.normal(size=len(X)), X_target=new)
        assert model.calibration_ == ("importance weights",)


def test_a_stand_in_serves_a_model_that_cannot_be_refitted():
    class Bought(LogisticRegression):
        def __sklearn_clone__(self):
            raise TypeError("no clones")

    rng = np.random.default_rng(0)
    fitted, (X, y) = Bought().fit(*draw(rng, 200, True)), draw(rng, 400, True)
    fitted.coef_, fitted.intercept_ = fitted.coef_ / 10, fitted.intercept_ / 10
    model = ds.ConformalClassifier(FrozenEstimator(fitted)).fit(X, y, domains=np.arange(400) % 2)
    assert "stand-in" in model.guarantee_
    assert 0.87 < covered(model, *draw(rng, 2000, True)) < 0.96


def test_the_model_is_unchanged_and_never_learns_target_labels():
    X, y, domains = site_data()
    source = domains != "target"
    fitted = RidgeClassifier().fit(X[source], y[source])
    model = ds.ConformalClassifier(RidgeClassifier()).fit(X, y, domains=domains)
    np.testing.assert_allclose(model.estimator_.coef_, fitted.coef_)
    before, (X, y, domains) = pickle.dumps(fitted), site_data(seed=1)
    ds.ConformalClassifier(FrozenEstimator(fitted)).fit(X, y, domains=domains == "a")
    assert pickle.dumps(fitted) == before


def test_an_adapting_model_takes_each_held_out_domain_for_its_target():
    rng, sites = np.random.default_rng(0), np.repeat([0, 1, 2, 3], 200)
    X, y = draw(rng, 800, False)
    X += 10 * sites[:, None]
    model = ds.ConformalRegressor(ds.make_pipeline(ds.DomainScaler(), Ridge()))
    model.fit(X[:600], y[:600], domains=sites[:600], X_target=X[600:])
    assert "stand-in" not in model.guarantee_
    assert 0.84 < covered(model, X[600:], y[600:]) < 0.96


def test_a_class_that_the_model_lacks_gets_a_column():
    X, y, _ = site_data()
    names = np.array(["a", "b", "c"])[y]
    fitted = FrozenEstimator(LogisticRegression().fit(X[y != 1] + 0.1, names[y != 1]))
    model = ds.ConformalClassifier(fitted).fit(X, names)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_set(X).all()


@pytest.mark.parametrize("kind", ["frame", "texts", "sparse"])
def test_rows_of_any_kind_are_weighed_and_each_stands_alone(kind):
    rng = np.random.default_rng(0)
    y, estimator = rng.normal(size=300), Ridge()
    if kind == "frame":
        ward = pd.Categorical(rng.choice(["x", "y", None], 300))
        X = pd.DataFrame({"ward": ward, "age": np.where(y > 1, np.nan, y), "id": range(300)})
        estimator = HistGradientBoostingRegressor(max_iter=3)
    elif kind == "texts":
        X = [" ".join(f"word{i}" for i in rng.integers(40, size=12)) for _ in y]
        estimator = make_pipeline(CountVectorizer(), Ridge())
    else:
        X = sp.random_array((300, 600), density=0.02, format="csr", random_state=rng)
    model = ds.ConformalRegressor(estimator).fit(X[:200], y[:200], X_target=X[200:])
    assert model.calibration_ == ("importance weights",)
    stored = pickle.dumps(model)
    assert b"domainshift.monitoring" not in stored
    alone = pickle.loads(stored).predict_interval(X[200:201])
    np.testing.assert_allclose(alone, model.predict_interval(X[200:])[:1])


def test_the_order_of_rows_and_the_names_of_domains_change_no_interval():
    rng, sites = np.random.default_rng(0), np.arange(350) % 7
    (X, y), new, order = draw(rng, 350, False), draw(rng, 99, False, 0.5)[0], rng.permutation(350)
    model = ds.ConformalRegressor(Ridge())
    expected = model.fit(X, y + sites, domains=sites, X_target=new).predict_interval(new)
    model.fit(X[order], (y + sites)[order], domains=(3 * sites % 7)[order], X_target=new[::-1])
    np.testing.assert_allclose(model.predict_interval(new), expected)


X, Y, DOMAINS = site_data()


@pytest.mark.parametrize(
    ("model", "n_rows", "domains", "cause"),
    [
        (ds.ConformalClassifier(Ridge()), 120, None, "classifier"),
        (ds.ConformalRegressor(LogisticRegression()), 120, None, "regressor"),
        (ds.ConformalRegressor(Ridge(), confidence=90), 120, None, "confidence"),
        (ds.ConformalRegressor(Ridge(), weighter="kmm"), 120, None, "weighter"),
        (ds.ConformalRegressor(Ridge()), 120, "target", "No source row"),
        (ds.ConformalRegressor(Ridge()), 120, "Target", "target_domain"),
        (ds.ConformalRegressor(FrozenEstimator(Ridge().fit(X, Y))), 8, "target", "needs 9"),
        (
            ds.ConformalClassifier(FrozenEstimator(KNeighborsClassifier().fit(X, Y))),
            120,
            None,
            "trained on",
        ),
        (
            ds.ConformalClassifier(FrozenEstimator(RidgeClassifier().fit(X, Y + 5))),
            120,
            None,
            "predicts",
        ),
    ],
)
def test_bad_input_is_refused(model, n_rows, domains, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X[:n_rows], Y[:n_rows], domains=domains)
    assert not hasattr(model, "estimator_")


def test_stored_weights_give_the_stored_threshold():
    [path] = Path(store.HERE).glob("*/ConformalClassifier-weights.pickle.gz")
    model, [(X, _, domains)] = load(path)[0], [data for _, how, data in cases() if how == "weights"]
    assert model.calibration_ == ("held-out domains", "importance weights")
    assert np.median(model._thresholds(X[domains == "target"])) == pytest.approx(model.threshold_)


def test_held_out_regions_restore_coverage_on_a_real_shift(real_data):
    found = []
    for pair in shifts.pairs(real_data, "california_region"):
        fitted = FrozenEstimator(pair.boosted().fit(pair.X[:2000], pair.y[:2000]))
        model, new = ds.ConformalRegressor(fitted, assume_held_out=True), pair[-2:]
        told = {"domains": pair.domains[2000:], "X_target": pair.X_target}
        found.append(
            [covered(model.fit(pair.X[2000:], pair.y[2000:], **o), *new) for o in ({}, told)]
        )
    split, ours = np.mean(found, axis=0)
    assert split < 0.83 < 0.87 < ours


@pytest.mark.parametrize("kind", [ds.ConformalClassifier, ds.ConformalRegressor])
def test_a_frozen_model_of_no_scikit_learn_class_is_refused(kind):
    class Booster:
        def predict(self, X):
            return X[:, 0]

    with pytest.raises(ValueError, match="holds a Booster, which is no scikit-learn estimator"):
        kind(FrozenEstimator(Booster())).fit(np.eye(20), np.arange(20) % 2)
