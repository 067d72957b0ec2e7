"""A fitted model takes one more domain from its unlabelled rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from conventions import site_data
from oracles import assert_close

ROWS, y, SITES = site_data()
X = pd.DataFrame(ROWS).add_prefix("x")
NEW = 2 * X[:30] + 5
MODELS = {
    "scaler": ds.DomainScaler(),
    "combat": ds.ComBat("x0"),
    "covbat": ds.ComBat(covariance=0.9),
    "pipeline": ds.make_pipeline(StandardScaler(), ds.ComBat(), PCA(3), ds.DomainScaler()),
    "harmony": ds.make_pipeline(ds.ComBat(), PCA(3), ds.Harmony()),
    "nested": ds.make_pipeline(ds.make_pipeline(ds.ComBat(), "passthrough"), ds.MDA()),
}


@pytest.fixture(params=MODELS)
def model(request):
    return pickle.loads(pickle.dumps(clone(MODELS[request.param]).fit(X, y, domains=SITES)))


@pytest.mark.parametrize("name", ["ab", 7, pd.Timestamp("2020")])
def test_the_new_domain_works_and_the_others_do_not_change(model, name):
    before = model.transform(X, domains=SITES)
    with pytest.raises(ValueError, match=r"not fitted on.*Call add_domain"):
        model.transform(NEW, domains=name)
    assert model.add_domain(NEW[NEW.columns[::-1]], name) is model
    np.testing.assert_array_equal(model.transform(X, domains=SITES), before)
    after = model.transform(NEW, domains=name)
    assert np.abs(after.mean(axis=0) - before.mean(axis=0))[1:].max() < 1
    mixed = model.transform(pd.concat([NEW, X], ignore_index=True), domains=[name] * 30 + [*SITES])
    assert_close(mixed, np.r_[after, before])


@pytest.mark.parametrize(
    ("rows", "name", "cause"),
    [
        (NEW, "a", "already knows the domain 'a'"),
        (NEW, "Target", "already knows the domain 'target'"),
        (NEW, None, "name of one domain"),
        (NEW, ["d"] * 30, "name of one domain"),
        (NEW, np.nan, "NaN"),
        (NEW[:1], "d", "1 sample"),
        (NEW[:0], "d", "0 sample"),
        (NEW.drop(columns="x3"), "d", "x3"),
        (NEW.assign(x3=np.inf), "d", "infinity"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(model, rows, name, cause):
    before = model.transform(X, domains=SITES)
    with pytest.raises(ValueError, match=cause):
        model.add_domain(rows, name)
    np.testing.assert_array_equal(model.transform(X, domains=SITES), before)
    model.add_domain(NEW, "d")


def test_an_unfitted_model_is_refused(model):
    with pytest.raises(NotFittedError):
        clone(model).add_domain(NEW, "d")


@pytest.mark.parametrize("step", [ds.DomainScaler(), ds.ComBat("x0"), ds.ComBat(covariance=0.9)])
def test_a_later_batch_counts_the_added_domain(step):
    rows, names = pd.concat([X, NEW], ignore_index=True), [*SITES] + ["aa"] * 30
    streamed = clone(step).fit(X[:60], domains=SITES[:60]).add_domain(NEW, "aa")
    streamed.partial_fit(X[60:], domains=SITES[60:])
    assert_close(
        streamed.transform(rows, domains=names), clone(step).fit_transform(rows, domains=names)
    )


def test_the_scaler_standardises_the_new_domain():
    scaler = ds.DomainScaler().fit(X, domains=SITES).add_domain(NEW, "aa")
    assert_close(scaler.transform(NEW, domains="aa"), (NEW - NEW.mean()) / NEW.std(ddof=0))
    assert scaler.domains_.tolist() == ["a", "aa", "b", "target"]
    assert scaler.counts_.tolist() == [40, 30, 40, 40]


def test_a_pipeline_predicts_for_the_new_domain_by_its_column():
    model = ds.make_pipeline(ds.DomainScaler(), LogisticRegression(), domain_column="site")
    model.fit(X.assign(site=SITES), y)
    moved = (3 * X[SITES == "a"] + 5).assign(site="d")
    with pytest.raises(ValueError, match=r"'e'.*'site' holds 'd'"):
        model.add_domain(moved, "e")
    model.add_domain(moved, "d")
    assert_close(model.predict_proba(moved), model.predict_proba(X[SITES == "a"], domains="a"))


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_late_failure_undoes_the_steps_before_it(failure):
    class Fragile(ds.DomainScaler):
        def add_domain(self, X, domain):
            self.mean_ += 1
            raise failure

    inner, frozen = ds.ComBat(), ds.DomainScaler().fit(ROWS, domains=SITES)
    model = ds.make_pipeline(ds.make_pipeline(inner), FrozenEstimator(frozen), Fragile())
    model.fit(X, domains=SITES)
    before = model.transform(X, domains=SITES)
    with pytest.raises(failure):
        model.add_domain(NEW, "d")
    assert model[0][0] is inner
    assert inner.domains_.tolist() == frozen.domains_.tolist() == ["a", "b", "target"]
    np.testing.assert_array_equal(model.transform(X, domains=SITES), before)


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler()],
        [ds.ComBat(), ds.CORAL()],
        [ds.ComBat(), ds.ImportanceWeights()],
        [ds.ComBat(), ds.make_pipeline(ds.CORAL())],
    ],
)
def test_a_pipeline_has_it_only_if_all_adapting_steps_do(steps):
    assert not hasattr(ds.make_pipeline(*steps, LogisticRegression()), "add_domain")


def test_the_error_of_a_step_without_it_does_not_offer_it():
    with pytest.raises(ValueError, match="fit it again with rows from there"):
        ds.CORAL().fit(X, domains=SITES).transform(X, domains="d")


def test_the_role_tells_which_steps_add_domains():
    steps = [ds.Harmony(), ds.make_pipeline(ds.ComBat(), PCA()), ds.CORAL(), PCA(), "passthrough"]
    assert [ds.step_role(step).adds_domains for step in steps] == [True, True, False, False, False]


def test_forgetting_the_name_of_an_added_domain_is_explained():
    model = ds.make_pipeline(ds.ComBat(), LogisticRegression()).fit(X, y, domains="old")
    with pytest.raises(ValueError, match="without domains= count as 'target'"):
        model.add_domain(NEW, "new").predict(NEW)


def test_a_frozen_model_is_offered_the_steps_that_can_serve_it():
    frozen = FrozenEstimator(LogisticRegression().fit(ROWS, y))
    with pytest.raises(ValueError, match=r"AutoAdaptRegressor.*align_sources=False.*to_source"):
        ds.make_pipeline(ds.ComBat(), frozen).fit(ROWS, y, domains=SITES)
