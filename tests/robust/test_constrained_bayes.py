import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from conventions import Conventions, site_data
from oracles import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not mixed")
PLAIN = {"prior_scale": 1.0, "standardize": False, "fit_intercept": False}


class TestConstrainedBayesClassifier(Conventions):
    estimator = ds.ConstrainedBayesClassifier(n_steps=60, n_draws=10)
    target = "labelled"
    ignores_order = False
    tolerance = 1e-5


class TestConstrainedBayesRegressor(Conventions):
    estimator = ds.ConstrainedBayesRegressor(n_steps=20, n_draws=10)
    target = "labelled"
    ignores_order = False
    tolerance = 1e-5


def fit(model, data, n_labels):
    """Fit with the target's first labels, and return the rest of the target."""
    in_target = data.domains == "target"
    hidden = in_target & (np.cumsum(in_target) > n_labels)
    model.fit(data.X, np.ma.MaskedArray(data.y, hidden), domains=data.domains)
    return data.X[hidden], data.y[hidden]


def mean_score(model, sets, n_labels):
    return np.mean([model.score(*fit(model, data, n_labels)) for data in sets])


def worst_by_source(values, domains):
    return np.max([values[domains == name].mean(axis=0) for name in set(domains) - {"target"}], 0)


def test_four_labels_drop_the_spurious_feature():
    sets = [ds.datasets.make_spurious(random_state=seed) for seed in range(6)]
    assert mean_score(ds.ConstrainedBayesClassifier(), sets, 4) > 0.86
    assert mean_score(ds.ScaledPosteriorClassifier(sampler="mode"), sets, 4) < 0.83


@pytest.mark.parametrize(("n_labels", "by_quadrature"), [(1, 0.637), (4, 0.797), (16, 0.917)])
def test_pathology_matches_quadrature(n_labels, by_quadrature):
    data = ds.datasets.make_spurious("pathology", n_per_source=200, random_state=0)
    model = ds.ConstrainedBayesClassifier(0.05, n_draws=1000, **PLAIN)
    fit(model, data, n_labels)
    assert model.predict_proba([[1, -1]])[0, 1] == pytest.approx(by_quadrature, abs=0.012)


@pytest.mark.parametrize("sampler", ["exact", "langevin"])
@pytest.mark.parametrize(("risk", "bound"), [("error", 0.06), ("log_loss", 0.15)])
def test_every_classifier_drawn_meets_the_bound(sampler, risk, bound):
    data = ds.datasets.make_spurious(n_per_source=200, random_state=0)
    data.X = data.X * np.geomspace(1e-3, 1e3, 21) + 50
    model = ds.ConstrainedBayesClassifier(bound, risk=risk, sampler=sampler, n_steps=600)
    fit(model, data, 16)
    logits = data.X @ model.coef_draws_.reshape(-1, 21).T + model.intercept_draws_.ravel()
    margins = (2 * data.y[:, None] - 1) * logits
    worst = worst_by_source(
        margins <= 0 if risk == "error" else np.logaddexp(0, -margins), data.domains
    )
    assert 0.95 * bound < worst.max() <= bound == model.max_risk_
    probabilities = expit(logits)
    assert_close(model.predict_proba(data.X)[:, 1], probabilities.mean(axis=1), 1e-8)
    if sampler == "exact":
        assert_close(model.predict_std(data.X)[:, 1], probabilities.std(axis=1), 1e-8)


def small_regression(**options):
    return ds.datasets.make_linear_gaussian(
        300, n_target=600, n_invariant=1, n_spurious=2, random_state=1, **options
    )


def test_regression_matches_rejection_sampling(rng):
    data, bound = small_regression(), 1.6
    model = ds.ConstrainedBayesRegressor(
        bound, noise=0.7, temperature=2, n_steps=2000, n_draws=1000, **PLAIN
    )
    fit(model, data, 3)
    X, y = (values[data.domains == "target"][:3] for values in (data.X, data.y))
    covariance = np.linalg.inv(X.T @ X / 0.98 + np.eye(3))
    proposed = rng.multivariate_normal(covariance @ X.T @ y / 0.98, covariance, 15_000)

    def worst(coef):
        return worst_by_source(
            (data.X[:900] @ coef.T - data.y[:900, None]) ** 2, data.domains[:900]
        )

    kept = proposed[worst(proposed) <= bound]
    assert 0.05 < len(kept) / len(proposed) < 0.8
    assert worst(model.coef_draws_.reshape(-1, 3)).max() <= bound
    np.testing.assert_allclose(model.coef_, kept.mean(axis=0), atol=0.03)
    _, std = model.predict(data.X[:5], return_std=True)
    np.testing.assert_allclose(std, np.sqrt((data.X[:5] @ kept.T).var(axis=1) + 0.49), rtol=0.03)
    assert model.r_hat_ < 1.01
    assert model.effective_draws_ > 2000


