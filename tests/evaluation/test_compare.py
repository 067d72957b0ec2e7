import pickle
from dataclasses import dataclass

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, make_scorer, recall_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_info

import domainshift as ds
from conventions import site_data

X, Y, DOMAINS = site_data(n_classes=2)
X = X + np.random.default_rng(1).normal(size=X.shape) * 2
LINEAR = {"linear": LogisticRegression()}
CORAL = ds.make_pipeline(ds.CORAL(), LogisticRegression())


def scikit_learns(model, y, scoring, rows=X, domains=DOMAINS):
    return cross_val_score(model, rows, y, groups=domains, cv=LeaveOneGroupOut(), scoring=scoring)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("accuracy", "accuracy"),
        ("neg_log_loss", "neg_log_loss"),
        ("auc", "roc_auc"),
        ("sensitivity", "recall"),
        ("specificity", make_scorer(recall_score, pos_label=0)),
        (make_scorer(accuracy_score), "accuracy"),
        (None, None),
    ],
)
def test_scores_equal_scikit_learns(ours, theirs):
    models = LINEAR | {"near": make_pipeline(StandardScaler(), KNeighborsClassifier())}
    table = ds.compare(models, X, Y, domains=DOMAINS, scoring=ours).table()
    for name, model in models.items():
        np.testing.assert_allclose(table.loc[name], scikit_learns(model, Y, theirs), rtol=1e-12)


def test_many_classes_and_regression_equal_scikit_learns():
    rows, y, domains = site_data(n_features=2)
    result = ds.compare(LINEAR, rows, y, domains=domains, scoring=["auc", "sensitivity"])
    for ours, theirs in (("auc", "roc_auc_ovr"), ("sensitivity", "recall_macro")):
        expected = scikit_learns(LogisticRegression(), y, theirs, rows, domains)
        np.testing.assert_allclose(result.table(ours).loc["linear"], expected)
    table = ds.compare({"ridge": Ridge()}, X, X[:, 0] + Y, domains=DOMAINS).table("r2")
    np.testing.assert_allclose(table.loc["ridge"], scikit_learns(Ridge(), X[:, 0] + Y, "r2"))


def test_pairs_equal_fits_by_hand():
    result = ds.compare({"CORAL": CORAL}, X, Y, domains=DOMAINS, protocol="unlabelled", pairs=True)
    assert result.table().shape == (2, 6)
    for row in result.scores.itertuples():
        source, target = row.source == DOMAINS, row.domain == DOMAINS
        rows = ds.coral(X[source], X[target]) if row.model == "CORAL" else X[source]
        assert row.score == LogisticRegression().fit(rows, Y[source]).score(X[target], Y[target])


def test_the_summary_follows_its_definitions():
    result = ds.compare(LINEAR | {"bayes": GaussianNB()}, X, Y, domains=DOMAINS, protocol=8)
    assert list(result.scores) == ["model", "domain", "repeat", "metric", "score"]
    summary = result.summary()
    baselines = ["no adaptation", "source only", "target only", "pooled"]
    assert list(summary.index) == ["linear", "bayes", *baselines]
    scores = result.scores["score"].to_numpy().reshape(6, 3, 10)
    own, base, row = scores[1].mean(1), scores[2].mean(1), summary.loc["bayes"]
    error = np.std(own - base, ddof=1) * np.sqrt(1 / 3 + 1 / 2)  # Nadeau and Bengio's
    interval = stats.t.interval(0.95, 2, np.mean(own - base), error)
    expected = [own.mean(), own.std(ddof=1), own.min(), np.percentile(scores[1], 20, axis=1).min()]
    columns = ["mean", "std", "worst", "unfavourable", "gain", "gain_low", "gain_high"]
    np.testing.assert_allclose(list(row[columns]), [*expected, (own - base).mean(), *interval])
    assert row["worst_domain"] == ["a", "b", "target"][own.argmin()]
    np.testing.assert_array_equal(scores[0], scores[5])


