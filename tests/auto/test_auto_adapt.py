import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from conventions import Conventions, site_data
from domainshift.auto._diagnosis import distance_from_mixtures
from oracles import assert_close

SELF_TRAINING = {"pseudo-label clusters", "self-trained ridge"}


class TestAutoAdaptClassifier(Conventions):
    estimator = ds.AutoAdaptClassifier()
    target = "unlabelled"
    tolerance = 1e-3  # the solvers stop early, at other points for sparse rows
    float32_tolerance = 5e-3

    def test_bad_input_is_refused_and_loses_nothing(self):
        self.target = "unseen"  # it needs no target rows
        super().test_bad_input_is_refused_and_loses_nothing()


def baseline(X, y):
    return make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, max_iter=999)).fit(X, y)


def gaussians(rng, n_rows, mix=(0.5, 0.5), offset=0.0):
    y = rng.choice(len(mix), n_rows, p=mix)
    return rng.normal(size=(n_rows, 8)) + 1.2 * np.eye(8)[y] + offset, y


def words(rng, n_rows, share, drift=0.0, n_words=1500):
    """Counts in which a fifth of the words lean to one class."""
    fixed = np.random.default_rng(1)
    leaning = fixed.choice([-1, 1], n_words) * (np.arange(n_words) % 5 == 0)
    rates = 0.04 * np.exp(drift * fixed.normal(size=n_words))
    y = (rng.random(n_rows) < share).astype(int)
    return sp.csr_array(rng.poisson(rates * (1 + 0.6 * np.outer(2 * y - 1, leaning))) * 1.0), y


@pytest.fixture(scope="module")
def digits():
    data = ds.datasets.load_rotated_digits(angles=[0, 30])
    old = data.domains == "0deg"
    return data.X[old], data.y[old], data.X[~old], data.y[~old]


@pytest.mark.parametrize("mix", [(0.5, 0.5), (0.3, 0.3, 0.4), (0.95, 0.05)])
@pytest.mark.parametrize("n_target", [0, 20, 400])
def test_without_a_shift_it_is_the_scaler_with_logistic_regression(rng, mix, n_target):
    (X, y), (new, _) = gaussians(rng, 400, mix), gaussians(rng, 400, mix)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=new[:n_target] if n_target else None)
    assert model.weights_ == {"no adaptation": 1}
    assert model.shift_ == ("none" if n_target else "unknown")
    assert model.explanation_.startswith("Chose: no adaptation.")
    assert model.scores_.empty
    assert_close(model.predict_proba(new), baseline(X, y).predict_proba(new), 1e-3)


def test_the_test_for_feature_shift_holds_its_level_under_label_shift(rng):
    pvalues = np.array(
        [
            ds.AutoAdaptClassifier()
            .fit(*gaussians(rng, 150), X_target=gaussians(rng, 80, (0.2, 0.8))[0])
            .shift_pvalue_
            for _ in range(60)
        ]
    )
    assert (pvalues < 0.05).mean() <= 0.12
    assert 0.35 < pvalues.mean() < 0.65


@pytest.mark.parametrize("mix", [(0.1, 0.9), (0.0, 1.0)])
def test_label_shift_is_corrected_for_the_target_only(rng, mix):
    (X, y), (X_target, y_target) = gaussians(rng, 1000), gaussians(rng, 1000, mix)
    model, plain = ds.AutoAdaptClassifier().fit(X, y, X_target=X_target), baseline(X, y)
    assert (model.shift_, model.weights_) == ("class mix", {"class-mix correction": 1})
    np.testing.assert_allclose(model.target_mix_, mix, atol=0.07)
    assert model.score(X_target, y_target) > plain.score(X_target, y_target) + 0.05
    assert_close(model.predict_proba(X, domains="source"), plain.predict_proba(X), 1e-3)
    with pytest.raises(ValueError, match="elsewhere"):
        model.predict(X, domains="elsewhere")


def test_moved_features_are_self_trained_on(digits):
    X, y, X_target, y_target = digits
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=X_target)
    assert (model.shift_, set(model.weights_)) == ("features", SELF_TRAINING)
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert "The features moved" in model.explanation_
    assert model.score(X_target, y_target) > baseline(X, y).score(X_target, y_target) + 0.15


@pytest.mark.parametrize("share", [0.5, 0.15, 1.0])
def test_shifted_text_is_not_harmed_by_another_class_mix(rng, share):
    (X, y), (X_target, y_target) = words(rng, 1000, 0.5), words(rng, 600, share, drift=0.6)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=X_target)
    plain = LogisticRegression(C=0.1).fit(X, y)
    assert model.shift_ == "features"
    assert model.score(X_target, y_target) > plain.score(X_target, y_target) - 0.01


