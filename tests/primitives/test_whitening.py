import numpy as np
import pytest
import scipy.sparse as sp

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


@pytest.mark.parametrize("ridge", ["auto", 1.0, 0])
@pytest.mark.parametrize("sizes", [(300, 200, 9), (10, 10, 50), (400, 90, 150), (60, 400, 150)])
def test_coral(rng, dtype, sizes, ridge):
    source, target = (correlated(rng, n, sizes[2]).astype(dtype) for n in sizes[:2])
    exact = source.astype(float), target.astype(float)
    want = oracles.coral(*exact, oracles.average_variance(*exact) if ridge == "auto" else ridge)
    got = ds.coral(source, target, ridge=ridge)
    assert got.dtype == dtype
    assert_close(got, want, tolerance_of(dtype))


@pytest.mark.parametrize("width", [40, 300])
def test_coral_on_sparse_rows(rng, width):
    source, target = (rng.poisson(0.04, size=(n, width)) for n in (200, 150))
    want = oracles.coral(source, target, oracles.average_variance(source, target))
    assert_close(ds.coral(sp.csr_array(source), sp.csr_array(target)), want)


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
    want = oracles.coral(source, target, oracles.average_variance(source, target))
    assert_close(ds.coral(source, target), want)


def test_bad_input():
    with pytest.raises(ValueError, match=r"30 features.*40"):
        ds.coral(np.ones((5, 30)), np.ones((5, 40)))
    with pytest.raises(ValueError, match="X_target has 1 sample"):
        ds.coral(np.eye(3), np.ones((1, 3)))
    with pytest.raises(ValueError, match="ridge"):
        ds.whitening_matrix(np.eye(3), ridge=-1)
