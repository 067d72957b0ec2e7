import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_wine

import domainshift as ds
from conventions import Conventions, site_data
from oracles import assert_close


class TestPseudoLabelClassifier(Conventions):
    estimator = ds.PseudoLabelClassifier(n_rounds=3)
    target = "unlabelled"


@pytest.fixture(scope="module")
def digits():
    data = ds.datasets.load_rotated_digits(angles=[0, 30])
    old = data.domains == "0deg"
    return data.X[old], data.y[old], data.X[~old], data.y[~old]


def test_rounds_of_labelling_help(digits):
    X, y, X_target, y_target = digits
    none, eight = (
        ds.PseudoLabelClassifier(n_rounds=n).fit(X, y, X_target=X_target).score(X_target, y_target)
        for n in (0, 8)
    )
    assert eight > none + 0.05


def test_target_labels_are_kept_and_help(digits):
    X, y, X_target, y_target = digits
    given = np.where(np.arange(len(y_target)) % 9 == 0, y_target, np.nan)
    hidden = np.isnan(given)
    without, with_them = (
        ds.PseudoLabelClassifier().fit(X, y, X_target=X_target, y_target=labels)
        for labels in (None, given)
    )
    scores = [model.score(X_target[hidden], y_target[hidden]) for model in (without, with_them)]
    assert scores[1] > scores[0] + 0.03


@pytest.mark.parametrize("scaling", ["standard", "root"])
def test_wide_sparse_rows_give_the_dense_result(scaling, rng):
    y = np.arange(240) % 3
    X = rng.poisson(0.3 * rng.gamma(1, size=(3, 300))[y]).astype(float)
    results = [
        ds.PseudoLabelClassifier(20, scaling=scaling)
        .fit(rows[:120], y[:120], X_target=rows[120:])
        .predict_proba(other)
        for rows, other in ((X, sp.csr_array(X)), (sp.csr_array(X), X))
    ]
    assert_close(*results, 1e-7)


def test_standard_scaling_ignores_each_columns_unit_and_origin(rng):
    X, y, _ = site_data()
    moved = X * 10.0 ** rng.integers(-3, 4, 6) + 1e4
    results = [
        ds.PseudoLabelClassifier(scaling="standard")
        .fit(rows[:60], y[:60], X_target=rows[60:])
        .decision_function(rows)
        for rows in (X, moved)
    ]
    # The calibrating factor comes from folds that depend on the values.
    assert_close(*(scores / scores.std() for scores in results), 1e-5)


@pytest.mark.parametrize(
    "bad", [{"n_components": 0}, {"n_rounds": -1}, {"n_neighbors": 1.5}, {"scaling": "log"}]
)
def test_bad_parameters_are_named(bad):
    X, y, _ = site_data()
    with pytest.raises(ValueError, match=next(iter(bad))):
        ds.PseudoLabelClassifier(**bad).fit(X, y, X_target=X)


def test_classes_without_any_spread(rng):
    X = rng.normal(size=(2, 90))
    model = ds.PseudoLabelClassifier().fit(X, ["a", "b"], X_target=X[:1])
    assert model.predict(X, domains="source").tolist() == ["a", "b"]
    assert model.target_mix_[0] > 0.5


class TestSelfTrainedRidgeClassifier(Conventions):
    estimator = ds.SelfTrainedRidgeClassifier()
    target = "unlabelled"
    float32_tolerance = 5e-3


@pytest.mark.parametrize("kind", [ds.PseudoLabelClassifier, ds.SelfTrainedRidgeClassifier])
@pytest.mark.parametrize("fitted_dtype", [np.float32, np.float64])
def test_sparse_rows_far_from_zero_give_the_dense_result(kind, fitted_dtype):
    X, y = load_wine(return_X_y=True)
    X = (X + 1e4).astype(np.float32)

    def probabilities(rows):
        model = kind(scaling="standard").fit(rows[::2], y[::2], X_target=rows[1::2])
        return model.predict_proba(X[1::2])

    sparse = probabilities(sp.csr_array(X, dtype=fitted_dtype))
    np.testing.assert_allclose(sparse, probabilities(X.astype(np.float64)), atol=1e-4)
