"""Frames as people have them: other labels, other orders, other types in the target."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import domainshift as ds
from conventions import site_data
from domainshift._inputs.rows import join_rows
from oracles import assert_close

LABELS = {
    "wavelengths": [400.0, 402.5, 405.0, 407.5, 410.0, 412.5],
    "levels": pd.MultiIndex.from_product([["left", "right"], [1, 2, 3]]),
    "dates": pd.date_range("2020-01-01", periods=6),
    "bins": pd.interval_range(0, 6),
    "mixed": [0, "a", 1.5, "b", 2, None],
}
MODELS = [
    ds.GroupDROClassifier(),
    ds.make_pipeline(ds.CORAL(), LogisticRegression()),
    ds.LabelShiftClassifier(ds.GroupDROClassifier(), cv=2),
    ds.DomainSearchCV(ds.GroupDROClassifier(), {}),
]


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("labels", LABELS)
def test_columns_are_matched_by_any_label(model, labels):
    X, y, domains = site_data()
    frame, new = pd.DataFrame(X, columns=LABELS[labels]), domains == "target"
    options = {} if model is MODELS[0] else {"X_target": frame[new].iloc[:, ::-1]}
    found = model.fit(frame[~new], y[~new], **options).predict_proba(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="must match"):
        model.predict(frame.set_axis([0.5, 1, 2, 3, 4, 5], axis=1))
    model.fit(X[~new], y[~new], **dict.fromkeys(options, X[new]))
    assert_close(found, model.predict_proba(X), 1e-6)


@pytest.mark.parametrize("labels", LABELS)
def test_labels_match_their_spelling_in_a_file(labels, tmp_path):
    X = site_data()[0]
    frame = pd.DataFrame(X, columns=LABELS[labels])
    spelt = pd.DataFrame(X, columns=[str(label) for label in frame.columns.tolist()])
    assert_close(ds.gram(frame, spelt.iloc[:, ::-1]), ds.gram(X, X.copy()))
    ds.moments(frame).save(tmp_path / "file")
    scaler = ds.DomainScaler().fit_moments(ds.Moments.load(tmp_path / "file"))
    assert_close(scaler.transform(frame.iloc[:, ::-1]), (X - X.mean(axis=0)) / X.std(axis=0))


LIBRARIES = [pd.DataFrame, pl.from_pandas, arrow, lambda frame: arrow(frame).to_batches()[0]]


@pytest.mark.parametrize("first", LIBRARIES, ids=["pandas", "polars", "arrow", "batch"])
@pytest.mark.parametrize("second", LIBRARIES, ids=["pandas", "polars", "arrow", "batch"])
def test_every_library_is_matched_with_every_other(first, second):
    X, y, domains = site_data()
    frame, new = pd.DataFrame(X).add_prefix("x").assign(site=domains), domains == "target"
    target = second(frame[new].iloc[:, ::-1])
    model = ds.make_pipeline(ds.CORAL(), LogisticRegression(), domain_column="site")
    found = model.fit(first(frame[~new]), y[~new], X_target=target).predict_proba(target)
    model.set_params(domain_column=None)
    model.fit(X[~new], y[~new], domains=domains[~new], X_target=X[new])
    assert_close(found, model.predict_proba(X[new]), 1e-6)
    assert not ds.shift_report(first(frame), second(frame.iloc[:, ::-1])).shifted


def test_an_arrow_table_is_compared_by_its_own_columns():
    X, y, domains = site_data()
    table = pa.table({"a": X[:, 0], "b": X[:, 1], "site": pa.array(domains).dictionary_encode()})
    models = {"scaled": ds.make_pipeline(ds.DomainScaler(), LogisticRegression())}
    found = ds.compare(models, table, pa.chunked_array([y]), domains="site", protocol="unlabelled")
    expected = ds.compare(models, X[:, :2], y, domains=domains, protocol="unlabelled")
    pd.testing.assert_frame_equal(found.scores, expected.scores)


DAYS = pd.to_datetime(["2020-01-01", "2020-01-02"])
COLUMNS = [
    (pd.Categorical(["b", "a"]), pd.Categorical(["c", "a"]), "category", ["b", "a", "c", "a"]),
    (pd.Categorical(["b", "a"]), ["c", None], "category", ["b", "a", "c", None]),
    (pd.Categorical([1, 2]), [2.0, np.nan], "category", [1, 2, 2, None]),
    (pd.array(["b", "a"], "string"), pd.Categorical(["c", "a"]), "string", ["b", "a", "c", "a"]),
    (pd.array(["b", "a"], "string"), [np.nan, np.nan], "string", ["b", "a", None, None]),
    ([True, False], [True, None], "boolean", [True, False, True, None]),
    ([True, False], [0.0, 1.0], "bool", [True, False, False, True]),
    ([True, False], [0.5, 1.0], "float64", [1, 0, 0.5, 1]),
    ([1.0, 0.0], [None, True], "float64", [1, 0, None, 1]),
    ([1, 2], [3.0, np.nan], "Int64", [1, 2, 3, None]),
    ([1, 2], [None, None], "Int64", [1, 2, None, None]),
    ([1, 2], [3.5, np.nan], "float64", [1, 2, 3.5, None]),
    (np.int8([1, 2]), [300, 4], "int64", [1, 2, 300, 4]),
    (np.int32([1, 2]), [2**60 + 1, 4], "int64", [1, 2, 2**60 + 1, 4]),
    (np.float32([1, 2]), [0.1, 4], "float64", [1, 2, 0.1, 4]),
    (DAYS, ["2020-01-03", None], "datetime", [*DAYS, pd.Timestamp("2020-01-03"), None]),
]


@pytest.mark.parametrize(("source", "target", "dtype", "values"), COLUMNS)
def test_a_stacked_column_keeps_the_sources_type(source, target, dtype, values):
    first, second = pd.DataFrame({"c": source}), pd.DataFrame({"c": target})
    before = first.copy(), second.copy()
    joined = join_rows(first, second)["c"]
    assert str(joined.dtype).startswith(dtype)
    assert [None if pd.isna(value) else value for value in joined] == values
    for frame, copy in zip((first, second), before, strict=True):
        pd.testing.assert_frame_equal(frame, copy)
    for library in (pl.from_pandas, arrow):
        if not isinstance(source, pd.Categorical) or source.categories.dtype.kind != "i":
            for other in (second, library(second)):
                found = join_rows(library(first), other)["c"]
                assert (
                    found.to_list() if library is pl.from_pandas else found.to_pylist()
                ) == values


def test_polars_enums_are_united():
    first, second = (
        pl.DataFrame({"c": pl.Series(levels, dtype=pl.Enum(levels))})
        for levels in (["b", "a"], ["c", "a"])
    )
    joined = join_rows(first, second)["c"]
    assert (joined.to_list(), joined.dtype) == (["b", "a", "c", "a"], pl.Enum(["b", "a", "c"]))


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ([1, 2], ["3", "?"], r"numbers in X, but values such as '\?' in X_target"),
        (["3", "?"], [1, 2], r"numbers in X_target, but values such as '\?' in X\b"),
        (DAYS, ["01/02/2020", None], "dates in X, but values such as '01/02/2020'"),
    ],
)
def test_a_column_of_another_kind_is_refused(source, target, message):
    with pytest.raises(ValueError, match=message):
        join_rows(pd.DataFrame({"c": source}), pd.DataFrame({"c": target}))


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("category", OneHotEncoder(handle_unknown="ignore", sparse_output=False)),
        (bool, SimpleImputer()),
        (bool, "passthrough"),
        ("int64", "passthrough"),
    ],
)
def test_a_selector_of_types_picks_what_it_would_in_the_source(rng, kind, step):
    y = rng.random(200) < 0.5
    X = pd.DataFrame({"noise": rng.normal(size=200), "clue": pd.Series(y).astype(kind)})
    target = X.assign(clue=[None, *X["clue"][1:]])
    if kind == "category":
        X["clue"] = X["clue"].cat.rename_categories(["no", "yes"])
        target["clue"] = pd.Categorical(["maybe", *X["clue"][1:]])
    selector = make_column_selector(dtype_include=kind)
    prepare = make_column_transformer((step, selector), ("passthrough", ["noise"]))
    model = ds.make_pipeline(prepare, HistGradientBoostingClassifier(max_iter=5))
    assert model.fit(X, y, X_target=target).score(target, y) > 0.99
    assert model[0].transformers[0][2] is selector


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, arrow])
def test_a_flag_is_the_same_column_as_booleans_and_as_floats(library):
    X, y, _ = site_data(n_classes=2)
    frame = pd.DataFrame(X).add_prefix("x").assign(flag=X[:, 0] > 0)
    floats, model = frame.astype(float), ds.DivDisClassifier(n_init=1, max_iter=5)
    found = model.fit(library(frame), y, X_target=library(floats)).predict_proba(floats)
    assert_close(found, model.fit(floats, y, X_target=floats).predict_proba(floats))


def test_tensors_of_any_type_are_read():
    torch = pytest.importorskip("torch")
    X, y, _ = site_data()
    half = torch.tensor(X).bfloat16()
    for tensor in (half, torch.tensor(X, requires_grad=True), list(half.clone().requires_grad_())):
        plain = np.array([row.tolist() for row in tensor])
        assert_close(ds.gram_dot(tensor, tensor, tensor), ds.gram_dot(plain, plain, plain), 1e-4)
        model = ds.make_pipeline(SimpleImputer(), ds.CORAL(), LogisticRegression())
        assert model.fit(tensor, torch.tensor(y), X_target=tensor).score(tensor, y) > 0.9
        assert not ds.shift_report(tensor, plain).shifted


@pytest.mark.parametrize("library", ["dask", "polars"])
def test_a_lazy_frame_is_refused_by_name(library):
    X, y, domains = site_data()
    frame = pd.DataFrame(X).add_prefix("x")
    lazy = pl.from_pandas(frame).lazy()
    if library == "dask":
        pytest.importorskip("dask", "2025.1")  # before which its frames need one more package
        lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    model = ds.make_pipeline(SimpleImputer(), LogisticRegression()).fit(frame, y)
    for call in (
        lambda: ds.moments(lazy),
        lambda: ds.mmd(lazy, frame),
        lambda: ds.gram_dot(frame, frame, lazy),
        lambda: ds.shift_report(frame, lazy),
        lambda: ds.CORAL().fit(lazy, domains=domains),
        lambda: ds.DomainScaler().fit(lazy, domains="a"),
        lambda: ds.DomainScaler().fit(frame).transform(lazy),
        lambda: ds.MDA().fit(lazy, y),
        lambda: ds.AutoAdaptClassifier().fit(frame, y, X_target=lazy),
        lambda: ds.compare({"m": model}, lazy, y, domains=domains),
        lambda: model.predict(lazy),
    ):
        with pytest.raises(ValueError, match=r"is a lazy \w+Frame.*(compute|collect)"):
            call()
