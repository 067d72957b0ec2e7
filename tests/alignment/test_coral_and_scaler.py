import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.preprocessing import scale

import domainshift as ds
import oracles
from conventions import Conventions, site_data
from oracles import assert_close

both = pytest.mark.parametrize(
    "model",
    [
        ds.CORAL(),
        ds.CORAL(ridge=0.1),
        ds.LinearMonge(),
        ds.LinearMonge(ridge=0.1),
        ds.DomainScaler(),
    ],
    ids=repr,
)


class TestCORAL(Conventions):
    estimator = ds.CORAL()
    target = "unlabelled"


class TestDomainScaler(Conventions):
    estimator = ds.DomainScaler()


@pytest.mark.parametrize("width", [6, 70])
@pytest.mark.parametrize("sort", [False, True])
def test_each_source_gets_its_own_map_and_the_target_stays(width, sort):
    X, _, domains = site_data(n_features=width)
    if sort:
        X, domains = X[np.argsort(domains)], np.sort(domains)
    got = ds.CORAL(ridge=0.7, target_domain="b").fit_transform(X, domains=domains)
    for site in ("a", "target"):
        want = oracles.coral(X[domains == site], X[domains == "b"], 0.7)
        assert_close(got[domains == site], want)
    np.testing.assert_array_equal(got[domains == "b"], X[domains == "b"])


def sites_in_mixed_units(rng, width, n_rows):
    """Site a is like the target; b has other correlations, and one column in another unit."""
    X = rng.normal(size=(3, n_rows, width))
    X[1] += rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, width))
    X[1, :, 0] *= 1000
    X[:, :, 1], X[1, :, 2] = 0.1, 0.3
    units = np.geomspace(1e-8, 1e8, width)
    return X.reshape(-1, width) * units, np.repeat(["a", "b", "target"], n_rows), units


@pytest.mark.parametrize("shape", [(8, 400), (90, 40)])
def test_each_source_gets_its_own_ridge(rng, shape):
    X, domains, units = sites_in_mixed_units(rng, *shape)
    model = ds.CORAL().fit(X, domains=domains)
    assert np.isfinite(model.ridge_).tolist() == [False, True, False]
    a, b, target = np.split(model.transform(X, domains=domains) / units, 3)
    assert_close(a.mean(axis=0), target.mean(axis=0))
    assert_close(a.std(axis=0), (X[domains == "a"] / units).std(axis=0), 0.05)
    assert b[:, 0].std() == pytest.approx(target[:, 0].std(), rel=0.4)


@pytest.mark.parametrize("shape", [(8, 400), (90, 40)])
def test_every_way_to_fit_agrees_in_mixed_units(rng, dtype, shape):
    X, domains, units = sites_in_mixed_units(rng, *shape)
    X, domains = X[domains != "a"].astype(dtype), domains[domains != "a"]
    want = ds.coral(X[domains == "b"], X[domains == "target"]) / units
    streamed = ds.CORAL()
    for rows in np.array_split(rng.permutation(len(X)), 5):
        streamed.partial_fit(X[rows], domains=domains[rows])
    for model in (
        streamed,
        ds.CORAL().fit(X, domains=domains),
        ds.CORAL().fit(X[::2], domains=domains[::2]).partial_fit(X[1::2], domains=domains[1::2]),
        ds.CORAL().fit_moments(ds.moments(X, domains=domains)),
    ):
        got = model.transform(X[domains == "b"], domains="b") / units
        assert_close(got, want, oracles.tolerance_of(dtype))


def test_a_pickled_coral_does_not_grow_with_the_rows():
    sizes = []
    for n_rows in (300, 30_000):
        X, _, domains = site_data(n_rows)
        sizes.append(len(pickle.dumps(ds.CORAL().fit(X, domains=domains))))
    assert sizes[0] == sizes[1]


def test_coral_needs_a_source_a_target_and_two_rows_of_each():
    for domains, cause in (
        ("target", "add source"),
        (None, "No rows"),
        (["a", "a", "target"], "1 sample"),
    ):
        with pytest.raises(ValueError, match=cause):
            ds.CORAL().fit(np.eye(3), domains=domains)
    waiting = ds.CORAL().partial_fit(np.eye(3), domains="a")
    with pytest.raises(ValueError, match="No rows are in the target"):
        waiting.transform(np.eye(3), domains="a")


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_scaler_standardises_each_domain(convert):
    X, _, domains = site_data()
    X[:, 0], X[:, 1], X[domains == "a", 2] = X[:, 0] + 1e4, np.maximum(X[:, 1], 0), 0.1
    got = ds.DomainScaler().fit_transform(convert(X), domains=domains)
    for site in set(domains):
        assert_close(got[domains == site], scale(X[domains == site]))


@both
def test_domains_must_be_given_and_known(model):
    X, _, domains = site_data()
    model = clone(model).fit(X, domains=domains)
    with pytest.raises(ValueError, match="pass domains="):
        model.transform(X)
    with pytest.raises(ValueError, match="not fitted on the domain 'd'"):
        model.transform(X, domains="d")


@both
@pytest.mark.parametrize("width", [6, 70])
def test_batches_and_moments_equal_one_fit(model, width):
    X, y, domains = site_data(n_features=width)
    want = clone(model).fit_transform(X, domains=domains)
    streamed = clone(model)
    for rows in np.split(np.argsort(domains), [0, 1, 30, 30, 81]):
        streamed.partial_fit(X[rows], domains=domains[rows])
    continued = (
        clone(model).fit(X[:50], domains=domains[:50]).partial_fit(X[50:], domains=domains[50:])
    )
    merged = clone(model).fit_moments(ds.moments(X, y, domains=domains))
    for fitted in (streamed, continued, merged):
        assert_close(fitted.transform(X, domains=domains), want)
    with pytest.raises(ValueError, match="moments must come from"):
        clone(model).fit_moments(X)


def test_scaler_refuses_a_domain_of_one_row():
    with pytest.raises(ValueError, match="'b' had 1 sample"):
        ds.DomainScaler().fit_transform(np.eye(3), domains=["a", "a", "b"])