@pytest.mark.parametrize("is_regression", [True, False])
def test_point_estimator_matches_a_general_solver(is_regression):
    data = small_regression(target_spurious=[2, -2])
    if is_regression:
        bound = 1.6
        model = ds.ConstrainedBayesRegressor(bound, sampler="mode", noise=0.5**0.5, **PLAIN)
    else:
        bound, data.y = 0.68, (data.y > 0).astype(int)
        model = ds.ConstrainedBayesClassifier(bound, sampler="mode", risk="log_loss", **PLAIN)
    fit(model, data, 30)

    def losses(coef):
        z = data.X @ coef
        return (z - data.y) ** 2 if is_regression else np.logaddexp(0, z) - data.y * z

    def room(coef):
        return bound - losses(coef)[:900].reshape(3, -1).mean(axis=1)

    expected = minimize(
        lambda coef: losses(coef)[900:930].sum() + coef @ coef / 2,
        np.zeros(3),
        method="SLSQP",
        constraints={"type": "ineq", "fun": room},
        options={"ftol": 1e-12},
    ).x
    assert 0 <= room(model.coef_.ravel()).min() < 1e-5
    np.testing.assert_allclose(model.coef_.ravel(), expected, atol=1e-4)


def test_an_impossible_bound_is_refused_with_the_best_risk():
    data = small_regression()
    best = ds.GroupDRORegressor(prior_scale=100).fit(
        data.X[:900], data.y[:900], domains=data.domains[:900]
    )
    least = best.risks_.max()
    with pytest.raises(ValueError, match=rf"max_risk=0\.1 .*best found has {str(least)[:4]}"):
        fit(ds.ConstrainedBayesRegressor(0.1), data, 4)
    fit(tight := ds.ConstrainedBayesRegressor(1.001 * least), data, 4)
    errors = (tight.predict(data.X) - data.y) ** 2
    assert worst_by_source(errors, data.domains) <= 1.001 * least
    data.y = data.y > 0
    with pytest.raises(ValueError, match=r"best found has 0\.\d+, in 'source"):
        fit(ds.ConstrainedBayesClassifier(0.01), data, 4)


def test_contradicting_labels_loosen_only_an_automatic_bound():
    data = small_regression(target_spurious=[3, -3])
    automatic = ds.ConstrainedBayesRegressor()
    alone = mean_score(ds.ScaledPosteriorRegressor(0), [data], 64)
    assert mean_score(automatic, [data], 64) > alone - 0.01
    assert automatic.loosened_
    assert mean_score(fixed := ds.ConstrainedBayesRegressor(1.6), [data], 64) < alone - 0.3
    assert (fixed.max_risk_, fixed.loosened_) == (1.6, False)

    data = ds.datasets.make_spurious(n_per_source=200, random_state=0)
    data.y[data.domains == "target"] ^= 1
    alone = mean_score(ds.ScaledPosteriorClassifier(0), [data], 32)
    assert mean_score(ds.ConstrainedBayesClassifier(), [data], 32) > alone - 0.02


@pytest.mark.parametrize("kind", ["no labels", "one source", "one class", "one target class"])
def test_thin_data_works(kind):
    X, y, domains = site_data()
    hidden = domains == "target"
    if kind == "one source":
        domains = np.where(hidden, "target", "a")
    elif kind == "one class":
        hidden |= (domains == "a") & (y != 1)
    elif kind == "one target class":
        hidden &= y != 2
    model = ds.ConstrainedBayesClassifier(n_steps=600)
    assert model.fit(X, np.ma.MaskedArray(y, hidden), domains=domains).score(X, y) > 0.85


def test_a_lower_temperature_follows_the_labels_more_closely():
    data = ds.datasets.make_spurious(n_per_source=100, random_state=0)
    X, y = data.X[300:316], data.y[300:316]
    losses = []
    for temperature in (0.2, 20):
        fit(
            model := ds.ConstrainedBayesClassifier(0.2, loss="hinge", temperature=temperature),
            data,
            16,
        )
        losses.append(-model.predict_log_proba(X)[np.arange(16), y].mean())
    assert losses[0] < losses[1] / 2


def test_very_sparse_rows_give_the_dense_result(rng):
    X = rng.normal(size=(400, 40)) * (rng.random((400, 40)) < 0.03)
    X[:, 0] = 5 + rng.normal(size=400)
    y, domains = X.sum(axis=1), np.resize(["a", "b", "target"], 400)
    classifier = ds.ConstrainedBayesClassifier(n_steps=40)
    for model, labels in ((classifier, y > 5), (ds.ConstrainedBayesRegressor(sampler="mode"), y)):
        dense = model.fit(X, labels, domains=domains).coef_
        assert_close(model.fit(sp.csr_array(X), labels, domains=domains).coef_, dense, 1e-3)


def correlated_classes(n_rows, width, n_classes, rng):
    """Three sources, and a target of 16 rows."""
    X = rng.normal(size=(n_rows + 16, width))
    X += rng.normal(size=(len(X), 2)) @ rng.normal(size=(2, width))
    logits = X @ rng.normal(size=(width, n_classes)) * 2 / np.sqrt(width)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return X, y, np.append(np.resize(["a", "b", "c"], n_rows), ["target"] * 16)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [ds.ConstrainedBayesClassifier, ds.ScaledPosteriorClassifier])
