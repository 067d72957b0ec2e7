import tracemalloc
from itertools import permutations

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize, scale
from sklearn.svm import SVC

import domainshift as ds
import oracles
from oracles import assert_close, tolerance_of


def correlated(rng, n, d):
    return rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / (2 * d**0.5)) + 3


@pytest.mark.parametrize("ridge", ["auto", 1.0, 1e-6, 0])
@pytest.mark.parametrize("shape", [(50, 1), (300, 20), (20, 20), (10, 50), (400, 200)])
def test_whitening_matrix(rng, dtype, shape, ridge):
    X = correlated(rng, *shape).astype(dtype)
    exact = X.astype(float)
    want = oracles.covariance_power(
        exact, oracles.average_variance(exact) if ridge == "auto" else ridge, -0.5
    )
    got = ds.whitening_matrix(X, ridge=ridge)
    assert got.dtype == dtype
    assert_close(got, want, tolerance_of(dtype))


@pytest.mark.parametrize("ridge", [1.0, 0])
@pytest.mark.parametrize("sizes", [(300, 200, 9), (10, 10, 50), (400, 90, 150), (60, 400, 150)])
def test_coral(rng, dtype, sizes, ridge):
    source, target = (correlated(rng, n, sizes[2]).astype(dtype) for n in sizes[:2])
    exact = source.astype(float), target.astype(float)
    want = oracles.coral(*exact, ridge)
    got = ds.coral(source, target, ridge=ridge)
    assert got.dtype == dtype
    assert_close(got, want, tolerance_of(dtype))


@pytest.mark.parametrize("width", [40, 300])
def test_coral_on_sparse_rows(rng, width):
    source, target = (rng.poisson(0.04, size=(n, width)) for n in (200, 150))
    source[:, :2], target[:, 1:3] = 7, target[:, 1:3] * 1000
    source, target = source / 10, target / 10
    pair = sp.csr_array(source), sp.csr_array(target)
    assert_close(ds.coral(*pair, ridge=0.04), oracles.coral(source, target, 0.04))
    assert_close(ds.coral(*pair), ds.coral(source, target))


def test_coral_without_ridge_gives_the_targets_moments(rng):
    target = correlated(rng, 90, 5)
    aligned = ds.coral(correlated(rng, 200, 5) * 7, target, ridge=0)
    assert_close(np.cov(aligned.T), np.cov(target.T))
    assert_close(aligned.mean(axis=0), target.mean(axis=0))


def test_coral_follows_a_shift_and_a_change_of_unit(rng):
    source, target = correlated(rng, 60, 5), correlated(rng, 70, 5)
    assert_close(ds.coral(source + 100, target + 100) - 100, ds.coral(source, target))
    assert_close(ds.coral(source * 1e6, target * 1e6) / 1e6, ds.coral(source, target))


@pytest.mark.parametrize("width", [2, 9])
def test_coral_moves_constant_rows_to_the_target(width):
    assert_close(ds.coral(np.ones((4, width)), np.full((4, width), 3.0)), np.full((4, width), 3.0))


def test_coral_on_few_strongly_correlated_columns(rng):
    source, target = (rng.normal(size=(10, 1)) + 1e-6 * rng.normal(size=(10, 50)) for _ in range(2))
    assert_close(ds.coral(source, target, ridge=1), oracles.coral(source, target, 1))


def movement(before, after):
    """How far the rows moved about their mean, relative to their spread."""
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    return np.linalg.norm(after - before) / np.linalg.norm(before)


def default_ridge(source, target):
    """The rule as the manual gives it, on full matrices."""
    pairs = [(np.cov(X.T), len(X) - 1) for X in (source, target)]
    error = 2 * np.sqrt(sum(np.trace(C) * np.linalg.norm(C, 2) / n for C, n in pairs))
    A, B = (C + error * np.eye(len(C)) for C, _ in pairs)
    divergence = np.trace(np.linalg.solve(A, B) + np.linalg.solve(B, A)) - 2 * len(A)
    noise = deviation = 0
    for (C, n), ridged in zip(pairs, (A, B), strict=True):
        H = np.linalg.solve(ridged, C)
        noise += (np.trace(H) ** 2 + np.trace(H @ H)) / (n - np.trace(H))
        deviation += 2 * np.trace(H @ H) / (n - np.trace(H))
    z = (divergence - noise) / deviation
    trusted = np.sqrt(min(1 - 4 / z**2, sum(n for _, n in pairs) / len(A)))
    return error * min(1, 4 * noise / divergence) / trusted


