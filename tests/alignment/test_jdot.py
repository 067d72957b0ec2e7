"""JDOT, against its rounds written out on full cost matrices."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import domainshift as ds
import transport_oracles as oracle
from conventions import Conventions, site_data
from oracles import assert_close

LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-6)
RIDGE = Ridge(tol=1e-12)


class TestJDOTClassifier(Conventions):
    estimator = ds.JDOTClassifier(LOGISTIC, epsilon=0.05, n_rounds=2)
    target = "unlabelled"


class TestJDOTRegressor(Conventions):
    estimator = ds.JDOTRegressor(RIDGE, epsilon=0.05, n_rounds=2)
    target = "unlabelled"


def plain_jdot(model, sources, Y, alpha, epsilon, rho):
    for done in range(3):
        carried = []
        for X, y in sources:
            C, loss = cdist(X, Y, "sqeuclidean"), 0
            if done and is_regressor(model):
                loss = np.subtract.outer(y, model.predict(Y)) ** 2 / (2 * y.var())
            elif done:
                loss = -model.predict_log_proba(Y).T[y]
            cost = (1 - alpha) * C / C.mean() + alpha * loss
            plan = oracle.sinkhorn(cost, epsilon, rho=(rho, None)).plan
            values = y[:, None] if is_regressor(model) else np.eye(3)[y]
            carried.append(len(X) * oracle.barycentres(plan.T, values))
        means = sum(carried) / sum(len(X) for X, _ in sources)
        model.fit(Y, labels := means[:, 0] if is_regressor(model) else means.argmax(axis=1))
    return labels


@pytest.mark.parametrize("rho", [None, 0.3])
@pytest.mark.parametrize("kind", [ds.JDOTClassifier, ds.JDOTRegressor])
def test_rounds_match_their_formula(kind, rho):
    X, y, domains = site_data()
    X = X + 3 * np.random.default_rng(1).normal(size=X.shape)
    X, y, domains = X[:-7], y[:-7], domains[:-7]
    plain, y = (Ridge(), y + X[:, 0]) if kind is ds.JDOTRegressor else (LogisticRegression(), y)
    source, Y = domains != "target", X[domains == "target"]
    model = kind(plain, alpha=0.4, epsilon=0.1, rho=rho, n_rounds=3, tol=1e-11)
    model.fit(X[source], y[source], domains=domains[source], X_target=Y)
    sources = [(X[domains == name], y[domains == name]) for name in "ab"]
    assert_close(model.pseudo_labels_, plain_jdot(plain, sources, Y, 0.4, 0.1, rho))
    assert_close(model.predict(X), plain.predict(X))
    assert not np.allclose(model.pseudo_labels_, plain_jdot(plain, sources, Y, 0, 0.1 / 0.6, rho))


@pytest.mark.parametrize("sizes", [(30, 20), (20, 30)])
def test_rows_with_more_columns_than_rows_match_the_formula(rng, sizes):
    X, Y = rng.normal(size=(sizes[0], 80)), rng.normal(0.2, size=(sizes[1], 80))
    model = ds.JDOTRegressor(Ridge(), alpha=0.4, epsilon=0.1, n_rounds=3, tol=1e-11)
    want = plain_jdot(Ridge(), [(X, X[:, 0])], Y, 0.4, 0.1, None)
    assert_close(model.fit(X, X[:, 0], X_target=Y).pseudo_labels_, want)


def test_known_values():
    model = ds.JDOTRegressor(LinearRegression(), epsilon=0.003)
    model.fit([[0], [1], [2]], [0, 1, 4], X_target=[[3], [4], [5]])
    assert model.predict([[3], [4], [5]]) == pytest.approx([-1 / 3, 5 / 3, 11 / 3], abs=1e-6)


def shifted(rng, y):
    return (rng.normal(size=(len(y), 2)) + 5 * y[:, None] + shift for shift in (0, 20))


@pytest.mark.parametrize(
    "estimator", [LinearSVC(), DecisionTreeClassifier(random_state=0), KNeighborsClassifier()]
)
def test_any_classifier_follows_a_shift(estimator, rng):
    X, X_target = shifted(rng, y := np.arange(150) % 3)
    assert ds.JDOTClassifier(estimator).fit(X, y, X_target=X_target).score(X_target, y) > 0.95


def test_a_rare_class_is_not_lost(rng):
    y = np.arange(100) < 3
    X, X_target = rng.normal(size=(2, 100, 2))
    model = ds.JDOTClassifier(LogisticRegression(), epsilon=10).fit(X, y, X_target=X_target)
    assert model.pseudo_labels_.sum() == 1


@pytest.mark.parametrize("model", [ds.JDOTClassifier(LOGISTIC), ds.JDOTRegressor(RIDGE)])
def test_target_labels_are_kept(model, rng):
    X, X_target = shifted(rng, y := np.arange(60) % 2)
    model.fit(X, y, X_target=X_target, y_target=[1, 0] + [None] * 58)
    assert model.pseudo_labels_[:2].tolist() == [1, 0]


@pytest.mark.parametrize("kind", [TestJDOTClassifier, TestJDOTRegressor])
def test_whole_weights_are_repeats_and_zero_leaves_a_row_out(kind, rng):
    X, y, domains = kind().data()
    y, weights = np.where(domains == "target", np.nan, y), rng.integers(3, size=120)
    rows, model = np.arange(120).repeat(weights), kind().fit(X, y, domains)
    want = kind().output(model.fit(X[rows], y[rows], domains=domains[rows]), X, None)
    model.fit(X, y, domains=domains, sample_weight=weights)
    assert_close(kind().output(model, X, None), want, 1e-6)


def test_the_units_of_the_response_do_not_matter(rng):
    X, X_target = shifted(rng, y := rng.normal(size=80))
    model = ds.JDOTRegressor(LinearRegression())
    want = model.fit(X, y, X_target=X_target).predict(X_target)
    found = model.fit(X, 1e3 * y + 1e6, X_target=X_target).predict(X_target)
    assert_close((found - 1e6) / 1e3, want, 1e-6)
    assert model.fit(X, 0 * y + 0.1, X_target=X_target).predict(X) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ds.JDOTClassifier(Ridge()), "must be a scikit-learn classifier"),
        (ds.JDOTRegressor(LOGISTIC), "must be a scikit-learn regressor"),
        (ds.JDOTRegressor(FrozenEstimator(Ridge().fit([[0], [1]], [0, 1]))), "frozen"),
        (ds.JDOTRegressor(RIDGE, alpha=1), "alpha must be"),
        (ds.JDOTRegressor(RIDGE, epsilon=0), "epsilon must be"),
        (ds.JDOTRegressor(RIDGE, n_rounds=0), "n_rounds must be"),
    ],
)
def test_bad_settings_are_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([[0], [1]], [0, 1], X_target=[[2], [3]])


def test_sources_without_labels_are_refused():
    with pytest.raises(ValueError, match="No source row has a label"):
        ds.JDOTRegressor(RIDGE).fit([[0], [1]], None, X_target=[[2], [3]], y_target=[0, 1])
