import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from conventions import Conventions, site_data
from oracles import assert_close

XS, YS = np.array([[1.0, 0], [0, 1], [1, 1]]), [1, -1, 0.5]
XT, YT = np.array([[1.0, 2], [2, 0]]), [-1, 1]
XU = np.array([[1.0, -1], [0, 2]])
PENALTIES = {"source_penalty": 0.1, "target_penalty": 0.2, "coupling": 0.3}
FIXED = {"source_weight": 0.5, **PENALTIES}
CLASSIFIERS = [ds.PriorClassifier, ds.CoRegularizedClassifier]
REGRESSORS = [ds.PriorRegressor, ds.CoRegularizedRegressor]


class Labelled(Conventions):
    target = "labelled"
    tolerance = 1e-6


class TestPriorClassifier(Labelled):
    estimator = ds.PriorClassifier(source_penalty=0.01, cv=2)


class TestPriorRegressor(Labelled):
    estimator = ds.PriorRegressor(cv=2)


class TestCoRegularizedClassifier(Labelled):
    estimator = ds.CoRegularizedClassifier(
        source_weight=0.5, source_penalty=0.01, target_penalty=0.01, coupling=[0.01, 0.1], cv=2
    )


class TestCoRegularizedRegressor(Labelled):
    estimator = ds.CoRegularizedRegressor(cv=2)


class TestKernelClassifier(Labelled):
    estimator = ds.CoRegularizedClassifier(
        source_weight=0.5, source_penalty=1e-3, target_penalty=1e-3, coupling=0.01, kernel="rbf"
    )
    tolerance = 1e-5


@pytest.mark.parametrize(
    ("model", "unlabelled", "expected"),
    [
        (
            ds.CoRegularizedRegressor(source_weight=0.6, **dict.fromkeys(PENALTIES, 1 / 15)),
            0,
            [[0.839983, -0.586035], [0.461762, -0.668329]],
        ),
        (ds.CoRegularizedRegressor(**FIXED), 0, [[0.619819, -0.486788], [0.411342, -0.567805]]),
        (
            ds.CoRegularizedRegressor(**FIXED, unlabelled_penalty=0.5),
            2,
            [[0.565881, -0.515324], [0.426830, -0.556462]],
        ),
        (ds.PriorRegressor(**PENALTIES), 2, [[0.920746, -0.617716], [0.480904, -0.666487]]),
    ],
    ids=["EasyAdapt", "full cost", "EA++", "PRIOR"],
)
def test_worked_examples(model, unlabelled, expected):
    rows, labels = np.vstack([XT, XU[:unlabelled]]), YT + [None] * unlabelled
    model.set_params(fit_intercept=False).fit(XS, YS, X_target=rows, y_target=labels)
    np.testing.assert_allclose(model.domain_coef_[:, 0], expected, atol=1e-6)
    np.testing.assert_allclose(model.predict(XU), XU @ expected[1], atol=1e-5)
    np.testing.assert_allclose(model.predict(XU, domains="source"), XU @ expected[0], atol=1e-5)


def mean_log_loss(z, y):
    z = np.column_stack([0 * z, z]) if z.shape[1] == 1 else z
    return np.mean(logsumexp(z, axis=1) - z[np.arange(len(y)), y])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_minimises_the_printed_cost_with_two_sources_and_unlabelled_rows(n_classes):
    X, y, domains = site_data(n_features=3, n_classes=n_classes)
    domains[np.flatnonzero(domains == "a")[:15]] = "b"
    is_target = domains == "target"
    hidden = is_target & (np.arange(len(y)) > 40)
    model = ds.CoRegularizedClassifier(**FIXED, unlabelled_penalty=0.01, intercept_coupling=0.05)
    model.fit(X, np.where(hidden, np.nan, y), domains=domains)
    rows = np.column_stack([X - X[~is_target].mean(axis=0), np.ones(len(X))])

    def cost(flat):
        *sources, target = flat.reshape(3, 4, -1)
        known = is_target & ~hidden
        total = 0.5 * mean_log_loss(rows[known] @ target, y[known]) + 0.2 * (target[:3] ** 2).sum()
        for name, source in zip("ab", sources, strict=True):
            own, gap = domains == name, source - target
            total += (own.sum() / (~is_target).sum()) * (
                0.5 * mean_log_loss(rows[own] @ source, y[own])
                + 0.1 * (source[:3] ** 2).sum()
                + 0.3 * (gap[:3] ** 2).sum()
                + 0.05 * (gap[3] ** 2).sum()
                + 0.01 * ((rows[hidden] @ gap) ** 2).sum()
            )
        return total

    best = minimize(cost, np.zeros(12 * len(model.coef_)), tol=1e-7)
    assert model.objective_ == pytest.approx(best.fun, rel=1e-8)
    assert_close(model.domain_coef_.transpose(0, 2, 1), best.x.reshape(3, 4, -1)[:, :3], 1e-4)


