import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy
from threadpoolctl import threadpool_limits

import domainshift as ds
from domainshift._compute import neighbour_labels
from domainshift._inputs.rows import row_slices
from oracles import assert_close, tolerance_of


def plain_lisi(X, labels, perplexity):
    distances = cdist(X, X)
    np.fill_diagonal(distances, np.inf)
    for row in distances:
        near = np.argsort(row)[: int(3 * perplexity) - 1]
        rate = brentq(lambda t, d: entropy(softmax(-t * d)) - np.log(perplexity), 0, 1e4, row[near])
        yield 1 / (np.bincount(labels[near], softmax(-rate * row[near])) ** 2).sum()


@pytest.mark.parametrize(("n_rows", "width", "perplexity"), [(90, 2, 30), (50, 27, 4.5)])
def test_matches_the_plain_formula(rng, dtype, n_rows, width, perplexity):
    X, labels = rng.normal(size=(n_rows, width)), rng.integers(4, size=n_rows)
    got = ds.lisi(X.astype(dtype), labels, perplexity=perplexity)
    assert_close(got, list(plain_lisi(X, labels, perplexity)), tolerance_of(dtype))


def test_matches_r(real_data):
    with np.load(real_data / "harmonize" / "lisi.npz") as data:
        assert_allclose(ds.lisi(data["X"], data["labels"]), data["lisi"], rtol=0, atol=1e-5)


@pytest.mark.parametrize("width", [3, 12])
def test_only_the_geometry_matters(rng, width, monkeypatch):
    X, labels = rng.normal(size=(700, width)), rng.integers(3, size=700)
    with threadpool_limits(1):
        want = ds.lisi(X, labels)
    with threadpool_limits(2):
        assert_array_equal(ds.lisi(X, labels), want)
    for same in (X * 1e-20, X * 1e20, X + 1e4, sp.csr_array(X), np.asfortranarray(X)):
        assert_close(ds.lisi(same, labels), want)
    order = rng.permutation(700)
    assert_close(ds.lisi(X[order], np.array(list("zyx"))[labels[order]]), want[order])
    monkeypatch.setattr(neighbour_labels, "row_batches", lambda n, _: list(row_slices(n, 333)))
    assert_close(ds.lisi(X, labels), want)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: list(zip(*columns.values(), strict=True)),
    ],
)
def test_several_columns_of_labels(rng, table):
    X = rng.normal(size=(100, 3))
    columns = {"site": rng.choice(list("abc"), 100).tolist(), "type": (X[:, 0] > 0).tolist()}
    want = np.column_stack([ds.lisi(X, column) for column in columns.values()])
    assert_array_equal(ds.lisi(X, table(columns)), want)


@pytest.mark.parametrize("width", [2, 9])
def test_equal_rows_that_are_sorted_by_label_count_as_mixed(width):
    labels = np.repeat(["a", "b"], 300)
    assert ds.lisi(np.ones((600, width)), labels).min() > 1.9
    # More neighbours than the perplexity tie for nearest, but not all.
    values = ds.lisi(np.tile(np.arange(10.0), 60)[:, None] * np.ones(width), labels)
    assert_allclose(values, 59**2 / (29**2 + 30**2))


def test_bad_input_is_refused(rng):
    X, labels = rng.normal(size=(100, 2)), np.arange(100) % 2
    for rows, names, options, cause in [
        (X[:89], labels[:89], {}, "needs 90"),
        (X, labels[1:], {}, "99.*100"),
        (X, [None, *labels[1:]], {}, "missing for row 0"),
        (X, np.empty((100, 0)), {}, "no columns"),
        (X, None, {}, "labels"),
        (X * np.nan, labels, {}, "NaN"),
        (X, labels, {"perplexity": 0.5}, "perplexity"),
        (pd.DataFrame(X)[::-1], pd.Series(labels), {}, "another order"),
        (pd.DataFrame(X)[::-1], pd.DataFrame(labels), {}, "another order"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ds.lisi(rows, names, **options)


def test_rows_that_are_mostly_zero_give_the_same_sparse_or_dense(rng):
    X, labels = rng.normal(size=(150, 40)) * (rng.random((150, 40)) < 0.3), np.arange(150) % 3
    assert np.allclose(ds.lisi(sp.csr_array(X), labels), ds.lisi(X, labels), rtol=1e-8)


@pytest.mark.parametrize("n_rows", [90, 131, 2100])
@pytest.mark.parametrize("is_tied", [False, True])
def test_both_searches_of_wide_rows_agree(rng, dtype, monkeypatch, n_rows, is_tied):
    X, labels = rng.normal(size=(n_rows, 7)).astype(dtype), rng.integers(3, size=n_rows)
    X = X[rng.integers(2, size=n_rows)] if is_tied else X
    stored = ds.lisi(X, labels)
    monkeypatch.setattr(neighbour_labels, "_MOST_ROWS_STORED", 0)
    assert np.allclose(ds.lisi(X, labels), stored, rtol=1e-6)
