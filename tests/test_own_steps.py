"""Steps as users write them, and what the guides promise to those who write one."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import domainshift as ds
from conventions import site_data
from oracles import assert_close

ROOT = Path(__file__).parents[1]


class Unchanged(ds.DomainTransformer):
    """Like the next two, it takes no domains, and its fit returns nothing."""

    def fit(self, X, y=None, extra=None):
        self.extra_ = extra

    def transform(self, X):
        return X


class ByFirstColumn(ds.DomainWeighter):
    def fit(self, X, y=None):
        self.weights_ = np.abs(X[:, 0])


class Mean(ds.TargetRegressor):
    def fit(self, X, y, sample_weight=None):
        self.mean_ = np.ma.average(y, weights=sample_weight)

    def predict(self, X):
        return np.full(len(X), self.mean_)


class Tree(ds.TargetClassifier):
    def fit(self, X, y, *, domains=None):
        self.tree_ = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, np.asarray(y))
        self.classes_ = self.tree_.classes_
        return self

    def predict_proba(self, X, *, domains=None):
        return self.tree_.predict_proba(X)


def test_a_step_need_not_take_domains_or_return_itself():
    X, y, sites = site_data()
    model = ds.make_pipeline(Unchanged(), ByFirstColumn(), Mean()).fit(X, y, domains=sites)
    mean = np.average(y, weights=np.abs(X[:, 0]))
    assert_close(model.score(X, y), 1 - np.mean((y - mean) ** 2) / y.var())


def test_fit_parameters_reach_a_steps_own_fit_transform():
    class CrossFitting(Unchanged):
        def fit_transform(self, X, y=None, **fit_params):
            return super().fit_transform(X, y, **fit_params) + self.extra_

    model = ds.make_pipeline(CrossFitting())
    assert model.fit_transform(np.ones((1, 1)), crossfitting__extra=2) == [[3]]


@pytest.mark.parametrize(("change", "found"), [(pd.DataFrame.dropna, 2), (lambda X: None, None)])
def test_a_transformer_that_loses_rows_is_named(change, found):
    class Losing(Unchanged):
        def transform(self, X):
            return change(X)

    with pytest.raises(ValueError, match=f"Losing must return a row for each of the 3 .* {found}"):
        ds.make_pipeline(Losing(), Mean()).fit(pd.DataFrame({"x": [1, None, 3]}), [1.0, 2.0, 3.0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_needs_only_probabilities(n_classes):
    X, y, _ = site_data(n_classes=n_classes)
    model = ds.make_pipeline(Tree()).fit(X, y)
    tree = model[0].tree_
    assert (tree.predict_proba(X) == 0).any()
    assert np.isfinite(model.decision_function(X)).all()
    assert_close(np.exp(model.predict_log_proba(X)), tree.predict_proba(X))
    np.testing.assert_array_equal(model.predict(X), tree.predict(X))


@pytest.mark.parametrize(
    ("method", "shape", "n_classes"),
    [("decision_function", (4, 3), 2), ("decision_function", 4, 3), ("predict_proba", 4, 2)],
)
def test_scores_of_the_wrong_width_are_refused(method, shape, n_classes):
    members = {"classes_": np.arange(n_classes), method: lambda self, X: np.ones(shape)}
    with pytest.raises(ValueError, match=f"Own.{method} must .* each of the {n_classes} classes"):
        type("Own", (ds.TargetClassifier,), members)().predict(np.ones((4, 1)))


@pytest.mark.parametrize(
    ("last", "name"),
    [
        (TransformedTargetRegressor(), "sample_weight"),
        (TransformedTargetRegressor(make_pipeline(Ridge())), "ridge__sample_weight"),
        (VotingRegressor([("a", Ridge()), ("b", "drop")]), "sample_weight"),
        (VotingClassifier([("a", LogisticRegression())], voting="soft"), "sample_weight"),
        (StackingRegressor([("a", Ridge())], cv=2), "sample_weight"),
    ],
)
def test_weights_reach_the_models_of_a_composite(last, name):
    X, y, _ = site_data()
    method = "predict_proba" if is_classifier(last) else "predict"
    model = ds.make_pipeline(ByFirstColumn(), clone(last)).fit(X, y)
    by_hand = clone(last).fit(X, y, **{name: np.abs(X[:, 0])})
    assert_close(getattr(model, method)(X), getattr(by_hand, method)(X))


def test_weights_that_would_miss_a_member_are_refused():
    X, y, _ = site_data()
    last = VotingRegressor([("a", Ridge()), ("b", KNeighborsRegressor())])
    with pytest.raises(ValueError, match="cannot pass it to a model inside it"):
        ds.make_pipeline(ByFirstColumn(), last).fit(X, y)


@pytest.mark.parametrize(
    "nest",
    [
        lambda model: model,
        lambda model: ds.make_pipeline(ds.make_pipeline(model)),
        lambda model: GridSearchCV(model, {}, cv=2, scoring=lambda *_: 0),
    ],
)
def test_a_warning_points_at_the_users_line_from_any_depth(nest):
    X, y, _ = site_data()
    with pytest.warns(UserWarning, match="differ only in case") as caught:
        nest(ds.DomainScaler()).fit(X, y, domains=np.resize(["oslo", "Oslo"], len(X)))
    assert {warning.filename for warning in caught} == {__file__}


def test_the_files_and_checks_that_contributors_are_sent_to_exist():
    guide = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    places = ROOT, ROOT / "python", ROOT / "python" / "domainshift"
    paths = re.findall(r"`(\w+/[\w/]+\.(?:py|md))`", guide)
    assert paths
    assert [path for path in paths if not any((place / path).exists() for place in places)] == []
    for names, file in re.findall(r"\| (`[^|]*) \| `(\w+\.py)` \|", guide):
        source = (places[-1] / "_inputs" / file).read_text("utf-8")
        assert all(f"def {name}(" in source for name in re.findall(r"`(\w+)`", names))
