import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import ks_2samp, norm
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import domainshift as ds
import oracles
from domainshift.distances.proxy import distance_from_logits


def test_proxy_worked_value():
    logits = np.repeat([1, -1, -1, 1], [10, 90, 15, 35])
    assert distance_from_logits(logits, np.arange(150) >= 100) == pytest.approx(1.2)


@pytest.mark.parametrize(
    "classifier",
    [None, KNeighborsClassifier(), SVC(), DecisionTreeClassifier(random_state=0)],
    ids=lambda classifier: type(classifier).__name__,
)
def test_proxy_is_balanced_and_out_of_fold(rng, classifier):
    X, Y = rng.normal(size=(900, 3)), rng.normal(size=(100, 3))
    assert 0 <= ds.proxy_a_distance(X, Y, classifier=classifier) < 0.3
    assert ds.proxy_a_distance(X, Y + 20, classifier=classifier) == 2


@pytest.mark.parametrize("classifier", [None, LogisticRegression(class_weight="balanced")])
def test_proxy_reaches_the_bayes_rate(rng, classifier):
    X, Y = rng.normal(size=(6000, 1)), rng.normal(1, size=(1500, 1))
    want = 2 * (1 - 2 * norm.cdf(-0.5))
    assert ds.proxy_a_distance(X, Y, classifier=classifier) == pytest.approx(want, abs=0.07)


def test_proxy_ignores_units_order_and_container(rng):
    X, Y = rng.poisson(0.3, (200, 5)), rng.poisson(0.5, (150, 5))
    want = ds.proxy_a_distance(X, Y)
    assert ds.proxy_a_distance(rng.permutation(X), rng.permutation(Y)) == want
    assert ds.proxy_a_distance(1e6 * X, 1e6 * Y) == pytest.approx(want, abs=0.03)
    assert ds.proxy_a_distance(sp.csr_array(X), sp.csr_array(Y)) == pytest.approx(want, abs=0.03)


def test_proxy_without_information(rng):
    assert ds.proxy_a_distance(np.ones((23, 2)), np.ones((9, 2)), clip=False) == 0
    X = rng.normal(size=(50, 40))
    assert ds.proxy_a_distance(X, X, clip=False) < 0 == ds.proxy_a_distance(X, X)
    assert ds.proxy_a_distance(X, X[:10] + 9, classifier=DummyClassifier()) < 0.7


def test_proxy_of_texts():
    classifier = make_pipeline(CountVectorizer(), LogisticRegression())
    books, pans = ([f"{word} number{i}" for i in range(20)] for word in ("book", "pan"))
    assert ds.proxy_a_distance(books, pans, classifier=classifier) == 2
    with pytest.raises(ValueError, match="classifier must be"):
        ds.proxy_a_distance(books, pans, classifier=LinearRegression())


def test_h_divergence(rng):
    assert ds.h_divergence([0, 1, 2, 3], [2.5, 3.5, 4]) == 1.5
    X, Y = rng.integers(-1, 2, (60, 4)), rng.integers(-2, 3, (45, 4))
    want = 2 * max(ks_2samp(x, y, method="asymp").statistic for x, y in zip(X.T, Y.T, strict=True))
    assert ds.h_divergence(X, Y) == pytest.approx(want)
    assert ds.h_divergence(sp.csr_array(X), Y) == pytest.approx(want)


def test_trace_similarity():
    X, Y = [[1, 0], [0, 1], [1, 1]], [[1, 2], [2, 0]]
    assert ds.trace_similarity(X, Y) == pytest.approx((4 / 3, 4.5, 4 / 3 / 4.5))
    with pytest.warns(UserWarning, match="say nothing"):
        assert ds.trace_similarity(X, Y, kernel="rbf") == (1, 1, 1)
    with pytest.warns(UserWarning, match="say nothing"):
        ds.trace_similarity(np.eye(2), [[0.6, 0.8]])


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("mmd", {}),
        ("mmd", {"kernel": "linear", "unbiased": False}),
        ("proxy_a_distance", {"random_state": 3}),
        ("h_divergence", {}),
    ],
)
def test_domain_distances_match_the_pairs(rng, metric, options):
    codes = rng.integers(4, size=300)
    X, domains = rng.normal(size=(300, 3)) + codes[:, None] / 2, np.array(list("dcba"))[codes]
    found = ds.domain_distances(X, domains=domains, metric=metric, **options)
    assert list(found.index) == list(found.columns) == list("abcd")
    pd.testing.assert_frame_equal(found, found.T)
    assert not np.diag(found).any()
    shared = {"gamma": oracles.median_gamma(X)} if metric == "mmd" else {}
    for a, b in itertools.combinations("abcd", 2):
        want = getattr(ds, metric)(X[domains == a], X[domains == b], **options, **shared)
        assert found.loc[a, b] == pytest.approx(want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domains": "a"}, "a distance needs two"),
        ({"domains": list("aaab")}, "'b' has 1 sample"),
        ({"domains": list("aabb"), "metric": "kl"}, "metric must be one of"),
    ],
)
def test_domain_distances_refuse(options, message):
    with pytest.raises(ValueError, match=message):
        ds.domain_distances(np.eye(4), **options)


def test_mmd_between_more_domains_than_share_a_pass(rng):
    domains = rng.permutation(np.arange(400) % 19)
    X = rng.normal(size=(400, 3)) + domains[:, None] / 9
    shares = np.eye(19)[domains] / np.bincount(domains)
    gram = np.exp(-0.3 * ((X[:, None] - X) ** 2).sum(axis=2))
    gaps = shares[:, :, None] - shares[:, None, :]
    want = np.einsum("iab,ij,jab->ab", gaps, gram, gaps, optimize=True)
    found = ds.domain_distances(X, domains=domains, gamma=0.3, unbiased=False)
    np.testing.assert_allclose(found, want, atol=1e-12)
