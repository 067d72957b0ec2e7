import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone

import domainshift as ds
import oracles
from conventions import Conventions, site_data
from oracles import assert_close


class TestExact(Conventions):
    estimator = ds.MDAClassifier(compactness=(3, 300))
    tolerance = 1e-6  # the calibration is iterative
    expected_failures = {  # noqa: RUF012
        f"check_sample_weight_equivalence_on_{kind}_data": "the kernel and folds ignore weights"
        for kind in ("dense", "sparse")
    }


class TestLandmarks(TestExact):
    estimator = ds.MDAClassifier(bandwidths=1, n_landmarks=30)


@pytest.mark.parametrize("n_landmarks", [None, 25])
def test_table_equals_one_plain_mda_for_each_setting_and_fold(n_landmarks):
    X, y, domains = site_data(n_features=3)
    landmarks = n_landmarks and X[:n_landmarks]
    model = ds.MDAClassifier(
        bandwidths=(1, 4), compactness=(3, 300), invariance=(0, 1), n_landmarks=landmarks
    )
    table = model.fit(X, y, domains=domains).scores_
    Z = np.arcsinh((X - X.mean(axis=0)) / X.std(axis=0))
    assert_close(table.gamma.unique(), oracles.median_gamma(Z) * np.array([1, 4]))
    for setting in table.itertuples():
        right = 0
        for site in set(domains):
            rest, held = domains != site, domains == site
            basis = Z[rest] if n_landmarks is None else Z[:n_landmarks]
            features, new = oracles.kernel_features(Z[rest], Z[held], basis, gamma=setting.gamma)
            penalties = rest.mean() * setting.compactness, rest.mean() * setting.invariance
            _, fitted, projected = oracles.mda(features, y[rest], domains[rest], new, *penalties)
            # Both training domains have 40 rows, so class means need no weights.
            means = [fitted[y[rest] == j].mean(axis=0) for j in range(3)]
            right += (cdist(projected, means).argmin(axis=1) == y[held]).sum()
        assert setting.accuracy == pytest.approx(right / len(y))
    assert table.chosen.sum() == 3


def test_outputs_agree_and_are_calibrated():
    data = ds.datasets.make_shifted_gaussians(
        400, n_classes=2, separation=2, shift=0.2, random_state=0
    )
    seen = data.domains != "target"
    model = ds.MDAClassifier().fit(data.X[seen], data.y[seen], domains=data.domains[seen])
    new = data.X[~seen]
    probabilities = model.predict_proba(new)
    assert len(model.scores_) >= 48
    assert_close(probabilities[:, 1], 1 / (1 + np.exp(-model.decision_function(new))))
    np.testing.assert_array_equal(model.predict(new), probabilities.argmax(axis=1))
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(new, data.y[~seen]), abs=0.06
    )


def test_units_of_the_features_do_not_matter():
    X, y, domains = site_data()
    other = X * 10.0 ** np.arange(6) + 1000
    results = [ds.MDAClassifier().fit(Z, y, domains=domains).predict_proba(Z) for Z in (X, other)]
    assert_close(*results, 1e-6)


@pytest.mark.parametrize("grouping", ["one domain", "many domains", "one class each"])
def test_any_grouping_can_be_searched(grouping):
    X, y, _ = site_data()
    domains = {"one domain": None, "many domains": np.arange(120) // 4, "one class each": y}[
        grouping
    ]
    model = ds.MDAClassifier().fit(X, y, domains=domains)
    assert 0.8 < model.scores_.accuracy.max() <= 1
    assert model.score(X, y) > 0.8