def test_prior_classifier_minimises_the_printed_cost():
    X, y, domains = site_data(n_features=3)
    is_target = domains == "target"
    model = ds.PriorClassifier(**PENALTIES, fit_intercept=False).fit(X, y, domains=domains)
    peer = LogisticRegression(C=1 / (0.2 * 80), fit_intercept=False, tol=1e-10)
    source = peer.fit(X[~is_target], y[~is_target]).coef_

    def cost(flat):
        h = flat.reshape(3, 3)
        loss = mean_log_loss(X[is_target] @ h.T, y[is_target])
        return loss + 0.2 * (h**2).sum() + 0.3 * ((h - source) ** 2).sum()

    best = minimize(cost, np.zeros(9), tol=1e-7)
    assert model.objective_ == pytest.approx(best.fun, rel=1e-6)
    assert_close(model.coef_, best.x.reshape(3, 3), 1e-4)


@pytest.mark.parametrize("unlabelled_penalty", [0, 0.01])
def test_wide_sparse_rows_match_ridge_on_the_augmented_matrix(rng, unlabelled_penalty):
    X, y = (
        sp.random_array((150, 3000), density=0.02, random_state=rng).tocsr(),
        rng.normal(size=120),
    )
    g, s, t = np.sqrt(np.array([0.3, 0.2, 0.1]) / 0.11)
    blocks = [[g * X[:90], s * X[:90], None], [g * X[90:120], None, t * X[90:120]]]
    augmented = sp.block_array([*blocks, [None, s * X[120:], -t * X[120:]]]).toarray()
    weights = np.repeat([0.5 / 90, 0.5 / 30, unlabelled_penalty], [90, 30, 30])
    w = Ridge(fit_intercept=False).fit(augmented, np.r_[y, np.zeros(30)], weights).coef_
    model = ds.CoRegularizedRegressor(
        **FIXED, unlabelled_penalty=unlabelled_penalty, fit_intercept=False
    )
    model.fit(X[:90], y[:90], X_target=X[90:], y_target=np.r_[y[90:], np.full(30, np.nan)])
    assert_close(model.coef_, g * w[:3000] + t * w[6000:], 1e-5)


@pytest.mark.parametrize("n_landmarks", [None, 60])
def test_kernel_form_matches_kernel_ridge_on_the_scaled_gram_matrix(rng, n_landmarks):
    X, new, y = rng.normal(size=(60, 3)), rng.normal(size=(9, 3)), rng.normal(size=60)
    side = np.repeat([0, 1], [45, 15])
    factors = np.array([[0.5, 0.3], [0.3, 0.4]]) / 0.11
    peer = KernelRidge(kernel="precomputed")
    peer.fit(rbf_kernel(X, gamma=0.4) * factors[side][:, side], y, 0.5 / np.array([45, 15])[side])
    model = ds.CoRegularizedRegressor(
        **FIXED, kernel="rbf", gamma=0.4, fit_intercept=False, n_landmarks=n_landmarks
    )
    model.fit(X[:45], y[:45], X_target=X[45:], y_target=y[45:])
    assert_close(model.predict(new), peer.predict(rbf_kernel(new, X, gamma=0.4) * factors[1, side]))
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("n_landmarks", ["auto", 25])
def test_a_kernel_learns_a_ring(rng, make, n_landmarks):
    X = rng.normal(size=(400, 2))
    y = (X**2).sum(axis=1) > 1.4
    model = make(kernel="rbf", n_landmarks=n_landmarks, cv=2)
    model.fit(X[:120], y[:120], X_target=X[120:130], y_target=y[120:130])
    assert model.score(X[130:], y[130:]) > 0.9


