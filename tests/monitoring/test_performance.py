"""Estimates of a fitted model's score on target rows."""

import gzip
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.stats import binom, norm
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import domainshift as ds
import shifts
from domainshift.monitoring import _expected_scores as scores
from domainshift.monitoring._labelled_score import Labels, prediction_powered
from domainshift.monitoring._rule_change import Mixture
from domainshift.monitoring._second_opinions import Rows
from estimate_simulations import (
    METRICS,
    draw,
    first_labels,
    fitted_model,
    rates,
    rates_of_sites,
    true_score,
)
from stored import performance_cases, store

CLASSES = "accuracy"


class FirstColumn:
    """A classifier of no library, whose probability is the first column."""

    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])

    def predict(self, X):
        return 1 * (X[:, 0] > 0.5)


def ends(estimate):
    return np.array([estimate.low, estimate.value, estimate.high])


def width(estimate):
    return estimate.high - estimate.low


@pytest.fixture
def model(rng):
    return fitted_model(rng, CLASSES)


@pytest.fixture
def fitted(rng, model):
    return ds.PerformanceEstimator(model).fit(*draw(rng, CLASSES, 1000))


@pytest.mark.parametrize("name", METRICS)
def test_with_all_labels_it_is_scikit_learns_score(rng, name):
    model, (X, y), (T, t) = fitted_model(rng, name), draw(rng, name, 200), draw(rng, name, 150, 1)
    found = ds.estimate_performance(model, X, y, T.round(), y_target=t, scoring=name)
    assert found.value == pytest.approx(true_score(name, model, T.round(), t))
    assert found.reference == pytest.approx(true_score(name, model, X, y))
    assert found.low < found.value < found.high
    assert found.greater_is_better == (name not in ("mae", "rmse"))
    assert str(found).startswith("Measured")


def test_several_classes_and_one_that_the_model_never_saw(rng):
    X = rng.normal(size=(900, 3))
    y = np.array(["a", "b", "c"])[(X + rng.normal(size=X.shape)).argmax(axis=1)]
    model, T, t = LogisticRegression().fit(X[:300], y[:300]), X[600:], y[600:].copy()
    found = ds.estimate_performance(model, X[300:600], y[300:600], T, y_target=t, scoring="auc")
    assert found.value == pytest.approx(
        metrics.roc_auc_score(t, model.predict_proba(T), multi_class="ovr")
    )
    t[:30], y[300:320] = "d", "e"
    found = ds.estimate_performance(model, X[300:600], y[300:600], T, y_target=t)
    assert found.value == pytest.approx(model.score(T, t))
    assert found.reference == pytest.approx(model.score(X[300:600], y[300:600]))


@pytest.mark.parametrize("name", METRICS[:-2])
def test_slopes_are_the_gradient(rng, name):
    beliefs, step = rng.dirichlet([1, 1], 30), 1e-7 * rng.normal(size=(30, 2))
    answers = scores.Answers(rng.integers(2, size=30), rng.normal(size=(30, 2)).round())
    before, after = (scores.METRICS[name].score(answers, b) for b in (beliefs, beliefs + step))
    assert after.value - before.value == pytest.approx(np.sum(before.slopes * step) / 30, 1e-4)


def test_calibrated_probabilities_that_are_all_negative(rng):
    X, T = rng.random((6000, 1)), np.array([[0.1], [0.2], [0.3]])
    y = 1 * (rng.random(6000) < X[:, 0])
    accuracy, specificity, recall, precision = (
        ds.estimate_performance(FirstColumn(), X, y, T, scoring=name)
        for name in ("accuracy", "specificity", "recall", "precision")
    )
    assert accuracy.value == pytest.approx(0.8, abs=0.02)
    assert (specificity.value, recall.value) == (1, 0)
    assert np.isnan(ends(precision)).all()
    assert "no row is predicted positive" in precision.reason == str(precision)


def test_intervals_hold_at_their_rate():
    table = rates(["accuracy", "roc_auc", "rmse"], 12, n_rows=400)
    for setting in ("no shift", "no shift, 20 labels", "moved rows", "moved rows, 20 labels"):
        assert table.holds[setting].mean() >= binom.ppf(0.005, 36, 0.9) / 36, setting
    assert table.holds["new rule alone, 100 labels"].mean() > 0.6
    assert (table.width["moved rows, 20 labels"] < table.width["moved rows"]).all()


