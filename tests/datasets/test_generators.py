from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from domainshift import datasets


@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    "make",
    [
        datasets.make_shifted_gaussians,
        partial(datasets.make_linear_gaussian, 10, n_target=10, mix=True),
        datasets.make_spurious,
        partial(datasets.make_colored_digits, np.eye(30), np.arange(30) % 10),
    ],
)
def test_the_seed_decides_the_data(make, seed):
    first, again, other = (make(random_state=seed(number)) for number in (0, 0, 1))
    assert_array_equal(first.X, again.X)
    assert_array_equal(first.y, again.y)
    assert not np.array_equal(first.X, other.X)
    assert len(first.X) == len(first.y) == len(first.domains)
    assert first.domains[[0, -1]].tolist() == ["source1", "target"]


def test_rotated_digits_are_the_originals_turned_anticlockwise_each_once():
    data = datasets.load_rotated_digits(angles=[0, 90])
    images = data.X.reshape(-1, *data.image_shape).copy()
    turned = data.domains == "90deg"
    images[turned] = np.rot90(images[turned], -1, axes=(1, 2))
    got = np.column_stack([np.rint(16 * images).reshape(-1, 64), data.y])
    want = np.column_stack(load_digits(return_X_y=True))
    assert sorted(got.tolist()) == sorted(want.tolist())


def test_rotated_digits_share_each_digit_evenly():
    data = datasets.load_rotated_digits()
    counts = [np.bincount(data.y[data.domains == f"{angle}deg"]) for angle in (0, 15, 30, 45)]
    assert np.ptp(counts, axis=0).max() == 1
    assert (data.X.min(), data.X.max()) == (0, 1)


def test_shifted_gaussians_follow_their_stated_parameters():
    data = datasets.make_shifted_gaussians(8000, n_features=3, n_classes=4, random_state=0)
    assert_allclose(np.linalg.norm(np.diff(data.class_means, axis=0), axis=1), 4)
    assert_allclose(np.linalg.norm(data.offsets, axis=1), 2)
    for name, scale, offset in zip(np.unique(data.domains), data.scales, data.offsets, strict=True):
        for label, mean in enumerate(data.class_means):
            noise = (data.X[(data.domains == name) & (data.y == label)] - offset) / scale - mean
            assert len(noise) == 2000
            assert_allclose(noise.mean(axis=0), 0, atol=0.1)
            assert_allclose(noise.std(axis=0), 1, atol=0.1)


@pytest.mark.parametrize("mix", [False, True])
def test_least_squares_recovers_the_linear_gaussian_model(mix):
    data = datasets.make_linear_gaussian(mix=mix, random_state=0)
    for name, coef in data.coef.items():
        X, y = data.X[data.domains == name], data.y[data.domains == name]
        assert_allclose(np.linalg.lstsq(X, y)[0], coef, atol=0.06)
        assert np.std(y - X @ coef) == pytest.approx(0.5, abs=0.03)
        assert coef @ data.invariant_coef == pytest.approx(1)
    assert_allclose(data.coef["target"], data.invariant_coef)
    assert np.count_nonzero(data.invariant_coef) == (70 if mix else 20)


def test_target_spurious_changes_only_the_targets_coefficients():
    def spurious(choice):
        data = datasets.make_linear_gaussian(
            1, n_target=0, n_spurious=2000, target_spurious=choice, random_state=0
        )
        return np.array(list(data.coef.values()))[:, 20:]

    opposite, fresh = spurious("opposite"), spurious("fresh")
    assert_array_equal(opposite[:3], fresh[:3])
    assert_allclose(opposite[3], -opposite[:3].mean(axis=0))
    assert_allclose(fresh @ fresh.T, np.eye(4), atol=0.12)
    assert_array_equal(spurious(np.arange(2000))[3], np.arange(2000))


def test_pathology_has_exactly_the_published_error_rates():
    data = datasets.make_spurious("pathology", random_state=0)
    wrong = (2 * data.y - 1)[:, None] != data.X
    assert wrong[data.domains == "source1"].sum(axis=0).tolist() == [1000, 0]
    assert wrong[data.domains == "target"].mean(axis=0).tolist() == [0, 1]


def test_noisy_variant_has_the_stated_accuracies():
    data = datasets.make_spurious(n_per_source=20_000, n_target=20_000, random_state=0)
    agrees = (data.X[:, -1] > 0) == data.y
    rates = [agrees[data.domains == name].mean() for name in np.unique(data.domains)]
    assert_allclose(rates[:3], [1, 0.99, 0.98], atol=0.004)
    assert rates[3] == pytest.approx(0.5, abs=0.015)
    assert np.mean((data.X[:, :20].sum(axis=1) > 0) == data.y) == pytest.approx(0.95, abs=0.004)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_colored_digits_put_each_image_in_its_colors_channel(dtype):
    digits = np.arange(30_000) % 10
    images = np.ones((len(digits), 2, 2), dtype) * (digits[:, None, None] + 1).astype(dtype)
    data = datasets.make_colored_digits(images, digits, random_state=0)
    assert data.X.dtype == (np.float32 if dtype == np.float32 else np.float64)
    assert_array_equal(data.X[:, 0], (data.digits + 1) * (data.colors == 0))
    assert_array_equal(data.X[:, 4], (data.digits + 1) * (data.colors == 1))
    assert_array_equal(np.sort(data.digits), np.sort(digits))
    assert np.mean(data.y != (data.digits < 5)) == pytest.approx(0.25, abs=0.015)
    flips = [
        np.mean((data.colors != data.y)[data.domains == name]) for name in np.unique(data.domains)
    ]
    assert_allclose(flips, [0.1, 0.2, 0.9], atol=0.015)