@pytest.mark.parametrize("shape", [(2400, 100, 2), (300, 999, 2), (300, 33, 3)], ids=str)
def test_default_chains_mix(kind, shape, rng):
    X, y, domains = correlated_classes(*shape, rng)
    model = kind().fit(X, y, domains=domains)
    assert model.r_hat_ < 1.1
    assert model.effective_draws_ > 50
    assert model.predict_std(X).min() > 0


@pytest.mark.parametrize(
    ("n_rows", "width", "n_classes"), [(30, 3, 2), (30, 3, 3), (9, 36, 2), (6, 12, 3)]
)
def test_classifier_matches_weighted_rejection(n_rows, width, n_classes, rng):
    """Few parameters are sampled by sweeps, and more by trajectories."""
    X, y, domains = correlated_classes(n_rows, width, n_classes, rng)
    X /= np.sqrt(width)
    X, y, domains = X[:-13], y[:-13], domains[:-13]
    model = ds.ConstrainedBayesClassifier(0.5, n_draws=500, **PLAIN).fit(X, y, domains=domains)

    coef = rng.normal(size=(100_000, len(model.coef_), width))
    logits = np.einsum("ij,mkj->imk", X, coef)
    if n_classes == 2:
        logits = np.concatenate([0 * logits, logits], axis=2)
    is_allowed = worst_by_source(logits.argmax(axis=2) != y[:, None], domains) <= 0.5
    coef, probabilities = coef[is_allowed], softmax(logits[:, is_allowed], axis=2)
    weights = probabilities[[-3, -2, -1], :, y[-3:]].prod(axis=0)
    mean = np.average(probabilities, axis=1, weights=weights)
    variance = np.average((probabilities - mean[:, None]) ** 2, axis=1, weights=weights)
    np.testing.assert_allclose(model.predict_proba(X), mean, atol=0.03)
    np.testing.assert_allclose(model.predict_std(X), np.sqrt(variance), atol=0.03)
    squares = np.average(coef**2, axis=0, weights=weights)
    np.testing.assert_allclose((model.coef_draws_**2).mean(axis=(0, 1)), squares, rtol=0.25)


@pytest.mark.parametrize(
    ("model", "way_out"),
    [
        (ds.ConstrainedBayesClassifier(n_steps=8), "n_steps='auto'"),
        (ds.ConstrainedBayesClassifier(sampler="langevin"), "sampler='exact'"),
        (ds.ScaledPosteriorClassifier(n_steps=8), "n_steps='auto'"),
        (ds.ConstrainedBayesRegressor(sampler="langevin", n_steps=20), "sampler='exact'"),
    ],
    ids=str,
)
def test_chains_that_have_not_mixed_give_no_spread(model, way_out, rng):
    X, y, domains = correlated_classes(150, 40, 2, rng)
    with pytest.warns(ConvergenceWarning, match="predict_std will refuse"):
        model.fit(X, y, domains=domains)
    assert np.isfinite(model.predict(X)).all()
    with pytest.raises(ValueError, match=f"have not mixed.*r_hat_.*{way_out}"):
        model.predict_std(X)
    if is_regressor(model):
        with pytest.raises(ValueError, match="have not mixed"):
            model.predict(X, return_std=True)
    model.set_params(sampler="exact", n_steps="auto").fit(X, y, domains=domains)
    assert model.predict_std(X).min() > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_chains", "n_draws"), [(8, 4), (1, 50), (2, 10)])
def test_keeping_few_draws_does_not_pass_for_poor_mixing(n_chains, n_draws, rng):
    X, y, domains = correlated_classes(150, 60, 2, rng)
    model = ds.ConstrainedBayesClassifier(n_chains=n_chains, n_draws=n_draws)
    assert model.fit(X, y, domains=domains).coef_draws_.shape == (n_chains, n_draws, 1, 60)
    assert model.r_hat_ < 1.1


def test_a_point_estimate_has_no_chains_to_doubt(rng):
    X, y, domains = correlated_classes(90, 4, 2, rng)
    model = ds.ConstrainedBayesRegressor(sampler="mode").fit(X, y, domains=domains)
    assert_close(model.predict_std(X), np.full(len(X), model.noise_), 1e-12)


def test_works_as_a_pipeline_step():
    X, y, domains = site_data()
    source = domains != "target"
    model = ds.make_pipeline(StandardScaler(), ds.ConstrainedBayesClassifier(n_steps=400))
    model.fit(X[source], y[source], domains=domains[source], X_target=X[~source])
    assert model.score(X[~source], y[~source]) > 0.8


@pytest.mark.parametrize(
    "setting",
    [
        {"max_risk": 1.5},
        {"max_risk": "tight"},
        {"risk": "hinge"},
        {"loss": "squared"},
        {"temperature": 0},
        {"sampler": "mode"},
        {"prior_scale": -1},
        {"n_steps": 3},
        {"n_chains": 0},
        {"n_draws": 1},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    X, y, domains = site_data()
    with pytest.raises(ValueError, match=next(iter(setting))):
        ds.ConstrainedBayesClassifier(**setting).fit(X, y, domains=domains)
