"""What one would write with scikit-learn and NumPy alone, for methods that they lack."""

from importlib import import_module

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.extmath import randomized_svd

from benchmarks import printed


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def densifying(X, *steps):
    """scikit-learn's pipeline of steps that refuse sparse rows."""
    steps = (FunctionTransformer(dense), *steps) if sp.issparse(X) else steps
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]


def scaled_logistic(X, **options):
    return make_pipeline(
        StandardScaler(with_mean=not sp.issparse(X)), LogisticRegression(**options)
    )


def skada():
    """Importing skada turns on metadata routing, which only its pipelines want."""
    with config_context():
        return import_module("skada")


def rows_by_domain(domains):
    return {name: domains == name for name in set(domains)}


class Step:
    """A transformer whose `fit` and `transform` take the domains."""

    def fit_transform(self, X, domains):
        return self.fit(X, domains).transform(X, domains)


class PerDomain(Step):
    """One transformer for each domain."""

    def __init__(self, step, prepare=dense):
        self.step, self.prepare = step, prepare

    def fit(self, X, domains):
        X = self.prepare(X)
        self.steps = {n: clone(self.step).fit(X[r]) for n, r in rows_by_domain(domains).items()}
        return self

    def transform(self, X, domains):
        X, out = self.prepare(X), None
        for name, rows in rows_by_domain(domains).items():
            part = self.transform_domain(name, X[rows])
            out = np.empty((X.shape[0], part.shape[1]), part.dtype) if out is None else out
            out[rows] = part
        return out

    def transform_domain(self, name, X):
        return self.steps[name].transform(X)


class SubspaceAlignment(PerDomain):
    def __init__(self, n_components):
        super().__init__(PCA(n_components), lambda X: X if sp.issparse(X) else np.asarray(X))

    def transform_domain(self, name, X):
        own, target = self.steps[name], self.steps["target"]
        return own.transform(X) @ (own.components_ @ target.components_.T)


class Coral(PerDomain):
    def __init__(self):
        self.prepare = dense

    def fit(self, X, domains):
        X = dense(X)
        parts = {name: X[rows] for name, rows in rows_by_domain(domains).items()}
        self.means = {name: part.mean(axis=0) for name, part in parts.items()}
        colour = printed.covariance_power(parts.pop("target"), 0.5)
        self.maps = {
            name: (printed.covariance_power(part, -0.5) @ colour).astype(X.dtype)
            for name, part in parts.items()
        }
        return self

    def transform_domain(self, name, X):
        if name == "target":
            return X
        return (X - self.means[name]) @ self.maps[name] + self.means["target"]


class Msda:
    def __init__(self, n_layers):
        self.n_layers = n_layers

    def fit(self, X):
        X = dense(X)
        self.layers = [printed.denoiser(X).astype(X.dtype)]
        while len(self.layers) < self.n_layers:
            X = np.tanh(X @ self.layers[-1][:-1] + self.layers[-1][-1])
            self.layers.append(printed.denoiser(X).astype(X.dtype))
        return self

    def transform(self, X):
        parts = [dense(X)]
        for weights in self.layers:
            parts.append(np.tanh(parts[-1] @ weights[:-1] + weights[-1]))
        return np.hstack(parts)


class EasyAdapt:
    def fit(self, X, domains):
        self.names = np.unique(domains)
        return self

    def transform(self, X, domains):
        X = X if sp.issparse(X) else np.asarray(X)
        blocks = [X, *(X * (domains == name)[:, None] for name in self.names)]
        return sp.hstack(blocks, format="csr") if sp.issparse(X) else np.hstack(blocks)


class Scl:
    """One ridge regression for all pivots, which are the most frequent features."""

    def __init__(self, n_components, n_pivots):
        self.n_components, self.n_pivots = n_components, n_pivots

    def fit(self, X):
        X = dense(X)
        pivots = np.argsort(-(X > 0).sum(axis=0))[: self.n_pivots]
        others = X.copy()
        others[:, pivots] = 0
        weights = Ridge().fit(others, X[:, pivots] > 0).coef_
        self.components = randomized_svd(weights, self.n_components)[2].T.astype(X.dtype)
        return self

    def transform(self, X):
        if sp.issparse(X):
            return sp.hstack([X, sp.csr_array(X @ self.components)], format="csr")
        return np.hstack([X := np.asarray(X), X @ self.components])


class KernelProjection(KernelRidge):
    """As much work as exact MDA: one kernel system, and a column for each class."""

    transform = KernelRidge.predict


def fit_jda(step, X, y, is_target, n_rounds):
    """The components found again after each labelling by the nearest neighbour."""
    for _ in range(n_rounds):
        Z = step.fit_transform(X)
        KNeighborsClassifier(1).fit(Z[~is_target], y[~is_target]).predict(Z[is_target])
    return step.fit(X)


class Augmented:
    """A linear model on EasyAdapt's features."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y, domains):
        self.features = EasyAdapt().fit(X, domains)
        self.model.fit(self.features.transform(X, domains), y)
        return self

    def predict(self, X, domains):
        return self.model.predict(self.features.transform(X, domains))


class SourceThenTarget:
    """A model of the sources, and then one of the labelled target rows, as PRIOR fits them."""

    def __init__(self, source, target):
        self.source, self.target, self.predict = source, target, target.predict

    def fit(self, X, y, domains):
        is_target = domains == "target"
        for model, rows in ((self.source, ~is_target), (self.target, is_target & ~np.isnan(y))):
            model.fit(X[rows], y[rows])
        return self


class Encoder:
    """The input and the hidden layer of a network."""

    def __init__(self, network):
        self.network = network

    def fit(self, X, y):
        self.network.fit(X, y)
        return self

    def transform(self, X):
        hidden = expit(X @ self.network.coefs_[0] + self.network.intercepts_[0])
        return np.hstack([dense(X), hidden])
