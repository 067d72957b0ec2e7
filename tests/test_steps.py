"""Roles, fit parameters, weights and forwarded methods, for anyone's model."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, Lasso, LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import domainshift as ds
from conventions import site_data
from domainshift._inputs.stacking import stack
from domainshift._models.fitting import fit_clone
from oracles import assert_close


class Recorder(ds.DomainTransformer):
    takes_unlabelled_rows = True

    def fit(self, X, y=None, *, domains=None, extra=None):
        self.y_, self.extra_ = y, extra
        return self

    def transform(self, X, *, domains=None):
        return X


class LastRecorder(BaseEstimator):
    def fit(self, X, y, sample_weight=None, extra=None):
        self.weights_, self.extra_ = sample_weight, extra
        return self

    def predict_set(self, rows, *, domains=None, level=0.9):
        return domains, level


class Doubling(ds.DomainWeighter):
    def fit(self, X, y=None, *, domains=None, factor=2):
        self.weights_ = np.full(len(X), factor)
        return self


@pytest.fixture
def split():
    X, y, domains = site_data()
    source = domains != "target"
    return X[source], y[source], X[~source], y[~source]


@pytest.mark.parametrize(
    ("step", "fitted_on", "weight_parameter"),
    [
        (ds.CORAL(), "all rows", None),
        (ds.MDA(), "labelled rows", None),
        (ds.ImportanceWeights(), "all rows", None),
        (ds.LabelShiftClassifier(LogisticRegression()), "all rows", "sample_weight"),
        (ds.LabelledOnly(StandardScaler()), "labelled rows", None),
        (KMeans(), "all rows without labels", "sample_weight"),
        (SelectKBest(), "labelled rows", None),
        (make_column_transformer((ds.MSDA(), [0])), "all rows without labels", None),
        (make_column_transformer((ds.LabelledOnly(KMeans()), [0])), "labelled rows", None),
        (GridSearchCV(make_pipeline(Ridge()), {}), "labelled rows", "ridge__sample_weight"),
        (make_pipeline(KNeighborsClassifier()), "labelled rows", None),
        (ds.make_pipeline(make_pipeline(Ridge())), "all rows", "sample_weight"),
        (ds.make_pipeline(KNeighborsClassifier()), "all rows", None),
        (LastRecorder(), "labelled rows", "sample_weight"),
    ],
)
def test_roles(step, fitted_on, weight_parameter):
    role = ds.step_role(step)
    assert (role.fitted_on, role.weight_parameter) == (fitted_on, weight_parameter)


def test_labels_reach_a_step_in_one_form_by_every_route(split):
    X, y, X_target, _ = split
    piped = ds.make_pipeline(Recorder()).fit(X, y, X_target=X_target)[0]
    cloned = fit_clone(Recorder(), stack(X, y, None), stack(X_target, None, "target"))
    for step in (piped, cloned):
        assert step.y_.tolist() == [*y, *[None] * len(X_target)]
        assert step.y_.dtype == y.dtype


@pytest.mark.parametrize("scores", [[-1.0, 2.0], [[0, -1.0], [1, 3.0]]])
def test_a_classifier_needs_only_a_decision_function(scores):
    class Bare(ds.TargetClassifier):
        classes_ = np.array(["no", "yes"])

    class Own(Bare):
        def decision_function(self, X):
            return scores

    assert_close(Own().predict_proba(None)[:, 1], 1 / (1 + np.exp([1, -2])))
    assert Own().score([[0], [0]], ["no", "no"], domains="a") == 0.5
    with pytest.raises(NotImplementedError, match="Bare must define decision_function"):
        Bare().predict([[0]])


@pytest.mark.parametrize("container", [np.array, list, pd.Series])
def test_fit_parameters_are_cut_to_the_rows_that_each_step_sees(container):
    X, y, y_target = np.zeros((4, 1)), [0, None, 1, 1], [None, 0]
    model = ds.make_pipeline(Recorder(), Doubling(), LastRecorder())
    model.fit(
        X,
        y,
        X_target=X[:2],
        y_target=y_target,
        sample_weight=[1, 1, 5, 1],
        recorder__extra=container(range(6)),
        doubling__factor=3,
        lastrecorder__extra=container(range(6)),
        lastrecorder__sample_weight=container([2, 2, 2, 7]),
    )
    assert list(model[0].extra_) == [0, 1, 2, 3, 4, 5]
    assert list(model[-1].extra_) == [0, 2, 3, 5]
    assert list(model[-1].weights_) == [6, 30, 21, 3]
    model.fit(X, y, X_target=X[:2], lastrecorder__extra=container(range(4)), recorder__extra="abcd")
    assert (list(model[-1].extra_), model[0].extra_) == ([0, 2, 3], "abcd")


def test_fit_parameters_pass_through_wrappers(split):
    X, y, X_target, _ = split
    model = ds.make_pipeline(ds.LabelledOnly(StandardScaler()), ds.make_pipeline(Recorder()))
    params = {"labelledonly__sample_weight": y, "domainpipeline__recorder__extra": 3}
    model.fit_transform(X, y, X_target=X_target, **params)
    assert_close(model[0].step_.mean_, np.average(X, axis=0, weights=y))
    assert model[1][0].extra_ == 3
    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2))
    ds.make_pipeline(search).fit(X, y, X_target=X_target, gridsearchcv__groups=y)
    assert search.n_splits_ == 2


def test_bad_fit_parameters_leave_the_pipeline_as_it_was(split):
    X, y, X_target, _ = split
    model = ds.make_pipeline(Recorder(), Doubling(), Ridge()).fit(frame := pd.DataFrame(X), y)
    for params, cause in (
        ({"alpha": 1}, "step__argument.*'recorder', 'doubling', 'ridge'"),
        ({"lasso__alpha": 1}, "step__argument"),
        ({"recorder__extra": y}, "needs 120 values"),
        ({"ridge__sample_weight": y[:5]}, "5 values for 80 rows"),
        ({"ridge__sample_weight": pd.Series(y)[::-1]}, "another order"),
        ({"sample_weight": 0 * y}, "zero for all rows"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.fit(frame, y, X_target=X_target, **params)
        assert len(model.predict(frame)) == len(X)
    with pytest.raises(ValueError, match="weights of 'doubling' must not be negative"):
        model.fit(X, y, doubling__factor=-1)


@pytest.mark.parametrize(
    "nest",
    [
        make_pipeline,
        ds.make_pipeline,
        lambda model: GridSearchCV(make_pipeline(make_pipeline(model)), {}, cv=2),
        lambda model: make_pipeline(GridSearchCV(model, {}, cv=2)),
        lambda model: ds.DomainSearchCV(make_pipeline(model), {}),
    ],
)
def test_weights_reach_a_nested_model(split, nest):
    X, y, X_target, _ = split
    weights = np.abs(X[:, 0])
    want = Ridge().fit(X, y, 2 * weights).predict(X)
    model = ds.make_pipeline(Doubling(), nest(Ridge()))
    assert_close(model.fit(X, y, X_target=X_target, sample_weight=weights).predict(X), want)
    cloned = fit_clone(nest(Ridge()), stack(X, y, None), sample_weight=2 * weights)
    assert_close(cloned.predict(X), want)


def test_weights_follow_metadata_routing_where_it_is_on(split):
    X, y, _, _ = split
    with sklearn.config_context(enable_metadata_routing=True):
        inner = make_pipeline(Ridge().set_fit_request(sample_weight=True))
        ds.make_pipeline(inner).fit(X, y, sample_weight=y)
    assert_close(inner[0].coef_, Ridge().fit(X, y, y).coef_)


@pytest.mark.parametrize(
    ("last", "method", "options"),
    [
        (RandomForestClassifier(3, random_state=0), "apply", {}),
        (KernelDensity(), "score_samples", {}),
        (KNeighborsClassifier(), "kneighbors", {"n_neighbors": 2}),
        (BayesianRidge(), "predict", {"return_std": True}),
    ],
)
def test_any_prediction_method_gets_the_rows_of_its_domain(split, last, method, options):
    X, y, X_target, _ = split
    model = ds.make_pipeline(ds.DomainScaler(), last).fit(X, y, X_target=X_target)
    forwarded = pickle.loads(pickle.dumps(getattr(model, method)))
    for rows, domains in ((X, "source"), (X_target, None)):
        want = getattr(last, method)((rows - rows.mean(axis=0)) / rows.std(axis=0), **options)
        np.testing.assert_allclose(forwarded(rows, domains=domains, **options), want, atol=1e-9)


def test_forwarded_methods_get_the_domains_through_any_nesting(split):
    X, y, _, _ = split
    model = ds.make_pipeline(ds.make_pipeline(LastRecorder()), target_domain="new")
    with pytest.raises(NotFittedError):
        model.predict_set(X)
    assert model.fit(X, y).predict_set(X) == ("new", 0.9)
    assert copy.deepcopy(model).predict_set(X, domains="a", level=0.5) == ("a", 0.5)
    forest = RandomForestClassifier(3, random_state=0)
    search = ds.DomainSearchCV(ds.make_pipeline(forest), {}).fit(X, y)
    np.testing.assert_array_equal(search.apply(X), clone(forest).fit(X, y).apply(X))
    frozen = ds.make_pipeline(FrozenEstimator(search)).fit(X, y)
    np.testing.assert_array_equal(frozen.apply(X), search.apply(X))


def test_only_prediction_methods_are_forwarded():
    for last, names in (
        (SGDRegressor(), ["partial_fit", "densify", "predict_proba", "alpha", "coef_"]),
        (Lasso(), ["path"]),
        (KMeans(), ["fit_predict"]),
        (StandardScaler(), ["inverse_transform", "predict"]),
    ):
        for model in (ds.make_pipeline(last), ds.DomainSearchCV(last, {})):
            assert not [name for name in names if hasattr(model, name)]


@pytest.fixture(params=["boosting", "forest", "lightgbm"])
def trees(request):
    if request.param == "boosting":
        return HistGradientBoostingClassifier(max_iter=8, learning_rate=0.5)
    if request.param == "forest":
        return RandomForestClassifier(8, random_state=0)
    lightgbm = pytest.importorskip("lightgbm")
    return lightgbm.LGBMClassifier(n_estimators=8, learning_rate=0.5, verbose=-1, n_jobs=1)


def two_sites(rng, offset):
    y, sites = np.arange(400) % 2, np.repeat(["a", "b"], 200)
    X = rng.normal(size=(400, 2)) + 3 * y[:, None] + offset * (sites == "b")[:, None]
    return pd.DataFrame(X, columns=["u", "v"]), np.array(["no", "yes"])[y], sites


def test_trees_are_weighted_as_by_hand(trees, rng):
    X, y, _ = two_sites(rng, 0.7)
    model = ds.make_pipeline(ds.ImportanceWeights(), make_pipeline(trees))
    model.fit(X[:200], y[:200], X_target=X[200:])
    by_hand = clone(trees).fit(X[:200], y[:200], sample_weight=model[0].weights_[:200])
    assert_close(model.predict_proba(X), by_hand.predict_proba(X))
    assert not np.allclose(
        model.predict_proba(X), clone(trees).fit(X[:200], y[:200]).predict_proba(X)
    )


def test_trees_are_compared_and_reported_on(trees, rng):
    X, y, sites = two_sites(rng, 10)
    model = ds.make_pipeline(ds.DomainScaler(), trees).set_output(transform="pandas")
    result = ds.compare({"scaled": model}, X, y, domains=sites, protocol="unlabelled")
    assert result.summary().loc["scaled", "gain"] > 0.35
    report = ds.shift_report(X[:200], X[200:], y_source=y[:200], model=trees)
    assert report.shifted
    assert report.source_error < 0.1
    assert report.bound.value >= 0.5  # the true error, since every target row looks like "yes"


def test_a_step_weight_of_none_leaves_the_weights_of_the_pipeline(rng):
    X, y, weights = rng.normal(size=(40, 2)), rng.normal(size=40), rng.random(40)
    model = ds.make_pipeline(Ridge()).fit(X, y, sample_weight=weights, ridge__sample_weight=None)
    np.testing.assert_allclose(model[-1].coef_, Ridge().fit(X, y, weights).coef_)
