import numpy as np
import pytest
from scipy.spatial.distance import cdist

import domainshift as ds
import oracles
from conventions import Conventions, site_data
from oracles import assert_close


class TestExact(Conventions):
    estimator = ds.MDAClassifier(compactness=(3, 300))
    tolerance = 1e-6  # the calibration is iterative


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