def test_it_says_when_adaptation_lost(rng):
    y = (rng.random(600) < np.repeat([0.1, 0.5, 0.9], 200)).astype(int)
    rows, domains = rng.normal(size=(600, 2)) + 2 * y[:, None], np.repeat([1, 2, 3], 200)
    result = ds.compare({"<b>": CORAL}, rows, y, domains=domains, protocol="unlabelled", targets=3)
    own, base = result.summary()["mean"]
    assert f"{own:.3f} against {base:.3f}: lost to no adaptation" in str(result)
    assert "<b>" not in result._repr_html_()
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_each_method_is_measured_against_its_own_classifier():
    models = {
        "CORAL": CORAL,
        "mSDA": ds.make_pipeline(ds.MSDA(1), LogisticRegression()),
        "near": ds.make_pipeline(ds.DomainScaler(), KNeighborsClassifier()),
    }
    result = ds.compare(models, X, Y, domains=DOMAINS, protocol="unlabelled")
    assert list(result.references.values()) == ["no adaptation"] * 2 + ["no adaptation (near)"]
    expected = scikit_learns(make_pipeline(StandardScaler(), KNeighborsClassifier()), Y, None)
    np.testing.assert_allclose(result.table().loc["no adaptation (near)"], expected)


def test_the_baseline_of_a_search_is_tuned_too():
    grid = {"coral__ridge": [0.1, 1.0], "logisticregression__C": [1e-9, 1.0]}
    search = ds.DomainSearchCV(CORAL, grid, protocol="unlabelled")
    result = ds.compare({"tuned": search}, X, Y, domains=DOMAINS, protocol="unlabelled")
    assert result.baselines["no adaptation"].param_grid == [{"logisticregression__C": [1e-9, 1.0]}]
    assert result.failures.empty


def test_failures_are_named_and_lose_nothing_else():
    y = np.where(DOMAINS == "b", 0, Y)
    with pytest.warns(UserWarning, match="Some scores are missing"):
        result = ds.compare(
            LINEAR | {"CORAL": CORAL}, X, y, domains=DOMAINS, scoring=["accuracy", "auc", "recall"]
        )
    own = result.failures.query("model == 'linear'")
    assert list(zip(own["domain"], own["metric"], strict=True)) == [("b", "auc"), ("b", "recall")]
    assert result.scores["score"].isna().sum() == len(result.failures) == 2 + 9 + 2
    summary = result.summary()
    assert "no score on 'b'" in summary.loc[("linear", "auc"), "verdict"]
    assert summary.loc[("CORAL", "accuracy"), "verdict"] == "no score"
    assert "needs rows from the held-out domain" in str(result)
    with pytest.raises(ValueError, match="No rows are in the target"):
        ds.compare({"CORAL": CORAL}, X, y, domains=DOMAINS, on_error="raise")


def test_a_domain_with_too_few_rows_is_named():
    domains = np.where(np.arange(len(X)) < 3, "tiny", DOMAINS)
    with pytest.warns(UserWarning, match="'tiny': undefined: no labelled row"):
        table = ds.compare(LINEAR, X, Y, domains=domains, protocol=5, n_repeats=2).table()
    assert table.isna().any().to_dict() == {"a": False, "b": False, "target": False, "tiny": True}


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [0.0, 1.0]])
def test_one_target_label_teaches_a_constant(labels):
    options = {"protocol": 1, "n_repeats": 1, "scoring": "auc"}
    result = ds.compare(LINEAR, X, np.array(labels)[Y], domains=DOMAINS, **options)
    assert (result.table().loc["target only"] == 0.5).all()


def test_text_labels_need_a_positive_class():
    y, options = np.array(["well", "ill"])[Y], {"domains": DOMAINS, "scoring": "sensitivity"}
    with pytest.raises(ValueError, match="pos_label"):
        ds.compare(LINEAR, X, y, **options)
    found = ds.compare(LINEAR, X, y, pos_label="ill", **options).table().loc["linear"]
    np.testing.assert_allclose(found, scikit_learns(LogisticRegression(), Y, "recall"))


