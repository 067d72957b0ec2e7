import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA

import domainshift as ds
from conventions import Conventions, site_data
from oracles import assert_close


class TestSubspaceAlignment(Conventions):
    estimator = ds.SubspaceAlignment(4)
    target = "unlabelled"


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("n_rows", "width"), [(120, 6), (900, 200), (90, 400)])
def test_matches_the_paper_for_each_source(n_rows, width, convert):
    X, _, domains = site_data(n_rows, width)
    got = ds.SubspaceAlignment(4).fit_transform(convert(X), domains=domains)
    pcas = {name: PCA(4, svd_solver="full").fit(X[domains == name]) for name in set(domains)}
    want = np.empty_like(got)
    for name, pca in pcas.items():
        alignment = pca.components_ @ pcas["target"].components_.T
        want[domains == name] = pca.transform(X[domains == name]) @ alignment
    assert_close(got * np.sign((got * want).sum(axis=0)), want, 1e-6)


def test_target_rows_get_only_their_own_projection(rng):
    source = rng.normal(size=(80, 3)) * [3, 2, 0.2]
    target = source @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    domains = np.repeat(["source", "target"], 80)
    model = ds.SubspaceAlignment(2).fit(np.vstack([source, target]), domains=domains)
    got = model.transform(target, domains="target")
    assert_close(np.abs(got), np.abs(PCA(2).fit_transform(target)))


def test_components_stop_at_the_rank_of_each_domain(rng, dtype):
    X, domains = rng.normal(size=(17, 300)) + 5, np.repeat(["source", "target"], [5, 12])
    model = ds.SubspaceAlignment().fit(X.astype(dtype), domains=domains)
    assert model.maps_.shape == (2, 300, 11)
    assert np.linalg.matrix_rank(model.maps_[0], 1e-6) == 4


def test_float32_keeps_small_features_beside_large_ones():
    X, _, domains = site_data()
    X = (X * [1e4, 1, 1, 1, 1, 1]).astype(np.float32)
    assert ds.SubspaceAlignment().fit_transform(X, domains=domains).shape == X.shape


@pytest.mark.parametrize("width", [6, 300])
def test_an_offset_changes_nothing(width):
    X, _, domains = site_data(n_features=width)
    results = [ds.SubspaceAlignment(3).fit_transform(X + by, domains=domains) for by in (0, 1e6)]
    assert_close(*results, 1e-6)


def test_moments_give_the_same_fit():
    X, y, domains = site_data()
    model = ds.SubspaceAlignment(3).fit_moments(ds.moments(X, y, domains=domains))
    assert_close(model.maps_, ds.SubspaceAlignment(3).fit(X, domains=domains).maps_)


def test_refusals_name_the_cause():
    X, _, domains = site_data()
    model = ds.SubspaceAlignment().fit(X, domains=domains)
    with pytest.raises(ValueError, match="pass domains="):
        model.transform(X)
    with pytest.raises(ValueError, match="'new'"):
        model.transform(X, domains="new")
    with pytest.raises(ValueError, match="'c' has 1 sample"):
        model.fit(X, domains=["c", *domains[1:]])
    with pytest.raises(ValueError, match="n_components"):
        ds.SubspaceAlignment(0).fit(X, domains=domains)