def test_the_interval_widens_with_the_shift_and_says_what_labels_would_do(rng, fitted):
    T, t = draw(rng, CLASSES, 1000)
    alike, near, apart = (fitted.estimate(T + np.eye(5)[4] * move) for move in (0, 1.5, 200))
    assert width(alike) < 0.08 < width(near) < width(apart)
    assert width(apart) > 0.3
    assert "hardly overlap" in str(apart)
    assert "overlap" not in str(alike)
    assert f"about {apart.labels_to_halve} random" in " ".join(str(apart).split())
    t = fitted.model.predict(T) ^ (np.arange(1000) % 4 == 0)
    labelled = fitted.estimate(T + np.eye(5)[4] * 200, first_labels(t, apart.labels_to_halve))
    assert 0.25 < width(labelled) / width(apart) < 0.6


def test_labels_overrule_rows_that_look_the_same(rng, fitted):
    T, t = draw(rng, CLASSES, 1000, flipped=1)
    assert fitted.estimate(T).low > 0.7
    found = fitted.estimate(T, first_labels(t, 100))
    assert found.value == pytest.approx(fitted.model.score(T[:100], t[:100]), abs=0.02)


def test_beliefs_take_noise_out_of_a_few_labels(rng):
    chance = rng.choice([0.05, 0.95], 2000)
    y, beliefs = 1 * (rng.random(2000) < chance), np.column_stack([1 - chance, chance])
    rows = Rows(beliefs, scores.Answers(np.ones(2000, int), beliefs))
    samples = [rng.permutation(2000)[:60] for _ in range(200)]
    metric = scores.METRICS[CLASSES]
    found = [prediction_powered(metric, rows, beliefs, Labels(k, y[k])) for k in samples]
    values, worths, _ = np.transpose(found)
    assert values.mean() == pytest.approx(y.mean(), abs=0.01)
    assert values.std() < 0.6 * np.std([y[k].mean() for k in samples])
    assert values.std() == pytest.approx(np.sqrt(0.25 / worths.mean()), rel=0.25)


def test_a_mixture_is_updated_by_bayes_rule():
    grid = np.linspace(-9, 9, 90_001)
    density = (norm.pdf(grid, -1, 0.5) + 3 * norm.pdf(grid, 1, 2)) * norm.pdf(0.3, grid, 0.7)
    mixture = Mixture(np.log([1, 3]), np.array([-1, 1]), np.array([0.25, 4])).given(0.3, 0.49)
    expected = grid[np.searchsorted(density.cumsum() / density.sum(), 0.2)]
    assert mixture.quantile(0.2) == pytest.approx(expected, abs=1e-3)


def sites(rng, rule_changes, move=4.0):
    """Seven sites that differ in columns that mean nothing, and perhaps in their rule."""
    site = np.repeat(np.arange(7), 400)
    X = rng.normal(size=(len(site), 8))
    X[np.arange(len(site)), site + 1] += move
    y = 1 * (X[:, 0] + rng.normal(size=len(site)) / 2 > rule_changes * 1.5 * (-1) ** site)
    train, known = (np.flatnonzero((site < 6) & (np.arange(len(y)) % 2 == k)) for k in (0, 1))
    model = LogisticRegression().fit(X[train], y[train])
    return model, X[known], y[known], X[site == 6], y[site == 6], site[known]


class Sealed:
    def __init__(self, model):
        self.predict, self.predict_proba = model.predict, model.predict_proba
        self.classes_ = model.classes_


@pytest.mark.parametrize("wrap", [FrozenEstimator, Sealed], ids=["clones", "stand-ins"])
def test_held_out_domains_teach_whether_the_rule_changes(rng, wrap):
    found = []
    for rule_changes in (False, True):
        model, X, y, T, t, site = sites(rng, rule_changes)
        found.append(ds.estimate_performance(wrap(model), X, y, T, domains=site))
        assert found[-1].low < model.score(T, t) < found[-1].high
        assert found[-1].n_held_out == 6
        if not rule_changes:
            assert width(found[0]) < 0.7 * width(ds.estimate_performance(model, X, y, T))
    # Each site's new rule costs about the same, so the lesson shows in the level, not in the width.
    assert found[0].high > found[0].reference
    assert found[1].high < found[1].reference - 0.05


