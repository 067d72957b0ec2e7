import warnings

import joblib
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error

import domainshift as ds
from conventions import site_data

X, CLASSES, DOMAINS = site_data(n_classes=2)
Y = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
MODELS = {"CORAL": ds.make_pipeline(ds.CORAL(), Ridge())}
MAE = make_scorer(mean_absolute_error, greater_is_better=False)


def test_identical_baselines_share_a_line_but_keep_their_scores():
    result = ds.compare({"ridge": Ridge(9)}, X, Y, domains=DOMAINS, protocol=5, baseline=Ridge())
    assert str(result).count("source only") == 1
    assert "\nno adaptation = source only " in str(result)
    assert {"no adaptation", "source only"} <= set(result.summary().index)


@pytest.mark.parametrize(
    ("scoring", "name"),
    [
        ("neg_mean_absolute_error", "MAE"),
        (MAE, "MAE"),
        ({"miss": "neg_mean_absolute_error"}, "miss"),
    ],
)
def test_errors_print_as_positive_and_return_as_negative(scoring, name):
    result = ds.compare(MODELS, X, Y, domains=DOMAINS, protocol="unlabelled", scoring=scoring)
    own, base = result.summary()["mean"]
    assert own < 0
    for text in (str(result), result._repr_html_()):
        assert f"CORAL, {name} {-own:.3f} against {-base:.3f}" in text
        assert f"{name} (lower is better)" in text


def test_rmse_stands_beside_r2_without_being_a_further_metric():
    options = {"domains": DOMAINS, "protocol": "unlabelled", "score_on": "fresh", "n_repeats": 2}
    result = ds.compare(MODELS, X, Y, **options)
    errors = ds.compare(MODELS, X, Y, scoring="neg_root_mean_squared_error", **options)
    np.testing.assert_allclose(result.rmse["score"], -errors.scores["score"])
    assert "(RMSE {:.3f} against {:.3f})".format(*-errors.summary()["mean"]) in str(result)
    assert set(result.scores["metric"]) == {"r2"}


@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", None), ("threading", 2)])
def test_a_warning_comes_once_and_names_the_model_and_its_domains(backend, n_jobs):
    models = {"hasty": LogisticRegression(max_iter=1), "plain": LogisticRegression()}
    with joblib.parallel_config(backend), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ds.compare(models, X, CLASSES, domains=DOMAINS, targets=["a", "b"], n_jobs=n_jobs)
    [warning] = caught
    assert str(warning.message).startswith("'hasty' with 'a', 'b' held out: lbfgs")
    assert (warning.category, warning.filename) == (ConvergenceWarning, __file__)
