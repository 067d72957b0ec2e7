import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import make_moons

import domainshift as ds
from conventions import Conventions, site_data
from oracles import assert_close

torch = pytest.importorskip("torch")

from domainshift.neural import SDA, DANNClassifier  # noqa: E402


def quick(**settings):
    return DANNClassifier(**{"strength": 0.3, "n_steps": 30, "learning_rate": 0.03, **settings})


def offset_task(n_rows=400):
    """Two features predict the class alike, and the second has moved far in the target."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 2
    X, X_target = rng.normal(size=(2, n_rows, 2)) + 1.5 * (2 * y[:, None] - 1)
    return X, y, X_target + np.array([0, 5])


def small_module(*middle):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(6, 12), *middle, torch.nn.Tanh())


class TestDANNClassifier(Conventions):
    estimator = DANNClassifier(12, strength=(0.1, 1), n_steps=10, learning_rate=0.05)
    target = "unlabelled"
    ignores_order = False


def test_it_drops_the_feature_that_moved():
    X, y, X_target = offset_task()
    plain, adapted = (DANNClassifier(strength=s).fit(X, y, X_target=X_target) for s in (0, 1))
    assert plain.score(X_target, y) < 0.6
    assert adapted.score(X_target, y) > 0.8

    def gap(model):
        return ds.mmd(model.hidden_features(X), model.hidden_features(X_target))

    assert gap(adapted) < gap(plain) / 2


def test_reverse_validation_declines_to_adapt_when_only_the_class_mix_moved():
    X, y, _ = offset_task(800)
    target = (np.arange(800) >= 400) & ((y == 1) | (np.arange(800) % 20 == 0))
    model = DANNClassifier(strength=(10, 0), n_steps=150).fit(X[:400], y[:400], X_target=X[target])
    assert model.strength_ == 0
    assert model.score(X[target], y[target]) > 0.95


def test_the_search_rejects_a_network_that_gives_the_target_one_class(rng):
    y = np.arange(400) % 2
    X, X_target = rng.normal(size=(2, 400, 10)) + (y[:, None] - 0.5)
    X_target[:, :3] += 3
    model = DANNClassifier(strength=(0.01, 1)).fit(X, y, X_target=X_target)
    assert model.strength_ == 1
    assert model.score(X_target, y) > 0.8


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_columns_in_different_units_give_one_network(convert):
    X, y, domains = site_data()
    mixed = convert(X * [1e5, 1, 1e-4, 30, 1, 0.01])
    expected = quick(rescale=True).fit(X, y, domains=domains).predict_proba(X)
    model = quick().fit(mixed, y, domains=domains)
    assert_close(model.predict_proba(mixed), expected, 1e-8)
    assert model.score(mixed, y) > 0.9


def test_the_chosen_strength_is_refitted_on_all_rows():
    X, y, X_target = offset_task(60)
    chosen = quick(strength="auto").fit(X, y, X_target=X_target)
    given = quick(strength=chosen.strength_).fit(X, y, X_target=X_target)
    assert given.reverse_losses_ is None
    assert_close(chosen.predict_proba(X_target), given.predict_proba(X_target), 1e-12)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
def test_deep_networks_learn_a_curved_boundary(activation):
    X, y = make_moons(200, noise=0.1, random_state=0)
    model = DANNClassifier((20, 10), strength=0.1, activation=activation, domain_layer_sizes=8)
    assert model.fit(X, y, X_target=X).score(X, y) > 0.95
    assert [weights.shape for weights in model.coefs_] == [(2, 20), (20, 10), (10, 2)]


def test_predictions_follow_from_the_fitted_arrays():
    X, y, domains = site_data()
    model = quick().fit(X, y, domains=domains)
    (W, V), (b, c) = model.coefs_, model.intercepts_
    assert_close(model.predict_proba(X), softmax(expit(X @ W + b) @ V + c, axis=1), 1e-12)
    assert b"torch" not in pickle.dumps(model)


def test_offsets_and_a_common_scale_do_not_matter():
    X, y, domains = site_data()
    moved = 1e3 * X + 1e5 * np.arange(6)
    expected = quick().fit(X, y, domains=domains).predict_proba(X)
    assert_close(quick().fit(moved, y, domains=domains).predict_proba(moved), expected, 1e-8)


def test_labelled_target_rows_teach_a_class_that_the_source_lacks():
    X, y, domains = site_data()
    source, target = (domains != "target") & (y < 2), domains == "target"
    model = quick(strength=(0, 0.01), n_steps=60)
    model.fit(X[source], y[source], X_target=X[target], y_target=y[target])
    assert (model.predict(X[y == 2]) == 2).mean() > 0.8


def test_unlabelled_source_rows_reach_the_adversary():
    X, y, X_target = offset_task(60)
    labels = np.where(np.arange(60) < 30, y, np.nan)
    # Mirrored about their mean, so that the centre and scale of the rows stay the same.
    mirrored = np.vstack([X[:30], 2 * X[30:].mean(0) - X[30:]])
    first, second = (quick().fit(rows, labels, X_target=X_target) for rows in (X, mirrored))
    assert first.score(X, y) > 0.9
    assert not np.allclose(first.coefs_[0], second.coefs_[0])


def test_seeds_decide_the_result_and_global_state_is_left_alone():
    X, y, domains = site_data()
    model = quick(module=small_module(torch.nn.Dropout()))
    state = torch.get_rng_state()
    with torch.no_grad():
        first = clone(model).fit(X, y, domains=domains).predict_proba(X)
        assert not torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), state)
    with torch.inference_mode():
        assert_close(clone(model).fit(X, y, domains=domains).predict_proba(X), first, 1e-12)
    other = model.set_params(random_state=1).fit(X, y, domains=domains).predict_proba(X)
    assert not np.allclose(other, first)


@pytest.mark.parametrize("module", [None, small_module()], ids=["layers", "module"])
@pytest.mark.parametrize(
    "setting", [torch.autocast("cpu"), torch.device("meta")], ids=["cast", "meta"]
)
def test_the_callers_precision_and_default_device_change_nothing(module, setting):
    X, y, domains = site_data()
    X, model = np.float32(X), quick(module=module, strength=(0.1, 1))
    expected = model.fit(X, y, domains=domains).predict_proba(X)
    with setting:
        found = model.fit(X, y, domains=domains).predict_proba(X)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sp.csr_array])
def test_a_users_module_is_trained_as_a_copy(convert):
    X, y, domains = site_data()
    X = convert(X)
    module = small_module(torch.nn.BatchNorm1d(12), torch.nn.Dropout(0.1))
    module[0].bias.requires_grad_(False)
    before = {name: values.clone() for name, values in module.state_dict().items()}
    model = quick(module=module, strength=(0.1, 1)).fit(X, y, domains=domains)

    assert model.score(X, y) > 0.9
    assert all(torch.equal(values, before[name]) for name, values in module.state_dict().items())
    assert not np.allclose(model.module_state_["0.weight"], before["0.weight"].numpy())
    assert_close(model.module_state_["0.bias"], before["0.bias"].numpy(), 1e-12)
    probabilities = model.predict_proba(X)
    assert probabilities.dtype == X.dtype
    assert_close(model.predict_proba(X[:1]), probabilities[:1], 1e-5)
    assert_close(pickle.loads(pickle.dumps(model)).predict_proba(X), probabilities, 1e-12)


def test_a_module_that_works_in_place_leaves_the_rows_alone():
    X, y, domains = site_data()
    rows = X.copy()
    quick(module=torch.nn.ReLU(inplace=True)).fit(rows, y, domains=domains).predict(rows)
    np.testing.assert_array_equal(rows, X)


def test_hashed_features_train_only_the_columns_in_use():
    X, y, domains = site_data()
    narrow, columns = sp.csr_array(X), np.arange(1, 7) * 10_000
    wide = sp.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (len(X), 70_000))
    model = quick(hidden_layer_sizes=5).fit(wide, y, domains=domains)
    expected = clone(model).fit(X, y, domains=domains).predict_proba(X)
    assert_close(model.predict_proba(wide), expected, 1e-8)


@pytest.mark.parametrize("shape", [(20, 3), (20, 200)])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_rows_give_the_class_shares(shape, convert, value):
    X, y = convert(np.full(shape, value)), np.arange(20) < 5
    model = quick(n_steps=100, hidden_layer_sizes=5).fit(X, y, X_target=X)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 0.25, atol=0.02)


def test_pipelines_end_in_it():
    X, y, X_target = offset_task(100)
    for first in (ds.MSDA(2), SDA(8, n_steps=20, noise=0.2)):
        model = ds.make_pipeline(first, ds.CORAL(), quick())
        assert model.fit(X, y, X_target=X_target).score(X_target, y) > 0.85


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("hidden_layer_sizes", ()),
        ("hidden_layer_sizes", (4, 0)),
        ("domain_layer_sizes", 2.5),
        ("strength", -1),
        ("strength", []),
        ("strength", "best"),
        ("activation", "softsign"),
        ("n_steps", 0),
        ("batch_size", None),
        ("learning_rate", 0),
        ("weight_decay", 1e6),
        ("device", "abacus"),
        ("device", "cuda:99"),
        ("device", "meta"),
        ("device", None),
        ("random_state", "seed"),
        ("module", "resnet"),
        ("module", torch.nn.Linear(7, 3)),
        ("module", torch.nn.Unflatten(1, (2, 3))),
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(setting, value):
    X, y, domains = site_data()
    with pytest.raises(ValueError, match=setting):
        quick(**{setting: value}).fit(X, y, domains=domains)


def test_choosing_a_strength_needs_labelled_source_rows():
    X, y, X_target = offset_task(20)
    with pytest.raises(ValueError, match="two labelled source rows"):
        DANNClassifier().fit(X, [None] * 20, X_target=X_target, y_target=y)


def test_divergence_is_an_error():
    X, y, domains = site_data()
    module = small_module(torch.nn.Threshold(0, np.nan))
    with pytest.raises(ValueError, match="diverged"):
        quick(module=module).fit(X, y, domains=domains)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked how much is free")
def test_a_network_too_large_is_refused_before_it_is_made():
    X, y, domains = site_data()
    with pytest.raises(MemoryError, match="GB"):
        quick(hidden_layer_sizes=10**12).fit(X, y, domains=domains)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_saved_model_predicts_and_refits_in_a_new_process_and_its_fork(tmp_path):
    X, y, domains = site_data(n_rows=300, n_features=200)
    model = quick(hidden_layer_sizes=400, n_steps=1).fit(X, y, domains=domains)
    joblib.dump((model, X, y, domains, model.predict_proba(X)), tmp_path / "saved")
    script = """
