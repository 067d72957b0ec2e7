"""`sample_weight` in the feature-sharing and robust predictors."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import clone, is_regressor

import domainshift as ds
from conventions import site_data
from domainshift._features.weighted_moments import weighted_means_and_variances
from domainshift._models.subsamples import repeat_by_weight
from oracles import assert_close

PLAIN = {"prior_scale": 1.0, "standardize": False, "fit_intercept": False}
MODELS = [
    ds.PriorClassifier(cv=2),
    ds.PriorRegressor(cv=2, fit_intercept=False),
    ds.PriorRegressor(cv=2, kernel="rbf", gamma=0.1),
    ds.CoRegularizedClassifier(cv=2),
    ds.CoRegularizedRegressor(cv=2),
    ds.GroupDROClassifier(),
    ds.GroupDRORegressor(),
    ds.IRMClassifier(10),
    ds.IRMRegressor(10),
    ds.DivDisClassifier(n_init=1, max_iter=15),
    ds.ScaledPosteriorClassifier(0.3, sampler="mode"),
    ds.ScaledPosteriorRegressor(0.3),
    ds.ConstrainedBayesClassifier(0.15, risk="log_loss", sampler="mode"),
    ds.ConstrainedBayesRegressor(0.45, sampler="mode"),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def sites(model):
    X, y, domains = site_data(n_rows=180)
    y = y + X[:, 0] / 3 if is_regressor(model) else y
    return X, np.where((domains == "target") & (np.arange(180) > 70), np.nan, y), domains


def answers(model, X):
    if isinstance(model, ds.ScaledPosteriorRegressor):
        return np.array(model.predict(X, return_std=True))
    return getattr(model, "predict_proba", model.predict)(X)


@each_model
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_whole_weights_are_repeats_and_zero_drops_a_row(model, container, rng):
    X, y, domains = sites(model)
    # Rare values, which keep sparse rows sparse.
    X = np.hstack([X, rng.normal(size=(180, 30)) * (rng.random((180, 30)) < 0.1)])
    model = clone(model).set_params(**{"rescale": False} if hasattr(model, "rescale") else {})
    weights = rng.integers(4, size=180)
    rows = np.repeat(np.arange(180), weights)
    want = answers(clone(model).fit(container(X[rows]), y[rows], domains=domains[rows]), X)
    X_spoilt = container(np.where(weights[:, None] > 0, X, 1e6))
    found = answers(clone(model).fit(X_spoilt, y, domains=domains, sample_weight=weights), X)
    assert_close(found, want, 1e-4)
    assert np.abs(answers(model.fit(container(X), y, domains=domains), X) - want).max() > 1e-2


@each_model
def test_importance_weights_reach_it_in_a_pipeline(model):
    X, y, domains = sites(model)
    source, model = domains != "target", clone(model)
    if hasattr(model, "max_risk"):
        model.set_params(max_risk="auto")
    weights = ds.ImportanceWeights().fit_weights(X, domains=domains)
    target = {"X_target": X[~source], "y_target": y[~source]}
    pipeline = ds.make_pipeline(ds.ImportanceWeights(), clone(model))
    pipeline.fit(X[source], y[source], domains=domains[source], **target)
    want = answers(clone(model).fit(X, y, domains=domains, sample_weight=weights), X)
    assert_close(answers(pipeline[-1], X), want, 1e-4)
    assert np.abs(answers(model.fit(X, y, domains=domains), X) - want).max() > 1e-3


def test_rows_of_x_target_weigh_one(rng):
    X, y, weights = rng.normal(size=(30, 3)), rng.normal(size=30), rng.exponential(size=20)
    model = ds.ScaledPosteriorRegressor(noise=1.0, **PLAIN)
    model.fit(X[:20], y[:20], X_target=X[20:], y_target=y[20:], sample_weight=weights)
    weighted = X.T * np.r_[weights, np.ones(10)]
    assert_close(model.coef_, np.linalg.solve(weighted @ X + np.eye(3), weighted @ y))


@pytest.mark.parametrize("is_constrained", [False, True])
def test_weighted_draws_match_quadrature(is_constrained, rng):
    X, y, domains = site_data(n_rows=60, n_features=2, n_classes=2)
    X, in_target = X + rng.normal(size=X.shape), domains == "target"
    weights = rng.exponential(size=60) * np.where(y == 1, 0.6, 0.1)
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 200)] * 2)).reshape(2, -1)
    z, allowed, model = X @ grid, 1.0, ds.ScaledPosteriorClassifier(n_draws=1000, **PLAIN)
    powers = weights
    if is_constrained:
        weights[~in_target] = np.where(X[:, 0] > 0, 4, 1)[~in_target]
        powers, wrong = weights * in_target, (z > 0) != y[:, None]
        risks = np.max([np.average(wrong, 0, weights * (domains == name)) for name in "ab"], axis=0)
        bound = np.quantile(risks, 0.3) + 1e-3
        allowed, model = risks <= bound, ds.ConstrainedBayesClassifier(bound, n_draws=1000, **PLAIN)
    logs = powers @ (y[:, None] * z - np.logaddexp(0, z)) - (grid**2).sum(axis=0) / 2
    density = allowed * np.exp(logs)
    model.fit(X, y, domains=domains, sample_weight=weights)
    want = expit(z) @ density / density.sum()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], want, atol=0.02)


@pytest.mark.parametrize("make", [ds.ConstrainedBayesClassifier, ds.ConstrainedBayesRegressor])
def test_draws_meet_the_bound_on_the_weighted_risk(make, rng):
    X = rng.normal(size=(1000, 2))
    # The heavy rows follow the first feature, and the light ones oppose it.
    is_heavy = np.arange(1000) < 300
    y = np.where(is_heavy, 1, -1) * X[:, 0]
    weights = rng.uniform(0.5, 1.5, 1000) * np.where(is_heavy, 3, 0.1)
    y = y if is_regressor(make()) else y > 0
    model = make().fit(X, y, X_target=X[:5], sample_weight=weights)
    z = X @ model.coef_draws_.reshape(-1, 2).T + model.intercept_draws_.ravel()
    losses = (z - y[:, None]) ** 2 if is_regressor(model) else (z > 0) != y[:, None]
    slack = 1e-6 if is_regressor(model) else 0.03  # for the rounding of weights to copies
    assert np.average(losses, 0, weights).max() < model.max_risk_ + slack < 0.5


@pytest.mark.parametrize("model", [ds.PriorRegressor(), ds.GroupDRORegressor()], ids=repr)
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.r_[np.ones(179), -1], "negative or missing.*row 179"),
        ([None, *[1] * 179], "negative or missing.*row 0"),
        (np.full(180, np.inf), "infinity"),
        (np.zeros(180), "zero for all rows"),
        (np.ones(179), "179 values for 180 rows"),
        (pd.Series(np.ones(180), np.arange(180)[::-1]), "another order"),
    ],
)
def test_bad_weights_are_refused(model, weights, cause):
    X, y, domains = sites(model)
    with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
        model.fit(pd.DataFrame(X), y, domains=domains, sample_weight=weights)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_side_without_weight_is_refused(side):
    X, y, domains = site_data()
    weights = (domains == "target") == (side == "source")
    with pytest.raises(ValueError, match=f"zero for all {side} rows"):
        ds.PriorClassifier().fit(X, y, domains=domains, sample_weight=weights)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_weighted_moments_survive_offsets_and_constants(container, dtype, rng):
    X, weights = rng.normal(size=(50, 3)), rng.exponential(size=50)
    X = np.c_[X[:, 0] * (X[:, 0] > 1), X[:, 1] + 1e4, np.full(50, 0.1)].astype(dtype)
    means, variances = weighted_means_and_variances(container(X), weights)
    want = np.average(X, 0, weights)
    np.testing.assert_allclose(means, want, rtol=1e-12)
    np.testing.assert_allclose(variances[:2], np.average((X - want) ** 2, 0, weights)[:2])
    assert variances[2] == 0


def test_repeats_follow_the_weights_in_any_order_of_rows(rng):
    X, weights = rng.normal(size=(200, 2)), 50 * rng.exponential(size=200)
    rows, equal = repeat_by_weight(X, weights)
    assert np.abs(np.bincount(rows, equal, 200) - weights).max() < weights.mean()
    assert equal.sum() == pytest.approx(weights.sum())
    np.testing.assert_array_equal(199 - repeat_by_weight(X[::-1], weights[::-1])[0][::-1], rows)