def test_domains_that_look_alike_but_follow_other_rules_widen_every_interval(rng):
    site, X = np.arange(1800) % 3, rng.normal(size=(1800, 2))
    y = X[:, 0] + rng.normal(size=1800) + 4 * (site == 0)
    model, T = Ridge().fit(X[:600], y[:600]), X[:600]
    told, untold = (
        ds.estimate_performance(model, X[600:], y[600:], T, domains=d) for d in (site[600:], None)
    )
    assert (
        told.high > metrics.root_mean_squared_error(y[:600:3], model.predict(T[::3])) > untold.high
    )


def test_a_model_from_other_sites_pays_for_a_new_site_once():
    settings = ["own rules", "own rules, model from other sites"]
    table = rates_of_sites([CLASSES], settings, 10)
    # A new site costs about 20 points, and the mean of these errors is good to about 3.
    assert table.bias.abs().max() < 0.07
    assert table.holds.min() >= 0.8


def test_intervals_hold_for_sites_that_differ_only_in_their_rules():
    assert rates_of_sites([CLASSES], ["own rules, alike rows"], 12).holds.item() >= 0.85


def test_a_regressors_noise_is_followed_where_it_grows(rng):
    def rows(n_rows, low):
        X = rng.uniform(low, 1, (n_rows, 2))
        return X, X[:, 1] + X[:, 0] * rng.normal(size=n_rows)

    model, (T, t) = Ridge().fit(*rows(500, 0)), rows(1000, 0.5)
    found = ds.estimate_performance(model, *rows(2000, 0), T, scoring="neg_mean_absolute_error")
    truth = metrics.mean_absolute_error(t, model.predict(T))
    assert abs(found.value - truth) < abs(found.reference - truth) / 2