@pytest.mark.parametrize("sizes", [(900, 700, 9), (40, 40, 120), (400, 90, 150), (60, 400, 150)])
def test_default_coral_is_the_textbook_map_in_each_columns_unit(rng, dtype, sizes):
    width = sizes[2]
    source, target = (
        scale(rng.normal(size=(n, width)) + rng.normal(size=(n, 3)) @ rng.normal(size=(3, width)))
        * np.sqrt(1 - 1 / n)
        for n in sizes[:2]
    )
    units = 10 ** rng.uniform(-6, 6, width)
    got = ds.coral((source * units).astype(dtype), ((target + 1) * units).astype(dtype))
    assert got.dtype == dtype
    want = oracles.coral(source, target + 1, default_ridge(source, target))
    assert_close(got / units, want, tolerance_of(dtype))


@pytest.mark.parametrize("shape", [(50, 3), (200, 10), (100, 100), (40, 600)])
def test_two_samples_of_one_domain_are_hardly_changed(rng, shape):
    samples = (np.split(correlated(rng, 2 * shape[0], shape[1]), 2) for _ in range(20))
    assert np.mean([movement(source, ds.coral(source, other)) for source, other in samples]) < 0.02


def test_two_samples_of_rare_words_are_changed_little(rng):
    source, other = rng.poisson(np.geomspace(0.003, 0.5, 1000), size=(2, 200, 1000))
    assert movement(source, ds.coral(source, other)) < 0.15


def test_a_well_measured_difference_is_aligned(rng):
    source, target = (correlated(rng, 3000, 8) for _ in range(2))
    before, after = (
        np.linalg.norm(np.cov(X.T) - np.cov(target.T)) for X in (source, ds.coral(source, target))
    )
    assert after < 0.05 * before


@pytest.mark.parametrize("shape", [(2000, 2), (500, 20), (200, 600)])
@pytest.mark.parametrize("columns", [slice(1), slice(None)], ids=["one column", "all columns"])
@pytest.mark.parametrize("factor", [1e-3, 5])
def test_a_change_of_unit_is_undone_in_small_columns_too(rng, shape, columns, factor):
    units = np.geomspace(1e-4, 1e4, shape[1])
    source, target = np.split(correlated(rng, 2 * shape[0], shape[1]) * units, 2)
    want = source / units
    target[:, columns] *= factor
    got = ds.coral(source, target) / units
    got[:, columns] /= factor
    assert movement(want[:, 0], got[:, 0]) < 0.2
    assert movement(want, got) < 0.1


def test_a_different_gain_in_every_column_is_undone(rng):
    source, target = np.split(correlated(rng, 2000, 30), 2)
    gains = rng.lognormal(size=30)
    assert movement(source, ds.coral(source, target * gains) / gains) < 0.1


def test_wide_rows_need_no_square_matrix(rng):
    source, target = (rng.normal(size=(30, 1)) * rng.normal(size=4000) for _ in range(2))
    tracemalloc.start()
    aligned = ds.coral(source, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert movement(source, aligned) > 0.1
    assert peak < 10 * source.nbytes


def test_default_coral_keeps_its_gain_on_office_caltech(real_data):
    data = np.load(real_data / "office_caltech_surf.npz")
    X, y, domains = normalize(data["X"], "l1"), data["y"], data["domains"]
    scores = []
    for old, new in permutations([domains == name for name in np.unique(domains)], 2):
        target = scale(X[new])
        aligned = ds.coral(scale(X[old]), target)
        svm = SVC(kernel="precomputed").fit(aligned @ aligned.T, y[old])
        scores.append(svm.score(target @ aligned.T, y[new]))
    assert np.mean(scores) > 0.466  # 0.459 without CORAL


def test_bad_input():
    with pytest.raises(ValueError, match=r"30 features.*40"):
        ds.coral(np.ones((5, 30)), np.ones((5, 40)))
    with pytest.raises(ValueError, match="X_target has 1 sample"):
        ds.coral(np.eye(3), np.ones((1, 3)))
    with pytest.raises(ValueError, match="ridge"):
        ds.whitening_matrix(np.eye(3), ridge=-1)


@pytest.mark.parametrize("ridge", ["auto", 0, 1e-3, 2.0])
@pytest.mark.parametrize("sizes", [(40, 25), (25, 40)])
def test_coral_on_wide_rows_agrees_with_the_estimator(rng, dtype, ridge, sizes):
    source, target = (rng.normal(3, size=(n, 120)).astype(dtype) for n in sizes)
    target += 4 * target[:, :1]
    source[1] = source[0]
    domains = np.repeat(["source", "target"], sizes)
    want = ds.CORAL(ridge=ridge).fit_transform(np.vstack([source, target]), domains=domains)
    got = ds.coral(source, target, ridge=ridge)
    assert got.dtype == dtype
    assert_close(got, want[: len(source)], tolerance_of(dtype))
