import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import domainshift as ds
import oracles
from conventions import Conventions
from domainshift._models.folds import stratified_folds
from domainshift.weighting import _ulsif
from domainshift.weighting._centres import smoothest_adequate
from oracles import assert_close

each_method = pytest.mark.parametrize("method", ["classifier", "ulsif", "kliep", "kmm"])


class OwnTarget(ds.ImportanceWeights):
    def fit(self, X, y=None):
        return super().fit(X, y, X_target=X)


class TestImportanceWeights(Conventions):
    estimator = ds.ImportanceWeights()
    target = "unlabelled"
    # `weights_` belong to the rows of `fit`. New rows are checked in test_new_rows.py.
    test_a_row_does_not_depend_on_its_batch = test_frames_are_matched_by_column_name = None

    def output(self, model, X, domains):
        return model.weights_

    def test_scikit_learns_checks(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            check_estimator(OwnTarget(**self.estimator.get_params()))

    def test_order_of_rows_and_names_of_domains_do_not_matter(self):
        X, y, domains = self.data()
        order, renamed = np.arange(len(X))[::-1], np.where(domains == "a", "z", domains)
        assert_close(self.result(X[order], y, renamed[order])[order], self.result(X, y, domains))

    def test_bad_input_is_refused_and_loses_nothing(self):
        X, y, domains = self.data()
        model = self.fit(X, y, domains)
        before = pickle.dumps(model)
        for arguments, cause in [
            ({"X": np.where(X > 2, np.nan, X), "domains": domains}, "NaN"),
            ({"X": X}, "'target'"),
            ({"X": X, "X_target": X[:, :4]}, "6 features.*4"),
            ({"X": X, "X_target": X[:1]}, "1 sample"),
        ]:
            with pytest.raises(ValueError, match=cause):
                model.fit(**arguments)
        assert pickle.dumps(model) == before


class TestULSIF(TestImportanceWeights):
    estimator = ds.ImportanceWeights("ulsif", n_landmarks=20)


class TestKLIEP(TestImportanceWeights):
    estimator = ds.ImportanceWeights("kliep", n_landmarks=20)


class TestKMM(TestImportanceWeights):
    estimator = ds.ImportanceWeights("kmm")


def shifted(rng, n_source=1000, n_target=700, width=1, shift=0.7):
    """Gaussian rows, and the true ratio at the source's."""
    source, target = rng.normal(size=(n_source, width)), rng.normal(size=(n_target, width))
    target[:, 0] += shift
    ratio = np.exp(shift * (source[:, 0] - source[:, 0].max()))
    return source, target, ratio / ratio.mean()


def ulsif_coefficients(source, target, centres, gamma, ridge, clip):
    features = oracles.gram(source, centres, gamma=gamma)
    H, h = features.T @ features / len(source), oracles.gram(target, centres, gamma=gamma).mean(0)
    alpha = np.linalg.solve(H + ridge * np.eye(len(H)), h)
    alpha = alpha if clip == "ratio" else np.maximum(alpha, 0)
    return alpha / (features @ alpha).mean()


@pytest.mark.parametrize("clip", ["auto", "coefficients", "ratio"])
@pytest.mark.parametrize("n_landmarks", [None, 15])
def test_ulsif_matches_the_paper(clip, n_landmarks, rng):
    source, target, _ = shifted(rng, 90, 60, 3)
    centres = target[:n_landmarks]
    alpha = ulsif_coefficients(source, target, centres, 0.3, 0.01, clip)
    want = np.maximum(oracles.gram(source, centres, gamma=0.3) @ alpha, 0)
    model = ds.ImportanceWeights(
        "ulsif", gamma=0.3, ridge=0.01, clip=clip, n_landmarks=n_landmarks and centres
    ).fit(source, X_target=target)
    assert_close(model.weights_, np.r_[want / want.mean(), np.ones(60)])
    assert model.effective_sample_size_ == pytest.approx(want.sum() ** 2 / (want**2).sum())
    on_new_rows = (oracles.gram(target, centres, gamma=0.3) @ alpha).clip(0, want.max())
    assert_close(model.predict_weights(target), on_new_rows / want.mean())


def test_one_fit_gives_the_odds_of_logistic_regression(rng):
    source, target, _ = shifted(rng, 300, 100, 4)
    X, sides = np.vstack([source, target]) * [1, 10, 100, 1000], np.repeat([0, 1], [300, 100])
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    model = LogisticRegression(C=10 / 4, tol=1e-10).fit(scaled, sides, np.where(sides, 1, 1 / 3))
    odds = np.exp(model.decision_function(scaled[:300]))
    weights = ds.ImportanceWeights(cv=None).fit_weights(X[:300], X_target=X[300:])
    assert_close(weights[:300], odds / odds.mean(), 1e-4)


def test_validation_from_moments_equals_refitting(rng):
    source, target, _ = shifted(rng, 50, 40, 2)
    X, sides, centres = np.vstack([source, target]), np.repeat([0, 1], [50, 40]), target[:9]
    folds, want = stratified_folds(X, sides, 3), []
    for fold in range(3):
        train, test = (
            [X[(sides == s) & rows] for s in (0, 1)] for rows in (folds != fold, folds == fold)
        )
        alpha = ulsif_coefficients(*train, centres, 0.5, 0.1, "coefficients")
        on_source, on_target = (oracles.gram(rows, centres, gamma=0.5) for rows in test)
        on_target[on_target == 1] = 0
        unseen = ((oracles.gram(centres, centres, gamma=0.5) @ alpha) ** 2).max()
        squares = (((on_source @ alpha) ** 2).sum() + unseen) / len(on_source)
        want.append(squares / 2 - (on_target @ alpha).mean())
    grid = _ulsif.Grid(np.array([0.5]), ["coefficients"], np.array([0.1]))
    assert _ulsif.cross_validate(X, sides, centres, grid, 3).ravel() == pytest.approx(want)


@each_method
@pytest.mark.parametrize("width", [1, 5])
def test_recovers_a_known_ratio(method, width, rng):
    source, target, ratio = shifted(rng, width=width)
    weights = ds.ImportanceWeights(method).fit_weights(source, X_target=target)[: len(source)]
    assert np.mean((weights - ratio) ** 2) < 0.4 * ratio.var()


@each_method
def test_no_shift_costs_few_rows(method, rng):
    source, target, _ = shifted(rng, width=5, shift=0)
    model = ds.ImportanceWeights(method).fit(source, X_target=target)
    assert model.effective_sample_size_ > 0.9 * len(source)
    assert model.overlap_ > 0.85


@each_method
def test_domains_that_do_not_overlap(method, rng, dtype):
    source, target, _ = shifted(rng, 200, 200, shift=200)
    with pytest.warns(UserWarning, match="do not overlap"):
        weights = ds.ImportanceWeights(method).fit_weights(
            source.astype(dtype), X_target=target.astype(dtype)
        )
    assert weights.min() >= 0
    assert weights[:200].mean() == pytest.approx(1)


def test_another_classifier_sees_a_change_of_spread(rng):
    source, target = rng.normal(size=(600, 1)), rng.normal(size=(600, 1)) / 3
    model = ds.ImportanceWeights(
        classifier=HistGradientBoostingClassifier(max_iter=30, max_depth=2)
    )
    weights = model.fit_weights(source, X_target=target)[:600]
    assert np.average(source[:, 0] ** 2, weights=weights) < 0.4


@pytest.mark.parametrize("share", [0.6, 1.0])
def test_flattening_restores_the_effective_size(share, rng):
    source, target, _ = shifted(rng, shift=2)
    plain = ds.ImportanceWeights().fit_weights(source, X_target=target)[:1000]
    model = ds.ImportanceWeights(min_effective_share=share).fit(source, X_target=target)
    assert model.effective_sample_size_ == pytest.approx(share * 1000)
    assert_close(model.weights_[:1000], plain**model.power_ / (plain**model.power_).mean())


@each_method
def test_a_pipeline_fits_a_line_where_the_target_lies(method, rng):
    source, target = rng.normal(size=(800, 1)), rng.normal(0.8, 0.6, (500, 1))
    y, y_target = source[:, 0] ** 2, target[:, 0] ** 2
    model = ds.make_pipeline(ds.ImportanceWeights(method), LinearRegression())
    plain = LinearRegression().fit(source, y).score(target, y_target)
    assert model.fit(source, y, X_target=target).score(target, y_target) > plain + 0.3


def test_ulsif_on_many_rows_holds_no_features_of_them_all(rng, monkeypatch):
    monkeypatch.setattr("domainshift._features.landmarks.BATCH_VALUES", 1 << 17)
    source, target, _ = shifted(rng, 150_000, 80_000, 24)
    model = ds.ImportanceWeights("ulsif", gamma=0.02, ridge=[0.1, 1], n_landmarks=100)
    tracemalloc.start()
    model.fit(source, X_target=target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (source.nbytes + target.nbytes)


@pytest.mark.parametrize(
    "setting",
    [
        {"method": "kde"},
        {"gamma": 0},
        {"ridge": []},
        {"clip": 3},
        {"cv": 1},
        {"min_effective_share": 2},
    ],
)
def test_bad_settings_are_named(setting, rng):
    source, target, _ = shifted(rng, 20, 20)
    with pytest.raises(ValueError, match=next(iter(setting))):
        ds.ImportanceWeights(**{"method": "ulsif", **setting}).fit(source, X_target=target)


def test_one_outlying_row_does_not_take_all_the_weight(rng):
    X, X_target = rng.normal(size=(400, 2)), rng.normal(0.5, size=(400, 2))
    X[0] = 300
    model = ds.ImportanceWeights().fit(X, X_target=X_target)
    assert model.weights_[0] == pytest.approx(20)
    assert model.effective_sample_size_ > 100


def test_ulsif_in_blocks_gives_the_same_weights(rng, monkeypatch):
    X, domains = rng.normal(size=(3000, 2)), np.resize(["source", "target"], 3000)
    model = ds.ImportanceWeights("ulsif", gamma=0.5, ridge=0.1)
    at_once = model.fit_weights(X, domains=domains)
    monkeypatch.setattr("domainshift._features.landmarks.BATCH_VALUES", 1)
    np.testing.assert_allclose(model.fit_weights(X, domains=domains), at_once, rtol=1e-9)


@pytest.mark.parametrize("classifier", [None, RidgeClassifier(), LinearSVC()])
def test_scores_are_calibrated_before_they_are_odds(classifier, rng):
    X, target = rng.normal(0, 1, (4000, 1)), rng.normal(1, 1, (4000, 1))
    weights = ds.ImportanceWeights(classifier=classifier).fit_weights(X, X_target=target)
    assert np.average(X[:, 0], weights=weights[:4000]) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("classifier", [None, RandomForestClassifier(20, random_state=0)])
def test_two_draws_of_one_distribution_keep_their_rows(classifier, rng):
    X, target = rng.normal(size=(2, 300, 40))
    model = ds.ImportanceWeights(classifier=classifier, min_effective_share=0)
    assert model.fit(X, X_target=target).effective_sample_size_ > 0.9 * 300


@pytest.mark.parametrize(("n_features", "n_effective"), [(9, 100), (60, 250)])
def test_by_default_enough_rows_are_left_to_fit_a_model(n_features, n_effective, rng):
    X, target = rng.normal([[[0]], [[2.5 / n_features**0.5]]], size=(2, 500, n_features))
    model = ds.ImportanceWeights().fit(X, X_target=target)
    assert model.effective_sample_size_ == pytest.approx(n_effective)


def test_a_narrower_kernel_must_win_by_a_standard_error():
    in_one_fold, in_all = [-3, 0.1, 0.1], [-0.1, -0.2, -0.1]
    assert smoothest_adequate(np.c_[np.zeros(3), in_one_fold]) == 0
    assert smoothest_adequate(np.c_[np.zeros(3), in_all]) == 1
