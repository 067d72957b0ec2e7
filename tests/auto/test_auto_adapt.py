import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import domainshift as ds
from conventions import Conventions, site_data
from domainshift._inputs.stacking import stack
from domainshift.auto._diagnosis import diagnose
from domainshift.auto._policy import possible_blends, posterior_weights
from domainshift.auto._reading import read_problem
from oracles import assert_close


class AutoConventions(Conventions):
    target = "unlabelled"
    takes_gaps = True
    # A row at a tree's threshold can fall to either side.
    tolerance = 1e-3
    float32_tolerance = 5e-2

    def test_bad_input_is_refused_and_loses_nothing(self):
        self.target = "unseen"  # it needs no target rows
        super().test_bad_input_is_refused_and_loses_nothing()


class TestAutoAdaptClassifier(AutoConventions):
    estimator = ds.AutoAdaptClassifier()


class TestAutoAdaptRegressor(AutoConventions):
    estimator = ds.AutoAdaptRegressor()


def gaussians(rng, n_rows, mix=(0.5, 0.5), offset=0.0):
    y = rng.choice(len(mix), n_rows, p=mix)
    return rng.normal(size=(n_rows, 8)) + 1.2 * np.eye(8)[y] + offset, y


def words(rng, n_rows, share, drift=0.0, n_words=1500):
    """Counts in which a fifth of the words lean to one class."""
    fixed = np.random.default_rng(1)
    leaning = fixed.choice([-1, 1], n_words) * (np.arange(n_words) % 5 == 0)
    rates = 0.04 * np.exp(drift * fixed.normal(size=n_words))
    y = (rng.random(n_rows) < share).astype(int)
    return sp.csr_array(rng.poisson(rates * (1 + 0.6 * np.outer(2 * y - 1, leaning))) * 1.0), y


def first_labels(y, count):
    return [label if row < count else None for row, label in enumerate(y)]


def messy(rng, n_rows, offset=0.0):
    """Eight readings, a category that matters, gaps, a date and an identifier."""
    X, y = gaussians(rng, n_rows)
    frame = pd.DataFrame(X + offset * (-1) ** np.arange(8)).add_prefix("lab")
    frame.iloc[::17, 3] = np.nan
    frame["ward"] = np.where(rng.random(n_rows) < 0.15 + 0.7 * y, "icu", "day")
    frame["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(700, size=n_rows), "D"
    )
    frame["record"] = [f"r{offset}-{row}" for row in range(n_rows)]
    return frame, np.array(["well", "ill"])[y]


@pytest.mark.parametrize("n_target", [0, 20, 400])
def test_without_a_shift_it_is_the_plain_model(rng, n_target):
    (X, y), (new, _) = gaussians(rng, 400, (0.3, 0.3, 0.4)), gaussians(rng, 400, (0.3, 0.3, 0.4))
    model = ds.AutoAdaptClassifier(validate=False)
    model.fit(X, y, X_target=new[:n_target] if n_target else None)
    assert model.weights_ == {"no adaptation": 1}
    assert model.shift_ == ("none" if n_target else "unknown")
    assert model.explanation_.startswith("Chose: no adaptation.")
    assert model.scores_.empty
    plain = ds.learners.PlainClassifier().fit(X, y)
    assert np.abs(model.predict_proba(new) - plain.predict_proba(new)).mean() < 0.01


@pytest.mark.parametrize("mix", [(0.5, 0.5), (0.2, 0.8)])
@pytest.mark.parametrize("n_target", [15, 80])
def test_the_test_of_the_columns_holds_its_level(rng, mix, n_target):
    def pvalue():
        (X, y), (new, _) = gaussians(rng, 150), gaussians(rng, n_target, mix)
        X, new = (np.c_[part, rng.random((len(part), 4)) < 0.02] for part in (X, new))
        rows = stack(X, y, None, new)
        return diagnose(read_problem(ds.AutoAdaptClassifier(), rows)).pvalue

    assert np.mean([pvalue() < 0.05 for _ in range(100)]) <= 0.07


@pytest.mark.parametrize("mix", [(0.1, 0.9), (0.0, 1.0)])
def test_label_shift_is_corrected_for_the_target_only(rng, mix):
    (X, y), (X_target, y_target) = gaussians(rng, 1000), gaussians(rng, 1000, mix)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=X_target)
    assert (model.shift_, next(iter(model.weights_))) == ("class mix", "class-mix correction")
    np.testing.assert_allclose(model.target_mix_, mix, atol=0.13)
    assert (
        model.score(X_target, y_target) > model.score(X_target, y_target, domains="source") + 0.05
    )
    assert_close(model.predict_proba(X, domains="source"), model.unadapted_.predict_proba(X), 1e-12)
    with pytest.raises(ValueError, match="elsewhere"):
        model.predict(X, domains="elsewhere")