@pytest.mark.parametrize("make", CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize("width", [5, 300])
def test_best_params_give_the_same_model_without_a_search(make, width):
    X, y, domains = site_data(n_rows=60, n_features=width, n_classes=2)
    y = np.where((domains == "target") & (np.arange(60) > 30), np.nan, y)
    model = make(cv=3).fit(X + 5, y, domains=domains)
    again = make(**model.best_params_).fit(X + 5, y, domains=domains)
    assert (again.n_candidates_, len(again.cv_results_["loss"])) == (1, 0)
    assert model.n_candidates_ >= len(model.cv_results_["loss"]) > 1
    assert_close(again.coef_, model.coef_, 1e-4)
    assert_close(again.intercept_, model.intercept_, 1e-4)


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("labels", [[1], [0, 1], [1, 1]])
def test_one_or_two_target_labels_keep_the_sources_accuracy(rng, make, labels):
    y = np.r_[rng.integers(2, size=1200), labels]
    X = rng.normal(size=(len(y), 8)) + 0.8 * y[:, None]
    model = make().fit(X[:200], y[:200], X_target=X[1200:], y_target=labels)
    assert model.score(X[200:1200], y[200:1200]) > 0.82  # 0.87 is possible


@pytest.mark.parametrize("make", CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_search_drops_a_misleading_source_at_any_scale(rng, make, unit):
    X = rng.normal(size=(1400, 5))
    y = X.sum(axis=1) * np.where(np.arange(1400) < 1000, 1, -1) + 0.1 * rng.normal(size=1400)
    X, y = X * unit, y > 0 if make in CLASSIFIERS else y / unit
    model = make().fit(
        X[:1000], y[:1000], X_target=X[1000:], y_target=[*y[1000:1060], *[None] * 340]
    )
    assert model.score(X[1060:], y[1060:]) > 0.88


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_learns_a_class_that_only_the_target_has(rng, make):
    y = np.r_[np.arange(100) % 2, np.arange(130) % 3]
    X = rng.normal(size=(230, 3)) + 5 * np.eye(3)[y]
    model = make().fit(X[:100], y[:100], X_target=X[100:130], y_target=y[100:130])
    assert model.score(X[130:], y[130:]) > 0.9


@pytest.mark.parametrize("make", CLASSIFIERS + REGRESSORS)
def test_defaults_ignore_row_order_and_the_origin(make):
    X, y, domains = site_data()
    first = make().fit(X, y, domains=domains)
    second = make().fit(X[::-1] + 1e4, y[::-1], domains=domains[::-1])
    assert_close(second.coef_, first.coef_, 1e-6)


def test_works_in_a_pipeline():
    X, y, domains = site_data()
    source, target = domains != "target", np.flatnonzero(domains == "target")
    model = ds.make_pipeline(StandardScaler(), ds.CoRegularizedClassifier())
    labels = [*y[target[:6]], *[None] * 34]
    model.fit(X[source], y[source], domains=domains[source], X_target=X[target], y_target=labels)
    assert model.score(X[target], y[target]) > 0.8


@pytest.mark.parametrize("make", CLASSIFIERS + REGRESSORS)
def test_refuses_missing_labels_and_unknown_domains(make):
    X, y, _ = site_data()
    with pytest.raises(ValueError, match="No rows of the target domain 'target' have a label"):
        make().fit(X, y, X_target=X)
    with pytest.raises(ValueError, match="No source rows have a label"):
        make().fit(X, X_target=X, y_target=y)
    with pytest.raises(ValueError, match="'elsewhere'"):
        make().fit(X, y, X_target=X[:3], y_target=y[:3]).predict(X, domains="elsewhere")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ds.CoRegularizedClassifier(source_weight=1), "source_weight"),
        (ds.CoRegularizedClassifier(coupling="best"), 'coupling must be "auto"'),
        (ds.CoRegularizedClassifier(target_penalty=[1, -1]), "target_penalty"),
        (ds.CoRegularizedClassifier(coupling=0, source_penalty=0), "Two of"),
        (ds.CoRegularizedClassifier(unlabelled_penalty=1), "all target rows have a label"),
        (ds.CoRegularizedClassifier(kernel="sigmoid"), "kernel"),
        (ds.PriorClassifier(source_penalty=0), "source_penalty"),
        (ds.PriorClassifier(coupling=0), "target_penalty"),
        (ds.PriorClassifier(cv=1), "cv"),
    ],
)
def test_refuses_bad_parameters(model, cause):
    X, y, domains = site_data()
    with pytest.raises(ValueError, match=cause):
        clone(model).fit(X, y, domains=domains)


