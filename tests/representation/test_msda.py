import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import domainshift as ds
import oracles
from conventions import Conventions, dense
from oracles import assert_close, tolerance_of


class TestExact(Conventions):
    estimator = ds.MSDA(2)


class TestBlocks(Conventions):
    estimator = ds.MSDA(2, block_size=4)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("noise", [0.02, 0.5, 0.8])
@pytest.mark.parametrize("shape", [(300, 40), (60, 300), (150, 170)])
def test_matches_the_printed_algorithm(rng, dtype, shape, noise, convert):
    X, new = rng.poisson(0.08, size=shape), rng.poisson(0.08, size=(400, shape[1]))
    model = ds.MSDA(3, noise=noise, scale=1)
    fitted = model.fit_transform(convert(X.astype(dtype)))
    assert_close(fitted, oracles.msda(X, X, 3, noise), tolerance_of(dtype))
    for rows in (new, new[:1]):
        got = model.transform(convert(rows.astype(dtype)))
        assert got.dtype == dtype
        assert_close(got, oracles.msda(X, rows, 3, noise), tolerance_of(dtype))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_blocks_average_maps_to_the_most_frequent_features(rng, dtype, convert):
    X = rng.poisson(rng.uniform(0.01, 0.2, 70), size=(150, 70))
    order = np.argsort(-(X > 0).sum(axis=0), kind="stable")
    targets, outputs = X[:, np.sort(order[:30])], []
    for start in range(3):
        W = oracles.denoiser(X[:, order[start::3]], targets=targets)
        outputs.append(X[:, order[start::3]] @ W[:-1] + W[-1])
    first = np.tanh(np.mean(outputs, axis=0))
    want = np.hstack([X, oracles.msda(first, first, 2)])

    model, rows = ds.MSDA(3, block_size=30, scale=0.5), convert(X.astype(dtype))
    for got in (model.fit_transform(rows), model.transform(rows)):
        assert sp.issparse(got) == sp.issparse(rows)
        assert_close(dense(got), want / 2, tolerance_of(dtype))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_auto_narrows_the_layers_before_it_takes_blocks(monkeypatch, rng, dtype, convert):
    monkeypatch.setattr("domainshift.representation.msda._AUTO_BLOCK", 30)
    monkeypatch.setattr("domainshift.representation.msda._EXACT_FEATURES", 60)
    X = rng.poisson(rng.uniform(0.01, 0.2, 60), size=(150, 60))
    kept = np.sort(np.argsort(-(X > 0).sum(axis=0), kind="stable")[:30])
    first = oracles.msda(X, X, 1)[:, 60 + kept]
    model, rows = ds.MSDA(3, scale=1), convert(X.astype(dtype))
    for got in (model.fit_transform(rows), model.transform(rows)):
        assert isinstance(got, np.ndarray)
        assert_close(got, np.hstack([X, oracles.msda(first, first, 2)]), tolerance_of(dtype))

    # With few rows or one layer, exact is cheaper.
    assert model.fit_transform(rows[:8]).shape == (8, 4 * 60)
    assert ds.MSDA(1).fit_transform(rows).shape == (150, 2 * 60)
    assert ds.MSDA(3, block_size=None).fit_transform(rows).shape == (150, 4 * 60)
    assert sp.issparse(model.fit_transform(sp.csr_array(np.c_[X, X[:, 0]])))


@pytest.mark.parametrize("shape", [(30, 100), (200, 20), (2000, 5)])
def test_default_scale_limits_the_variance_by_the_rows_per_column(rng, shape):
    X = rng.normal(size=shape) @ rng.normal(size=(shape[1], shape[1]))
    plain = oracles.msda(X, X, 2)
    limit = max(1, shape[0] / (2 * shape[1]))
    want = plain * min(1, np.sqrt(limit / plain[:, shape[1] :].var(axis=0).sum()))
    assert_close(ds.MSDA(2).fit_transform(X), want)
    assert_close(ds.MSDA(2).fit(X).transform(X), want)


def test_default_scale_is_the_same_on_dask(rng):
    da = pytest.importorskip("dask.array")
    X = rng.normal(size=(90, 20)) @ rng.normal(size=(20, 20))
    want = ds.MSDA(2).fit(X).scale_
    assert want < 0.5
    assert ds.MSDA(2).fit(da.from_array(X, chunks=(25, -1))).scale_ == pytest.approx(want)


def test_default_scale_suits_a_default_classifier_on_reviews(real_data):
    data = np.load(real_data / "amazon_5000.npz")
    X = sp.csr_array((data["data"], data["indices"], data["indptr"]), shape=data["shape"])[:, :1000]
    y, domains = data["y"], data["domains"]
    books, kitchen = (np.flatnonzero(domains == name)[:1000] for name in ("books", "kitchen"))
    scaled, plain = (
        ds.make_pipeline(ds.MSDA(3, scale=scale), LogisticRegression(max_iter=1000))
        .fit(X[books], y[books], X_target=X[kitchen])
        .score(X[kitchen], y[kitchen])
        for scale in ("auto", 1)
    )
    assert scaled > plain + 0.02


def test_names_show_the_layer():
    frame = pd.DataFrame({"a": [1.0, 0, 2], "b": [0.0, 1, 1]})
    result = ds.MSDA(2).set_output(transform="pandas").fit_transform(frame)
    assert list(result) == ["a", "b", "msda1_a", "msda1_b", "msda2_a", "msda2_b"]


@pytest.mark.parametrize(
    "options", [{"n_layers": 0}, {"noise": 1}, {"block_size": "big"}, {"scale": 0}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ds.MSDA(**options).fit(np.eye(3))
