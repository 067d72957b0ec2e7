import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import OneHotEncoder

import domainshift as ds
from conventions import Conventions
from oracles import assert_close

ROWS = np.array(
    [list(row) for row in ["10100", "10110", "01001", "01011", "10010", "11100"]], float
)


def halves(X):
    return np.resize(["source", "target"], X.shape[0])


def projector(weights):
    """Onto the leading three left singular vectors, each times its value."""
    vectors, values, _ = np.linalg.svd(weights, full_matrices=False)
    return vectors[:, :3] * values[:3] @ vectors[:, :3].T


def fitted_projector(model):
    return model.components_.T * model.singular_values_ @ model.components_


class TestSCL(Conventions):
    # scikit-learn's checks pass rows without any feature that could be chosen as a pivot.
    estimator = ds.SCL(1, pivots=[0])
    target = "unlabelled"


class TestChosenPivots(TestSCL):
    estimator = ds.SCL(2, n_pivots=4)
    test_scikit_learns_checks = None


def test_worked_examples():
    model = ds.SCL(2, pivots=[0, 1], mask=None, penalty=1 / 6).fit(ROWS, domains=halves(ROWS))
    assert_close(model.singular_values_, [1.143658, 0.620975], 1e-6)
    assert_close(model.components_[0], [-0.284323, 0.276007, -0.307599, -0.221140, 0.836338], 1e-6)
    model.set_params(predictor="cooccurrence").fit(ROWS, domains=halves(ROWS))
    assert_close(model.singular_values_, [1.583789, 1.293123], 1e-6)


@pytest.mark.parametrize(("solver", "tolerance"), [("cholesky", 1e-9), ("iterative", 1e-3)])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("rate", [0.08, 1.0])
@pytest.mark.parametrize("mask", ["auto", "groups", "function"])
def test_ridge_equals_refitting_without_the_hidden_columns(
    rng, solver, tolerance, container, rate, mask
):
    X = rng.poisson(rate, (300, 40)).astype(float)
    X[:, 10] = X[:, 0] * X[:, 1]  # a bigram
    present, pivots, groups = X > 0, [0, 1, 2, 10], np.arange(40) % 7
    weights = np.zeros((40, 4))
    for k, pivot in enumerate(pivots):
        hidden = groups == groups[pivot]
        if mask == "auto":
            hidden = present[present[:, pivot]].all(axis=0) | ~present[~present[:, pivot]].any(
                axis=0
            )
            assert hidden[10] == (pivot != 2)
        weights[~hidden, k] = Ridge(3).fit(X[:, ~hidden], 2 * present[:, pivot] - 1).coef_
    given = {"auto": "auto", "groups": groups, "function": lambda j: range(j % 7, 40, 7)}[mask]
    model = ds.SCL(3, pivots=pivots, penalty=0.01, solver=solver, mask=given)
    model.fit(container(X), domains=halves(X))
    assert_close(fitted_projector(model), projector(weights), tolerance)


@pytest.mark.parametrize("positive", [False, True])
def test_modified_huber_matches_direct_minimisation(rng, positive):
    X = rng.poisson(rng.gamma(0.5, 1, (200, 1)), (200, 8)).astype(float)
    weights = np.zeros((8, 3))
    for pivot in range(3):
        seen = np.arange(8) != pivot

        def cost(w, seen=seen, pivot=pivot):
            z = np.where(X[:, pivot] > 0, 1, -1) * (X[:, seen] @ w[1:] + w[0])
            return np.where(z < -1, -4 * z, np.maximum(1 - z, 0) ** 2).mean() + 0.01 * w[1:] @ w[1:]

        weights[seen, pivot] = minimize(cost, np.zeros(8)).x[1:]
    model = ds.SCL(
        3, pivots=[0, 1, 2], predictor="modified_huber", penalty=0.01, mask=None, positive=positive
    )
    model.fit(sp.csr_array(X), domains=halves(X))
    expected = projector(np.maximum(weights, 0) if positive else weights)
    assert_close(fitted_projector(model), expected, 1e-2)


def test_pivots_are_shared_and_ranked_without_the_targets_labels(rng):
    X, y = rng.poisson(rng.uniform(0, 1, 30), (200, 30)), rng.integers(3, size=200)
    source = halves(X) == "source"
    X[:, 4], X[:, 5] = source * y, 1
    counts = np.minimum((X[source] > 0).sum(axis=0), (X[~source] > 0).sum(axis=0))
    shared = [j for j in range(30) if counts[j] >= 10 and j != 5]
    model = ds.SCL(2, n_pivots=8, min_count=10)
    by_information = sorted(shared, key=lambda j: -mutual_info_score(X[source, j] > 0, y[source]))
    assert list(model.fit(X, y, domains=halves(X)).pivots_) == by_information[:8]
    by_count = sorted(shared, key=lambda j: -counts[j])
    for labels in (None, rng.normal(size=200)):
        assert list(model.fit(X, labels, domains=halves(X)).pivots_) == by_count[:8]
    model.set_params(pivots="frequency")
    assert list(model.fit(X, y, domains=halves(X)).pivots_) == by_count[:8]