@pytest.mark.parametrize("source_penalty", [0.1, [0.1, 0.1001]])
def test_a_timestamp_does_not_drown_the_other_columns_of_wide_rows(rng, source_penalty):
    X, y = rng.normal(size=(40, 150)), rng.normal(size=40)
    domains = np.repeat(["source", "target"], 20)
    model = ds.PriorRegressor(**PENALTIES | {"source_penalty": source_penalty}, cv=2)
    shift = 1.7e9 * (np.arange(150) == 0)
    want = clone(model).fit(X, y, domains=domains).predict(X)
    assert_close(model.fit(X + shift, y, domains=domains).predict(X + shift), want, 1e-3)


UNITS = np.array([1e5, 1, 1e-4, 30, 1, 0.01])


def answers(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("make", CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_columns_in_different_units_give_one_model(make, kernel):
    X, y, domains = site_data(n_rows=60, n_classes=2)
    want = answers(make(kernel=kernel, cv=2, rescale=True).fit(X, y, domains=domains), X)
    model = make(kernel=kernel, cv=2).fit(X * UNITS, y, domains=domains)
    assert_close(answers(model, X * UNITS), want, 1e-5)
    again = make(kernel=kernel, **model.best_params_).fit(X * UNITS, y, domains=domains)
    assert_close(answers(again, sp.csr_array(X * UNITS)), want, 1e-4)


def test_given_penalties_apply_to_the_columns_as_given():
    X, y, domains = site_data()
    X, source = X * UNITS, domains != "target"
    model = ds.PriorRegressor(source_penalty=0.1).fit(X, y, domains=domains)
    assert_close(model.domain_coef_[0, 0], Ridge(0.1 * 80).fit(X[source], y[source]).coef_)


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_the_bound_is_that_of_columns_scaled_by_the_source_alone(make):
    X, y, domains = site_data()
    X, source = X * UNITS, domains != "target"
    gaps = X[source] - X[source].mean(axis=0)
    scaled = X * np.abs(gaps).mean(axis=0) / (2 * gaps.var(axis=0))
    found, want = (
        ds.bounds.fitted_rademacher(make(cv=2, rescale=option).fit(rows, y, domains=domains))
        for rows, option in ((X, "auto"), (scaled, False))
    )
    for term in ("training error", "complexity"):
        assert found.terms[term] == pytest.approx(want.terms[term], rel=1e-5)
    assert found.details["n_candidates"] == 2 * want.details["n_candidates"]


@pytest.mark.parametrize("make", REGRESSORS)
def test_columns_that_vary_only_in_the_target_are_not_blown_up(rng, make):
    X = rng.normal(size=(400, 45))
    y = X[:, -5:].sum(axis=1) + rng.normal(size=400)
    X[:200, :20] *= 1e-6
    model = make().fit(X[:200], y[:200], X_target=X[200:210], y_target=y[200:210])
    assert model.score(X[210:], y[210:]) > 0.6
    model.set_params(rescale=True).fit(X[:200], y[:200], X_target=X[200:210], y_target=y[200:210])
    assert model.score(X[210:], y[210:]) < 0.3


@pytest.mark.parametrize("make", CLASSIFIERS + REGRESSORS)
def test_copies_of_rows_are_no_further_evidence(make):
    X, y, domains = site_data(n_rows=45, n_features=12, n_classes=2)
    once = make(cv=3).fit(X, y, domains=domains)
    rows = np.repeat(np.arange(45), np.where(domains == "target", 5, 2))
    repeated = make(cv=3).fit(X[rows], y[rows], domains=domains[rows])
    assert_close(answers(repeated, X), answers(once, X), 1e-5)
    assert repeated.n_candidates_ == once.n_candidates_ * 61 * 62 / 2


@pytest.mark.parametrize("make", REGRESSORS)
def test_rows_that_are_equal_by_chance_all_count(rng, make):
    levels, effects = rng.integers(8, size=800), rng.normal(size=(2, 8))
    X, y = np.eye(8)[levels], effects[np.arange(800) // 400, levels] + rng.normal(0, 0.3, 800)
    model = make().fit(X[:400], y[:400], X_target=X[400:], y_target=y[400:])
    np.testing.assert_allclose(model.predict(np.eye(8)), effects[1], atol=0.15)
