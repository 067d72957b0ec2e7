"""The scaled posteriors, Group DRO, IRM and DivDis."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, rel_entr
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from conventions import Conventions, site_data
from oracles import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not mixed")
PLAIN = {"prior_scale": 1.0, "standardize": False, "fit_intercept": False}
STOPS_SOONER = {
    f"check_sample_weight_equivalence_on_{kind}_data": "L-BFGS stops before a relative 1e-7."
    for kind in ("dense", "sparse")
}


class TestScaledPosteriorClassifier(Conventions):
    estimator = ds.ScaledPosteriorClassifier(0.3, n_steps=40, n_draws=10)
    target = "labelled"
    ignores_order = False
    tolerance = 1e-5


class TestScaledPosteriorRegressor(Conventions):
    estimator = ds.ScaledPosteriorRegressor(0.3)
    target = "labelled"


class TestGroupDROClassifier(Conventions):
    estimator = ds.GroupDROClassifier()
    tolerance = 1e-5


class TestGroupDRORegressor(Conventions):
    estimator = ds.GroupDRORegressor()
    tolerance = 1e-5


class TestIRMClassifier(Conventions):
    estimator = ds.IRMClassifier(10, max_iter=50)
    tolerance = 1e-4
    expected_failures = STOPS_SOONER


class TestIRMRegressor(Conventions):
    estimator = ds.IRMRegressor(10, max_iter=50)
    tolerance = 1e-4
    expected_failures = STOPS_SOONER


class TestDivDisClassifier(Conventions):
    estimator = ds.DivDisClassifier(n_init=1, max_iter=10)
    target = "labelled"
    tolerance = 1e-6


@pytest.mark.parametrize("alpha", [0, 0.1, 1])
def test_scaled_regression_is_the_normal_posterior(alpha):
    X, y, domains = site_data()
    model = ds.ScaledPosteriorRegressor(alpha, noise=0.5, **PLAIN).fit(X, y, domains=domains)
    weighted = X.T * np.where(domains == "target", 1, alpha) / 0.25
    covariance = np.linalg.inv(weighted @ X + np.eye(6))
    mean, std = model.predict(X, return_std=True)
    assert_close(mean, X @ covariance @ weighted @ y, 1e-8)
    assert_close(std, np.sqrt(0.25 + np.diag(X @ covariance @ X.T)), 1e-8)


def test_regression_follows_the_units_of_features_and_responses():
    X, y, domains = site_data()
    mean, std = ds.ScaledPosteriorRegressor().fit(X, y, domains=domains).predict(X, return_std=True)
    X = X * np.geomspace(1e-4, 1e4, 6) + 3
    model = ds.ScaledPosteriorRegressor().fit(X, 1e3 * y + 1e6, domains=domains)
    assert_close((model.predict(X) - 1e6) / 1e3, mean, 1e-7)
    assert_close(model.predict_std(X) / 1e3, std, 1e-7)


@pytest.mark.parametrize("alpha", [0, 0.05, 1])
def test_scaled_classifier_matches_quadrature(alpha):
    X, y, domains = site_data(n_rows=30, n_features=2, n_classes=2)
    weights = np.where(domains == "target", 1, alpha)
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 150)] * 2)).reshape(2, -1)
    z = X @ grid
    density = np.exp(weights @ (y[:, None] * z - np.logaddexp(0, z)) - (grid**2).sum(axis=0) / 2)
    model = ds.ScaledPosteriorClassifier(alpha, n_draws=1000, **PLAIN).fit(X, y, domains=domains)
    expected = expit(z) @ density / density.sum()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=0.015)

    mode = model.set_params(sampler="mode").fit(X, y, domains=domains)
    peer = LogisticRegression(fit_intercept=False, tol=1e-10).fit(X, y, sample_weight=weights)
    assert_close(mode.coef_, peer.coef_, 1e-5)


def test_no_labels_to_learn_from_is_refused():
    X, y, _ = site_data()
    with pytest.raises(ValueError, match=r"alpha=0.*no target row"):
        ds.ScaledPosteriorClassifier(0).fit(X, y, X_target=X)
    with pytest.raises(ValueError, match="no label in any source"):
        ds.ScaledPosteriorRegressor().fit(X, np.full(120, np.nan), X_target=X, y_target=y)


def log_probabilities(X, coef):
    logits = X @ coef.reshape(-1, X.shape[1]).T
    return log_softmax(np.c_[0 * logits, logits] if logits.shape[1] == 1 else logits, axis=1)


def domain_losses(X, y, domains, coef, n_classes):
    if n_classes is None:
        losses = (X @ coef - y) ** 2
    else:
        losses = -log_probabilities(X, coef)[np.arange(len(y)), y]
    return np.array([losses[domains == name].mean() for name in np.unique(domains)])


def noisy_sites(n_classes):
    X, y, domains = site_data(n_features=2, n_classes=n_classes or 3)
    return X + np.random.default_rng(1).normal(size=X.shape), y, domains


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_group_dro_matches_the_primal_problem(n_classes):
    X, y, domains = noisy_sites(n_classes)
    kind = ds.GroupDROClassifier if n_classes else ds.GroupDRORegressor
    model = kind(**PLAIN).fit(X, y, domains=domains)
    decay = (0.5 if n_classes else model.noise_**2) / len(y)
    expected = minimize(
        lambda v: v[0] + decay * v[1:] @ v[1:],
        np.ones(1 + model.coef_.size),
        method="SLSQP",
        constraints={
            "type": "ineq",
            "fun": lambda v: v[0] - domain_losses(X, y, domains, v[1:], n_classes),
        },
        options={"ftol": 1e-13, "maxiter": 500},
    ).x[1:]
    np.testing.assert_allclose(model.coef_.ravel(), expected, atol=2e-4)
    assert_close(model.risks_, domain_losses(X, y, domains, model.coef_, n_classes), 1e-9)
    assert model.duality_gap_ < 1e-6


def test_group_dro_with_one_domain_is_logistic_regression():
    X, y, _ = noisy_sites(3)
    peer = LogisticRegression(fit_intercept=False, tol=1e-10).fit(X, y)
    assert_close(ds.GroupDROClassifier(**PLAIN).fit(X, y).coef_, peer.coef_, 1e-5)


def assert_stationary(objective, point):
    steps = 1e-4 * np.eye(point.size)
    slopes = [(objective(point + step) - objective(point - step)) / 2e-4 for step in steps]
    assert np.abs(slopes).max() < 1e-4


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_irm_reaches_a_stationary_point_of_its_objective(n_classes):
    X, y, domains = noisy_sites(n_classes)
    kind = ds.IRMClassifier if n_classes else ds.IRMRegressor
    model = kind(30, **PLAIN).fit(X, y, domains=domains)
    unit = 1 if n_classes else np.mean(y**2)
    decay = (0.5 if n_classes else model.noise_**2 / unit) / len(y)

    def objective(coef):
        low, at, high = (
            domain_losses(X, y, domains, s * coef, n_classes) / unit for s in (0.9999, 1, 1.0001)
        )
        return np.mean(at + 30 * ((high - low) / 2e-4) ** 2) + decay * coef @ coef

    assert_stationary(objective, model.coef_.ravel())


def test_irm_drops_an_effect_of_the_response(rng):
    spread = np.repeat([0.3, 2.0], 20_000)
    cause = spread * rng.normal(size=len(spread))
    y = cause + spread * rng.normal(size=len(spread))
    X = np.c_[cause, y + rng.normal(size=len(y))]
    assert ds.IRMRegressor(0).fit(X, y, domains=spread).coef_[1] > 0.6
    np.testing.assert_allclose(ds.IRMRegressor().fit(X, y, domains=spread).coef_, [1, 0], atol=0.15)


@pytest.mark.parametrize(("n_classes", "n_heads"), [(2, 3), (3, 2)])
def test_divdis_reaches_a_stationary_point_of_its_objective(n_classes, n_heads):
    X, y, domains = noisy_sites(n_classes)
    source = domains != "target"
    model = ds.DivDisClassifier(n_heads, include_pooled=False, n_init=1, **PLAIN)
    model.fit(X, y, domains=domains)
    mix = np.bincount(y[source]) / source.sum()

    def objective(coef):
        heads = [log_probabilities(X, head) for head in coef.reshape(n_heads, -1)]
        value = coef @ coef / 2 - sum(head[source, y[source]].sum() for head in heads)
        heads = [np.exp(head[~source]) for head in heads]
        information = [
            rel_entr(a.T @ b / len(a), np.outer(a.mean(axis=0), b.mean(axis=0))).sum()
            for a, b in combinations(heads, 2)
        ]
        drift = sum(rel_entr(head.mean(axis=0), mix).sum() for head in heads)
        return value / source.sum() + 10 * np.mean(information) + 10 * drift

    assert_stationary(objective, model.head_coef_.ravel())


def test_divdis_finds_the_invariant_head_from_the_rows_it_asks_about():
    data = ds.datasets.make_spurious(n_per_source=300, n_target=600, random_state=0)
    X, y = data.X[900:], data.y[900:]
    model = ds.DivDisClassifier().fit(data.X[:900], data.y[:900], X_target=X)
    assert model.score(X, y) < 0.85
    asked = np.argsort(-model.disagreement(X))[:8]
    assert model.select_head(X[asked], y[asked]).score(X, y) > 0.9
    with pytest.raises(ValueError, match="class 5"):
        model.select_head(X[:1], [5])


def test_a_missing_domain_is_refused_although_one_model_serves_all(rng):
    X = rng.normal(size=(40, 2))
    model = ds.GroupDRORegressor().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="domains is NaN"):
        model.predict(X, domains=np.nan)
