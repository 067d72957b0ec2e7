"""The linear Monge map. POT comes with skada."""

from functools import partial
from importlib import import_module

import numpy as np

import domainshift as ds
from benchmarks import inputs, plain, printed
from benchmarks.case import Case
from benchmarks.pairs import survey_step


def monge(ridge, through_estimator):
    """Both sides fit the map and apply it. POT's estimator also finds the inverse map."""
    X, sides = inputs.gaussian_pair(20_000, 768)
    yield partial(ds.LinearMonge(ridge=ridge, target_domain=-1).fit_transform, X, domains=sides)
    ot, (source, target) = import_module("ot"), np.split(X, 2)

    def by_function():
        matrix, offset = ot.gaussian.empirical_bures_wasserstein_mapping(source, target, reg=1e-8)
        return source @ matrix + offset

    by_estimator = partial(ot.da.LinearTransport(reg=1e-8).fit_transform, Xs=source, Xt=target)
    yield by_estimator if through_estimator else by_function


class PlainMonge(plain.Coral):
    """One eigendecomposition for the target, and one for each source."""

    def fit(self, X, domains):
        X = plain.dense(X)
        parts = {name: X[rows] for name, rows in plain.rows_by_domain(domains).items()}
        self.means = {name: part.mean(axis=0) for name, part in parts.items()}
        root, self.maps = printed.covariance_power(parts.pop("target"), 0.5), {}
        for name, part in parts.items():
            covariance = np.cov(part, rowvar=False)
            covariance.flat[:: len(root) + 1] += covariance.trace() / len(root)
            values, vectors = np.linalg.eigh(root @ covariance @ root)
            half = root @ vectors * values**-0.25
            self.maps[name] = (half @ half.T).astype(X.dtype)
        return self


WORK = "`LinearMonge.fit_transform`, 10,000 + 10,000 × 768"
CASES = [
    Case(WORK, "POT `LinearTransport`", partial(monge, 1e-8, True), aim=2),
    Case(WORK, "POT `empirical_bures_wasserstein_mapping`", partial(monge, 1e-8, False), aim=2),
    Case(f"{WORK}, default ridge", "POT `LinearTransport`", partial(monge, "auto", True), aim=2),
    *survey_step("`LinearMonge`", "NumPy", ds.LinearMonge(), PlainMonge()),
]
