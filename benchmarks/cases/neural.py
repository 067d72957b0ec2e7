"""DANN and SDA. PyTorch is imported only when a case runs."""

from functools import partial

import numpy as np
from sklearn.neural_network import MLPClassifier

import domainshift as ds
from benchmarks import inputs, plain
from benchmarks.case import Case, survey_estimator
from benchmarks.pairs import STEPS, supervised


def plain_dann(X, y, X_target, strength, n_steps):
    """The usual PyTorch loop: one network, dense batches and a gradient reversal."""
    import torch
    from torch import nn

    X, y, X_target = map(torch.from_numpy, (X, y, X_target))
    features = nn.Sequential(nn.Linear(X.shape[1], 50), nn.Sigmoid())
    classes, domain = nn.Linear(50, 2), nn.Linear(50, 1)
    adam = torch.optim.Adam(nn.ModuleList([features, classes, domain]).parameters())
    is_source = (torch.arange(128) < 64).float()[:, None]
    for _ in range(n_steps):
        source, target = torch.randint(len(X), (64,)), torch.randint(len(X_target), (64,))
        hidden = features(torch.cat([X[source], X_target[target]]))
        odds = domain((1 + strength) * hidden.detach() - strength * hidden)
        loss = nn.functional.cross_entropy(classes(hidden[:64]), y[source])
        (loss + nn.functional.binary_cross_entropy_with_logits(odds, is_source)).backward()
        adam.step()
        adam.zero_grad()


def plain_search(X, y, X_target, n_steps):
    """As many fits as reverse validation takes: two for each of five strengths, and a last one."""
    for strength in [0.01, 0.03, 0.1, 0.3, 1] * 2 + [0.1]:
        plain_dann(X, y, X_target, strength, n_steps)


def dann_search(make_rows, width, n_steps=400):
    X, y = make_rows(4000, width, np.float32), np.arange(2000) % 2
    yield partial(ds.neural.DANNClassifier(n_steps=n_steps).fit, X[:2000], y, X_target=X[2000:])
    rows = plain.dense(X)
    yield partial(plain_search, rows[:2000], y, rows[2000:], n_steps)


def network(ours, n_rows):
    """As many steps of the same size, on half as many rows: it has no target's to visit."""
    epochs = max(1, STEPS * ours.batch_size // n_rows)
    return MLPClassifier(ours.hidden_layer_sizes, "logistic", batch_size=64, max_iter=epochs)


def dann(scene):
    return supervised(ds.neural.DANNClassifier(strength=0.1, n_steps=STEPS), 0, network, scene)


def sda(scene):
    ours = ds.neural.SDA((100,), n_steps=STEPS, batch_size=64)
    peer = plain.Encoder(network(ours, len(scene.y)))
    return partial(ours.fit, scene.X), partial(peer.fit, scene.X, scene.y)


CASES = [
    *(
        Case(
            f"`DANNClassifier.fit`, five strengths, 4,000 × {width:,}, {kind}",
            "a plain PyTorch loop",
            partial(dann_search, make_rows, width),
        )
        for kind, make_rows, width in (
            ("sparse", inputs.counts, 5000),
            ("dense", inputs.dense, 30_000),
        )
    ),
    *survey_estimator("`DANNClassifier`", "predict", "`MLPClassifier`", dann, aim=None),
    *survey_estimator("`SDA`", "transform", "`MLPClassifier`", sda, aim=None),
]
