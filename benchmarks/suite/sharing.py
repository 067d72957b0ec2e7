"""EasyAdapt, PRIOR, co-regularisation and SCL."""

import numpy as np

import domainshift as ds
from benchmarks import inputs


class FewLabels:
    params = (("dense", "sparse"), (2, 5))
    param_names = ("rows", "classes")

    def setup(self, rows, n_classes):
        self.X = inputs.dense(2200, 200) if rows == "dense" else inputs.counts(2200, 5000)
        scores = self.X @ np.random.default_rng(1).normal(size=(self.X.shape[1], n_classes))
        self.y = (scores - scores.mean(axis=0)).argmax(axis=1)
        self.domains = np.repeat(["source", "target"], [2000, 200])

    def time_easy_adapt(self, *_):
        ds.EasyAdapt().fit_transform(self.X, domains=self.domains)

    def time_fixed_penalties(self, *_):
        ds.CoRegularizedClassifier(
            source_weight=0.8, source_penalty=1e-3, target_penalty=1e-3, coupling=1e-2
        ).fit(self.X, self.y, domains=self.domains)

    def time_co_regularized_search(self, *_):
        ds.CoRegularizedClassifier().fit(self.X, self.y, domains=self.domains)

    def time_prior_search(self, *_):
        ds.PriorClassifier().fit(self.X, self.y, domains=self.domains)


class SCL:
    params = ("ridge", "modified_huber", "cooccurrence")
    param_names = ("predictor",)

    def setup(self, _):
        self.X, self.domains = inputs.counts(4000, 5000), np.repeat(["source", "target"], 2000)

    def time_fit(self, predictor):
        ds.SCL(predictor=predictor).fit(self.X, domains=self.domains)

    def peakmem_fit(self, predictor):
        self.time_fit(predictor)