@pytest.mark.parametrize("share", [0.5, 0.15, 1.0])
def test_shifted_text_is_not_harmed_by_another_class_mix(rng, share):
    (X, y), (X_target, y_target) = words(rng, 1000, 0.5), words(rng, 600, share, drift=0.6)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=X_target)
    plain = LogisticRegression(C=0.1).fit(X, y)
    assert model.shift_ == "features"
    assert model.score(X_target, y_target) > plain.score(X_target, y_target) - 0.01


def test_sparse_rows_are_never_made_dense(rng):
    n_rows, width = 3000, 20_000
    y = np.arange(n_rows) % 2
    columns = rng.integers(width, size=(n_rows, 20))
    columns[:, :4] = rng.integers(10, size=(n_rows, 4)) + 10 * y[:, None]
    columns[n_rows // 2 :, 4:8] = 20 + rng.integers(10, size=(n_rows // 2, 4))
    X = sp.csr_array(
        (np.ones(columns.size), (np.repeat(np.arange(n_rows), 20), columns.ravel())),
        (n_rows, width),
    )
    tracemalloc.start()
    model = ds.PseudoLabelClassifier(16).fit(X[:1500], y[:1500], X_target=X[1500:])
    auto = ds.AutoAdaptClassifier().fit(X[:1500], y[:1500], X_target=X[1500:])
    scores = [fitted.score(X[1500:], y[1500:]) for fitted in (model, auto)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert min(scores) > 0.95
    assert peak < n_rows * width * 8 / 2


def test_held_out_sources_move_weight_to_alignment(rng):
    # Each site's offset moves the threshold, which the target's rows alone cannot show.
    offsets = np.outer([-1.1, -0.4, 0.4, 1.1, 0.8], [1, -1, 0.5, 0.5, 0, 0, 0, 0])
    parts = [gaussians(rng, 400, offset=offset) for offset in offsets]
    X, y = (np.concatenate(values) for values in zip(*parts[:4], strict=True))
    sites = np.repeat(list("abcd"), 400)
    checked, unchecked = (
        ds.AutoAdaptClassifier(validate=validate).fit(X, y, domains=sites, X_target=parts[4][0])
        for validate in (True, False)
    )
    assert sorted(checked.scores_.columns) == list("abcd")
    assert unchecked.scores_.empty
    assert "4 sources held out" in checked.explanation_
    assert next(iter(checked.weights_)) == "aligned columns"
    assert checked.score(*parts[4]) > unchecked.score(*parts[4]) + 0.03


def test_sources_are_held_out_without_target_rows():
    X, y, domains = site_data()
    model = ds.AutoAdaptClassifier().fit(X, y, domains=np.char.add("site ", domains))
    assert list(model.scores_.index) == ["no adaptation", "the diagnosis"]
    assert model.score(X, y, domains="a new site") > 0.9


def test_validation_never_sees_the_labels_that_it_scores(rng):
    X, y = rng.normal(size=(200, 150)), rng.integers(2, size=200)
    model = ds.AutoAdaptClassifier().fit(X[:100], y[:100], X_target=X[100:], y_target=y[100:])
    assert model.scores_["target"].max() < 0.68


def test_the_weights_are_the_mean_blend_of_the_posterior(rng):
    prior, losses = np.array([0.6, 0.3, 0.1]), np.array([1.0, 0.7, 0.9])
    blends, log_prior = possible_blends(prior)
    assert_close(posterior_weights(blends, log_prior, []), prior, 1e-12)
    draws = np.array([rng.multinomial(4, shares) for shares in rng.dirichlet(prior, 40_000)]) / 4
    likelihoods = (draws @ losses + 1 / 11) ** -5
    found = posterior_weights(blends, log_prior, [(blends @ losses, 10)])
    np.testing.assert_allclose(found, np.average(draws, 0, likelihoods), atol=0.01)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_messy_frame_from_another_instrument(rng, convert):
    (X, y), (new, truth) = messy(rng, 600), messy(rng, 400, offset=4)
    model = ds.AutoAdaptClassifier().fit(convert(X), y, X_target=convert(new))
    assert model.score(convert(new), truth) > 0.85 > model.score(new, truth, domains="source")
    assert set(model.moved_columns_) == {f"lab{k}" for k in range(8)}
    assert model.moved_columns_[0] in model.explanation_
    assert all(name in model.explanation_ for name in [*model.weights_, "'record' was left out"])
    assert sum(model.weights_.values()) == pytest.approx(1)


def test_the_user_can_say_what_differs(rng):
    (X, y), (new, truth) = gaussians(rng, 600), gaussians(rng, 600, offset=np.eye(8)[0] * 2 + 0.3)
    unsure, told, same = (
        ds.AutoAdaptClassifier(assume=assume).fit(X, y, X_target=new)
        for assume in ("auto", "measurement", "population")
    )
    assert "cannot tell a new population" in " ".join(unsure.explanation_.split())
    assert same.weights_ == {"no adaptation": 1}
    assert told.score(new, truth) > unsure.score(new, truth) + 0.05
    with pytest.raises(ValueError, match="assume"):
        ds.AutoAdaptRegressor(assume="class mix").fit(X, y)


def own_pipeline():
    readings = [f"lab{k}" for k in range(8)]
    columns = make_column_transformer((OneHotEncoder(), ["ward"]), ("passthrough", readings))
    return make_pipeline(columns, HistGradientBoostingClassifier(max_iter=20))


@pytest.mark.parametrize(
    "own",
    [
        RandomForestClassifier(20, random_state=0),
        LinearSVC(),
        KNeighborsClassifier(15),
        own_pipeline(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_users_kind_of_model_is_kept(rng, own):
    (X, y), (new, truth) = messy(rng, 600), messy(rng, 400, offset=4)
    model = ds.AutoAdaptClassifier(own).fit(X, y, X_target=new, y_target=first_labels(truth, 12))
    assert model.score(new[12:], truth[12:]) > 0.75
    stored = pickle.dumps(model)
    assert b"ExtraTrees" not in stored
    assert b"PseudoLabel" not in stored
    assert not hasattr(own, "n_features_in_")


def test_a_frozen_model_is_adapted_and_never_refitted(rng):
    deployed, (X, y) = own_pipeline().fit(*messy(rng, 800)), messy(rng, 400)
    (new, truth), before = messy(rng, 400, offset=4), pickle.dumps(deployed)
    model = ds.AutoAdaptClassifier(FrozenEstimator(deployed)).fit(X, y, X_target=new)
    assert model.score(new, truth) > deployed.score(new, truth) + 0.05
    assert pickle.dumps(deployed) == before
    assert pickle.dumps(model).count(b"_baseline_prediction") == 1


def test_a_slip_in_the_labels_is_reported_at_the_users_line_only(rng):
    X = rng.normal(size=(300, 4))
    y = np.where(X[:, 0] < 0, "no", np.where(np.arange(300) < 20, "Yes", "yes"))
    with pytest.warns(UserWarning, match="both 'Yes' and 'yes'") as caught:
        ds.AutoAdaptClassifier().fit(X, y, X_target=X / 2 + 3)
    assert {warning.filename for warning in caught} == {__file__}


def test_a_class_in_place_of_a_model_is_refused(rng):
    X = rng.normal(size=(60, 2))
    with pytest.raises(ValueError, match="estimator must be a scikit-learn classifier"):
        ds.AutoAdaptClassifier(LogisticRegression).fit(X, X[:, 0] > 0, X_target=X)


def test_a_frozen_model_is_refused_on_its_training_rows(rng):
    X, y = gaussians(rng, 400)
    frozen = FrozenEstimator(RandomForestClassifier(30, random_state=0).fit(X, y))
    with pytest.raises(ValueError, match="trained on"):
        ds.AutoAdaptClassifier(frozen).fit(X, y, X_target=X + 1)
    assert ds.AutoAdaptClassifier(frozen, assume_held_out=True).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_few_labels_correct_a_regressors_level_and_slope(rng, is_frozen):
    X, new = rng.normal(size=(2, 500, 4))
    y, truth = X[:, 0] + rng.normal(size=500) / 9, 5 + 2 * new[:, 0] + rng.normal(size=500) / 9
    own = FrozenEstimator(LinearRegression().fit(new, new[:, 0])) if is_frozen else None
    model = ds.AutoAdaptRegressor(own).fit(X, y, X_target=new, y_target=first_labels(truth, 20))
    assert model.score(new, truth) > 0.95
    assert model.score(X, y, domains="source") > 0.75


def test_regression_undoes_an_instrument_but_not_a_population(rng):
    traits = rng.normal(size=(1500, 2))
    X, y = traits @ rng.normal(size=(2, 12)) + rng.normal(size=(1500, 12)) / 5, traits[:, 0]
    high = y > 0.7
    population = ds.AutoAdaptRegressor().fit(X[~high], y[~high], X_target=X[high])
    assert population.weights_["no adaptation"] > 0.9
    new = X[1000:] + rng.normal(size=12)
    assert ds.AutoAdaptRegressor().fit(X[:1000], y[:1000], X_target=new).score(new, y[1000:]) > 0.95


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "balanced_accuracy", "f1_macro"])
def test_scoring_weighs_the_candidates(rng, scoring):
    (X, y), (new, truth) = gaussians(rng, 300), gaussians(rng, 200)
    model = ds.AutoAdaptClassifier(LogisticRegression(), scoring=scoring)
    model.fit(X, y, X_target=new, y_target=first_labels(1 - truth, 60))
    assert model.scores_["target"].idxmax() == next(iter(model.weights_)) == "target labels alone"
    assert scoring in model.explanation_


def test_weights_decide_between_two_rules(rng):
    X, y = gaussians(rng, 800)
    flipped, (new, truth) = np.arange(800) % 2 == 0, gaussians(rng, 300, offset=0.2)
    for weight, is_right in ((0.05, True), (20, False)):
        model = ds.AutoAdaptClassifier(assume="measurement")
        model.fit(X, y ^ flipped, X_target=new, sample_weight=np.where(flipped, weight, 1))
        assert abs(model.score(new, truth) - is_right) < 0.3


@pytest.mark.parametrize("offset", [0, 4])
def test_probabilities_are_as_sure_as_they_are_right(rng, offset):
    mix = [0.25] * 4
    (X, y), (new, truth) = gaussians(rng, 1500, mix), gaussians(rng, 3000, mix, offset)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=new)
    confidence = model.predict_proba(new).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(new, truth), abs=0.05)


def test_a_saved_model_holds_no_row(rng):
    (X, y), (new, _) = gaussians(rng, 300), gaussians(rng, 300, offset=4)
    model = ds.AutoAdaptClassifier().fit(X, y, X_target=new)
    assert "self-training" in model.weights_
    stored = pickle.dumps(model)
    assert not any(row[:2].tobytes() in stored for row in np.r_[X, new])
    clusters = model.estimators_["self-training"][-1].estimators_[0]
    assert len(clusters._model["rows"]["base"]) <= len(new) / 3
    assert len(clusters._view_map["landmarks"]["base"]) <= len(np.r_[X, new]) / 3


def test_in_compare_the_baseline_is_its_own_unadapted_blend():
    X, y, domains = site_data()
    result = ds.compare(
        {"auto": ds.AutoAdaptClassifier()}, X, y, domains=domains, protocol="unlabelled"
    )
    assert isinstance(result.baselines["no adaptation"], ds.learners.PlainClassifier)


@pytest.mark.parametrize(
    "make", [ds.AutoAdaptClassifier, ds.PseudoLabelClassifier, ds.SelfTrainedRidgeClassifier]
)
class TestEdges:
    def test_a_class_that_only_the_target_has(self, make, rng):
        (X, y), (X_target, y_target) = gaussians(rng, 200), gaussians(rng, 200, (0.3, 0.3, 0.4))
        X_target[y_target == 2, 2] += 5
        given = np.where(np.arange(200) < 40, y_target, np.nan)
        model = make().fit(X, y, X_target=X_target, y_target=given)
        assert (model.predict(X_target[y_target == 2]) == 2).mean() > 0.8

    @pytest.mark.parametrize(
        "kind", ["one column", "one target row", "lone row", "constant", "two rows", "far"]
    )
    def test_tiny_and_odd_inputs_give_probabilities(self, make, kind, rng):
        (X, y), (X_target, _) = gaussians(rng, 90), gaussians(rng, 90, offset=2)
        X, y, X_target = {
            "one column": (X[:, :1], y, X_target[:, :1]),
            "one target row": (X, y, X_target[:1] + 9),
            "lone row": (X, np.append(y[:-1], 2), X_target),
            "constant": (X * 0 + 0.1, y, X_target * 0 + 0.1),
            "two rows": (X[:2], [0, 1], X_target),
            "far": (X, y, X_target + 1e9),
        }[kind]
        probabilities = make().fit(X, y, X_target=X_target).predict_proba(X_target)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)

    def test_labels_only_in_the_target_are_refused(self, make):
        X, y, _ = site_data()
        with pytest.raises(ValueError, match="no source row"):
            make().fit(X, X_target=X, y_target=y)

    def test_works_as_the_last_step_of_a_pipeline(self, make):
        X, y, _ = site_data()
        piped = ds.make_pipeline(make()).fit(X[:60], y[:60], X_target=X[60:] + 1)
        alone = make().fit(X[:60], y[:60], X_target=X[60:] + 1)
        assert_close(piped.predict_proba(X), alone.predict_proba(X), 1e-8)


def test_unlabelled_rows_that_are_not_named_as_the_target_are_pointed_out(rng):
    X, y = gaussians(rng, 60)
    sites = np.repeat(["old", "new"], 30)
    with pytest.warns(UserWarning, match="without a label in.*'new'.*set target_domain") as caught:
        model = ds.AutoAdaptClassifier().fit(X, np.where(sites == "old", y, np.nan), domains=sites)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="domains"):
        model.predict(X, domains=sites[:5])