def test_few_wide_counts_give_scaled_features_for_a_classifier(rng, dtype):
    X, y = sp.csr_array(rng.poisson(0.3, (80, 200)).astype(dtype)), np.arange(80) // 2 % 2
    model = ds.SCL(scale=2.0)
    joined = model.fit_transform(X, y, domains=halves(X))
    assert (sp.issparse(joined), joined.shape, joined.dtype) == (True, (80, 250), dtype)
    assert list(model.get_feature_names_out()[199:201]) == ["x199", "scl0"]
    alone = model.set_params(keep_input=False).transform(X)
    assert_close(joined.toarray(), np.hstack([X.toarray(), alone]))
    assert np.abs(alone[::2]).sum() == pytest.approx(2 * X[::2].sum(), rel=1e-5)
    assert LogisticRegression(max_iter=500).fit(joined, y).score(joined, y) > 0.9


def test_carries_sentiment_to_words_that_the_source_lacks(rng):
    def reviews(words):
        y = np.arange(200) % 2
        return [f"{words[k]} {['bad', 'good'][k] * (rng.random() < 0.6)} item" for k in y], y

    (source, y), (target, _) = reviews(["dull", "gripping"]), reviews(["leaks", "sturdy"])
    model = ds.make_pipeline(CountVectorizer(), ds.SCL(1), LogisticRegression())
    model.fit(source, y, X_target=target)
    assert (model.predict_proba(["leaks item", "sturdy item"]).diagonal() > 0.8).all()


def coded_categories(rng, drop=None):
    """Six shared fields say little of the class, ten nothing, and three of each domain's much."""
    y, in_target = rng.integers(2, size=2000), np.arange(2000) >= 1000
    agreements = np.repeat([0.62, 0.5, 0.9], [6, 10, 3])
    levels = np.where(rng.random((2000, 19)) < agreements, y[:, None], 1 - y[:, None])
    levels += 2 * rng.integers(2, size=levels.shape)
    levels[in_target, 16:] += 100
    encoder = OneHotEncoder(drop=drop).fit(levels)
    fields = [name.split("_")[0] for name in encoder.get_feature_names_out()]
    return encoder.transform(levels), y, fields


@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("is_dense", [False, True])
def test_the_default_mask_finds_one_hot_columns(rng, drop, is_dense):
    X, _, fields = coded_categories(rng, drop)
    X, domains = X.toarray() if is_dense else X, np.repeat(["source", "target"], 1000)
    found, told = (ds.SCL(5, mask=mask).fit(X, domains=domains) for mask in ("auto", fields))
    assert_close(fitted_projector(found), fitted_projector(told))


def test_carries_the_class_to_levels_that_the_source_lacks(rng):
    X, y, _ = coded_categories(rng)
    model = ds.make_pipeline(ds.SCL(10), LogisticRegression(max_iter=500))
    assert model.fit(X[:1000], y[:1000], X_target=X[1000:]).score(X[1000:], y[1000:]) > 0.9


def test_named_pivots_and_a_low_rank():
    frame = pd.DataFrame(np.column_stack([ROWS[:, 0], ROWS[:, 2:4], ROWS[:, 0]]))
    frame.columns = list("abcf")
    model = ds.SCL(2, pivots=["f", "a"]).fit(frame, domains=halves(ROWS))
    assert list(model.pivots_) == [3, 0]
    assert_close(np.linalg.norm(model.components_, axis=1), [1, 0])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_count": 4}, "share no pivots"),
        ({"n_components": 5, "min_count": 2}, "n_components=5 needs as many pivots, but only"),
        ({"n_components": 3, "n_pivots": 2}, "n_pivots is 2"),
        ({"n_components": 2, "pivots": [0]}, "pivots lists 1"),
        ({"pivots": [0, 9]}, "from 0 to 4"),
        ({"pivots": [0, 0]}, "repeats"),
        ({"pivots": "mutual_information"}, "needs labelled source rows"),
        ({"mask": [0, 1]}, "mask must be"),
        ({"predictor": "svm"}, "predictor"),
        ({"penalty": 0}, "penalty"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ds.SCL(**{"n_components": 1, "min_count": 1, **settings}).fit(ROWS, domains=halves(ROWS))
