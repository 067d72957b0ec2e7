"""`OptimalTransport`, against plain formulas and against POT."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize

import domainshift as ds
import shifts
import transport_oracles as oracle
from conventions import Conventions, site_data
from oracles import assert_close
from test_accuracy import accuracy, pairs

FIVE = np.array([[0.0, 0], [1, 0], [0, 2], [1, 1], [2, 0]])
SIDES, CLASSES = ["source"] * 3 + ["target"] * 2, [0, 0, 1, None, None]
# The map of the papers and of POT.
PLAIN = {"debias": False, "relative": False}
EXACT = {**PLAIN, "tol": 1e-12}
each_direction = pytest.mark.parametrize("direction", ["to_target", "to_source"])


class TestToTarget(Conventions):
    estimator = ds.OptimalTransport()
    target = "unlabelled"


class TestToSourceWithEveryOption(Conventions):
    estimator = ds.OptimalTransport(direction="to_source", rho=0.5, class_penalty=0.02)
    target = "unlabelled"


def test_known_values():
    step = ds.OptimalTransport(1, **EXACT).fit(FIVE, domains=SIDES)
    near, far = step.transform([[1, 2], [41, 42]], domains="source")
    assert near == pytest.approx([1.15172, 0.84828], abs=1e-5)
    assert far == pytest.approx(near)
    # At two target rows, the penalty on shares is that on masses with a weight of √2.
    step.set_params(class_penalty=np.sqrt(2))
    first_column = step.fit_transform(FIVE, CLASSES, domains=SIDES)[:3, 1] / 3
    assert first_column == pytest.approx([0.137682, 0.028985, 0.333333], abs=1e-6)


def test_distant_domains_and_rows_give_finite_points(dtype):
    X, sides = np.array([[0], [1], [100], [101]], dtype), ["a", "a", "target", "target"]
    step = ds.OptimalTransport(1, **PLAIN).fit(X, domains=sides)
    moved = step.transform(np.array([[0], [1], [-1e15], [1e15]], dtype), domains="a")
    assert moved.ravel() == pytest.approx([100.268941, 100.731059, 100, 101], abs=1e-5)


@pytest.mark.parametrize("rho", [None, 0.3])
def test_each_source_has_the_entropic_map_to_the_target(rho, rng):
    X, _, domains = site_data()
    step = ds.OptimalTransport(debias=False, rho=rho, tol=1e-11).fit(X, domains=domains)
    new, Y = rng.normal(size=(70, 6)), X[domains == "target"]
    for name in "ab":
        C = cdist(X[domains == name], Y, "sqeuclidean")
        epsilon = 0.1 * C.mean()
        assert step.epsilon_[name] == pytest.approx(epsilon)
        g = oracle.sinkhorn(C, epsilon, rho=(rho and rho * C.mean(), None)).g
        assert_close(step.transform(new, domains=name), oracle.entropic_map(new, Y, g, epsilon))
    assert np.array_equal(step.transform(new, domains="target"), new)


@pytest.mark.parametrize("rho", [None, 0.3])
def test_the_target_has_the_entropic_map_to_the_pooled_sources(rho, rng):
    X, _, domains = site_data()
    step = ds.OptimalTransport(direction="to_source", keep_spread=False, rho=rho, tol=1e-11)
    step.set_params(debias=False).fit(X, domains=domains)
    new, sources = rng.normal(size=(70, 6)), X[domains != "target"]
    C = cdist(sources, X[domains == "target"], "sqeuclidean")
    f = oracle.sinkhorn(C, 0.1 * C.mean(), rho=(rho and rho * C.mean(), None)).f
    want = oracle.entropic_map(new, sources, f, 0.1 * C.mean())
    assert_close(step.transform(new, domains="target"), want)
    assert np.array_equal(step.transform(new, domains="b"), new)


@pytest.mark.parametrize("settings", [{"keep_spread": True}, {"direction": "to_source"}])
def test_moved_rows_can_keep_the_spread_of_the_other_side(settings, rng):
    X, Y = rng.normal(size=(40, 4)), rng.exponential(size=(40, 4))
    sides = ["source", "target"][:: 1 if "keep_spread" in settings else -1]
    step, domains = ds.OptimalTransport(2, **settings, **EXACT), np.repeat(sides, 40)
    plain = oracle.barycentres(oracle.sinkhorn(cdist(X, Y, "sqeuclidean"), 2).plan, Y) - Y.mean(0)
    want = Y.mean(0) + plain * np.sqrt(Y.var(0).sum() / plain.var(0).sum())
    assert_close(step.fit_transform(np.vstack([X, Y]), domains=domains)[:40], want)
    assert_close(step.fit_transform(np.vstack([0 * X, Y]), domains=domains)[0], Y.mean(0))


@each_direction
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_class_penalty_matches_its_formula(direction, container):
    X, y, domains = site_data()
    source, y = domains != "target", np.where(np.arange(120) % 10, y, np.nan)
    C, members = cdist(X[source], X[~source], "sqeuclidean"), y[source, None] == np.arange(3)
    cost = C
    for _ in range(10):
        plan = oracle.sinkhorn(cost, 4).plan
        cost = C + members @ (0.5 / (2 * np.sqrt(oracle.barycentres(plan.T, members) + 2e-3))).T
    step = ds.OptimalTransport(
        4, direction=direction, keep_spread=False, class_penalty=0.5, **EXACT
    )
    moved = step.fit_transform(container(X), y, domains=np.where(source, "source", "target"))
    if direction == "to_target":
        assert_close(moved[source], oracle.barycentres(plan, X[~source]))
    else:
        assert_close(moved[~source], oracle.barycentres(plan.T, X[source]))


def test_maps_equal_those_of_pot():
    ot = pytest.importorskip("ot")
    X, y, domains = site_data()
    X, y, Y = X[domains == "a"], y[domains == "a"], X[domains == "target"]
    peer = ot.da.SinkhornTransport(4, max_iter=5000, tol=1e-13).fit(Xs=X, Xt=Y)
    moved = ds.make_pipeline(ds.OptimalTransport(4, **EXACT)).fit_transform(X, X_target=Y)
    assert_close(moved[: len(X)], peer.transform(Xs=X))
    peer = ot.da.SinkhornLpl1Transport(4, 0.5, max_inner_iter=5000, tol=1e-13)
    step = ds.OptimalTransport(4, class_penalty=0.5 * np.sqrt(2), **EXACT)
    moved = ds.make_pipeline(step).fit_transform(X, y, X_target=Y[:2])
    assert_close(moved[: len(X)], peer.fit(Xs=X, ys=y, Xt=Y[:2]).transform(Xs=X))


@each_direction
def test_whole_weights_are_repeats_and_zero_leaves_a_row_out(direction, rng):
    X, y, domains = site_data()
    weights = rng.integers(3, size=120)
    rows, step = np.arange(120).repeat(weights), ds.OptimalTransport(direction=direction)
    want = step.fit(X[rows], y[rows], domains=domains[rows]).transform(X, domains=domains)
    step.fit(np.where(weights[:, None], X, 1e6), y, domains=domains, sample_weight=weights)
    assert_close(step.transform(X, domains=domains), want)


def test_many_rows_of_another_dtype_are_mapped_in_batches(rng):
    X, sides = rng.normal(size=(4100, 2)), np.repeat(["source", "target"], [100, 4000])
    step = ds.OptimalTransport().fit(X, domains=sides)
    moved = step.transform(X[:2500].astype(np.float32), domains="source")
    assert moved.dtype == np.float32
    assert_close(moved[::50], step.transform(X[:2500:50], domains="source"), 1e-6)


def test_the_debiased_map_matches_its_formula(rng):
    X, Y = rng.normal(size=(60, 3)) * [9, 2, 0.3], rng.exponential(size=(50, 3)) * [5, 4, 1]
    new, sides = rng.normal(size=(9, 3)), np.repeat(["source", "target"], [60, 50])
    step = ds.OptimalTransport(8, relative=False, tol=1e-12).fit(np.vstack([X, Y]), domains=sides)
    images = oracle.entropic_map(new, Y, oracle.sinkhorn(cdist(X, Y, "sqeuclidean"), 8).g, 8)
    scale = np.median(Y.std(0) / X.std(0))
    Q = 8 / 4 * np.linalg.inv(scale * np.cov(X.T, bias=True))
    A = sqrtm(np.eye(3) + Q @ Q) - Q
    want = Y.mean(0) + (images - Y.mean(0)) @ A + scale * (new - X.mean(0)) @ (np.eye(3) - A @ A)
    assert_close(step.transform(new, domains="source"), want)


def faint_signal(rng, n_loud, width):
    X = rng.normal(size=(400, width)) * np.repeat([25, 1], [n_loud, width - n_loud])
    return X, X[:, -1] + X[:, -2]


@each_direction
@pytest.mark.parametrize(("n_loud", "width"), [(2, 6), (10, 20), (3, 40)])
def test_a_signal_in_faint_directions_survives(rng, direction, n_loud, width):
    (X, y), (T, t) = faint_signal(rng, n_loud, width), faint_signal(rng, n_loud, width)
    T = 2 * T + 3
    step = ds.OptimalTransport(direction=direction)
    assert ds.make_pipeline(step, Ridge()).fit(X, y, X_target=T).score(T, t) > 0.9
    model = ds.make_pipeline(step, LogisticRegression(max_iter=1000))
    assert model.fit(X, y > 0, X_target=T).score(T, t > 0) > 0.88


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sp.csr_array])
def test_a_regressor_does_not_overshoot_on_wide_rows_without_a_shift(rng, convert):
    X = rng.normal(size=(1200, 250)) * (rng.random((1200, 250)) < 0.2)
    y, X = X[:, :50].sum(axis=1), convert(X)
    model = ds.make_pipeline(ds.OptimalTransport(), Ridge())
    assert model.fit(X[:600], y[:600], X_target=X[600:]).score(X[600:], y[600:]) > 0.95


@pytest.mark.parametrize("unit", [1e-100, 1e100, np.float32(1e-9), np.float32(1e9)])
def test_wide_rows_of_low_rank_are_debiased_alike_in_any_unit(rng, unit):
    X = rng.normal(size=(120, 3)) * [30, 5, 1] @ rng.normal(size=(3, 300))
    X[:, 0], sides = 7, np.repeat(["source", "target"], 60)
    for y in (X[:, 1:3], X[:, 1] > 0):
        want = ds.OptimalTransport().fit_transform(X, y, domains=sides)
        moved = ds.OptimalTransport().fit_transform(X.astype(type(unit)) * unit, y, domains=sides)
        assert_close(moved / unit, want, 1e-3)


@pytest.mark.parametrize("n_rows", [10, 60, 250])
def test_rows_that_are_fewer_than_the_columns_move_alike_dense_and_sparse(rng, n_rows):
    X = rng.normal(size=(2 * n_rows, 300)) / np.arange(1, 301)
    domains = np.repeat(["source", "target"], n_rows)
    dense, sparse = (
        ds.OptimalTransport(debias=True).fit_transform(rows, domains=domains)
        for rows in (X, sp.csr_array(X))
    )
    np.testing.assert_allclose(dense, sparse, atol=1e-5)


def test_classes_that_the_map_keeps_apart_get_the_plain_map(rng):
    (X, y), (T, _) = two_classes(rng, 0.5), two_classes(rng, 0.5, shift=3)
    auto, plain, full = (
        ds.make_pipeline(ds.OptimalTransport(debias=debias)).fit_transform(X, y, X_target=T)
        for debias in ("auto", False, True)
    )
    assert_close(auto, plain)
    assert plain[:300].var(0).sum() < 0.9 * full[:300].var(0).sum()


def test_ridge_regression_keeps_its_accuracy_on_spectra(real_data):
    for pair in shifts.pairs(real_data, "tablet_instrument"):
        none, moved = (
            pair.score(pair.outputs(pair.fit(ds.make_pipeline(StandardScaler(), step, Ridge()))))
            for step in ("passthrough", ds.OptimalTransport())
        )
        assert moved < 1.05 * none


def two_classes(rng, share, shift=0):
    y = np.arange(300) < 300 * share
    return rng.normal(size=(300, 2)) + 4 * y[:, None] + shift, y


def test_a_large_shift_does_not_blur_the_map(rng):
    (X, y), (X_target, y_target) = two_classes(rng, 0.2), two_classes(rng, 0.2, shift=1000)
    model = ds.make_pipeline(ds.OptimalTransport(), LogisticRegression())
    assert model.fit(X, y, X_target=X_target).score(X_target, y_target) > 0.97


def test_rho_allows_for_another_class_mix(rng):
    (X, y), (X_target, y_target) = two_classes(rng, 0.5), two_classes(rng, 0.1)
    balanced, relaxed = (
        ds.make_pipeline(ds.OptimalTransport(0.03, rho=rho), KNeighborsClassifier())
        .fit(X, y, X_target=X_target)
        .score(X_target, y_target)
        for rho in (None, 0.1)
    )
    assert balanced < 0.7 < 0.9 < relaxed


def test_only_the_map_to_the_source_serves_a_frozen_model(rng):
    (X, y), (X_target, y_target) = two_classes(rng, 0.5), two_classes(rng, 0.5, shift=10)
    frozen = FrozenEstimator(LogisticRegression().fit(*two_classes(rng, 0.5)))
    model = ds.make_pipeline(ds.OptimalTransport(direction="to_source"), frozen)
    assert model.fit(X, y, X_target=X_target).score(X_target, y_target) > 0.97
    with pytest.raises(ValueError, match="frozen"):
        ds.make_pipeline(ds.OptimalTransport(), frozen).fit(X, y, X_target=X_target)


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"epsilon": 0}, {}, "epsilon must be"),
        ({"keep_spread": "yes"}, {}, "keep_spread must be"),
        ({"debias": "yes"}, {}, "debias must be"),
        ({"rho": -1}, {}, "rho must be"),
        ({"direction": "back"}, {}, "direction must be"),
        ({"class_penalty": -1}, {}, "class_penalty must be"),
        ({"class_penalty": 1}, {}, "requires y"),
        ({"class_penalty": 1}, {"y": [None, None, None, 0, 1]}, "source rows with a class"),
        ({}, {"sample_weight": [1, 1, -1, 1, 1]}, "must not be negative"),
        ({}, {"sample_weight": [1, 1, 1, 0, 0]}, "zero for all rows of 'target'"),
    ],
)
def test_bad_input_is_refused(settings, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ds.OptimalTransport(**settings).fit(FIVE, domains=SIDES, **arguments)


def test_the_defaults_keep_their_accuracy(data_home):
    nearest = ds.OptimalTransport(), KNeighborsClassifier(1)
    data = ds.datasets.fetch_office_caltech(data_home=data_home)
    tasks = pairs(normalize(data.X, "l1"), data.y, data.domains)
    assert accuracy(ds.make_pipeline(StandardScaler(), *nearest), tasks) > 43
    data = ds.datasets.fetch_mnist_usps(data_home=data_home)
    assert accuracy(ds.make_pipeline(*nearest), pairs(normalize(data.X), data.y, data.domains)) > 60