def test_rows_without_labels_are_never_scored():
    known = (np.arange(len(Y)) % 5 > 0) & (DOMAINS != "b")
    y = [label if is_known else None for label, is_known in zip(Y, known, strict=True)]
    result = ds.compare(LINEAR, X, y, domains=DOMAINS, keep_predictions=True)
    expected = scikit_learns(LogisticRegression(), Y[known], None, X[known], DOMAINS[known])
    np.testing.assert_allclose(result.table().loc["linear"], expected)
    kept = result.predictions.query("model == 'linear'")
    assert sorted(kept["row"]) == list(np.flatnonzero(known))
    assert ((kept["decision"] > 0) == kept["predicted"]).all()


def messy_cases():
    frame = pd.DataFrame({"x": np.where(X[:, 0] > 3, np.nan, X[:, 0]), "z": X[:, 1]})
    frame = frame.assign(kind=np.where(X[:, 2] > 0, "p", "q"), site=DOMAINS).set_axis(Y)
    encode = make_column_transformer((SimpleImputer(), ["x", "z"]), (OneHotEncoder(), ["kind"]))
    texts = [" ".join(f"w{j}" for j in np.flatnonzero(row > 0)) + " the" for row in X]
    polars = pl.DataFrame(frame.to_dict("list"))
    return {
        "frame": (frame, "site", [encode], None),
        "column": (frame, frame["site"], [encode], "site"),
        "coded column": (frame, frame["site"].factorize()[0], [encode], "site"),
        "polars": (polars, "site", [encode], None),
        "texts": (texts, DOMAINS, [CountVectorizer()], None),
        "sparse": (sp.coo_matrix(X * (X > 0)), DOMAINS, [], None),
    }


@pytest.mark.filterwarnings("ignore:The source and the target do not overlap")
@pytest.mark.parametrize("protocol", ["unlabelled", 12])
@pytest.mark.parametrize("kind", messy_cases())
def test_rows_of_any_kind(kind, protocol):
    rows, domains, steps, column = messy_cases()[kind]
    model = ds.make_pipeline(*steps, ds.CORAL(), LogisticRegression(), domain_column=column)
    grid = {"coral__ridge": [1.0]}
    models = {"fixed": model, "tuned": ds.DomainSearchCV(model, grid, protocol="unlabelled")}
    scoring = ["accuracy"]
    options = {"domains": domains, "protocol": protocol, "n_repeats": 1, "on_error": "raise"}
    result = ds.compare(models, rows, Y, scoring=scoring, **options)
    assert result.summary().loc[["fixed", "tuned", "no adaptation"], "mean"].min() > 0.55
    if protocol == "unlabelled":
        scoring = ["importance_weighted", "reverse_validation", "confidence"]
        first = {"targets": 0 if kind == "coded column" else "a"}
        result = ds.compare({"fixed": model}, rows, Y, scoring=scoring, **options, **first)
        assert result.scores["score"].between(0.3, 1).all()


def test_our_steps_get_domains_inside_scikit_learns_pipeline_too():
    steps = ds.DomainScaler(), ds.MDA(), KNeighborsClassifier()
    models = {"theirs": make_pipeline(*steps), "ours": ds.make_pipeline(*steps)}
    table = ds.compare(models, X, Y, domains=DOMAINS, protocol="unlabelled").table()
    np.testing.assert_array_equal(table.loc["theirs"], table.loc["ours"])
    pooled = make_pipeline(StandardScaler(), KNeighborsClassifier())
    np.testing.assert_allclose(table.loc["no adaptation"], scikit_learns(pooled, Y, None))


def test_our_own_predictors_get_a_linear_baseline():
    result = ds.compare({"MDA": ds.MDAClassifier()}, X, Y, domains=DOMAINS)
    expected = scikit_learns(make_pipeline(StandardScaler(), LogisticRegression()), Y, None)
    np.testing.assert_allclose(result.table().loc["no adaptation"], expected)
    assert result.failures.empty