def test_sparse_rows_are_never_made_dense(rng):
    n_rows, width = 3000, 20_000
    y = np.arange(n_rows) % 2
    columns = rng.integers(width, size=(n_rows, 20))
    columns[:, :4] = rng.integers(10, size=(n_rows, 4)) + 10 * y[:, None]
    columns[n_rows // 2 :, 4:8] = 20 + rng.integers(10, size=(n_rows // 2, 4))
    X = sp.csr_array(
        (np.ones(columns.size), (np.repeat(np.arange(n_rows), 20), columns.ravel())),
        (n_rows, width),
    )
    tracemalloc.start()
    model = ds.PseudoLabelClassifier(16).fit(X[:1500], y[:1500], X_target=X[1500:])
    auto = ds.AutoAdaptClassifier().fit(X[:1500], y[:1500], X_target=X[1500:])
    scores = [fitted.score(X[1500:], y[1500:]) for fitted in (model, auto)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert min(scores) > 0.95
    assert peak < n_rows * width * 8 / 2


def test_rehearsal_on_the_sources_overrules_a_cautious_diagnosis(rng):
    # Each site's offset moves the threshold, which the target's rows alone cannot show.
    offsets = np.outer([-1.1, -0.4, 0.4, 1.1, 0.8], [1, -1, 0.5, 0.5, 0, 0, 0, 0]) * 0.7
    parts = [gaussians(rng, 400, offset=offset) for offset in offsets]
    X, y = (np.concatenate(values) for values in zip(*parts[:4], strict=True))
    sites = np.repeat(list("abcd"), 400)
    checked, unchecked = (
        ds.AutoAdaptClassifier(validate=validate).fit(X, y, domains=sites, X_target=parts[4][0])
        for validate in (True, False)
    )
    assert sorted(checked.scores_.columns) == list("abcd")
    assert unchecked.scores_.empty
    assert "4 sources held out" in checked.explanation_
    assert checked.score(*parts[4]) > unchecked.score(*parts[4])


def test_sources_are_rehearsed_without_target_rows():
    X, y, domains = site_data()
    model = ds.AutoAdaptClassifier().fit(X, y, domains=np.char.add("site ", domains))
    assert list(model.scores_.index) == [
        "no adaptation",
        "stronger regularisation",
        "the diagnosis",
    ]
    assert model.score(X, y, domains="a new site") > 0.9


def test_target_labels_reveal_a_change_that_the_rows_cannot_show(rng):
    (X, y), (X_target, y_target) = gaussians(rng, 600), gaussians(rng, 600)
    given = np.where(np.arange(600) < 120, 1 - y_target, np.nan)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=X_target, y_target=given)
    assert next(iter(model.weights_)) == "upweighted target labels"
    assert list(model.scores_.columns) == ["target"]
    assert model.score(X_target[120:], 1 - y_target[120:]) > 0.65


def test_validation_never_sees_the_labels_that_it_scores(rng):
    X, y = rng.normal(size=(200, 150)), rng.integers(2, size=200)
    model = ds.AutoAdaptClassifier().fit(X[:100], y[:100], X_target=X[100:], y_target=y[100:])
    assert model.scores_["target"].max() < 0.68


@pytest.mark.parametrize("make", [ds.AutoAdaptClassifier, ds.PseudoLabelClassifier])
class TestEdges:
    def test_a_class_that_only_the_target_has(self, make, rng):
        (X, y), (X_target, y_target) = gaussians(rng, 200), gaussians(rng, 200, (0.3, 0.3, 0.4))
        X_target[y_target == 2, 2] += 5
        given = np.where(np.arange(200) < 40, y_target, np.nan)
        model = make().fit(X, y, X_target=X_target, y_target=given)
        assert (model.predict(X_target[y_target == 2]) == 2).mean() > 0.8

    @pytest.mark.parametrize(
        "kind", ["one column", "one target row", "lone row", "constant", "two rows", "far"]
    )
    def test_tiny_and_odd_inputs_give_probabilities(self, make, kind, rng):
        (X, y), (X_target, _) = gaussians(rng, 90), gaussians(rng, 90, offset=2)
        X, y, X_target = {
            "one column": (X[:, :1], y, X_target[:, :1]),
            "one target row": (X, y, X_target[:1] + 9),
            "lone row": (X, np.append(y[:-1], 2), X_target),
            "constant": (X * 0 + 0.1, y, X_target * 0 + 0.1),
            "two rows": (X[:2], [0, 1], X_target),
            "far": (X, y, X_target + 1e9),
        }[kind]
        probabilities = make().fit(X, y, X_target=X_target).predict_proba(X_target)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)

    def test_labels_only_in_the_target_are_refused(self, make):
        X, y, _ = site_data()
        with pytest.raises(ValueError, match="no source row"):
            make().fit(X, X_target=X, y_target=y)

    def test_works_as_the_last_step_of_a_pipeline(self, make):
        X, y, _ = site_data()
        piped = ds.make_pipeline(make()).fit(X[:60], y[:60], X_target=X[60:] + 1)
        alone = make().fit(X[:60], y[:60], X_target=X[60:] + 1)
        assert_close(piped.predict_proba(X), alone.predict_proba(X), 1e-12)


def test_a_model_that_does_not_self_train_holds_no_rows(rng):
    X, y = gaussians(rng, 4000)
    assert len(pickle.dumps(ds.AutoAdaptClassifier().fit(X[::2], y[::2], X_target=X[1::2]))) < 5000


def test_unlabelled_rows_that_are_not_named_as_the_target_are_pointed_out(rng):
    X, y = gaussians(rng, 60)
    sites = np.repeat(["old", "new"], 30)
    with pytest.warns(UserWarning, match="without a label in.*'new'.*set target_domain") as caught:
        model = ds.AutoAdaptClassifier().fit(X, np.where(sites == "old", y, np.nan), domains=sites)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="domains"):
        model.predict(X, domains=sites[:5])


def test_the_distance_from_class_means_that_coincide():
    means = np.array([[1.0, -1, 0], [1, -1, 0], [-1, 1, 0]])
    y, spread = np.repeat([0, 1, 2], 2), np.tile([[0, 0, 2], [0, 0, -2]], (3, 1))
    for target, expected in (([0.5, -0.5, 0], 0), ([0, 0, 3], 1.5), ([3, -3, 0], np.sqrt(2))):
        found = distance_from_mixtures(means[y] + spread, y, np.array([target], float))
        assert found == pytest.approx(expected, abs=1e-5)
