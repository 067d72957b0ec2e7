"""`ImportanceWeights.predict_weights`."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier

import domainshift as ds
from oracles import assert_close
from stored import store

IN_SAMPLE = [
    ds.ImportanceWeights(cv=None),
    ds.ImportanceWeights("ulsif", n_landmarks=None),
    ds.ImportanceWeights("kliep", n_landmarks=30),
]
OUT_OF_FOLD = [
    ds.ImportanceWeights(classifier=classifier)
    for classifier in (None, RidgeClassifier(), LinearDiscriminantAnalysis())
]


@pytest.fixture
def pair(rng):
    return rng.normal(size=(600, 2)), rng.normal([0.7, 0], 1, (250, 2))


@pytest.mark.parametrize("step", IN_SAMPLE, ids=repr)
@pytest.mark.parametrize("share", [0, 0.9])
def test_the_fitted_rows_get_their_weights_again(step, share, pair):
    source, target = pair
    source[0] = 30  # which a linear model caps
    step = clone(step).set_params(min_effective_share=share).fit(source, X_target=target)
    assert (step.power_ < 1) == (share > 0)
    assert_close(step.predict_weights(source), step.weights_[:600])


@pytest.mark.parametrize(
    "step", [*IN_SAMPLE[::2], ds.ImportanceWeights("ulsif"), *OUT_OF_FOLD], ids=repr
)
def test_new_rows_get_the_true_ratio(step, pair, rng, dtype):
    source, target, new = (rows.astype(dtype) for rows in (*pair, rng.normal(size=(2000, 2))))
    step = clone(step).fit(source, X_target=target)
    found, ratio = step.predict_weights(new), np.exp(0.7 * new[:, 0] - 0.7**2 / 2)
    assert found.dtype == dtype
    assert found.mean() == pytest.approx(1, abs=0.15)
    assert np.mean((found - ratio) ** 2) < 0.4 * ratio.var()
    assert 0 <= step.predict_weights([[1e4, 0]])[0] < 1.001 * step.weights_.max()


def test_ulsif_on_few_rows_beats_equal_weights():
    errors = np.array([ulsif_error_over_that_of_equal_weights(seed) for seed in range(8)])
    assert errors.mean() < 0.5
    assert errors.max() < 1.5


def ulsif_error_over_that_of_equal_weights(seed):
    rng = np.random.default_rng(seed)
    source, target, new = (rng.normal(size=(n, 1)) for n in (300, 100, 3000))
    found = ds.ImportanceWeights("ulsif").fit(source, X_target=target + 0.7).predict_weights(new)
    ratio = np.exp(0.7 * new[:, 0] - 0.7**2 / 2)
    return np.mean((found - ratio) ** 2) / ratio.var()


@pytest.mark.parametrize("step", [*IN_SAMPLE, *OUT_OF_FOLD[:2]], ids=repr)
def test_batches_containers_and_pickles_do_not_matter(step, pair):
    X, domains = np.vstack(pair), np.repeat(["source", "target"], [600, 250])
    frame = pd.DataFrame(X.copy(), columns=["u", "v"])
    step, new = clone(step).fit(frame, domains=domains), frame[:9].copy()
    want = step.predict_weights(new)
    assert_close([step.predict_weights(new[i : i + 1])[0] for i in range(9)], want)
    assert_close(step.predict_weights(new[["v", "u"]]), want)
    assert_close(step.predict_weights(sp.csr_array(X[:9])), want)
    stored = pickle.dumps(step)
    assert b"domainshift." not in stored
    assert_close(pickle.loads(stored).predict_weights(new), want)
    on_sparse = clone(step).fit(sp.csr_array(X), domains=domains)
    assert_close(on_sparse.predict_weights(X[:9]), want, 1e-3)
    step.fit(X, domains=domains)
    X[:] = 0
    assert_close(step.predict_weights(new), want)
    with pytest.raises(ValueError, match=r"1 features.*2"):
        step.predict_weights([[0]])


def test_kmm_refuses_and_keeps_nothing_of_an_earlier_fit(pair):
    step = ds.ImportanceWeights("ulsif")
    with pytest.raises(NotFittedError):
        step.predict_weights(pair[0])
    step.fit(pair[0], X_target=pair[1]).set_params(method="kmm").fit(pair[0], X_target=pair[1])
    assert not hasattr(step, "clip_")
    with pytest.raises(ValueError, match="fitted rows only"):
        step.predict_weights(pair[0])


def load(branch, release="0.2.0"):
    path = Path(store.__file__).parent / release / f"ImportanceWeights-{branch}.pickle.gz"
    return pickle.loads(gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("branch", ["sparse-function", "ulsif-function", "kliep"])
def test_a_stored_function_gives_the_stored_weights(branch):
    X = (store.counts() if branch.startswith("sparse") else store.sites())[0]
    step = load(branch)[0]
    assert_close(step.predict_weights(X[:40]), step.weights_[:40], 1e-6)


@pytest.mark.parametrize("branch", ["linear-function", "own-classifier"])
def test_a_stored_classifier_follows_its_out_of_fold_weights(branch):
    step = load(branch)[0]
    assert np.corrcoef(step.predict_weights(store.sites()[0][:40]), step.weights_[:40])[0, 1] > 0.7


@pytest.mark.parametrize("method", ["classifier", "ulsif"])
def test_a_released_pickle_asks_for_a_new_fit(method, pair):
    step, rows, *_ = load(method, "41fdb9d")
    with pytest.raises(ValueError, match="Fit it again"):
        step.predict_weights(rows)
    assert step.fit(pair[0], X_target=pair[1]).predict_weights(pair[0]).shape == (600,)
