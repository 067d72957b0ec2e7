import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from domainshift import learners
from domainshift._features.row_groups import group_averages
from oracles import assert_close

NOT_COPIES = "Weights are relative, and landmarks and trees depend on the number of rows."


@pytest.mark.parametrize(
    "model",
    [
        learners.LandmarkRidgeClassifier(),
        learners.LandmarkRidgeRegressor(),
        learners.ShrunkenRidgeClassifier(),
        learners.TableEncoder(),
        learners.TableScaler(),
    ],
    ids=repr,
)
def test_scikit_learns_checks(model):
    expected = {
        f"check_sample_weight_equivalence_on_{kind}_data": NOT_COPIES
        for kind in ("dense", "sparse")
    }
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("is_weighted", [False, True])
def test_landmark_ridge_matches_refits_without_each_row(rng, is_weighted):
    X = rng.normal(size=(40, 2))
    y, weights = np.sin(X[:, 0]) + rng.normal(size=40) / 3, rng.random(40) * is_weighted + 0.5
    model = learners.LandmarkRidgeRegressor(6).fit(X, y, weights)
    weights /= weights.mean()
    kernel = lambda rows: np.exp(-model.gamma_ * cdist(rows, model.landmarks_, "sqeuclidean"))  # noqa: E731
    design, penalty = np.c_[np.ones(40), kernel(X)], np.pad(kernel(model.landmarks_), (1, 0))

    def fitted(alpha, kept):
        weighted = design.T * weights * kept
        return design @ np.linalg.solve(weighted @ design + alpha * penalty, weighted @ y)

    def held_out_error(alpha):
        return weights @ (y - [fitted(alpha, np.arange(40) != i)[i] for i in range(40)]) ** 2

    assert model.alpha_ == pytest.approx(min(np.logspace(-3, 2, 11), key=held_out_error))
    assert_close(model.predict(X), fitted(model.alpha_, 1), 1e-4)
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    assert model.held_out_r2_ == pytest.approx(1 - held_out_error(model.alpha_) / total, abs=1e-4)


def test_no_row_is_in_two_groups(rng):
    X = rng.normal(size=(200, 3))
    averages = group_averages(cdist(X, X).argsort(axis=1)[:, :12], 200).toarray()
    assert ((averages > 0).sum(axis=1) == 3).all()
    assert (averages > 0).sum(axis=0).max() == 1
    assert len(averages) > 60


def test_a_blend_averages_and_corrects(rng):
    X, y = rng.normal(size=(90, 2)), np.array(["a", "b", "c"] * 30)
    two = LogisticRegression().fit(X[y != "b"], y[y != "b"])
    blend = learners.BlendClassifier(
        [FrozenEstimator(two), DummyClassifier()], weights=[3, 1], slope=2, offset=np.log([1, 2, 3])
    )
    expected = (0.75 * np.insert(two.predict_proba(X), 1, 0, axis=1) + 0.25 / 3) ** 2 * [1, 2, 3]
    assert_close(blend.fit(X, y).predict_proba(X), expected / expected.sum(1, keepdims=True), 1e-12)
    margins = learners.BlendClassifier([LinearSVC()]).fit(X, y)
    np.testing.assert_array_equal(margins.predict(X), LinearSVC().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="2 estimators and 1 weights"):
        blend.set_params(weights=[1]).fit(X, y)


def test_resampling_gives_weights_to_a_model_that_takes_none(rng):
    X, y, weights = rng.normal(size=(30, 2)), rng.normal(size=30), np.r_[[1] * 27, 2, 3, 4]
    copies = np.repeat(np.arange(30), weights)
    for kind in (KNeighborsRegressor, LinearRegression):
        blend = learners.BlendRegressor([kind()], resample=True).fit(X, y, weights)
        assert_close(blend.predict(X), kind().fit(X[copies], y[copies]).predict(X), 1e-10)


def test_a_stray_value_hardly_moves_the_scale(rng):
    X = rng.normal(size=(1000, 1))
    X[0] = 99999
    assert learners.TableScaler().fit(X).scale_ == pytest.approx(1, abs=0.1)


@pytest.fixture
def frame(rng):
    words = np.array([f"word{k}" for k in range(40)])
    return pd.DataFrame(
        {
            "patient_id": np.arange(300),
            "age": np.where(rng.random(300) < 0.1, np.nan, rng.normal(60, 9, 300).round(1)),
            "smokes": rng.random(300) < 0.3,
            "ward": rng.choice(["icu", "day", None], 300),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=300), "D"),
            "note": [" ".join(rng.choice(words, 6)) for _ in range(300)],
            "site": "x",
        }
    )


