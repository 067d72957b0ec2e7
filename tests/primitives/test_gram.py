import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

import domainshift as ds
import oracles
from domainshift._compute.kernels import KERNELS, Kernel, nearest_rows
from domainshift._compute.sampling import sample_rows
from oracles import assert_close, tolerance_of


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (7, 33, 3), (530, 397, 17), (41, 70, 700), (9, 20, 4100)]
)
def test_matches_the_formula(rng, dtype, instruction_set, kernel, shape):
    n, m, d = shape
    X, Y = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(m, d)).astype(dtype)
    got = ds.gram(X, Y, kernel=kernel, gamma=0.5 / d)
    assert got.dtype == dtype
    tolerance = 1e-5 if dtype == np.float32 else 1e-13
    assert_close(got, oracles.gram(X, Y, kernel, 0.5 / d), tolerance)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("density", [0.015, 0.05, 0.5])
def test_sparse_and_mixed_input(rng, dtype, kernel, density):
    X, Y = ((rng.random((n, 90)) < density) * rng.normal(size=(n, 90)) for n in (300, 420))
    V = rng.normal(size=(420, 3))
    want = oracles.gram(X, Y, kernel, 0.1)
    X, Y, options = X.astype(dtype), Y.astype(dtype), {"kernel": kernel, "gamma": 0.1}
    for a, b in ((sp.csr_array(X), sp.csc_matrix(Y)), (sp.csr_matrix(X), Y), (X, sp.coo_array(Y))):
        assert_close(ds.gram(a, b, **options), want, tolerance_of(dtype))
        assert_close(ds.gram_dot(a, b, V, **options), want @ V, tolerance_of(dtype))
    alone = ds.gram(sp.csr_array(Y), **options)
    assert_close(alone, oracles.gram(Y, Y, kernel, 0.1), tolerance_of(dtype))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("spacing", [1, 2**15, 54_321])
def test_hashed_columns(rng, dtype, kernel, spacing):
    X, Y = ((rng.random((n, 300)) < 0.03) * rng.normal(size=(n, 300)) for n in (280, 330))
    Y[:200], Y[:, :40] = 0, 0  # a block with no entries, and columns that only X has
    V, want = rng.normal(size=(330, 2)), oracles.gram(X, Y, kernel, 0.1)
    X, Y = (
        sp.csr_array((Z.data, Z.indices * spacing, Z.indptr), (Z.shape[0], 2**24), dtype)
        for Z in map(sp.csr_array, (X, Y))
    )
    assert_close(ds.gram(X, Y, kernel=kernel, gamma=0.1), want, tolerance_of(dtype))
    assert_close(ds.gram_dot(X, Y, V, kernel=kernel, gamma=0.1), want @ V, tolerance_of(dtype))


@pytest.mark.parametrize("kernel", KERNELS)
def test_one_argument_is_exactly_symmetric_and_as_in_scikit_learn(rng, kernel):
    X = rng.normal(size=(700, 5))
    got = ds.gram(X, kernel=kernel, gamma=0.2)
    np.testing.assert_array_equal(got, got.T)
    assert_close(got, pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.2))
    assert_close(got.diagonal(), Kernel(kernel, 0.2).diagonal(X))


@pytest.mark.parametrize("degree", [1, 2, 5, 8])
def test_polynomial_degrees(rng, degree):
    X = rng.normal(size=(300, 4))
    want = oracles.gram(X, X, "polynomial", 1 / 4, degree, -0.5)
    assert_close(ds.gram(X, kernel="polynomial", degree=degree, coef0=-0.5), want)


@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_one_pass_keeps_the_digits_of_distances_and_then_exp(rng, dtype, instruction_set, offset):
    # Whole numbers have exact distances, from 0 to where the kernel underflows in float32.
    X, Y = rng.integers(-4, 5, (7, 2)).astype(dtype), np.tile(np.eye(2), (160, 1)).astype(dtype)
    Y[::3] = X[0]
    for gamma in (1e-9, 0.3, 1.0):
        kernel = Kernel("rbf", gamma, offset=offset)
        want = kernel.from_distances(kernel.distances().matrix(X, Y))
        np.testing.assert_array_equal(kernel.matrix(X, Y), want)


