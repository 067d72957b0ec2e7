"""Self-training and the automatic choice."""

import numpy as np

import domainshift as ds
from benchmarks import inputs


class SelfTraining:
    params = (["PseudoLabelClassifier", "AutoAdaptClassifier"], ["dense", "sparse"], [1000, 4000])
    param_names = ("estimator", "rows", "n_rows")

    def setup(self, estimator, rows, n_rows):
        X, y, domains = inputs.labelled(n_rows, 256, n_domains=2)
        if rows == "sparse":
            X = inputs.counts(n_rows, 5000)
            lean = X @ np.resize([1.0, -1.0], 5000)
            y, domains = (lean > 0).astype(int), (X[:, :20].sum(axis=1) > 12).astype(int)
        self.X, self.y, self.X_target = X[domains == 0], y[domains == 0], X[domains == 1]
        self.model = getattr(ds, estimator)().fit(self.X, self.y, X_target=self.X_target)

    def time_fit(self, *_):
        self.model.fit(self.X, self.y, X_target=self.X_target)

    def peakmem_fit(self, *_):
        self.model.fit(self.X, self.y, X_target=self.X_target)

    def time_predict(self, *_):
        self.model.predict(self.X_target)

    def time_predict_one_row(self, *_):
        self.model.predict(self.X_target[:1])
