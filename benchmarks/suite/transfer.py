"""Subspace methods and weights, over a tenfold range of rows."""

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from benchmarks import inputs

LINEAR = {
    "SubspaceAlignment": ds.SubspaceAlignment(),
    "TCA": ds.TCA(n_landmarks=500),
    "JDA": ds.JDA(n_landmarks=500, max_iter=2),
    "classifier weights": ds.ImportanceWeights(),
    "uLSIF weights": ds.ImportanceWeights("ulsif"),
    "LabelShiftClassifier": ds.LabelShiftClassifier(LogisticRegression()),
}
QUADRATIC = {"TCA": ds.TCA(), "JDA": ds.JDA(max_iter=2)}


class _Fit:
    param_names = ("method", "n_rows")
    timeout = 300

    def setup(self, method, n_rows):
        self.X, y, self.domains = inputs.labelled(n_rows, 64, n_domains=2)
        self.y = np.where(self.domains == 1, np.nan, y)
        self.model = clone(self.models[method]).set_params(target_domain=1)

    def time_fit(self, method, n_rows):
        self.model.fit(self.X, self.y, domains=self.domains)

    def peakmem_fit(self, method, n_rows):
        self.model.fit(self.X, self.y, domains=self.domains)


class LinearInRows(_Fit):
    models = LINEAR
    params = (list(LINEAR), [20_000, 200_000])


class ExactKernel(_Fit):
    models = QUADRATIC
    params = (list(QUADRATIC), [500, 5000])
