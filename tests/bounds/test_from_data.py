import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import domainshift as ds
import oracles
from domainshift import bounds
from domainshift.bounds.critic import critic_loss


def draw(rng, n=1000, n_classes=2, honest=1.0):
    """Noisy true features, beside clean ones that name the class on a share of the rows."""
    y = rng.integers(n_classes, size=n)
    shown = np.where(rng.random(n) < honest, y, (y + 1) % n_classes)
    codes = np.eye(n_classes)
    X = np.hstack([4 * codes[y], 9 * codes[shown]]) + rng.normal(size=(n, 2 * n_classes))
    return X, np.array(list("abc"))[y]


def test_critic_loss(rng):
    loss, _ = critic_loss(np.array([[2.0, 0, -1]] * 2), np.array([0, 0]), np.array([True, False]))
    assert loss == pytest.approx([2.578890, np.log(np.exp([0, -2, -3]).sum())], abs=1e-6)
    logits, rest = rng.normal(size=(6, 3)), (rng.integers(3, size=6), np.arange(6) > 2)
    slopes = approx_fprime(logits.ravel(), lambda z: critic_loss(z.reshape(6, 3), *rest)[0].sum())
    oracles.assert_close(critic_loss(logits, *rest)[1].ravel(), slopes, 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(), KNeighborsClassifier()])
def test_disagreement_follows_the_target_error(rng, model, n_classes):
    model.fit(*draw(rng, n_classes=n_classes))
    for honest in (1.0, 0.6):
        X_target, y_target = draw(rng, n_classes=n_classes, honest=honest)
        bound = bounds.disagreement(model, *draw(rng, n_classes=n_classes), X_target)
        error = 1 - model.score(X_target, y_target)
        assert error == pytest.approx(1 - honest, abs=0.05)
        assert error <= bound.value <= error + 0.25
        assert bound.terms["sampling"] == pytest.approx((5 / 500 * np.log(20) / 2) ** 0.5)


def test_disagreement_ignores_order_container_and_unlabelled_rows(rng):
    model, (X, y), (T, _) = LogisticRegression().fit(*draw(rng)), draw(rng), draw(rng, honest=0.7)
    want = bounds.disagreement(model, X, y, T)
    assert bounds.disagreement(model, X[::-1], y[::-1], T[::-1]).value == pytest.approx(
        want.value, abs=0.005
    )
    sparse = bounds.disagreement(model, sp.csr_array(X), y, sp.csr_array(T))
    assert sparse.value == pytest.approx(want.value, abs=0.03)
    partly = bounds.disagreement(model, np.vstack([X, T]), [*y, *[None] * 1000], T)
    assert partly.terms == pytest.approx(want.terms, abs=0.03)


def test_disagreement_of_a_text_pipeline():
    source, y = ["good book", "dull book"] * 200, [1, 0] * 200
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(source, y)
    assert bounds.disagreement(model, source, y, source).value < 0.25
    assert bounds.disagreement(model, source, y, ["sharp knife", "blunt knife"] * 200).vacuous


def test_source_rows_are_predicted_as_the_source(rng):
    (X, y), (T, _) = draw(rng), draw(rng)
    T[:, ::2] += 50
    model = ds.make_pipeline(ds.DomainScaler(), LogisticRegression())
    model.fit(X, y, X_target=T)
    bound = bounds.disagreement(model, *draw(rng), T)
    assert bound.terms["source error"] < 0.01
    assert bound.value < 0.25


def test_binomial_counts_the_labelled_rows(rng):
    model, (T, y) = LogisticRegression().fit(*draw(rng)), draw(rng, honest=0.7)
    errors = int((model.predict(T[:50]) != y[:50]).sum())
    found = bounds.binomial(model, T, [*y[:50], *[None] * 950])
    assert found.terms == bounds.binomial(n_errors=errors, n_samples=50).terms


