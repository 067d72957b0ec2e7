"""The gradients against the paper's formulas, and the short cuts against the long way."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit, softmax

from conventions import site_data
from domainshift._compute.batches import row_batches
from oracles import assert_close

torch = pytest.importorskip("torch")

from domainshift.neural import DANNClassifier, _adversarial, _coordinates, dann  # noqa: E402
from domainshift.neural._backend import to_array  # noqa: E402
from domainshift.neural._batches import draw_batches  # noqa: E402

SOURCE, TARGET = np.arange(70), np.arange(70, 120)


def trainer_and_task(X, y, **settings):
    model = DANNClassifier(7, n_steps=20, **settings)
    model.classes_ = np.arange(3)
    return model._trainer(X, np.ones(120), 70, 1), _adversarial.Task(
        SOURCE, y[None, SOURCE], SOURCE, TARGET
    )


def test_gradients_are_those_of_the_saddle_point_problem():
    X, y, _ = site_data()
    trainer, task = trainer_and_task(X, y)
    strength = 0.4
    networks = trainer.fit(task, np.array([strength]), 0)
    loss = _adversarial.adversarial_loss(
        networks, task, trainer.backend.floats([strength]), trainer.backend
    )
    tensors = [
        networks.features.input_weights,
        *(tensor for part in networks for tensor in part.parameters()),
    ]
    W, b, V, c, u, u0 = (to_array(tensor).squeeze() for tensor in tensors)

    x = X - X.mean(0)
    x *= 10 / np.sqrt((x**2).sum(1).mean())
    r = expit(x @ W + b)
    class_error = np.zeros((120, 3))
    class_error[SOURCE] = (softmax(r @ V + c, axis=1) - np.eye(3)[y])[SOURCE] / 70
    o = expit(r @ u + u0)
    domain_error = np.concatenate([(o[SOURCE] - 1) / 70, o[TARGET] / 50])
    hidden_error = (class_error @ V.T - strength * np.outer(domain_error, u)) * r * (1 - r)
    expected = [
        x.T @ hidden_error,
        hidden_error.sum(0),
        r.T @ class_error,
        class_error.sum(0),
        r.T @ domain_error + 0.3 * u,
        domain_error.sum(),
    ]
    for found, wanted in zip(torch.autograd.grad(loss, tensors), expected, strict=True):
        np.testing.assert_allclose(to_array(found).squeeze(), wanted, atol=1e-12)


def test_networks_trained_together_equal_networks_trained_alone():
    X, y, _ = site_data()
    trainer, task = trainer_and_task(X, y, domain_layer_sizes=4)
    strengths = np.array([0, 0.2, 1])
    together = trainer.probabilities(trainer.fit(task, strengths, 0), TARGET)
    losses = trainer.reverse_losses(SOURCE, y[SOURCE], TARGET, strengths, 0)
    for k in range(3):
        alone = trainer.probabilities(trainer.fit(task, strengths[[k]], 0), TARGET)
        assert_close(alone[0], together[k], 1e-9)
        loss = trainer.reverse_losses(SOURCE, y[SOURCE], TARGET, strengths[[k]], 0)
        assert_close(loss, losses[[k]], 1e-9)


@pytest.mark.parametrize("repeats", [1, 3])
def test_training_in_the_span_of_the_rows_changes_nothing(monkeypatch, dtype, repeats, rng):
    data = site_data(n_rows=30, n_features=200)
    X, y, domains = (np.concatenate([values] * repeats) for values in data)
    X, new = (X + 20).astype(dtype), 20 + rng.normal(size=(9, 200))
    model = DANNClassifier(7, strength=0.3, n_steps=20)
    monkeypatch.setattr(_coordinates, "row_batches", partial(row_batches, values=2000))
    results = []
    for kind in (_coordinates.Coordinates, _coordinates._RowSpan):
        monkeypatch.setattr(dann, "choose_coordinates", lambda X, _, on, kind=kind: kind(X, on))
        results.append(model.fit(X, y, domains=domains).predict_proba(np.vstack([X, new])))
    assert_close(*results, 1e-8 if dtype == np.float64 else 1e-3)


def test_each_pass_draws_every_row_once(rng):
    batches = draw_batches(np.arange(10, 75), 32, rng)
    for _ in range(2):
        one_pass = [next(batches) for _ in range(3)]
        assert sorted(map(len, one_pass)) == [21, 22, 22]
        assert sorted(np.concatenate(one_pass)) == list(range(10, 75))