@pytest.mark.parametrize("shape", [(1030, 1100, 64), (1024, 1700, 100)])
def test_many_short_rows_in_wide_tiles(rng, dtype, instruction_set, shape):
    n, m, d = shape
    X, Y = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(m, d)).astype(dtype)
    want = np.exp(-cdist(X, Y, "sqeuclidean") / d)
    assert_close(ds.gram(X, Y, gamma=1 / d), want, 1e-5 if dtype == np.float32 else 1e-13)


def test_exp_is_accurate_over_its_whole_range(instruction_set):
    X = np.concatenate([np.linspace(0, 700, 5001), [720, 1e4, 1e100]])[:, None]
    got = ds.gram([[0.0]], X, kernel="laplacian", gamma=1.0)[0]
    np.testing.assert_allclose(got, np.exp(-X[:, 0]), rtol=3e-13, atol=1e-305)


@pytest.mark.parametrize(("n", "m", "k"), [(1, 5000, 1), (300, 3000, 4), (2500, 90, 70)])
def test_gram_dot(rng, dtype, n, m, k):
    X, Y, V = (rng.normal(size=shape).astype(dtype) for shape in ((n, 6), (m, 6), (m, k)))
    want = oracles.gram(X, Y, gamma=0.1) @ V
    assert_close(ds.gram_dot(X, Y, V, gamma=0.1), want, tolerance_of(dtype))
    assert_close(ds.gram_dot(X, Y, V[:, 0], gamma=0.1), want[:, 0], tolerance_of(dtype))


@pytest.mark.parametrize("n", [1, 50, 900])
def test_lower_dot(rng, n):
    X, V = rng.normal(size=(n, 3)), rng.normal(size=(n, 5))
    want = np.tril(oracles.gram(X, X, gamma=0.3) - 1, -1) @ V
    assert_close(Kernel("rbf", 0.3).up_to_a_constant().lower_dot(X, V), want)


@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
def test_median_comes_from_y_and_skips_repeats(rng, kernel, metric):
    X, Y = rng.normal(size=(9, 4)), np.repeat(rng.normal(size=(31, 4)), [40] + [1] * 30, axis=0)
    want = oracles.gram(X, Y, kernel, oracles.median_gamma(Y, metric))
    assert_close(ds.gram(X, Y, kernel=kernel), want)
    assert_close(ds.gram(X, sp.csr_array(Y), kernel=kernel), want)


def test_median_of_equal_rows_is_one():
    assert_close(ds.gram([[1.0]], np.full((5, 1), 0.1)), np.full((1, 5), np.exp(-0.81)))


def test_sampled_median_ignores_order_shift_and_format(rng):
    X, Y = rng.normal(size=(5, 4)), rng.normal(size=(3000, 4))
    want, order = ds.gram(X, Y), rng.permutation(3000)
    assert_close(ds.gram(X, Y[order]), want[:, order])
    assert_close(ds.gram(X + 50, Y + 50), want)
    assert_close(ds.gram(X, sp.csr_array(Y)), want)
    assert_close(want, oracles.gram(X, Y, gamma=oracles.median_gamma(Y)), 0.03)


def test_a_sample_of_long_input_ignores_order_and_weighs_repeats(rng):
    X = np.concatenate([rng.normal(size=900_000), np.full(300_000, 9.0)])[:, None]
    samples = [np.sort(sample_rows(rows, 100)[:, 0]) for rows in (X, rng.permutation(X))]
    np.testing.assert_array_equal(*samples)
    assert_close(samples[0][5:70], np.quantile(X, np.arange(5.5, 70) / 100), 0.03)
    assert 24 <= (samples[0] == 9).sum() <= 26


def test_far_from_the_origin(rng):
    X = np.round(rng.normal(size=(200, 5)), 3)
    assert_close(ds.gram(X + 1e8), ds.gram(X), 1e-7)
    np.testing.assert_array_equal(ds.gram(X + 1e8).diagonal(), 1)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_clusters_far_apart_keep_their_digits(rng, dtype, convert):
    X = np.zeros((200, 60), dtype)
    X[:, :3] = (
        rng.normal(size=(200, 3))
        + np.repeat([0, 1e4 if dtype == np.float32 else 1e8], 100)[:, None]
    )
    assert_close(ds.gram(convert(X), gamma=0.5), oracles.gram(X, X, gamma=0.5), tolerance_of(dtype))


