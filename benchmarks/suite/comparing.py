"""Comparing, tuning and label-free scores, with cheap models so that the overhead shows."""

from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import domainshift as ds
from benchmarks import inputs


class Protocols:
    params = ([1000, 20000], ["unseen", "unlabelled", 20])
    param_names = ("rows", "protocol")

    def setup(self, n_rows, protocol):
        self.X, self.y, self.domains = inputs.labelled(n_rows, 32, n_classes=2)
        self.options = {"domains": self.domains, "protocol": protocol, "n_repeats": 2}

    def time_compare(self, *_):
        ds.compare({"ridge": RidgeClassifier()}, self.X, self.y, **self.options).summary()

    def time_search(self, _, protocol):
        grid = {"alpha": [0.1, 1, 10]}
        search = ds.DomainSearchCV(RidgeClassifier(), grid, protocol=protocol, n_repeats=2)
        search.fit(self.X, self.y, domains=self.domains)

    def time_sensitivity(self, *_):
        classifiers = {"ridge": RidgeClassifier(), "bayes": GaussianNB()}
        embeddings = {"none": None, "PCA": PCA(8)}
        ds.sensitivity_analysis(embeddings, classifiers, self.X, self.y, **self.options)


class LabelFreeScores:
    params = ("importance_weighted", "reverse_validation", "confidence")
    param_names = ("scorer",)

    def setup(self, _):
        X, y, domains = inputs.labelled(10000, 32, n_classes=2, n_domains=2)
        self.X, self.y, self.X_target = X[domains == 0], y[domains == 0], X[domains == 1]

    def time_score(self, name):
        getattr(ds, f"{name}_score")(RidgeClassifier(), self.X, self.y, X_target=self.X_target)