class TestPerformanceEstimator:
    """It neither predicts nor transforms, so `Conventions` is restated for it."""

    estimator = ds.PerformanceEstimator(None)

    def fit(self, model, X, y, domains=None):
        return clone(self.estimator).set_params(model=model).fit(X, y, domains=domains)

    @pytest.mark.filterwarnings("ignore:X has feature names")
    @pytest.mark.parametrize(
        "convert", [np.ndarray.tolist, sp.csr_array, pd.DataFrame, pl.DataFrame]
    )
    def test_any_container_gives_the_same_result(self, rng, model, convert):
        (X, y), (T, _), site = (
            draw(rng, CLASSES, 200),
            draw(rng, CLASSES, 99, 1),
            np.arange(200) % 2,
        )
        found = self.fit(model, convert(X), y, site).estimate(convert(T))
        np.testing.assert_allclose(ends(found), ends(self.fit(model, X, y, site).estimate(T)), 1e-6)

    @pytest.mark.parametrize("name", [CLASSES, "rmse"])
    def test_order_names_and_threads_do_not_matter(self, rng, name):
        model, (X, y), (T, _) = (
            fitted_model(rng, name),
            draw(rng, name, 600),
            draw(rng, name, 99, 1),
        )
        site, order = 1 * (X[:, 0] > 0), rng.permutation(600)
        with threadpool_limits(1):
            first = self.fit(model, X, y, site).estimate(T)
        with threadpool_limits(2):
            second = self.fit(model, X[order], y[order], -site[order]).estimate(T[::-1])
        np.testing.assert_allclose(ends(first), ends(second), 1e-5)

    def test_nothing_is_changed_and_it_pickles_under_public_names(self, rng, model):
        (X, y), before = draw(rng, CLASSES, 200), pickle.dumps(model)
        X.flags.writeable = y.flags.writeable = False
        fitted = self.fit(model, X, y, np.arange(200) % 2)
        stored = pickle.dumps((fitted, fitted.estimate(X + 1)))
        assert b"domainshift." not in stored.replace(b"domainshift.learners:", b"")
        restored, estimate = pickle.loads(stored)
        assert restored.estimate(X + 1) == estimate
        assert pickle.dumps(model) == before

    def test_frames_as_they_come(self, rng):
        X, y = draw(rng, CLASSES, 900)
        X = pd.DataFrame(np.where(X > 2, np.nan, X)).add_prefix("x")
        X["ward"], y = pd.Categorical(rng.choice(["a", "b"], 900)), np.array(["no", "yes"])[y]
        model = HistGradientBoostingClassifier(max_iter=10).fit(X[:300], y[:300])
        fitted, T = self.fit(model, X[300:600], [None] * 9 + list(y[309:600])), X[600:]
        assert fitted.reference_ == pytest.approx(model.score(X[309:600], y[309:600]))
        found = fitted.estimate(T[T.columns[::-1]], list(y[600:620]) + [None] * 280)
        assert found.low < model.score(T, y[600:]) < found.high
        assert (found.n_rows, found.n_labels) == (300, 20)
        with pytest.raises(ValueError, match=r"X_target.*lacks 'x2'"):
            fitted.estimate(T.drop(columns="x2"))
        with pytest.raises(ValueError, match="another order"):
            fitted.estimate(T, pd.Series(y[600:], T.index[::-1]))

    def test_texts_and_a_model_without_probabilities(self, rng):
        words, y = rng.integers(700, size=(900, 12)), rng.integers(2, size=900)
        words[:, 0] = np.where(rng.random(900) < 0.8, y, 1 - y)
        texts = [" ".join(f"w{word}" for word in row) for row in words]
        model = make_pipeline(CountVectorizer(), LinearSVC(C=0.01)).fit(texts[:300], y[:300])
        found = self.fit(model, texts[300:600], y[300:600]).estimate(texts[600:])
        assert found.low < model.score(texts[600:], y[600:]) < found.high

    def test_a_model_that_reads_its_domains_from_a_column(self, rng):
        X, y = draw(rng, CLASSES, 900)
        site = np.tile(["a", "b", "target"], 300)
        X = pd.DataFrame(X + 5 * (site == "b")[:, None]).add_prefix("x").assign(site=site)
        model = ds.make_pipeline(ds.DomainScaler(), LogisticRegression(), domain_column="site")
        model.fit(X[:300], y[:300])
        known, new = (X.index >= 300) & (site != "target"), (X.index >= 300) & (site == "target")
        found = self.fit(model, X[known], y[known]).estimate(X[new])
        assert found.reference == pytest.approx(model.score(X[known], y[known]))
        assert found.n_held_out == 2

    @pytest.mark.parametrize("name", METRICS)
    def test_a_flawless_model_and_a_target_of_one_row(self, rng, name):
        X = rng.choice([0.0, 1.0], (60, 1))
        model = Ridge(0).fit(X, X[:, 0]) if name in ("mae", "rmse") else FirstColumn()
        fitted = ds.PerformanceEstimator(model, scoring=name).fit(X, X[:, 0])
        found = fitted.estimate(X)
        assert found.value == pytest.approx(1.0 * found.greater_is_better, abs=0.01)
        assert found.low < 0.99
        for alone in (fitted.estimate(X[:1]), fitted.estimate(X[:1], [1 - X[0, 0]])):
            assert alone.reason or alone.low <= alone.value <= alone.high

    def test_many_rows_are_sampled_but_every_label_counts(self, rng, model, fitted):
        T, t = draw(rng, CLASSES, 21_000)
        assert fitted.estimate(T, t).value == pytest.approx(model.score(T, t))
        assert fitted.estimate(T, first_labels(t, 50)).n_labels == 50

    def test_copies_of_a_row_count_once(self, rng, model):
        (X, y), (T, _) = draw(rng, CLASSES, 200), draw(rng, CLASSES, 200)
        once = self.fit(model, X, y).estimate(T)
        often = self.fit(model, np.tile(X, (4, 1)), np.tile(y, 4)).estimate(np.tile(T, (4, 1)))
        np.testing.assert_allclose(ends(often), ends(once), atol=0.02)

    def test_bad_input_is_refused_and_loses_nothing(self, rng, model, fitted):
        X, y = draw(rng, CLASSES, 100)
        before = fitted.estimate(X)
        for call, cause in [
            (lambda: fitted.fit(X[:19], y[:19]), "19 labelled rows"),
            (lambda: fitted.fit(X, y * 0), "1 class"),
            (lambda: fitted.fit(X, y + 1), "but the model predicts"),
            (lambda: fitted.fit(X, y[1:]), "99 values for 100"),
            (lambda: fitted.fit(X[:, :4], y), "4 features"),
            (lambda: fitted.estimate(X[:0]), "0 sample"),
            (lambda: fitted.estimate(X[:, :4]), "4 features"),
            (lambda: fitted.estimate(X * np.inf), "infinity"),
            (lambda: fitted.estimate(X, np.where(np.arange(100) < 9, y, -1)), "None or NaN"),
        ]:
            with pytest.raises(ValueError, match=cause):
                call()
        assert fitted.estimate(X) == before
        with pytest.raises(NotFittedError):
            clone(fitted).estimate(X)


