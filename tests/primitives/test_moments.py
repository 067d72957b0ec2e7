import io
import json
import pickle
import time
import zipfile
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import domainshift as ds
import oracles
from conventions import site_data
from oracles import assert_close, tolerance_of


@pytest.mark.parametrize("shape", [(2, 1), (77, 13), (5000, 37), (700, 610), (2100, 530)])
def test_matches_numpy(rng, dtype, instruction_set, shape):
    X = (rng.normal(size=shape) + 1000).astype(dtype)
    got = ds.moments(X)
    assert got.count == len(X)
    assert got.mean.dtype == got.covariance.dtype == dtype
    assert_close(got.mean, X.mean(axis=0, dtype=float), tolerance_of(dtype))
    assert_close(
        got.covariance, np.atleast_2d(np.cov(X.T.astype(float))), tolerance_of(dtype) / 100
    )


@pytest.mark.parametrize("density", [0.03, 0.6])
def test_each_cell_of_sparse_rows(rng, dtype, density):
    X = ((rng.random((400, 150)) < density) * rng.normal(2, size=(400, 150))).astype(dtype)
    y, domains = rng.integers(2, size=400), rng.choice(["x", "y"], 400)
    got = ds.moments(sp.csr_array(X), y, domains=domains)
    assert got.cells == [("x", 0), ("x", 1), ("y", 0), ("y", 1)]
    for (domain, label), cell in zip(got.cells, got.split(), strict=True):
        assert_close(
            cell.covariance, np.cov(X[(domains == domain) & (y == label)].T), tolerance_of(dtype)
        )
    assert_close(got.covariance, np.cov(X.T), tolerance_of(dtype))


def test_sums_of_parts_equal_the_whole():
    X, y, domains = site_data()
    y = np.where(domains == "target", None, y)
    parts = [
        ds.moments(X[p], y[p], domains=domains[p]) for p in np.split(np.arange(120), [1, 5, 90])
    ]
    whole, merged = ds.moments(X, y, domains=domains), sum(parts)
    assert merged.cells == whole.cells
    assert whole.cells[-1] == ("target", None)
    for name in ("counts", "means", "scatters"):
        assert_close(getattr(merged, name), getattr(whole, name))


def test_long_input_is_read_in_blocks(rng, tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int16, (600_000, 3))
    X[:] = rng.integers(100, size=X.shape)
    y = np.where(np.arange(len(X)) < 300_000, np.nan, X[:, 0] % 2)
    assert_close(ds.moments(X, y, domains="a").covariance, np.cov(X.T))
    want = ds.scatter_matrices(X[300_000:], y[300_000:])
    assert_close(ds.scatter_matrices(X, y), want)


def test_merging_matches_columns_by_name(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 3)), columns=["a", "b", "c"])
    merged = ds.moments(frame[:10]) + ds.moments(frame[10:][["c", "a", "b"]])
    assert_close(merged.covariance, frame.cov())
    with pytest.raises(ValueError, match="lacks 'c' and adds 'd'"):
        ds.moments(frame) + ds.moments(frame.rename(columns={"c": "d"}))
    with pytest.raises(ValueError, match="3 and 2"):
        ds.moments(np.eye(3)) + ds.moments(np.eye(2))


def test_one_row_has_no_covariance():
    with pytest.raises(ValueError, match="two rows"):
        _ = ds.moments([[1.0, 2.0]]).covariance


@pytest.fixture
def saved(tmp_path):
    X, y, domains = site_data()
    moments = ds.moments(pd.DataFrame(X).add_prefix("é"), np.where(y, y, None), domains=domains)
    moments.save(tmp_path / "site.moments")
    return moments, tmp_path / "site.moments"


def test_save_load_and_pickle(saved):
    moments, path = saved
    assert list(path.parent.iterdir()) == [path]
    for copy in (ds.Moments.load(path), pickle.loads(pickle.dumps(moments))):
        np.testing.assert_equal(vars(copy), vars(moments))


def test_damage_is_refused_or_harmless(saved):
    moments, path = saved
    whole = path.read_bytes()
    flipped = (
        whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :] for at in range(0, len(whole), 23)
    )
    refusals = []
    for content in (b"", b"a,b\n1,2\n", whole[:-30], *flipped):
        path.write_bytes(content)
        try:
            np.testing.assert_equal(vars(ds.Moments.load(path)), vars(moments))
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert all("damaged" in message for message in refusals)


def test_a_newer_format_is_named(saved):
    _, path = saved
    header = io.BytesIO()
    np.save(header, np.array(json.dumps({"format": "domainshift.Moments", "version": 2})))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.npy", header.getvalue())
    with pytest.raises(ValueError, match="newer"):
        ds.Moments.load(path)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("density", [0.05, 1])
