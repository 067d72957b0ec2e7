import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import estimator_checks_generator

import domainshift as ds
from conventions import Conventions, site_data

X, Y, DOMAINS = site_data(n_rows=150)
SOURCE = DOMAINS != "target"
CORAL = ds.make_pipeline(ds.CORAL(), LogisticRegression())
PENALTIES = {"logisticregression__C": [1e-9, 1.0]}


WEIGHT_CHECKS = [
    *(
        f"check_sample_weights_{what}"
        for what in ("pandas_series", "not_an_array", "list", "shape")
    ),
    *(f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
    "check_sample_weights_not_overwritten",
    "check_classifiers_one_label_sample_weights",
]


class TestDomainSearchCV(Conventions):
    estimator = ds.DomainSearchCV(
        ds.MDAClassifier(bandwidths=1, invariance=0), {"compactness": [30]}
    )
    tolerance = 1e-6
    expected_failures = {  # noqa: RUF012
        "check_dtype_object": "A TypeError in every fit is reported in one ValueError.",
        **dict.fromkeys(WEIGHT_CHECKS, "This estimator takes no weights; the test below has one."),
    }


def test_scikit_learns_checks_of_weights():
    search = ds.DomainSearchCV(RidgeClassifier(solver="lsqr", tol=1e-12), {"alpha": [1]})
    checks = [c for _, c in estimator_checks_generator(search) if c.func.__name__ in WEIGHT_CHECKS]
    assert len(checks) >= 6
    for check in checks:
        check(search)


def test_it_equals_grid_search_with_one_group_left_out():
    grid, domains = {"C": [0.001, 0.1, 10]}, np.char.add("site ", DOMAINS)
    ours = ds.DomainSearchCV(LogisticRegression(), grid, scoring="neg_log_loss")
    theirs = GridSearchCV(LogisticRegression(), grid, scoring="neg_log_loss", cv=LeaveOneGroupOut())
    ours.fit(X, Y, domains=domains)
    theirs.fit(X, Y, groups=domains)
    for key in ("mean_test_score", "std_test_score", "rank_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))
    assert len(pd.DataFrame(ours.cv_results_)) == 3


@pytest.mark.parametrize(("aggregate", "best"), [("mean", 0), ("worst", 5)])
def test_the_mean_or_the_worst_domain_decides(aggregate, best):
    y, options = np.repeat([0.0, 0, 0, 10], 2), {"scoring": "neg_mean_absolute_error"}
    constant = DummyRegressor(strategy="constant")
    search = ds.DomainSearchCV(constant, {"constant": [0, 5, 10]}, aggregate=aggregate, **options)
    search.fit(X[:8], y, domains=np.repeat([1, 2, 3, 4], 2))
    assert (search.best_params_["constant"], search.best_score_) == (best, -5 if best else -2.5)


@pytest.mark.parametrize(
    ("given", "options", "strategy"),
    [
        ({"domains": DOMAINS[SOURCE]}, {"protocol": "unlabelled"}, "source domains"),
        ({"y_target": Y[~SOURCE]}, {}, "target labels"),
        ({}, {}, "label-free"),
        ({"domains": DOMAINS[SOURCE]}, {"scoring": "reverse_validation"}, "label-free"),
    ],
)
def test_it_uses_what_it_has_and_refits_on_everything(given, options, strategy):
    search = ds.DomainSearchCV(CORAL, PENALTIES, **options)
    search.fit(X[SOURCE], Y[SOURCE], X_target=X[~SOURCE], **given)
    assert (search.strategy_, search.best_index_) == (strategy, 1)
    direct = ds.make_pipeline(ds.CORAL(), LogisticRegression())
    direct.fit(X[SOURCE], Y[SOURCE], X_target=X[~SOURCE], **given)
    np.testing.assert_allclose(search.predict_proba(X), direct.predict_proba(X))
    assert search.score(X, Y) == direct.score(X, Y)


def test_one_source_alone_is_cut_into_folds():
    search = ds.DomainSearchCV(Ridge(), {"alpha": [1e6, 1.0]}).fit(X, X[:, 0])
    assert (search.strategy_, search.best_index_, len(search.scores_)) == ("source folds", 1, 10)


def test_it_reads_the_domain_column():
    frame = pd.DataFrame(X).add_prefix("x").assign(site=np.where(SOURCE, DOMAINS, "new"))
    model = ds.make_pipeline(ds.CORAL(), LogisticRegression(), domain_column="site")
    search = ds.DomainSearchCV(model, PENALTIES, protocol="unlabelled")
    search.fit(frame[SOURCE], Y[SOURCE], X_target=frame[~SOURCE])
    assert (search.target_domain_, list(search.scores_["domain"].unique())) == ("new", ["a", "b"])
    model.fit(frame[SOURCE], Y[SOURCE], X_target=frame[~SOURCE])
    np.testing.assert_allclose(search.predict_proba(frame), model.predict_proba(frame))


def test_a_failing_candidate_ranks_last_and_whole_steps_can_be_searched():
    steps = [LogisticRegression(C=-1), GaussianNB()]
    search = ds.DomainSearchCV(
        ds.make_pipeline(LogisticRegression()), {"logisticregression": steps}
    )
    with pytest.warns(UserWarning, match="fit failed"):
        search.fit(X, Y, domains=DOMAINS)
    assert list(search.cv_results_["rank_test_score"]) == [2, 1]
    assert not hasattr(steps[1], "classes_")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "set protocol='unlabelled'"),
        ({"aggregate": "best"}, "aggregate"),
        ({"param_grid": {"nothing": [1]}}, "nothing"),
        ({"param_grid": {"coral__ridge": 1}}, "param_grid"),
        ({"scoring": "confidence", "target_domain": "z"}, "pass X_target"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        ds.DomainSearchCV(CORAL, PENALTIES).set_params(**options).fit(X, Y, domains=DOMAINS)


def test_a_set_of_label_free_scorers_is_read_as_a_sorted_list():
    search = ds.DomainSearchCV(CORAL, PENALTIES, scoring={"reverse_validation", "confidence"})
    search.fit(X[SOURCE], Y[SOURCE], X_target=X[~SOURCE])
    assert list(search.scores_["metric"].unique()) == ["confidence", "reverse_validation"]
    with pytest.raises(ValueError, match="sample_weight has 2 values for 150 rows"):
        search.score(X, Y, sample_weight=[1, 2])


def test_bounds_and_reports_find_the_domain_column_inside_a_search():
    frame = pd.DataFrame(X).add_prefix("x").assign(site=DOMAINS)
    source, y, target = frame[SOURCE], Y[SOURCE], frame[~SOURCE]
    model = ds.make_pipeline(ds.CORAL(), LogisticRegression(), domain_column="site")
    search = ds.DomainSearchCV(model, {"logisticregression__C": [1.0]}, protocol="unlabelled")
    report = ds.shift_report(source, target, y_source=y, model=search)
    assert "site" not in report.features.index
    assert (
        report.source_error == ds.shift_report(source, target, y_source=y, model=model).source_error
    )
    bound = ds.bounds.disagreement(search.fit(source, y, X_target=target), source, y, target)
    error = 1 - model.fit(source, y, X_target=target).score(source, y)
    assert bound.terms["source error"] == pytest.approx(error)


@pytest.mark.parametrize("wrap", [lambda model: model, ds.make_pipeline], ids=["bare", "pipeline"])
def test_weights_enter_the_fits_and_the_scores(wrap, rng):
    X, y, weights = rng.normal(size=(90, 2)), rng.normal(size=90), rng.uniform(0, 3, 90)
    sites = np.repeat(["a", "b", "target"], 30)
    search = ds.DomainSearchCV(wrap(Ridge()), {}).fit(X, y, domains=sites, sample_weight=weights)
    a, b = ((X[rows], y[rows], weights[rows]) for rows in (sites == "a", sites == "b"))
    want = [Ridge().fit(*b).score(*a), Ridge().fit(*a).score(*b)]
    np.testing.assert_allclose(search.scores_["score"], want)
    np.testing.assert_allclose(search.predict(X), Ridge().fit(X, y, weights).predict(X))