def test_vc_bounds_estimate_their_terms(rng):
    (X, y), (T, y_target) = draw(rng), draw(rng, 600, honest=0.6)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    found = bounds.ben_david(model, X, y, T + 1, joint_error=0.1)
    assert found.details["vc_dim"] == 5
    assert found.details["divergence"] == pytest.approx(ds.proxy_a_distance(X, T + 1), abs=0.1)
    counts = {"n_labelled": 1000, "n_unlabelled": 600, "source_error": 1 - model.score(X, y)}
    assert found.terms == pytest.approx(bounds.ben_david(**counts, **found.details).terms)
    assert "no guarantee" in " ".join(found.notes)

    flipped = np.where(y == "a", "b", "a")
    assert bounds.ben_david(model, X, y, T, y_target).terms["joint error"] < 0.03
    assert bounds.ben_david(model, X, y, X + 1e-3, flipped).terms["joint error"] > 0.9

    weighted = bounds.alpha_weighted(model, X, y, T, [*y_target[:40], *[None] * 560])
    terms = {name: weighted.details[name] for name in found.details}
    want = bounds.alpha_weighted(n_source=1000, n_target=40, n_unlabelled=600, **terms)
    assert weighted.terms == want.terms


def test_multi_source_prefers_the_near_source(rng):
    (X, y), (T, y_target) = draw(rng, 4000), draw(rng)
    domains = np.repeat(["near", "<far>"], 2000)
    X[2000:] += 10
    model = LogisticRegression().fit(X, y)
    found = bounds.multi_source(model, X, y, T, y_target, domains=domains)
    assert found.details["weights"] == {"<far>": 0, "near": 1}
    assert "<far>" not in found._repr_html_()


def test_refusals(rng):
    X, y = draw(rng, 60)
    model = LogisticRegression().fit(X, y)
    for call, message in [
        (lambda: bounds.ben_david(model, X, y, X), "cannot be estimated without"),
        (lambda: bounds.ben_david(KNeighborsClassifier().fit(X, y), X, y, X), "vc_dim is known"),
        (lambda: bounds.ben_david(LinearSVC().fit(X, np.arange(60) % 3), X, y, X), "two classes"),
        (lambda: bounds.disagreement(model, X, y), "X_target is None"),
        (lambda: bounds.disagreement(model, X, y, X[:3]), "X_target has 3 sample"),
        (lambda: bounds.disagreement(model, X, y == "a", X), "the model predicts 'a', 'b'"),
        (lambda: bounds.disagreement(model, X, y, X, source_error=0), "numbers or data"),
        (lambda: bounds.binomial(LinearRegression(), X, y), "classifier"),
        (lambda: bounds.mda_excess_risk(model), "fitted MDA"),
        (lambda: bounds.mda_excess_risk(ds.MDA(kernel="linear").fit(X, y)), "no upper limit"),
        (lambda: bounds.mmd_deviation(X, X, kernel="linear"), "kernel must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        bounds.disagreement(LogisticRegression(), X, y, X)


def test_mmd_deviation_covers_the_true_distance(rng):
    X, Y = rng.normal(size=(1000, 1)), rng.normal(2, size=(500, 1))
    found = bounds.mmd_deviation(X, pd.DataFrame(Y), gamma=0.5)
    true = (2 / 3**0.5 * (1 - np.exp(-4 / 6))) ** 0.5
    assert 0 < found.details["lower"] < true < found.details["upper"]
    assert found.value == pytest.approx(0.301461, abs=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"n_landmarks": 20}, {"kernel": "linear"}, {"kernel": "polynomial"}]
)
def test_mda_bounds_from_a_fitted_model(rng, options):
    (X, y), domains = draw(rng, 90, 3), np.repeat(["p", "q", "r"], [20, 30, 40])
    model = ds.MDA(gamma=0.02, **options).fit(X, y, domains=domains)
    # The norm of a function in the span of the rows follows from its values there.
    K = oracles.gram(X, X, options.get("kernel", "rbf"), 0.02)
    centring, values = np.eye(90) - 1 / 90, model.transform(X)
    if "n_landmarks" in options:
        own = oracles.gram(model.support_, model.support_, gamma=0.02)
        trace = np.trace(model.coef_.T @ own @ model.coef_)
    else:
        trace = np.trace(values.T @ np.linalg.pinv(centring @ K @ centring, 1e-12) @ values)
    numbers = {"trace": trace, "feature_norm": K.diagonal().max() ** 0.5}
    want = bounds.mda_excess_risk(n_samples=90, **numbers)
    assert bounds.mda_excess_risk(model, X).terms == pytest.approx(want.terms, rel=1e-4)
    want = bounds.mda_generalization(n_domains=3, n_per_domain=20, **numbers)
    assert bounds.mda_generalization(model, X).terms == pytest.approx(want.terms, rel=1e-4)
