import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from sklearn.exceptions import ConvergenceWarning

import domainshift as ds
import oracles
from domainshift.weighting import _kliep, _kmm
from oracles import assert_close

SOURCE, TARGET = np.c_[[0, 1, 2.0]], np.c_[[1, 1.5, 3]]
both = pytest.mark.parametrize("method", ["kmm", "kliep"])


def plain_weights(method, source, target, **options):
    step = ds.ImportanceWeights(method, **{"min_effective_share": 0, **options})
    return step.fit_weights(source, X_target=target)[: len(source)]


def solve(objective, start, bounds, constraint):
    options = {"ftol": 1e-14, "maxiter": 1000}
    return minimize(
        objective, start, (), "SLSQP", True, bounds=bounds, constraints=constraint, options=options
    ).x


@pytest.mark.parametrize(
    ("bound", "want"), [(1000, [0.07152, 1.12211, 1.40529]), (1.2, [0.05205, 1.2, 1.2])]
)
def test_kmm_gives_what_skadas_scipy_solver_does(bound, want):
    got = plain_weights("kmm", SOURCE, TARGET, gamma=0.5, ridge=0, bound=bound, tol=1e-8)
    assert_close(got, want / np.mean(want), 1e-5)


@pytest.mark.filterwarnings("ignore:The source and the target do not overlap")
@pytest.mark.parametrize(
    ("shift", "ridge", "bound"), [(0.5, 0, 1000), (0.5, 0.01, 1000), (1, 0.001, 2), (3, 0, 1000)]
)
def test_kmm_solves_the_quadratic_programme(shift, ridge, bound, rng):
    """The last case meets the lower limit on the weights' sum."""
    source, target, n = rng.normal(size=(30, 3)), rng.normal(shift, 1, (20, 3)), 30
    K, kappa = (oracles.gram(source, rows, gamma=0.7) for rows in (source, target))
    K, kappa = K + n * ridge * np.eye(n), n * kappa.mean(axis=1) + n * ridge
    want = solve(
        lambda w: (w @ K @ w / 2 - kappa @ w, K @ w - kappa),
        np.ones(n),
        [(0, bound)] * n,
        LinearConstraint(np.ones(n), n**0.5, 2 * n - n**0.5),
    )
    got = plain_weights("kmm", source, target, gamma=0.7, ridge=ridge, bound=bound, tol=1e-9)
    assert_close(got, want / want.mean(), 1e-5)


def test_kmm_gives_equal_rows_equal_weights():
    source, target = np.c_[[0, 0, 0, 10.0]], np.c_[[0, 10, 10, 10.0]]
    want = [1 / 3, 1 / 3, 1 / 3, 3]
    assert_close(plain_weights("kmm", source, target, gamma=1, ridge=0, tol=1e-8), want, 1e-6)
    by_default = plain_weights("kmm", source, target, gamma=1, min_effective_share="auto")
    assert_close(by_default, want, 0.1)
    assert np.ptp(by_default[:3]) < 1e-12


def test_kmm_without_a_stored_gram_matrix(rng, monkeypatch):
    source, target = rng.normal([[[0]], [[0.5]]], size=(2, 200, 3))
    want = plain_weights("kmm", source, target)
    monkeypatch.setattr(_kmm, "STORED_BYTES", 0)
    monkeypatch.setattr(_kmm, "exact_gram", None)
    assert_close(plain_weights("kmm", source, target), want)


def test_kmm_lowers_its_ridge_as_a_shift_stands_out(rng):
    source, target = rng.normal(size=(2, 800, 3))
    steps = [ds.ImportanceWeights("kmm").fit(source, X_target=target + s) for s in (0, 0.3, 1)]
    assert 0.01 == steps[0].ridge_ > steps[1].ridge_ > steps[2].ridge_ == 1 / 800
    again = ds.ImportanceWeights("kmm", gamma=steps[1].gamma_, ridge=steps[1].ridge_)
    assert_close(again.fit_weights(source, X_target=target + 0.3), steps[1].weights_)


