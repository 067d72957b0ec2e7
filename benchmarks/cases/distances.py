"""The distances, and the bounds and the shift report that rest on them."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.extmath import row_norms

import domainshift as ds
from benchmarks import inputs, plain, printed
from benchmarks.case import Case, survey
from benchmarks.scenes import MANY_ROWS, QUADRATIC_ROWS

GAMMA = 1e-3
CLASSIFIER = "a cross-validated classifier"


def on_gaussians(ours, peer, n_rows, width, **options):
    X, Y = inputs.two_samples(n_rows, width)
    return partial(ours, X, Y, **options), partial(peer, X, Y, **options)


def of_pair(ours, peer, n_rows=None, **options):
    def calls(scene):
        X, Y = scene.source.head(n_rows).X, scene.target.head(n_rows).X
        return partial(ours, X, Y, **options), partial(peer, X, Y, **options)

    return calls


def domain_classifier(X, is_target):
    return partial(cross_val_score, plain.scaled_logistic(X), X, is_target)


def proxy_a_distance():
    X, sides = inputs.gaussian_pair(20_000, 32)
    return partial(ds.proxy_a_distance, *np.split(X, 2)), domain_classifier(X, sides)


def beside_a_classifier(ours, scene):
    return partial(ours, scene.source.X, scene.target.X), domain_classifier(
        scene.X, scene.is_target
    )


def bound(function, scene):
    source, target = scene.source, scene.target
    model = LogisticRegression().fit(source.X, source.y > 0)
    labels = [target.y > 0] if function is ds.bounds.ben_david else []
    yield partial(function, model, source.X, source.y > 0, target.X, *labels)
    yield domain_classifier(scene.X, scene.is_target)


def domain_distances(scene):
    rows = scene.head(QUADRATIC_ROWS)

    def peer():
        gram = rbf_kernel(rows.X, gamma=GAMMA)
        shares = (rows.domains[:, None] == np.unique(rows.domains)).astype(gram.dtype)
        shares /= shares.sum(axis=0)
        means = shares.T @ gram @ shares
        return means.diagonal()[:, None] + means.diagonal() - 2 * means

    return partial(ds.domain_distances, rows.X, domains=rows.domains, gamma=GAMMA), peer


def largest_ks(X, Y):
    return ks_2samp(plain.dense(X), plain.dense(Y), method="asymp").statistic.max()


def traces(X, Y):
    return [row_norms(Z if sp.issparse(Z) else np.asarray(Z), True).mean() for Z in (X, Y)]


TESTS = partial(ds.mmd_test, random_state=0), partial(printed.mmd_test, n_permutations=1000)
# The VC bounds need more rows than features.
NARROW = [name for name in MANY_ROWS if name not in ("wide", "sparse")]

CASES = [
    Case(
        "`mmd`, 10,000 + 10,000 × 32",
        "three `rbf_kernel` calls",
        partial(on_gaussians, ds.mmd, printed.mmd, 10_000, 32, gamma=1 / 128),
        aim=6,
        flops=20_000**2 * 32,
    ),
    Case(
        "`proxy_a_distance`, 10,000 + 10,000 × 32",
        "`cross_val_score` of `LogisticRegression`",
        proxy_a_distance,
    ),
    Case(
        "`mmd_test`, 2,000 + 2,000 × 32, 1,000 permutations",
        "a stored Gram matrix times all splits",
        partial(on_gaussians, *TESTS, 2000, 32, gamma=1 / 128),
        aim=2,
        flops=4000**2 * (32 + 1002),
    ),
    Case(
        "`shift_report`, 50,000 + 50,000 × 50",
        "one exact `mmd`",
        partial(on_gaussians, ds.shift_report, ds.mmd, 50_000, 50),
    ),
    *survey("`mmd`", "`rbf_kernel`", of_pair(ds.mmd, printed.mmd, QUADRATIC_ROWS, gamma=GAMMA)),
    *survey("`mmd_test`", "a stored Gram matrix", of_pair(*TESTS, 1000, gamma=GAMMA)),
    *survey("`domain_distances`", "`rbf_kernel`", domain_distances),
    *survey("`h_divergence`", "`ks_2samp`", of_pair(ds.h_divergence, largest_ks)),
    *survey("`trace_similarity`", "`row_norms`", of_pair(ds.trace_similarity, traces)),
    *survey("`proxy_a_distance`", CLASSIFIER, partial(beside_a_classifier, ds.proxy_a_distance)),
    *survey("`shift_report`", CLASSIFIER, partial(beside_a_classifier, ds.shift_report), aim=None),
    *survey("`bounds.disagreement`", CLASSIFIER, partial(bound, ds.bounds.disagreement), aim=None),
    *survey("`bounds.ben_david`", CLASSIFIER, partial(bound, ds.bounds.ben_david), None, NARROW),
]
