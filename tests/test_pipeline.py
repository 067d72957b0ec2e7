import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import domainshift as ds
import oracles
from conventions import site_data
from oracles import assert_close


class Spy(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.X_, self.y_ = X, y
        return self

    def transform(self, X):
        return X


class LastSpy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_ = X, y, sample_weight
        return self


class FirstColumnWeights(BaseEstimator):
    def fit(self, X, y=None):
        return self

    def fit_weights(self, X, y=None, *, domains=None):
        return np.abs(X[:, 0])


@pytest.fixture
def split():
    X, y, domains = site_data()
    source = domains != "target"
    return X[source], y[source], X[~source], y[~source]


def test_equals_the_steps_done_by_hand(split):
    X, y, X_target, _ = split
    model = ds.make_pipeline(StandardScaler(), ds.CORAL(ridge=1.0), Ridge())
    model.fit(X, y + X[:, 0], X_target=X_target)
    both = np.vstack([X, X_target])
    source, target = ((Z - both.mean(axis=0)) / both.std(axis=0) for Z in (X, X_target))
    aligned = oracles.coral(source, target, 1.0)
    ridge = Ridge().fit(aligned, y + X[:, 0])
    assert_close(model.predict(X_target), ridge.predict(target))
    assert_close(model.predict(X, domains="source"), ridge.predict(aligned))
    assert_close(model[:-1].transform(X_target), target)
    assert_close(pickle.loads(pickle.dumps(model)).predict(X_target), ridge.predict(target))


def test_each_step_sees_its_own_rows(split):
    X, y, X_target, y_target = split
    names = np.array(["a", "b", "c"])
    some = [names[label] if i % 4 == 1 else None for i, label in enumerate(y_target)]
    model = ds.make_pipeline(Spy(), ds.LabelledOnly(Spy()), Spy(), LastSpy())
    model.fit(X, names[y], X_target=X_target, y_target=some)
    for spy in (model[0], model[2]):
        np.testing.assert_array_equal(spy.X_, np.vstack([X, X_target]))
        assert spy.y_ is None
    for spy in (model[1].step_, model[3]):
        np.testing.assert_array_equal(spy.X_, np.vstack([X, X_target[1::4]]))
        assert list(spy.y_) == [*names[y], *names[y_target[1::4]]]


@pytest.mark.parametrize(
    "step",
    [SelectKBest(k=2), ds.MDA(), make_column_transformer((SelectKBest(k=1), [0, 1]))],
    ids=["selector", "ours", "nested"],
)
def test_steps_that_need_labels_ignore_unlabelled_rows(split, step):
    X, y, X_target, _ = split
    got = ds.make_pipeline(clone(step)).fit_transform(X, y, X_target=X_target)
    assert_close(got, clone(step).fit(X, y).transform(np.vstack([X, X_target])))


def test_target_encoding_stays_cross_fitted():
    y, ids = np.arange(100) % 2, np.arange(100)[:, None]
    got = ds.make_pipeline(TargetEncoder()).fit_transform(ids, y, X_target=ids[:5])
    assert_close(got[:100], np.full((100, 1), 0.5))


@pytest.mark.parametrize(
    "labels", [[-1, 1, 5], [True, False, True], ["x", "y", "z"], [0.0, 1.0, 2.0]]
)
def test_predictions_have_the_type_of_the_labels(split, labels):
    X, y, X_target, _ = split
    y = np.array(labels)[y]
    model = ds.make_pipeline(ds.CORAL(), LogisticRegression()).fit(X, y, X_target=X_target)
    assert model.predict(X_target).dtype == y.dtype
    assert set(model.classes_) == set(labels)


def test_missing_target_labels_do_not_turn_classes_into_floats(split):
    X, y, X_target, y_target = split
    model = ds.make_pipeline(LastSpy())
    model.fit(X, y, X_target=X_target, y_target=np.where(y_target, y_target, np.nan))
    assert model[0].y_.dtype == y.dtype


@pytest.mark.parametrize("container", [list, np.array, pd.Series, iter])
def test_msda_then_coral_from_raw_text(container):
    moods = ["great", "awful", "good", "bad"]
    books = [f"a {mood} {noun}" for noun in ("novel", "story", "plot") for mood in moods]
    kitchen = [f"the {noun} is {mood}" for noun in ("knife", "pan") for mood in moods]
    model = ds.make_pipeline(CountVectorizer(), ds.MSDA(2), ds.CORAL(), LogisticRegression())
    model.fit(container(books), ["+", "-"] * 6, X_target=container(kitchen))
    assert "knife" in model[0].vocabulary_
    assert list(model.predict(kitchen)) == ["+", "-"] * 4


@pytest.mark.parametrize(
    "first", [np.asarray, sp.csr_matrix, pd.DataFrame, pl.DataFrame, np.ndarray.tolist]
)
@pytest.mark.parametrize("second", [np.asarray, sp.coo_array, pd.DataFrame, pl.DataFrame])
def test_source_and_target_may_come_in_different_containers(split, first, second):
    X, _, X_target, _ = split
    got = ds.make_pipeline(ds.CORAL()).fit_transform(first(X), X_target=second(X_target))
    assert_close(got, np.vstack([ds.coral(X, X_target), X_target]))


@pytest.mark.parametrize("library", [pd, pl])
def test_domain_column(library):
    X, y, domains = site_data()
    columns = {"site": np.where(domains == "target", "c", domains), "kind": np.where(y, "p", "q")}
    columns |= {f"x{j}": X[:, j] for j in range(6)}
    source, target = (
        library.DataFrame({name: values[rows] for name, values in columns.items()})
        for rows in (domains != "target", domains == "target")
    )
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    model = ds.make_pipeline(encode, ds.CORAL(), LogisticRegression(), domain_column="site")
    model.fit(source, y[domains != "target"], X_target=target[list(columns)[::-1]])
    assert list(model[1].domains_) == ["a", "b", "c"]
    assert model.target_domain_ == model[1].target_domain == "c"
    assert "site" in source.columns
    assert_close(model.predict_proba(target[list(columns)[1:]]), model.predict_proba(target))
    assert not np.allclose(model.predict_proba(source), model.predict_proba(source, domains="c"))


def test_scikit_learns_search_works_with_a_domain_column():
    X, y, domains = site_data()
    frame = pd.DataFrame(X).add_prefix("x").assign(site=domains)
    model = ds.make_pipeline(ds.MDA(), KNeighborsClassifier(), domain_column="site")
    search = GridSearchCV(model, {"mda__invariance": [1e4]}, cv=LeaveOneGroupOut())
    search.fit(frame, y, groups=domains)
    rest = domains != "a"
    mda = ds.MDA(invariance=1e4).fit(X[rest], y[rest], domains=domains[rest])
    knn = KNeighborsClassifier().fit(mda.transform(X[rest]), y[rest])
    assert search.cv_results_["split0_test_score"][0] == knn.score(
        mda.transform(X[~rest]), y[~rest]
    )
    assert search.best_estimator_[0].measures_["before"]["domain_discrepancy"] > 0


def test_weights_reach_the_last_step_or_are_refused(split):
    X, y, X_target, _ = split
    model = ds.make_pipeline(FirstColumnWeights(), "passthrough", LastSpy())
    model.fit(X, y, X_target=X_target, sample_weight=y + 1)
    assert_close(model[-1].weights_, np.abs(X[:, 0]) * (y + 1))
    with pytest.raises(ValueError, match=r"KNeighborsClassifier\.fit takes no sample_weight"):
        ds.make_pipeline(FirstColumnWeights(), KNeighborsClassifier()).fit(X, y)


def test_a_frozen_step_is_reused(split):
    X, y, X_target, _ = split
    msda = ds.MSDA(1, scale=1).fit(X[:9])
    model = clone(ds.make_pipeline(FrozenEstimator(msda), LastSpy())).fit(X, y, X_target=X_target)
    assert_close(model[-1].X_, oracles.msda(X[:9], X, 1))


def test_pandas_output_keeps_names(split):
    X, y, X_target, _ = split
    source, target = (pd.DataFrame(Z).add_prefix("x") for Z in (X, X_target))
    model = ds.make_pipeline(ds.DomainScaler(), ds.MDA(), ds.CORAL()).set_output(transform="pandas")
    assert list(model.fit_transform(source, y, X_target=target)) == ["mda0", "mda1"]
    assert list(model.get_feature_names_out()) == ["mda0", "mda1"]


def test_bad_input_is_refused(split):
    X, y, X_target, y_target = split
    model = ds.make_pipeline(ds.CORAL(), LogisticRegression())
    with pytest.raises(NotFittedError):
        model.predict(X)
    for options, cause in (
        ({}, "No rows are in the target"),
        ({"X_target": X_target, "domains": "target"}, "source domain is named 'target'"),
        ({"X_target": X_target[:, :4]}, "6 features.*4"),
        ({"X_target": X_target[:0]}, "X_target has no rows"),
        ({"X_target": ["some text"]}, "both be tables"),
        ({"y_target": y_target}, "without X_target"),
        ({"X_target": X_target, "y_target": y}, "y_target has 80 values for 40"),
        ({"X_target": X_target, "y_target": y_target.astype(str)}, "text"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y, **options)
    with pytest.raises(ValueError, match="must be a transformer"):
        ds.make_pipeline(Ridge(), Ridge()).fit(X, y)
    with pytest.raises(ValueError, match="column 'site'"):
        ds.make_pipeline(Ridge(), domain_column="site").fit(X, y)


def test_nothing_is_lost_silently_in_nested_steps(split):
    X, y, X_target, _ = split
    hidden = make_column_transformer((ds.DomainScaler(), [0, 1]))
    with pytest.raises(ValueError, match="DomainScaler needs the domains, which ColumnTransformer"):
        ds.make_pipeline(hidden, Ridge()).fit(X, y, X_target=X_target)
    with pytest.raises(ValueError, match="would be lost"):
        ds.make_pipeline(ds.make_pipeline(FirstColumnWeights(), Spy()), Ridge()).fit(X, y)
    harmless = make_column_transformer((ds.MSDA(1), [0, 1]), (ds.MDA(), [2, 3]))
    assert ds.make_pipeline(harmless).fit_transform(X, y, X_target=X_target).shape == (120, 6)


def test_weights_pass_through_a_search(split):
    X, y, _, _ = split
    model = ds.make_pipeline(FirstColumnWeights(), GridSearchCV(Ridge(), {"alpha": [1.0]}))
    assert_close(model.fit(X, y).predict(X), Ridge().fit(X, y, np.abs(X[:, 0])).predict(X))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_lone_text_column_reaches_a_vectoriser(library):
    frame = library.DataFrame({"text": ["good", "bad"] * 2, "shop": ["a", "a", "b", "b"]})
    model = ds.make_pipeline(CountVectorizer(), LogisticRegression(), domain_column="shop")
    assert list(model.fit(frame, [1, 0, 1, 0]).predict(frame)) == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "model",
    [
        ds.make_pipeline(Ridge()),
        ds.make_pipeline(Ridge(), domain_column="site"),
        ds.MDA(),
        ds.MDAClassifier(),
        ds.DomainScaler(),
        ds.GroupDROClassifier(),
    ],
    ids=repr,
)
def test_a_columns_name_is_not_taken_for_one_domain(model):
    X, y, _ = site_data()
    with pytest.raises(ValueError, match="X has such a column"):
        model.fit(pd.DataFrame(X).add_prefix("x").assign(site=y), y, domains="site")


def site_frames():
    X, y, domains = site_data()
    frame = pd.DataFrame(X, index=np.arange(len(X)) % 50).add_prefix("x").assign(site=domains)
    return frame[domains != "target"], y[domains != "target"], frame[domains == "target"]


def test_a_frame_that_comes_out_keeps_the_index_of_both_that_went_in():
    source, y, target = site_frames()
    model = ds.make_pipeline(ds.DomainScaler(), domain_column="site").set_output(transform="pandas")
    both = model.fit_transform(source, y, X_target=target)
    pd.testing.assert_frame_equal(both, pd.concat(map(model.transform, (source, target))))


def test_a_column_that_is_text_in_one_frame_alone_is_named():
    source, y, target = site_frames()
    model = ds.make_pipeline(ds.DomainScaler(), LogisticRegression(), domain_column="site")
    with pytest.raises(ValueError, match=r"'x1' holds numbers in X, but .* '\?' in X_target"):
        model.fit(source, y, X_target=target.assign(x1=["1.5"] * (len(target) - 1) + ["?"]))


def test_a_column_without_values_is_not_text():
    source = pl.DataFrame({"a": [1.0, 3.0], "b": [0.0, 1.0]})
    target = source.with_columns(a=pl.lit(None, pl.String))
    rows = ds.make_pipeline(SimpleImputer()).fit_transform(source, X_target=target)
    np.testing.assert_array_equal(rows[:, 0], [1, 3, 2, 2])


def test_slips_in_a_domains_name_are_pointed_out():
    source, y, target = site_frames()
    model = ds.make_pipeline(ds.DomainScaler(), LogisticRegression(), domain_column="site")
    with pytest.warns(UserWarning, match="'a' and 'a '"):
        model.fit(source, y, X_target=target.assign(site="a "))
    with pytest.raises(ValueError, match="Did you mean 'b'"):
        model.predict(target.assign(site=" b"))


def test_a_missing_label_is_not_scored():
    source, y, target = site_frames()
    model = ds.make_pipeline(LogisticRegression(), domain_column="site").fit(source, y)
    with pytest.raises(ValueError, match="missing for row 1"):
        model.score(target[:3], [0, None, 1])
