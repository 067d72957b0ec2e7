"""Models, metrics and names that take the rows as they are, but not everything made of them."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import domainshift as ds

SITES = np.repeat(["a", "b"], 60)


def table(rng, offset=0.0):
    X = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("pqr"))
    return X + offset, (X.p + X.q + rng.normal(size=120) / 2 > 0).to_numpy().astype(int)


def first(y, n_labels):
    return np.where(np.arange(len(y)) < n_labels, y, np.nan)


def words_of(model):
    return " ".join(model.explanation_.split())


def strict(column):
    encoder = make_column_transformer((OneHotEncoder(), [column]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression())


def test_boolean_domains_act_as_any_names(rng):
    (X, y), (new, _) = table(rng), table(rng, 2)
    named, flagged = (
        ds.AutoAdaptClassifier(LogisticRegression()).fit(X, y, domains=domains, X_target=new)
        for domains in (SITES, SITES == "b")
    )
    assert flagged.explanation_ == named.explanation_


@pytest.mark.parametrize("validate", [True, False])
def test_a_model_that_refuses_moved_columns_is_not_given_them(validate, rng):
    (X, y), (new, _) = table(rng), table(rng, 2)
    X["hour"], new["hour"] = np.arange(120) % 24 + 0.5, 12.5 + np.arange(120) % 12
    model = ds.AutoAdaptClassifier(strict("hour"), validate=validate).fit(X, y, X_target=new)
    assert "aligned columns" not in model.weights_
    assert "ruled out aligned columns: Found unknown categories" in words_of(model)
    assert len(model.predict(new)) == 120


def test_a_trial_that_the_model_refuses_is_skipped(rng):
    (X, y), (new, _) = table(rng), table(rng, 2)
    X["ward"], new["ward"] = SITES, "a"
    model = ds.AutoAdaptClassifier(strict("ward")).fit(X, y, domains=SITES, X_target=new)
    assert model.scores_.empty
    with pytest.raises(ValueError, match="'C' parameter"):
        ds.AutoAdaptClassifier(LogisticRegression(C=-1)).fit(X, y, X_target=new)


@pytest.mark.filterwarnings("error")
def test_a_search_is_quiet_about_fits_on_a_few_labels(rng):
    (X, y), (new, labels) = table(rng), table(rng, 2)
    search = GridSearchCV(LogisticRegression(), {"max_iter": [100]})
    model = ds.AutoAdaptClassifier(search).fit(X, y, X_target=new, y_target=first(labels, 10))
    assert list(model.scores_) == ["target"]


def test_a_candidate_that_did_not_run_has_no_score(rng):
    (X, y), (new, labels) = table(rng), table(rng, 2)
    model = ds.AutoAdaptClassifier(LogisticRegression())
    model.fit(X, y, domains=SITES, X_target=new, y_target=first(labels, 20))
    scores = model.scores_.loc["target labels alone"]
    assert scores.isna().to_dict() == {"a": True, "b": True, "target": False}
    assert "labels alone" not in words_of(model).partition("On the target's")[0].split("held")[1]


@pytest.mark.parametrize(
    ("scoring", "cause"),
    [("f1", "which of 'n', 'y'"), ("sensitivity", "make_scorer"), ("r2", "cannot score a class")],
)
def test_a_metric_that_cannot_serve_is_refused_without_any_trial(scoring, cause, rng):
    X, y = table(rng)
    with pytest.raises(ValueError, match=cause):
        ds.AutoAdaptClassifier(scoring=scoring, validate=False).fit(X, np.array(["n", "y"])[y])


def test_predictions_that_the_metric_refuses_do_not_stop_the_fit(rng):
    X, new = rng.normal(size=(2, 120, 2))
    model = ds.AutoAdaptRegressor(LinearRegression(), scoring="neg_mean_poisson_deviance")
    model.fit(X, 9 + X[:, 0], X_target=new - 20, y_target=first(9 + new[:, 0], 12))
    assert model.score(new - 20, 9 + new[:, 0]) > 0.9


def test_weights_for_a_model_without_them_name_that_model(rng):
    X, y = table(rng)
    with pytest.raises(ValueError, match="KNeighborsClassifier"):
        ds.AutoAdaptClassifier(KNeighborsClassifier()).fit(
            X.assign(ward=SITES), y, sample_weight=1 + y
        )


def test_labels_that_may_mislead_are_pointed_out(rng):
    (X, y), (new, labels) = table(rng), table(rng)
    model = ds.AutoAdaptClassifier(FrozenEstimator(LogisticRegression().fit(*table(rng))))
    model.fit(X, y, X_target=new, y_target=np.where(labels == 1, 1, np.nan))
    assert "labels are all 1" in words_of(model)
    model.fit(X, y, X_target=new, y_target=first(np.where(new.r > 0, 2, labels), 30))
    assert "does not know 2" in words_of(model)


def test_durations_survive_csv():
    X = pd.DataFrame({"stay": pd.to_timedelta([1, 2.5, None, 4] * 9, unit="D"), "ward": "a"})
    encoder = ds.learners.TableEncoder().fit(X)
    read = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    np.testing.assert_array_equal(encoder.transform(read), encoder.transform(X))


def test_counts_of_zero_can_be_scored_by_their_deviance(rng):
    X, new = rng.normal(size=(2, 120, 2))
    y, labels = rng.poisson(np.exp([X[:, 0], new[:, 0]]))
    model = ds.AutoAdaptRegressor(PoissonRegressor(), scoring="neg_mean_poisson_deviance")
    model.fit(X, y, X_target=new, y_target=first(labels, 20))
    assert model.scores_.loc["no adaptation", "target"] < 0


def coded_table(rng, n_rows, offset):
    code = rng.integers(20, size=n_rows) + 5 * bool(offset)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 4)) + offset).add_prefix("x").assign(shop=code)
    return frame, code % 2


@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_codes_of_a_users_categories_are_not_aligned(rng, is_frozen):
    codes = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["shop"]))
    own = make_pipeline(codes, LogisticRegression())
    own = FrozenEstimator(own.fit(*coded_table(rng, 500, 0))) if is_frozen else own
    (X, y), (new, truth) = coded_table(rng, 500, 0), coded_table(rng, 500, 5)
    model = ds.AutoAdaptClassifier(own, assume="measurement", assume_held_out=True)
    known = new.shop < 20
    assert model.fit(X, y, X_target=new).score(new[known], truth[known]) == 1


def test_the_baseline_of_a_bare_model_reads_text_too(rng):
    X, y = coded_table(rng, 200, 0)
    models = {"auto": ds.AutoAdaptClassifier(LogisticRegression())}
    X = X.assign(shop=np.where(y, "odd", "even"))
    result = ds.compare(models, X, y, domains=np.repeat(["a", "b"], 100), protocol="unlabelled")
    assert result.table().to_numpy().min() == 1


def patients(rng, n_rows):
    age, sex = rng.integers(20, 80, n_rows), rng.choice(["f", "m"], n_rows)
    X = pd.DataFrame({"age": age, "sex": sex, "bmi": rng.normal(27, 4, n_rows)})
    X[["pulse", "pressure", "sugar"]] = rng.normal(90, 10, (n_rows, 3))
    return X, age + 20 * (sex == "m") + rng.normal(0, 3, n_rows) > 70


def own_pipeline():
    steps = (StandardScaler(), ["age", "bmi"]), (OneHotEncoder(), ["sex"])
    return make_pipeline(make_column_transformer(*steps), LogisticRegression())


@pytest.mark.parametrize("own", [None, own_pipeline()], ids=["ours", "own"])
def test_one_column_in_another_unit_is_converted_and_no_other(rng, own):
    (X, y), (new, truth) = patients(rng, 400), patients(rng, 400)
    new = new.assign(age=12 * new.age, bmi=new.bmi + 3)
    model = ds.AutoAdaptClassifier(own).fit(X, y, X_target=new)
    assert model.score(new, truth) > 0.9
    assert model.estimators_["aligned columns"][0].columns_.tolist() == [0]
    assert "another unit" in " ".join(model.explanation_.split())


def test_larger_things_are_not_taken_for_another_unit(rng):
    size = np.exp(rng.normal(np.repeat([0, 1.2], 300), 0.3))
    X = size[:, None] * rng.lognormal(0, 0.1, (600, 4))
    model = ds.AutoAdaptRegressor(LinearRegression()).fit(X[:300], size[:300], X_target=X[300:])
    assert model.score(X[300:], size[300:]) > 0.9


def test_codes_for_gaps_and_capitals_give_the_result_of_clean_rows(rng):
    (X, y), (new, _) = patients(rng, 200), patients(rng, 200)
    new["age"] = new.age.where(rng.random(200) < 0.8)
    saved = new.fillna(-999).assign(sex=new.sex.str.upper())
    clean, coded = (ds.AutoAdaptClassifier().fit(X, y, X_target=rows) for rows in (new, saved))
    np.testing.assert_allclose(coded.predict_proba(saved), clean.predict_proba(new))
    assert "read as gaps: -999 in 'age'" in coded.explanation_
    with pytest.raises(ValueError, match="'age' holds -999 in the target alone"):
        ds.AutoAdaptClassifier(own_pipeline()).fit(X, y, X_target=saved)


@pytest.mark.parametrize("own", [None, own_pipeline()], ids=["ours", "own"])
def test_target_labels_that_were_learnt_cannot_calibrate(rng, own):
    (X, y), (new, truth) = patients(rng, 100), patients(rng, 30)
    model = ds.AutoAdaptClassifier(own, validate=False)
    model.fit(X, y, X_target=new[:12], y_target=truth[:12])
    assert model.count_learnt_target_rows(new[new.columns[::-1]][4:]) == 8
    sets = ds.ConformalClassifier(FrozenEstimator(model))
    with pytest.raises(ValueError, match="learnt from the labels of 12 of these rows"):
        sets.fit(new, truth, domains="target")
    assert sets.fit(new[12:], truth[12:], domains="target").calibration_ == ("target labels",)
