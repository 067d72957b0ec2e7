"""DANN and SDA. Skipped without torch."""

from importlib.util import find_spec

import numpy as np

from benchmarks import inputs


def _neural():
    if find_spec("torch") is None:
        raise NotImplementedError("torch is not installed")
    from domainshift import neural

    return neural


class DANN:
    params = (["sparse", "dense", "wide"], ["one", "auto"])
    param_names = ("rows", "strengths")
    timeout = 180

    def setup(self, rows, strengths):
        strength = 0.1 if strengths == "one" else "auto"
        self.model = _neural().DANNClassifier(strength=strength, n_steps=100)
        self.X = {
            "sparse": lambda: inputs.counts(4000, 5000, np.float32),
            "dense": lambda: inputs.dense(4000, 512, np.float32),
            "wide": lambda: inputs.dense(1000, 20_000, np.float32),
        }[rows]()
        self.half = self.X.shape[0] // 2
        self.y = np.arange(self.half) % 2
        self.time_fit(rows, strengths)

    def time_fit(self, rows, strengths):
        self.model.fit(self.X[: self.half], self.y, X_target=self.X[self.half :])

    def time_predict(self, rows, strengths):
        self.model.predict(self.X)


class SDA:
    params = ([1, 3],)
    param_names = ("layers",)
    timeout = 180

    def setup(self, layers):
        self.model = _neural().SDA((500,) * layers, n_steps=30)
        self.X = inputs.counts(4000, 5000, np.float32).sign()
        self.time_fit(layers)

    def time_fit(self, layers):
        self.model.fit(self.X)

    def time_transform(self, layers):
        self.model.transform(self.X)