def test_out_is_filled_or_refused(rng):
    X, out = rng.normal(size=(6, 6)), np.empty((6, 6))
    assert ds.gram(X, gamma=1.0, out=out) is out
    assert_close(out, oracles.gram(X, X))
    for bad in (np.empty((6, 5)), np.empty((6, 6), np.float32), out.T, X, [[0.0]]):
        with pytest.raises(ValueError, match="out "):
            ds.gram(X, out=bad)


def test_frames_are_matched_by_name(rng):
    X = pd.DataFrame(rng.normal(size=(8, 3)), columns=["a", "b", "c"])
    assert_close(ds.gram(X, X[["c", "a", "b"]]), ds.gram(X))


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "sigmoid"},
        {"gamma": 0},
        {"gamma": np.nan},
        {"gamma": "scale"},
        {"degree": 0},
        {"degree": 2.5},
        {"coef0": np.inf},
    ],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ds.gram(np.eye(3), **options)


def test_mismatched_sizes_give_both_counts():
    with pytest.raises(ValueError, match=r"30 features.*40"):
        ds.gram(np.ones((2, 30)), np.ones((2, 40)))
    with pytest.raises(ValueError, match=r"4 rows.*3"):
        ds.gram_dot(np.eye(3), np.eye(3), np.ones(4))


@pytest.mark.parametrize("scale", [1e-20, 1e-25])
def test_values_whose_squares_underflow_are_refused(rng, scale):
    with pytest.raises(ValueError, match="too small"):
        ds.gram(np.float32(rng.normal(size=(9, 3)) * scale))


def test_a_huge_gamma_keeps_equal_rows_at_one():
    np.testing.assert_array_equal(
        ds.gram(np.float32([[0]]), np.float32([[0], [1]]), gamma=1e39), [[1, 0]]
    )


@pytest.mark.parametrize("shape", [(1, 9, 3), (700, 1100, 5), (150, 90, 300)])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_nearest_rows_with_ties(rng, dtype, instruction_set, shape, convert):
    # With 32 rows to average, the kernel's centre is exact, and so ties stay ties.
    X, Y = (rng.poisson(1.5 / shape[2], (n, shape[2])) for n in (shape[0], max(shape[1], 32)))
    across, within = cdist(X, Y, "sqeuclidean"), cdist(Y, Y, "sqeuclidean")
    np.fill_diagonal(within, np.inf)
    X, Y = convert(X.astype(dtype)), convert(Y.astype(dtype))
    for got, distances in ((nearest_rows(X, Y, 6), across), (nearest_rows(Y, None, 6), within)):
        np.testing.assert_array_equal(got, distances.argsort(kind="stable")[:, :6])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("shape", "order"), [((1, 1030), "C"), ((45, 2600), "C"), ((141, 1100), "F")]
)
def test_a_few_long_rows_with_themselves(rng, dtype, instruction_set, kernel, shape, order):
    X = np.asarray(rng.normal(size=shape), dtype, order)
    got = ds.gram(X, kernel=kernel, gamma=0.5 / shape[1])
    np.testing.assert_array_equal(got, got.T)
    assert_close(
        got,
        pairwise_kernels(X.astype(float), None, kernel, filter_params=True, gamma=0.5 / shape[1]),
        tolerance_of(dtype),
    )


def test_close_long_rows_far_from_the_origin_keep_their_distances(rng):
    X = np.repeat(rng.normal(1e6, size=(10, 1500)), 3, axis=0)
    X[::3] += 1e-6 * rng.normal(size=(10, 1500))
    got = Kernel("squared_distance").matrix(X)
    np.testing.assert_allclose(got, cdist(X, X, "sqeuclidean"), rtol=1e-10)


@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
def test_the_median_bandwidth_of_the_rows_themselves_into_out(rng, kernel, metric):
    X, out = rng.normal(size=(30, 4)), np.empty((30, 30))
    distances = cdist(X, X, metric)
    assert ds.gram(X, kernel=kernel, out=out) is out
    assert_close(out, np.exp(-distances / np.median(distances[distances > 0])))
