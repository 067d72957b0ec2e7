import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from conventions import Conventions, site_data
from oracles import assert_close

pytest.importorskip("torch")

from domainshift.neural import SDA, _autoencoder


def reviews(n_rows, rng):
    """Ten words of each sentiment: four that all use, three of the source, three of the target."""
    y, in_target = np.arange(n_rows) % 2, np.arange(n_rows) >= n_rows // 2
    words = np.where(in_target[:, None], [1] * 4 + [0] * 3 + [1] * 3, [1] * 7 + [0] * 3)
    chances = np.hstack([words * (y[:, None] == label) for label in (0, 1)]) * 0.5
    return (rng.random(chances.shape) < chances).astype(float), y, in_target


class TestSDA(Conventions):
    estimator = SDA((8, 5), n_steps=8)
    ignores_order = False


def test_words_of_the_target_take_the_meaning_of_their_neighbours(rng):
    X, y, in_target = reviews(600, rng)
    model = SDA(64, learning_rate=0.02).fit(sp.csr_array(X))
    classifier = LogisticRegression().fit(model.transform(X[~in_target]), y[~in_target])
    only_new_words = np.zeros((2, 20))
    only_new_words[0, 7:10] = only_new_words[1, 17:] = 1
    assert classifier.predict_proba(model.transform(only_new_words)).diagonal().min() > 0.7


@pytest.mark.parametrize("loss", ["cross_entropy", "squared"])
def test_the_loss_is_the_formula(rng, loss):
    X = reviews(40, rng)[0]
    # At this rate the weights stay where they began.
    model = SDA(6, noise=0, sparsity=0.3, loss=loss, n_steps=1, learning_rate=1e-14).fit(X)
    (W,), (b,), mean = model.coefs_, model.intercepts_, X.mean(0)
    codes = np.maximum(X @ W + b, 0)
    if loss == "squared":
        errors = (codes @ W.T + mean - X) ** 2
    else:
        rebuilt = expit(codes @ W.T + np.log(mean / (1 - mean)))
        errors = -np.log(np.where(X == 1, rebuilt, 1 - rebuilt))
    assert_close(model.loss_curves_[0], [(errors.sum() + 0.3 * codes.sum()) / 40], 1e-9)
    assert_close(model.transform(X), codes, 1e-12)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_noise_zeroes_its_share_and_keeps_the_mean(rng, convert):
    denoiser = _autoencoder.BinaryDenoiser(convert(np.ones((200, 100))), 0.8)
    clean, noisy = denoiser.clean_and_noisy(np.arange(200), rng)
    assert clean.min() == denoiser.rows.min() == 1
    assert (noisy != 0).sum() / 20_000 == pytest.approx(0.2, abs=0.01)
    assert noisy.mean() == pytest.approx(1, abs=0.05)


def test_every_layer_learns_and_is_kept_as_arrays(rng):
    X = reviews(200, rng)[0]
    model = SDA((16, 12, 8), noise=0.3, n_steps=100, learning_rate=0.02).fit(X)
    assert model.loss_ == "cross_entropy"
    assert all(curve[-10:].mean() < 0.8 * curve[0] for curve in model.loss_curves_)
    assert list(model.get_feature_names_out()) == [f"sda{k}" for k in range(8)]
    assert b"torch" not in pickle.dumps(model)


def test_sparsity_silences_units(rng):
    X = reviews(200, rng)[0]
    free, sparse = (
        SDA(16, sparsity=weight, n_steps=100, learning_rate=0.02).fit_transform(X)
        for weight in (0, 1)
    )
    assert (sparse > 0).mean() < (free > 0).mean() / 2


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_the_unit_and_origin_of_each_column_do_not_matter(convert):
    X = site_data()[0]
    mixed = convert(X * [1e5, 1, 1e-4, 30, 1, 0.01] + [0, 2000, 0, 0, 273, 0])
    expected = SDA((8, 4), n_steps=20, rescale=True).fit_transform(X)
    assert_close(SDA((8, 4), n_steps=20).fit_transform(mixed), expected, 1e-8)


def test_small_shares_are_stretched_for_the_cross_entropy(rng):
    X, model = reviews(40, rng)[0], SDA(6, n_steps=20)
    expected = model.fit_transform(X)
    assert_close(model.fit_transform(X * np.where(np.arange(20) < 3, 1e-3, 1)), expected, 1e-8)
    assert model.loss_ == "cross_entropy"


def test_the_unit_of_real_values_does_not_matter():
    X = site_data()[0]
    model = SDA((8, 4), n_steps=20)
    assert_close(model.fit_transform(1e4 * X), model.fit_transform(X), 1e-8)
    assert model.loss_ == "squared"


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_empty_rows_give_finite_features(convert):
    assert np.isfinite(SDA((4, 3), n_steps=5).fit_transform(convert(np.zeros((9, 5))))).all()


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("hidden_layer_sizes", [[3]]),
        ("noise", 1),
        ("hidden_noise", -1),
        ("sparsity", np.nan),
        ("loss", "hinge"),
        ("loss", "cross_entropy"),
        ("n_steps", 1.5),
        ("batch_size", 0),
        ("learning_rate", "fast"),
        ("device", "abacus"),
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(setting, value):
    with pytest.raises(ValueError, match=setting):
        SDA(**{setting: value}).fit(site_data()[0])
