import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

from domainshift._linear.solver import (
    Design,
    Penalty,
    as_model,
    fit_linear,
    loss_terms,
    solve_linear,
)

LOSSES = ["squared", "logistic", "modified_huber", "multinomial"]


def problem(rng, loss, shape, sparse):
    X = rng.normal(1, 1, shape) * rng.uniform(0.2, 3, shape[1])
    X *= rng.random(shape) < (0.05 if sparse else 1)
    scores = X[:, :3] - X[:, :3].mean(axis=0) + rng.normal(size=(len(X), 3))
    y = {"squared": scores[:, 0], "multinomial": scores.argmax(axis=1)}.get(loss, scores[:, 0] > 0)
    return X, y


def slopes(loss, z, y):
    if loss == "multinomial":
        return softmax(z, axis=1) - np.eye(z.shape[1])[y]
    y = y[:, None] * 1.0
    if loss == "modified_huber":
        margin = (2 * y - 1) * z
        return (2 * y - 1) * np.where(margin < -1, -4, -2 * np.maximum(1 - margin, 0))
    return 2 * (z - y) if loss == "squared" else expit(z) - y


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(200, 5), (500, 150), (80, 1500)])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_gradient_vanishes(rng, loss, shape, sparse, fit_intercept):
    X, y = problem(rng, loss, shape, sparse)
    weights = rng.random(len(X)) * (rng.random(len(X)) < 0.9) / len(X)
    offset = rng.normal(size=(len(X), 3 if loss == "multinomial" else 1))
    penalty = 0.1 if loss == "modified_huber" else 1e-3
    rows = sp.csr_array(X) if sparse else X
    design = Design(rows, fit_intercept=fit_intercept)
    start = np.zeros((1, design.width, offset.shape[1]))
    [parameters], minimum = solve_linear(
        [design],
        y,
        loss,
        Penalty(np.array([[penalty]])),
        start,
        sample_weight=weights,
        offset=offset,
    )
    model = as_model(design, parameters, minimum)
    weighted = weights[:, None] * slopes(loss, X @ model.coef + model.intercept + offset, y)
    assert np.abs(X.T @ weighted + 2 * penalty * model.coef).max() < 1e-6
    assert np.abs(weighted.sum(axis=0) if fit_intercept else model.intercept).max() < 1e-6
    values = loss_terms(loss, model.decide(rows) + offset, y).values
    assert model.objective == pytest.approx(weights @ values + penalty * (model.coef**2).sum())


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_matches_scikit_learn(rng, loss, dtype):
    X, y = problem(rng, loss, (300, 8), False)
    model = fit_linear(X.astype(dtype), y, loss, penalty=0.5, sample_weight=np.ones(300))
    peer = LogisticRegression(solver="newton-cg", tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.coef.T, peer.coef_, atol=1e-5)
    np.testing.assert_allclose(model.intercept, peer.intercept_, atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_warm_start_reaches_the_same_minimum(rng, loss):
    X, y = problem(rng, loss, (300, 40), False)
    design = Design(X)
    warm = fit_linear(
        design, y, loss, penalty=0.01, start=fit_linear(design, y, loss, penalty=1e-6)
    )
    np.testing.assert_allclose(warm.coef, fit_linear(X, y, loss, penalty=0.01).coef, atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("width", [6, 300])
def test_scales_offsets_and_repeats_of_columns_do_no_harm(rng, loss, width):
    X, y = problem(rng, loss, (3000, width), False)
    awkward = X @ np.triu(np.ones((width, width))) * np.logspace(-4, 4, width) + 100
    awkward = np.column_stack([awkward, awkward[:, 0], np.ones(len(X))])
    expected = fit_linear(X, y, loss, penalty=0).objective
    assert fit_linear(awkward, y, loss, penalty=0).objective == pytest.approx(expected, rel=1e-7)


def test_separable_rows_and_absent_classes_stay_finite(rng):
    X = rng.normal(size=(40, 3))
    y = (X[:, 0] > 0) * 1
    for model in (
        fit_linear(X, y, "logistic", penalty=0),
        fit_linear(X, y * 0, "logistic", penalty=1),
        fit_linear(X, y, "multinomial", penalty=1e-9, n_outputs=3),
    ):
        assert np.isfinite(model.decide(X)).all()
        assert model.objective < 1e-3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_rows", [900, 3000])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_nearly_collinear_float32_columns_are_told_apart(rng, loss, n_rows):
    own, common = rng.normal(size=(n_rows, 12)), rng.normal(size=(n_rows, 1))
    X = (1e5 * common + 10 * own).astype(np.float32)
    y = own[:, :6].sum(axis=1) - own[:, 6:].sum(axis=1) + rng.normal(size=n_rows)
    # The same span in columns that any solver finds easy.
    easy = np.linalg.qr(X - X.mean(axis=0, dtype=float))[0] * n_rows**0.5
    if loss == "squared":
        want = LinearRegression().fit(easy, y).predict(easy)
    else:
        # Heavy rows drown the penalty, whose name depends on scikit-learn's version.
        oracle = LogisticRegression(tol=1e-9).fit(easy, y := y > 0, sample_weight=1e9)
        want = oracle.decision_function(easy)
    got = fit_linear(X, y, loss, penalty=1e-6).decide(X)[:, 0]
    assert np.std(got - want) < 0.01 * np.std(want)
