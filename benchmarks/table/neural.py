"""DANN."""

from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.table.harness import Case
from domainshift import neural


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


def cases(n_steps=400):
    y = np.arange(2000) % 2
    for kind, X in (
        ("sparse", inputs.counts(4000, 5000, np.float32)),
        ("dense", inputs.dense(4000, 30_000, np.float32)),
    ):
        dense = X.toarray() if kind == "sparse" else X
        yield Case(
            f"`DANNClassifier.fit`, five strengths, 4,000 × {X.shape[1]:,}, {kind}",
            partial(neural.DANNClassifier(n_steps=n_steps).fit, X[:2000], y, X_target=X[2000:]),
            "a plain PyTorch loop",
            partial(plain_search, dense[:2000], y, dense[2000:], n_steps),
        )