def test_two_rows_are_enough():
    assert list(ds.MDAClassifier().fit([[0.0], [1.0]], ["a", "b"]).predict([[0.1], [0.9]])) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    "options", [{"bandwidths": ()}, {"compactness": 0}, {"invariance": [0, -1]}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ds.MDAClassifier(**options).fit(*site_data()[:2])


def test_held_out_hospitals(real_data):
    data = ds.datasets.fetch_heart_disease(complete_rows=True, data_home=real_data / "upstream")
    scores = []
    for site in set(data.domains):
        rest = data.domains != site
        model = ds.MDAClassifier().fit(data.X[rest], data.y[rest], domains=data.domains[rest])
        scores.append(model.score(data.X[~rest], data.y[~rest]))
    assert np.mean(scores) >= 0.77


def test_a_column_constant_to_rounding_is_ignored():
    X, y, domains = site_data()
    model = ds.MDAClassifier().fit(np.c_[X, np.where(y, 0.1 + 0.2, 0.3)], y, domains=domains)
    want = ds.MDAClassifier().fit(X, y, domains=domains).predict_proba(X)
    assert_close(model.predict_proba(np.c_[X, np.full(120, 0.4)]), want, 1e-6)


@pytest.mark.parametrize("n_landmarks", [None, 20])
def test_weights_count_as_repeated_rows(n_landmarks, dtype, rng):
    """Each row stands three times in both fits, so that they have one kernel."""
    X, y, domains = site_data(90, 3)
    X, other = X.astype(dtype), np.where(rng.random(90) < 0.4, (y + 1) % 3, y)
    rows, names = np.vstack([X] * 3), np.tile(domains, 3)
    model = ds.MDAClassifier(compactness=(3, 30), n_landmarks=n_landmarks and X[:n_landmarks])
    repeated = clone(model).fit(rows, np.r_[y, other, other], domains=names)
    weights = 7 * np.repeat([0.3, 0.7, 2], 90)
    weighted = model.fit(rows, np.r_[y, y, other], sample_weight=weights, domains=names)
    tolerance = 1e-6 if dtype == np.float64 else 1e-3
    assert_close(weighted.scores_.loss, repeated.scores_.loss, tolerance)
    assert_close(weighted.scores_.accuracy, repeated.scores_.accuracy, 10 * tolerance)
    assert_close(weighted.predict_proba(X), repeated.predict_proba(X), tolerance)


@pytest.mark.parametrize("nothing", [0, 1e-300])
def test_rows_without_weight_or_label_are_left_out(nothing, rng):
    X, y, domains = site_data()
    weights, kept = rng.uniform(0.5, 2, 120), slice(30, None)
    want = ds.MDAClassifier().fit(X[kept], y[kept], weights[kept], domains=domains[kept])
    weights[:15], labels = nothing, np.r_[y[:15], np.full(15, np.nan), y[kept]]
    got = ds.MDAClassifier().fit(X, labels, weights, domains=domains)
    assert_close(got.predict_proba(X), want.predict_proba(X), 1e-6)


@pytest.mark.parametrize("weights", [[1.0] * 119, [0.0] * 120, [-1.0, 1] * 60, [np.nan, 1] * 60])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        ds.MDAClassifier().fit(*site_data()[:2], sample_weight=weights)


@pytest.mark.parametrize("n_landmarks", [None, 40])
def test_many_domains_are_solved_as_few_are(n_landmarks, rng, monkeypatch):
    y, domains = rng.integers(3, size=240), rng.integers(70, size=240)
    X = rng.normal(size=(240, 4)) + np.eye(4)[y] + rng.normal(size=(70, 4))[domains]
    model = ds.MDAClassifier(bandwidths=1, compactness=[3, 3000], n_landmarks=n_landmarks)
    weights = rng.uniform(0.5, 2, 240)
    found = model.fit(X, y, weights, domains=domains).scores_, model.predict_proba(X)
    monkeypatch.setattr("domainshift.representation._mda_search.has_many_cells", lambda *_: False)
    model.fit(X, y, weights, domains=domains)
    np.testing.assert_allclose(found[0]["loss"], model.scores_["loss"], atol=1e-6)
    np.testing.assert_allclose(found[1], model.predict_proba(X), atol=1e-5)