import os, signal, sys, joblib, numpy as np, torch
model, X, y, domains, expected = joblib.load(sys.argv[1])
assert np.allclose(model.predict_proba(X), expected)
torch.set_num_threads(2)
model.fit(X, y, domains=domains)
if os.fork() == 0:
    signal.alarm(20)
    os._exit(not np.allclose(model.fit(X, y, domains=domains).predict_proba(X), expected))
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], check=True, timeout=120)


def test_rows_of_weight_zero_are_dropped():
    X, y, domains = site_data()
    kept = np.arange(120) % 4 > 0
    model = quick(strength=(0.1, 1))
    want = clone(model).fit(X[kept], y[kept], domains=domains[kept]).predict_proba(X)
    assert_close(model.fit(X, y, domains=domains, sample_weight=kept).predict_proba(X), want)


def test_whole_weights_are_repeats_when_a_batch_holds_all_rows(rng):
    X, y, domains = site_data()
    weights = rng.integers(1, 4, 120)
    rows = np.repeat(np.arange(120), weights)
    y = np.where((domains == "target") & (np.arange(120) > 30), np.nan, y)
    # A module does not start from the rows, as our own layers do.
    model = quick(module=small_module(), batch_size=400)
    want = clone(model).fit(X[rows], y[rows], domains=domains[rows]).predict_proba(X)
    found = model.fit(X, y, domains=domains, sample_weight=weights).predict_proba(X)
    assert_close(found, want, 1e-6)


def test_importance_weights_reach_it_in_a_pipeline():
    X, y, domains = site_data()
    weights = ds.ImportanceWeights().fit_weights(X, domains=domains)
    model = quick(strength=(0.1, 1), batch_size=16)
    pipeline = ds.make_pipeline(ds.ImportanceWeights(), clone(model)).fit(X, y, domains=domains)
    want = clone(model).fit(X, y, domains=domains, sample_weight=weights).predict_proba(X)
    assert_close(pipeline.predict_proba(X), want)
    assert np.abs(model.fit(X, y, domains=domains).predict_proba(X) - want).max() > 1e-2
