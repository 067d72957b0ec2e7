"""Files that a release wrote must open, and answer the same, in every later one."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.base import clone

import domainshift as ds
from stored import store

HERE = Path(__file__).parent
BRANCHES = sorted(HERE.glob("*/*.pickle.gz"))
# The earliest files hold one answer each.
SINGLE_ANSWERS = sorted(HERE.glob("*/*.pickle"))


def name_of(path):
    return f"{path.parent.name}-{path.name.split('.')[0]}"


def load(path):
    if path.name.startswith(("DANNClassifier", "SDA")):
        pytest.importorskip("torch")
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if b"sklearn.ensemble" in data and sklearn.__version__.encode() not in data:
        pytest.skip("scikit-learn's trees open only with the version that saved them")
    return pickle.loads(data)


def assert_same_answers(model, rows, expected):
    found = store.answers(model, store.restored(rows))
    for question, answer in expected.items():
        if answer is not None and answer.dtype.kind == "f":
            np.testing.assert_allclose(found[question], answer, 1e-5, 1e-6, err_msg=str(question))
        else:
            np.testing.assert_equal(found[question], answer, err_msg=str(question))


@pytest.mark.parametrize("path", BRANCHES, ids=name_of)
def test_every_branch_answers_as_it_did(path):
    model, rows, answers, attributes = load(path)
    assert_same_answers(model, rows, answers)
    assert_same_answers(pickle.loads(pickle.dumps(model)), rows, answers)
    for name, value in attributes.items():
        np.testing.assert_equal(store.as_array(getattr(model, name)), value, name)
    assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("path", SINGLE_ANSWERS, ids=name_of)
def test_the_earliest_files_answer_as_they_did(path):
    model, X, expected = load(path)
    method = next((m for m in ("predict_proba", "predict", "transform") if hasattr(model, m)), None)
    found = model.weights_ if method is None else store.answers(model, X)[method, "target"]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["CORAL-awaits-target", "MDA-awaits-classes"])
def test_a_stored_stream_goes_on(name):
    model = load(HERE / "41fdb9d" / f"{name}.pickle.gz")[0]
    X, y, domains = store.sites()
    rest = domains == "target" if name.startswith("CORAL") else y == 1
    fresh = clone(model).partial_fit(X[~rest], y[~rest], domains=domains[~rest])
    for stream in (model, fresh):
        stream.partial_fit(X[rest], y[rest], domains=domains[rest])
    np.testing.assert_allclose(*(m.transform(X, domains=domains) for m in (model, fresh)), 1e-7)


@pytest.mark.parametrize("path", sorted(HERE.glob("*/eye.moments")), ids=name_of)
def test_stored_moments_open(path):
    moments = ds.Moments.load(path)
    assert moments.cells == [("a", 1), ("a", None)]
    np.testing.assert_allclose(moments.covariance, np.cov(np.eye(3)))


@pytest.mark.parametrize("release", ["41fdb9d", "0.2.0"])
@pytest.mark.parametrize(
    "file", ["full.moments", "pooled.moments", "diagonal.moments", "moments.pkl"]
)
def test_stored_moments_keep_their_cells_names_and_detail(file, release):
    path = HERE / release / file
    moments = load(path) if path.suffix == ".pkl" else ds.Moments.load(path)
    X = store.sites()[0]
    assert moments.cells == [("a", 0), ("a", 1), ("b", 0), ("b", 1), ("target", None)]
    assert moments.feature_names == ["x0", "x1", "x2", "x3"]
    expected = X.var(axis=0, ddof=1) if moments.detail == "diagonal" else np.cov(X.T)
    np.testing.assert_allclose(moments.covariance, expected)


def test_every_estimator_is_stored():
    estimators = {name for name in ds.__all__ if hasattr(getattr(ds, name), "fit")}
    assert estimators <= {path.name.split("-")[0] for path in BRANCHES}


def test_every_automatic_candidate_is_stored_in_use():
    models = [load(path)[0] for path in HERE.glob("41fdb9d/AutoAdaptClassifier-*")]
    assert len({name for model in models for name in model.weights_}) == 6


@pytest.mark.parametrize("path", BRANCHES, ids=name_of)
def test_state_from_a_later_release_is_refused(path):
    model = load(path)[0]
    state = model.__getstate__()
    state["_state_version"] += 1
    with pytest.raises(ValueError, match="Upgrade domainshift"):
        type(model).__new__(type(model)).__setstate__(state)


def test_stored_domains_that_are_dates_are_still_found():
    model = load(HERE / "41fdb9d" / "DomainScaler-dates.pickle.gz")[0]
    X, days = store.sites()[0][::2], np.full(30, "2020-01-01", "datetime64[ns]")
    np.testing.assert_allclose(model.transform(X, domains=days).std(axis=0), 1)