def test_each_kind_of_column_is_encoded(frame):
    encoder = learners.TableEncoder().fit(frame)
    X = encoder.transform(frame)
    assert encoder.left_out_ == {"patient_id": "identifier", "site": "constant"}
    assert np.bincount(encoder.origins_).tolist() == [0, 1, 1, 1, 3, 40]
    np.testing.assert_array_equal(X[:, :2], frame[["age", "smokes"]].astype(float))
    assert pd.crosstab(X[:, 2], frame.ward.fillna("")).astype(bool).sum().tolist() == [1, 1, 1]
    np.testing.assert_array_equal(X[:, 4:6].T, [frame.seen.dt.month, frame.seen.dt.day_of_week])
    assert encoder.transform(frame[:1].assign(ward="new"))[0, 2] == 3


@pytest.mark.parametrize(
    "store",
    [
        lambda frame, path: pl.from_pandas(frame),
        lambda frame, path: frame.convert_dtypes()[frame.columns[::-1]],
        lambda frame, path: frame.astype({"ward": "category"}),
        lambda frame, path: frame.to_csv(path, index=False) or pd.read_csv(path),
        lambda frame, path: frame.to_csv(path, index=False) or pd.read_csv(path, dtype=str),
        lambda frame, path: frame.assign(ward=frame.ward + " "),
    ],
    ids=["polars", "nullable", "category", "csv", "text", "padded"],
)
def test_how_a_frame_was_stored_does_not_matter(frame, store, tmp_path):
    encoder = learners.TableEncoder().fit(frame)
    found = encoder.transform(store(frame, tmp_path / "rows.csv"))
    np.testing.assert_allclose(found, encoder.transform(frame), atol=1e-12)


def test_prose_alone_becomes_word_counts(rng):
    texts = [" ".join(f"w{k}" for k in rng.integers(900, size=30)) for _ in range(400)]
    X = learners.TableEncoder().fit(texts).transform(["w1 w1 unknown w2"])
    assert sp.issparse(X)
    assert sorted(X.data) == [1, 2]


def test_a_value_of_one_row_is_not_stored(frame):
    frame.loc[0, ["ward", "note"]] = "secretward", "a rare secretword here"
    assert b"secret" not in pickle.dumps(learners.TableEncoder().fit(frame))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X: X.drop(columns="age"), "lacks.*age"),
        (lambda X: X.assign(age="old"), "'age'.*only text"),
        (lambda X: X.assign(age=np.inf), "'age' contains infinity"),
        (lambda X: X.assign(seen="31/12/2020"), "'seen'.*dates"),
    ],
)
def test_rows_that_cannot_be_read_are_refused(frame, change, cause):
    with pytest.raises(ValueError, match=cause):
        learners.TableEncoder().fit(frame).transform(change(frame))


def test_a_column_that_is_empty_in_the_training_rows(rng):
    X = rng.normal(size=(200, 3))
    y, gaps = X[:, 0] > 0, np.where([False, True, False], np.nan, X)
    assert learners.PlainClassifier().fit(gaps, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("end", "count", "is_gap"),
    [(-999, 3, True), (9999, 9, True), (99, 9, False), (999, 1, False), (-998, 9, False)],
)
@pytest.mark.parametrize("store", [np.asarray, lambda X: pd.DataFrame(X, columns=["age"])])
def test_far_repeated_nines_are_gaps(rng, end, count, is_gap, store):
    ages = np.append(rng.integers(20, 80, 100), [end] * count)[:, None]
    encoded = learners.TableEncoder().fit_transform(store(ages))
    np.testing.assert_array_equal(encoded, np.where(is_gap & (ages == end), np.nan, ages))


def test_case_matters_where_both_spellings_are_in_use():
    X = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 10})
    assert len(np.unique(learners.TableEncoder().fit_transform(X))) == 3


@pytest.mark.parametrize("decides", ["prose", "dose"])
def test_prose_keeps_its_words_beside_columns_that_say_little(rng, decides):
    y = rng.integers(0, 2, 400)
    words = rng.integers(0, 600, (400, 30))
    words[:, :5] = 600 + (y[:, None] if decides == "prose" else 0)
    X = pd.DataFrame({"note": [" ".join(f"w{k}" for k in row) for row in words]})
    X["dose"] = rng.normal(5 * y * (decides == "dose"))
    X["ward"], X.loc[:9, "dose"] = rng.choice(["a", "b"], 400), np.nan
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, 400), "D")
    model = learners.PlainClassifier().fit(X[:300], y[:300])
    assert sp.issparse(model.encoder_.transform(X)) == (decides == "prose")
    assert model.score(X[300:], y[300:]) > 0.95