def test_scatter_matrices_with_an_empty_cell(rng, dtype, convert, density):
    X, y, domains = site_data(n_rows=200)
    kept = (domains != "a") | (y != 1)
    X, y, domains = (X * (rng.random(X.shape) < density))[kept], y[kept], domains[kept]
    got = ds.scatter_matrices(convert(X.astype(dtype)), y, domains=domains)
    for matrix, want in zip(got, oracles.scatter_matrices(X, y, domains), strict=True):
        assert matrix.dtype == dtype
        assert_close(matrix, want, tolerance_of(dtype))


def test_scatter_matrices_of_one_domain_and_one_class():
    X, y, _ = site_data()
    assert not ds.scatter_matrices(X, y).domain_discrepancy.any()
    with pytest.raises(ValueError, match="one class"):
        ds.scatter_matrices(X, y * 0)


def test_a_timestamp_among_very_sparse_columns_keeps_its_variance(rng):
    X = rng.poisson(0.02, size=(1000, 50)).astype(float)
    X[:, 0] = 1.7e9 + rng.normal(size=1000)
    assert_close(ds.moments(sp.csr_array(X)).covariance, np.cov(X.T))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_only_rounding_moves_has_no_deviation(rng, dtype):
    shares = rng.dirichlet(np.ones(7), 200).astype(dtype)
    X = np.column_stack([shares.sum(axis=1), 1e-20 * shares[:, 0], 1e3 + shares[:, 1]])
    assert np.ptp(X[:, 0]) > 0
    expected = X.std(axis=0, dtype=float) * [0, 1, 1]
    np.testing.assert_allclose(ds.moments(X).deviations()[0], expected, rtol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_cell_of_under_three_rows_is_not_saved(rng, tmp_path, n_rows):
    moments = ds.moments(rng.normal(size=(20, 3)), np.arange(20) < n_rows, domains="oslo")
    with pytest.raises(ValueError, match=f"'oslo', class True, there are only {n_rows}"):
        moments.save(tmp_path / "file")
    assert not list(tmp_path.iterdir())
    moments.save(tmp_path / "file", allow_identifiable=True)
    assert ds.Moments.load(tmp_path / "file").count == 20


@pytest.mark.parametrize("detail", ["full", "pooled"])
@pytest.mark.parametrize(("n_ones", "is_safe"), [(0, 1), (1, 0), (3, 1), (499, 0), (500, 1)])
def test_a_flag_that_singles_out_a_row_is_not_saved(rng, tmp_path, dtype, detail, n_ones, is_safe):
    X = pd.DataFrame({"age": rng.normal(size=500), "rare": np.arange(500) < n_ones}, dtype=dtype)
    moments = ds.moments(X).reduced(detail)
    with nullcontext() if is_safe else pytest.raises(ValueError, match="'rare' singles out"):
        moments.save(tmp_path / "file")
    assert (tmp_path / "file").exists() == is_safe


@pytest.mark.parametrize("shape", [(3, 1), (77, 15), (2100, 53), (600, 301)])
@pytest.mark.parametrize("n_classes", [1, 3])
def test_rows_stored_by_columns(rng, dtype, instruction_set, shape, n_classes):
    X = np.asfortranarray(rng.normal(50, size=shape), dtype)
    y = np.arange(len(X)) % n_classes
    got = ds.moments(X, y)
    for label in range(n_classes):
        rows = X[y == label].astype(float)
        centred = rows - rows.mean(axis=0)
        assert_close(got.means[label], rows.mean(axis=0))
        assert_close(got.scatters[label], centred.T @ centred, tolerance_of(dtype))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("row", [0, 2999])
def test_a_bad_value_in_a_large_array_is_found_from_its_moments(rng, dtype, order, row):
    huge = 2e16 if dtype == np.float32 else 2e150
    for value, cause in ((np.nan, "NaN"), (-np.inf, "infinity"), (huge, "too large")):
        X = np.asarray(rng.normal(size=(3000, 20)), dtype, order)
        X[row, 7] = value
        for y in (None, np.arange(3000) == row):  # A cell of one row has no scatter to show it.
            with pytest.raises(ValueError, match=f"{cause}.*row {row}, column 7"):
                ds.moments(X, y)


def test_large_values_that_can_be_squared_are_accepted(rng):
    X = 1e100 * rng.normal(size=(3000, 20))
    assert_close(ds.moments(X).covariance, np.cov(X.T))


def test_a_small_scatter_is_the_same_whether_the_threads_are_awake_or_not(rng):
    X = rng.normal(size=(2100, 50))
    time.sleep(0.01)
    first, *others = (ds.moments(X).scatters for _ in range(4))
    for other in others:
        np.testing.assert_array_equal(other, first)
