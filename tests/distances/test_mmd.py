import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import domainshift as ds
import oracles
from domainshift._compute.kernels import KERNELS, Kernel
from domainshift.distances import permutation

SMALL = np.c_[[0.0, 1, 2]], np.c_[[3.0, 4, 6]]


def textbook(X, Y, unbiased=True, **kernel):
    def within(Z):
        K = oracles.gram(Z, Z, **kernel)
        return K[~np.eye(len(Z), dtype=bool)].mean() if unbiased else K.mean()

    return within(X) + within(Y) - 2 * oracles.gram(X, Y, **kernel).mean()


def samples(rng, n=300, m=170):
    X, Y = rng.normal(size=(n, 6)), rng.normal(0.4, 1.3, size=(m, 6))
    return X * (rng.random(X.shape) < 0.5), Y * (rng.random(Y.shape) < 0.5)


def test_worked_values():
    assert ds.mmd(*SMALL, gamma=0.5) == pytest.approx(0.500436, abs=1e-6)
    assert ds.mmd(*SMALL, gamma=0.5, unbiased=False) == pytest.approx(0.933617, abs=1e-6)


def test_a_sample_against_itself():
    X = [[0], [1]]
    assert ds.mmd(X, X, gamma=1, unbiased=False) == pytest.approx(0, abs=1e-15)
    assert ds.mmd(X, X, gamma=1) == pytest.approx(np.exp(-1) - 1)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_matches_the_textbook(rng, dtype, kernel, container):
    X, Y = samples(rng)
    given = container(X.astype(dtype)), container(Y.astype(dtype))
    options = {"kernel": kernel, "gamma": 0.2}
    close = {"rel": oracles.tolerance_of(dtype)}
    for unbiased in (True, False):
        want = textbook(X, Y, unbiased, **options)
        assert ds.mmd(*given, unbiased=unbiased, **options) == pytest.approx(want, **close)
    found = ds.mmd_test(*given, n_permutations=3, **options)
    assert found.statistic == pytest.approx(textbook(X, Y, **options), **close)


def test_the_bandwidth_is_pooled_and_columns_are_matched(rng):
    X, Y = samples(rng)
    want = textbook(X, Y, gamma=oracles.median_gamma(np.vstack([X, Y])))
    frames = [pd.DataFrame(Z, columns=list("abcdef")) for Z in (X, Y)]
    assert ds.mmd(frames[0], frames[1].iloc[:, ::-1]) == pytest.approx(want)
    assert ds.mmd(sp.csr_array(Y), X) == pytest.approx(want)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_far_from_the_origin(rng, kernel):
    X, Y = samples(rng)
    want = pytest.approx(ds.mmd(X, Y, kernel=kernel), rel=1e-5)
    assert ds.mmd(X + 1e8, Y + 1e8, kernel=kernel) == want
    assert ds.mmd_test(X + 1e8, Y + 1e8, kernel=kernel, n_permutations=1).statistic == want


def test_the_gram_matrix_is_not_stored(rng):
    X, Y = rng.normal(size=(2, 6000, 10))
    tracemalloc.start()
    ds.mmd(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_every_split_of_the_worked_example():
    rows = np.vstack(SMALL)
    splits = np.array([np.isin(range(6), first) for first in itertools.combinations(range(6), 3)])
    found, _ = permutation.split_statistics(Kernel("rbf", 0.5, offset=1.0), rows, splits)
    oracles.assert_close(found, [textbook(rows[s], rows[~s], gamma=0.5) for s in splits], 1e-13)
    assert (found >= found[0] - 1e-12).sum() == 2


def test_ties_count(dtype):
    X, Y = (Z.astype(dtype) for Z in SMALL)
    found = ds.mmd_test(X, Y, gamma=0.5, n_permutations=20_000, random_state=0)
    assert found.pvalue == pytest.approx(2 / 20, abs=0.007)
    assert ds.mmd_test(np.ones((9, 2), dtype), np.ones((30, 2), dtype)).pvalue == 1


def test_rejects_equal_distributions_at_its_level(rng):
    pvalues = [
        ds.mmd_test(
            rng.normal(size=(30, 3)),
            rng.normal(size=(20, 3)),
            n_permutations=199,
            random_state=seed,
        ).pvalue
        for seed in range(1000)
    ]
    assert 0.03 <= np.mean(np.array(pvalues) <= 0.05) <= 0.07


def test_finds_a_shift(rng):
    found = ds.mmd_test(*samples(rng), random_state=0)
    assert found.pvalue == 1 / 1001
    assert found.null_distribution.shape == (1000,)


def test_row_order_batches_and_precision_do_not_matter(rng, monkeypatch):
    X, Y = rng.normal(size=(700, 4)), rng.normal(size=(9, 4))
    want = ds.mmd_test(X, Y, n_permutations=200, random_state=1)
    monkeypatch.setattr(permutation, "BATCH_VALUES", 1)
    for dtype in (np.float64, np.float32):
        shuffled = (rng.permutation(Z).astype(dtype) for Z in (X, Y))
        found = ds.mmd_test(*shuffled, n_permutations=200, random_state=1)
        oracles.assert_close(found.null_distribution, want.null_distribution, 1e-4)
        assert found.pvalue == want.pvalue


@pytest.mark.parametrize("function", [ds.mmd, ds.mmd_test, ds.proxy_a_distance])
def test_bad_rows_are_refused(function):
    with pytest.raises(ValueError, match=r"Y has 1 sample"):
        function(np.eye(3), np.eye(3)[:1])
    with pytest.raises(ValueError, match="X has 30 features, but Y has 40"):
        function(np.eye(30), np.eye(40))
    with pytest.raises(ValueError, match="Y contains NaN"):
        function(np.eye(2), [[0, 1], [np.nan, 0]])


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="n_permutations"):
        ds.mmd_test(*SMALL, n_permutations=0)
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="overflows"):
        ds.mmd(*SMALL, kernel="polynomial", degree=900)
