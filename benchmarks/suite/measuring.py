"""Distances, bounds and the shift report."""

import numpy as np
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from benchmarks import inputs


class Distances:
    params = ((2000, 10_000), ("float64", "float32"))
    param_names = ("n_rows", "dtype")

    def setup(self, n_rows, dtype):
        self.X, self.Y = (inputs.dense(n_rows, 32, np.dtype(dtype), seed) for seed in (0, 1))
        self.domains = np.arange(n_rows) % 10

    def time_mmd(self, *_):
        ds.mmd(self.X, self.Y)

    def time_mmd_test(self, *_):
        ds.mmd_test(self.X, self.Y, random_state=0)

    def time_proxy_a_distance(self, *_):
        ds.proxy_a_distance(self.X, self.Y)

    def time_domain_distances(self, *_):
        ds.domain_distances(self.X, domains=self.domains)


class SparseDistances:
    def setup(self):
        self.X, self.Y = (inputs.counts(2000, 5000, seed=seed) for seed in (0, 1))

    def time_mmd(self):
        ds.mmd(self.X, self.Y)

    def time_proxy_a_distance(self):
        ds.proxy_a_distance(self.X, self.Y)


class LongMMD:
    timeout = 300

    def setup(self):
        self.X, self.Y = (inputs.dense(100_000, 32, seed=seed) for seed in (0, 1))

    def peakmem_mmd(self):
        ds.mmd(self.X, self.Y)


class ReportAndBounds:
    def setup(self):
        self.X, self.y, _ = inputs.labelled(50_000, 50, n_classes=2)
        self.target = inputs.dense(50_000, 50, seed=1)
        self.model = LogisticRegression().fit(self.X[5000:], self.y[5000:])

    def time_shift_report(self):
        ds.shift_report(self.X, self.target)

    def time_shift_report_with_a_model(self):
        ds.shift_report(self.X, self.target, y_source=self.y, model=self.model)

    def time_disagreement(self):
        ds.bounds.disagreement(self.model, self.X[:5000], self.y[:5000], self.target[:5000])

    def time_rademacher_complexity(self):
        ds.bounds.rademacher_complexity(self.X[:5000], kernel="rbf")
