import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import sqrtm

import domainshift as ds
import oracles
from conventions import Conventions
from oracles import assert_close


class TestLinearMonge(Conventions):
    estimator = ds.LinearMonge()
    target = "unlabelled"


class TestLinearMongeWithARidge(TestLinearMonge):
    estimator = ds.LinearMonge(ridge=0.5)


def fitted(source, target, kind=ds.LinearMonge, convert=np.asarray, **options):
    domains = np.repeat(["source", "target"], [len(source), len(target)])
    return kind(**options).fit(convert(np.vstack([source, target])), domains=domains)


def moved(source, *others, **options):
    return fitted(source, *others, **options).transform(source, domains="source")


def correlated(rng, n_rows, width):
    return rng.normal(size=(n_rows, width)) @ rng.normal(size=(width, width)) / width**0.5 + 1


def test_the_map_between_two_known_covariances():
    white = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) * 0.75**0.5
    model = fitted(white @ sqrtm([[2, 1], [1, 2]]), white * [1, 2], ridge=0)
    assert_close(model.maps_[0], [[0.804348, -0.280649], [-0.280649, 1.533496]], 1e-6)


@pytest.mark.parametrize("sizes", [(60, 50), (60, 8), (8, 60), (7, 9), (15, 18)])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_matches_the_formula_for_tall_and_wide_domains(sizes, convert, rng, dtype):
    source, target, new = (correlated(rng, n, 20).astype(dtype) for n in (*sizes, 5))
    S, T = (np.cov(rows.T) + 0.3 * np.eye(20) for rows in (source, target))
    root, inverse = sqrtm(S), np.linalg.inv(sqrtm(S))
    want = (new - source.mean(0)) @ inverse @ sqrtm(root @ T @ root) @ inverse + target.mean(0)
    got = fitted(source, target, convert=convert, ridge=0.3).transform(
        convert(new), domains="source"
    )
    assert got.dtype == dtype
    assert_close(got, want, oracles.tolerance_of(dtype))


def test_it_matches_the_covariance_with_less_movement_than_coral(rng):
    source, target = correlated(rng, 200, 6), correlated(rng, 150, 6)
    ours, corals = (moved(source, target, kind, ridge=0) for kind in (ds.LinearMonge, ds.CORAL))
    assert_close(np.cov(ours.T), np.cov(target.T))
    assert np.sum((ours - source) ** 2) < 0.99 * np.sum((corals - source) ** 2)


def test_columns_in_very_different_units_without_a_ridge(rng):
    units = np.geomspace(1, 1e5, 5)
    source, target = (rng.normal(size=(200, 5)) + rng.normal(size=(200, 1)) * k for k in (0, 1))
    got = moved(source * units, target * units, ridge=0) / units
    assert_close(np.cov(got.T), np.cov(target.T), 1e-4)


@pytest.mark.parametrize("sizes", [(12, 6), (40, 6)])
def test_singular_covariances_without_a_ridge(sizes, rng):
    source, target = (correlated(rng, n, 20) for n in sizes)
    source[:, 0] = 3
    assert_close(np.cov(moved(source, target, ridge=0).T), np.cov(target.T), 1e-6)


@pytest.mark.parametrize("n_rows", [4, 40])
def test_a_constant_domain(n_rows, rng):
    varied, constant = correlated(rng, n_rows, 8), np.ones((n_rows, 8))
    for ridge in (0, 1, "auto"):
        assert_close(moved(constant, varied, ridge=ridge)[0], varied.mean(axis=0))
    assert_close(moved(varied, constant, ridge=0), constant)


@pytest.mark.parametrize("shape", [(400, 8), (40, 90)])
def test_the_default_ignores_units_and_sampling_noise(shape, rng):
    source, same = rng.normal(size=(2, *shape))
    other = same + rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    units = np.geomspace(1e-6, 1e6, shape[1])
    assert np.isfinite(fitted(source, other).ridge_[0])
    assert_close(moved(source * units, other * units) / units, moved(source, other))
    assert_close(moved(source, same), source - source.mean(0) + same.mean(0), 0.05)


def test_wide_rows_get_no_square_matrix(rng):
    model = fitted(*rng.normal(size=(2, 10, 3000)), ridge=1)
    assert len(pickle.dumps(model)) < 8 * 3000 * 100