def test_kliep_on_three_rows():
    ratio, sides, _, gap = _kliep.fit_ratio(SOURCE, TARGET, TARGET, 0.5, 10_000, 1e-9)
    assert_close(np.exp(ratio.logs(SOURCE)), [0.14661, 0.71578, 2.13761], 1e-5)
    assert_close(np.concatenate(sides), ratio.logs(np.vstack([SOURCE, TARGET])))
    assert gap < 1e-9


@pytest.mark.parametrize(
    ("method", "name", "small"),
    [
        ("kliep", "_kliep.BATCH_VALUES", 0),
        ("ulsif", "_ulsif.feature_blocks", lambda *_: [slice(9), slice(9, None)]),
    ],
)
def test_distances_give_the_same_weights_kept_or_not(rng, monkeypatch, method, name, small):
    source, target = rng.normal([[[0]], [[0.4]]], size=(2, 120, 2))
    kept = plain_weights(method, source, target, n_landmarks=20)
    monkeypatch.setattr(f"domainshift.weighting.{name}", small)
    assert_close(plain_weights(method, source, target, n_landmarks=20), kept)


def test_kliep_maximises_the_likelihood(rng):
    source, target = rng.normal([[[0]], [[0.4]]], size=(2, 80, 2))
    on_source, on_target = (oracles.gram(rows, target[:6], gamma=0.8) for rows in (source, target))
    coef = solve(
        lambda a: (-np.log(on_target @ a).mean(), -(1 / (on_target @ a)) @ on_target / 80),
        np.ones(6),
        [(1e-12, None)] * 6,
        LinearConstraint(on_source.mean(axis=0), 1, 1),
    )
    options = {"gamma": 0.8, "n_landmarks": target[:6], "max_iter": 20_000}
    assert_close(
        plain_weights("kliep", source, target, tol=1e-9, **options), on_source @ coef, 1e-5
    )
    early, _, _, gap = _kliep.fit_ratio(source, target, target[:6], 0.8, 1000, 0.01)
    assert 0 < np.log(on_target @ coef).mean() - early.logs(target).mean() < gap < 0.01


@pytest.mark.parametrize("n_landmarks", [30, None])
def test_kliep_chooses_a_bandwidth_that_suits_the_ratio(n_landmarks, rng):
    source, other = rng.normal(size=(2, 300, 2))
    step = ds.ImportanceWeights("kliep", gamma=[0.01, 3, 1000], n_landmarks=n_landmarks)
    assert step.fit(source, X_target=other).gamma_ == 0.01
    assert step.fit(source, X_target=other / 3).gamma_ == 3


@both
def test_far_rows_do_not_underflow(method, rng, dtype):
    source, target = rng.normal([[[0]], [[0.7]]], size=(2, 400, 1)).astype(dtype)
    source[0], target[0] = -500, 500
    weights = plain_weights(method, source, target)
    assert np.average(source[1:, 0], weights=weights[1:]) == pytest.approx(0.7, abs=0.25)


@both
def test_too_few_steps_warn_unless_they_are_asked_for(method, rng):
    source, target = rng.normal([[[0]], [[0.7]]], size=(2, 100, 2))
    with pytest.warns(ConvergenceWarning, match="max_iter=2 steps at an error") as caught:
        ds.ImportanceWeights(method, max_iter=2).fit(source, X_target=target)
    assert caught[0].filename == __file__
    step = ds.ImportanceWeights(method, max_iter=300, tol=0)
    assert step.fit(source, X_target=target).n_iter_ == 300


@pytest.mark.parametrize(
    ("method", "setting"),
    [
        ("kmm", {"gamma": [1, 2]}),
        ("kmm", {"ridge": -1}),
        ("kmm", {"bound": 0.5}),
        ("kmm", {"max_iter": 0}),
        ("kliep", {"gamma": 0}),
        ("kliep", {"tol": -1}),
        ("kliep", {"cv": None}),
        ("kliep", {"n_landmarks": 0}),
    ],
)
def test_bad_settings_are_named(method, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ds.ImportanceWeights(method, **setting).fit(SOURCE, X_target=TARGET)


@both
def test_rows_that_are_all_equal_weigh_the_same(method):
    assert_close(plain_weights(method, np.ones((9, 2)), np.ones((5, 2))), np.ones(9))