def test_models_and_metrics_that_cannot_serve_are_refused(rng, model):
    X, y = draw(rng, CLASSES, 100)
    only_predicts = Sealed(model)
    del only_predicts.predict_proba
    for given, options, cause in [
        (LogisticRegression(), {}, "not fitted"),
        ("linear", {}, "must be a fitted"),
        (model, {"scoring": "rmse"}, "For a classifier, scoring"),
        (Ridge().fit(X, y), {"scoring": "f1"}, "For a regressor, scoring"),
        (LogisticRegression().fit(X, np.arange(100) % 3), {"scoring": "f1"}, "two classes"),
        (only_predicts, {"scoring": "roc_auc"}, "predict_proba or decision_function"),
        (Ridge().fit(X, X), {}, "one value a row"),
        (model, {"confidence": 90}, "confidence must be"),
        (KNeighborsClassifier().fit(X, y), {}, "trained on X_reference"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ds.estimate_performance(given, X, y, X + 1, **options)
    memoriser = KNeighborsClassifier(1).fit(X, y)
    assert ds.estimate_performance(memoriser, X, y, X, assume_held_out=True).reference == 1


@pytest.mark.parametrize("name", ["accuracy", "roc_auc", "mae"])
def test_the_report_leads_with_the_estimate(rng, name):
    model, (X, y), (T, t) = fitted_model(rng, name), draw(rng, name, 600), draw(rng, name, 600, 1)
    alone = ds.estimate_performance(model, X, y, T, scoring=name)
    for given in (FrozenEstimator(model), clone(model)):
        report = ds.shift_report(X, T, y_source=y, model=given, scoring=name)
        assert report.estimate.low < true_score(name, model, T, t) < report.estimate.high
        np.testing.assert_allclose(ends(report.estimate), ends(alone), rtol=0.1)
    for text in (str(report), report._repr_html_()):
        assert text.index("Estimated") < text.index("MMD test")
        assert name == "mae" or text.index("MMD test") < text.index("target error at most")
    with pytest.raises(ValueError, match="needs a model"):
        ds.shift_report(X, T, scoring=name)


def test_a_real_change_of_rule_is_foreseen_from_held_out_domains(real_data):
    pair = next(shifts.pairs(real_data, "hpc_protocol"))
    X, y, half = pair.X, pair.y, len(pair.y) // 2
    model = pair.boosted().set_params(max_iter=20).fit(X[:half], y[:half])
    found = ds.estimate_performance(
        model, X[half:], y[half:], pair.X_target, domains=pair.domains[half:]
    )
    truth = model.score(pair.X_target, pair.y_target)
    assert found.low < truth < found.high
    assert abs(found.value - truth) < abs(found.reference - truth)


@pytest.mark.parametrize("branch", ["classes", "numbers"])
def test_a_stored_estimator_answers_as_a_new_one(branch):
    path = min(store.HERE.glob(f"*/PerformanceEstimator-{branch}.pickle.gz"))
    stored = pickle.loads(gzip.decompress(path.read_bytes()))[0]
    X, y, _ = performance_cases.rows(stored.model, 1)
    fresh = ds.PerformanceEstimator(stored.model).fit(X, y)
    np.testing.assert_allclose(ends(stored.estimate(X + 1)), ends(fresh.estimate(X + 1)), 1e-4)