def study(**options):
    search = ds.DomainSearchCV(
        CORAL, {"coral__ridge": [0.1, 9.0]}, protocol="unlabelled", **options
    )
    options |= {"protocol": 10, "n_repeats": 1}
    return ds.compare({"tuned": search}, X, Y, domains=DOMAINS, **options).scores


def test_workers_give_the_same_scores_and_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    pd.testing.assert_frame_equal(study(n_jobs=2), study())

    def threads(model, X, y):
        return max(pool["num_threads"] for pool in threadpool_info())

    result = ds.compare(LINEAR, X, Y, domains=DOMAINS, scoring=threads, n_jobs=2)
    assert result.scores["score"].max() <= max(joblib.cpu_count() // 2, 1)


def test_it_runs_on_the_back_end_that_the_user_chose():
    distributed = pytest.importorskip("distributed")
    options = {
        "processes": False,
        "n_workers": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
    }
    with distributed.Client(protocol="tcp", **options) as client, joblib.parallel_config("dask"):
        scores = study()
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0
    pd.testing.assert_frame_equal(scores, study())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": [LogisticRegression()]}, "dict from names"),
        ({"models": {"class": LogisticRegression}}, "must be an estimator"),
        ({"models": LINEAR | {"ridge": Ridge()}}, "mix classifiers and regressors"),
        ({"models": {"no adaptation": GaussianNB()}}, "belongs to a baseline"),
        ({"protocol": "unlabeled"}, "'unseen' or 'unlabelled'"),
        ({"protocol": 0}, "protocol"),
        ({"protocol": True}, "protocol"),
        ({"protocol": 500}, "no labelled row to score"),
        ({"domains": "a"}, "two or more domains"),
        ({"domains": DOMAINS[1:]}, "119 values for 120"),
        ({"y": X[:, 0]}, "continuous"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": accuracy_score}, "make_scorer"),
        ({"scoring": []}, "empty"),
        ({"targets": ["z"]}, "targets must be among"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"score_on": "all"}, "score_on"),
        ({"scoring": "recall", "pos_label": 5}, "pos_label must be one of"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        ds.compare(**{"models": LINEAR, "X": X, "y": Y, "domains": DOMAINS} | options)


def test_the_baseline_of_a_tuned_wrapper_is_its_tuned_estimator():
    search = ds.DomainSearchCV(
        ds.LabelShiftClassifier(LogisticRegression()),
        {"estimator__C": [1, 2]},
        protocol="unlabelled",
    )
    result = ds.compare({"tuned": search}, X, Y, domains=DOMAINS, protocol="unlabelled")
    assert result.baselines["no adaptation"].param_grid == [{"C": [1, 2]}]
    assert result.failures.empty


def test_equal_gains_on_few_rows_are_within_noise():
    scores = pd.DataFrame(
        {
            "model": ["m", "m", "base", "base"],
            "domain": ["a", "b"] * 2,
            "score": [0.75, 0.75, 0.5, 0.5],
        }
    ).assign(repeat=0, metric="accuracy")
    result = ds.Comparison(
        scores, scores[:0], {}, {"m": "base"}, "unseen", n_scored={"a": 8, "b": 8}
    )
    row = result.summary().loc["m"]
    error = np.sqrt(0.25 * 0.75 / 16)
    assert row["gain_high"] == pytest.approx(0.25 + stats.t.ppf(0.975, 1) * error)
    assert "no clear difference" in row["verdict"]


def test_a_model_that_needs_target_rows_is_told_the_protocol():
    data = ds.datasets.make_shifted_gaussians(30, random_state=0)
    models = {"coral": ds.make_pipeline(ds.CORAL(), LogisticRegression())}
    with pytest.warns(UserWarning, match='protocol="unlabelled"'):
        ds.compare(models, data.X, data.y, domains=data.domains)


def test_a_step_that_overwrites_its_rows_spoils_no_later_metric():
    def scores(copy):
        model = make_pipeline(StandardScaler(copy=copy), LogisticRegression())
        scoring = ["auc", "accuracy", "score", "confidence", "reverse_validation"]
        options = {"domains": DOMAINS, "protocol": "unlabelled", "scoring": scoring}
        return ds.compare({"scaled": model}, 5 * X + 20, Y, **options).scores["score"]

    np.testing.assert_allclose(scores(copy=False), scores(copy=True))


@pytest.mark.parametrize("metric", ["recall", "precision", "f1", "jaccard", "average_precision"])
def test_pos_label_reaches_every_metric_of_one_class(metric):
    labels = np.array(["ill", "well"])[Y]
    result = ds.compare(LINEAR, X, labels, domains=DOMAINS, scoring=metric, pos_label="ill")
    want = scikit_learns(LogisticRegression(), 1 - Y, metric)
    np.testing.assert_allclose(result.table().loc["linear"], want)


def test_frozen_models_with_equal_settings_are_scored_apart():
    right, wrong = (FrozenEstimator(LogisticRegression().fit(X, y)) for y in (Y, 1 - Y))
    table = ds.compare({"wrong": wrong}, X, Y, domains=DOMAINS, baseline=right).table()
    np.testing.assert_allclose(table.loc["no adaptation"], 1 - table.loc["wrong"])


def test_predictions_are_kept_whatever_the_classes_are_called():
    labels = np.where((Y == 0) | (DOMAINS == "target"), "failed", "passed")
    with pytest.warns(UserWarning, match="all rows are of class 'failed'"):
        result = ds.compare(
            LINEAR, X, labels, domains=DOMAINS, scoring="auc", keep_predictions=True
        )
    assert sorted(result.predictions.query("model == 'linear'")["row"]) == list(range(len(Y)))


def test_a_label_free_scorer_may_be_any_callable():
    @dataclass
    class CountsTargetRows:
        def __call__(self, estimator, X, y, *, X_target, domains):
            return len(X_target)

    options = {"domains": DOMAINS, "protocol": "unlabelled", "scoring": CountsTargetRows()}
    counts = ds.compare(LINEAR, X, Y, **options).table().loc["linear"]
    assert counts.to_dict() == pd.Series(DOMAINS).value_counts().to_dict()


def test_target_only_has_no_label_free_score():
    options = {"protocol": 20, "n_repeats": 1, "scoring": "confidence", "on_error": "raise"}
    with pytest.warns(UserWarning, match="no target labels"):
        result = ds.compare(LINEAR, X, Y, domains=DOMAINS, **options)
    assert set(result.failures["model"]) == {"target only"}


def test_one_target_may_be_a_date():
    years = pd.to_datetime([f"{2020 + row % 3}-01-01" for row in range(len(Y))])
    assert list(ds.compare(LINEAR, X, Y, domains=years, targets=years[0]).table()) == [years[0]]


@pytest.mark.parametrize("name", [None, ("linear", 1)])
def test_names_that_cannot_index_a_table_are_refused(name):
    with pytest.raises(ValueError, match="named by text or numbers"):
        ds.compare({name: LogisticRegression()}, X, Y, domains=DOMAINS)


def test_one_target_is_named_as_the_scope_of_its_interval():
    options = {"domains": DOMAINS, "targets": "target", "baseline": LogisticRegression()}
    result = ds.compare({"near": KNeighborsClassifier(1)}, X, Y, **options)
    n_rows = np.sum(DOMAINS == "target")
    assert f"Rows scored: 'target' ({n_rows}).\nIntervals are for that domain alone." in repr(
        result
    )


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({}, ["mean", "std", "worst", "worst_domain"]),
        ({"targets": "a"}, ["mean"]),
        ({"targets": "a", "protocol": 8}, ["mean", "unfavourable"]),
    ],
)
def test_columns_that_would_repeat_another_are_not_printed(options, columns):
    printed = str(ds.compare(LINEAR, X, Y, domains=DOMAINS, **options))
    assert printed.split("\n")[0].split() == ["accuracy", *columns, "gain", "gain_low", "gain_high"]
    assert ("Unfavourable: " in printed) == ("unfavourable" in columns)
