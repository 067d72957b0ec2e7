import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

import domainshift as ds
from conventions import Conventions, dense, site_data
from oracles import assert_close


class TestEasyAdapt(Conventions):
    estimator = ds.EasyAdapt()
    ignores_order = False  # the blocks are sorted by name


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_blocks_and_an_unseen_domain(container):
    X = container(np.array([[1.0, 2], [0, 0], [0, 3], [4, 5]]))
    model = ds.EasyAdapt().fit(X, domains=["b", "a", "a", "b"])
    out = model.transform(X, domains=["b", "a", "a", "new"])
    assert sp.issparse(out) == sp.issparse(X)
    expected = [[1, 2, 0, 0, 1, 2], [0] * 6, [0, 3, 0, 3, 0, 0], [4, 5, 0, 0, 0, 0]]
    np.testing.assert_array_equal(dense(out), expected)
    with pytest.raises(ValueError, match="pass domains="):
        model.transform(X)


def test_frames_of_three_domains_get_named_blocks():
    X, _, domains = site_data(n_features=3)
    model = ds.EasyAdapt().set_output(transform="pandas")
    out = model.fit_transform(pd.DataFrame(X, columns=list("xyz")), domains=domains)
    assert out.shape[1] == 12
    assert list(out.columns[::3]) == ["shared__x", "domain_a__x", "domain_b__x", "domain_target__x"]


def test_worked_example_in_a_pipeline():
    model = ds.make_pipeline(ds.EasyAdapt(), Ridge(fit_intercept=False))
    model.fit([[1, 0], [0, 1], [1, 1]], [1, -1, 0.5], X_target=[[1, 2], [2, 0]], y_target=[-1, 1])
    assert_close(model.predict(np.eye(2)), [0.461762, -0.668329], 1e-5)
    assert_close(model.predict(np.eye(2), domains="source"), [0.839983, -0.586035], 1e-5)


def test_kernel_doubles_within_a_domain():
    X, _, domains = site_data()
    expected = rbf_kernel(X, gamma=0.1) * (1 + (domains[:, None] == domains))
    assert_close(ds.easy_adapt_gram(X, domains=domains, gamma=0.1), expected)
    new = ["target", "new", "b"]
    model = ds.EasyAdapt().fit(X, domains=domains)
    products = model.transform(X[:3], domains=new) @ model.transform(X, domains=domains).T
    assert_close(
        ds.easy_adapt_gram(X[:3], X, domains=new, Y_domains=domains, kernel="linear"), products
    )
    with pytest.raises(ValueError, match="Y_domains"):
        ds.easy_adapt_gram(X[:3], X, domains=new)
