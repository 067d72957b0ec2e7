import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import domainshift as ds
import oracles
from conventions import Conventions, site_data
from oracles import assert_close, tolerance_of

MEASURES = ("between", "within", "class_discrepancy", "domain_discrepancy")


class TestExact(Conventions):
    estimator = ds.MDA()


class TestLinear(Conventions):
    estimator = ds.MDA(kernel="linear")


class TestLandmarks(Conventions):
    estimator = ds.MDA(n_landmarks=25)


def assert_same_up_to_sign(got, want, tolerance=1e-8):
    assert_close(got * np.sign((got * want).sum(axis=0)), want, tolerance)


@pytest.fixture
def uneven():
    X, y, domains = site_data(n_rows=200, n_classes=4)
    kept = ((domains != "a") | (y != 1)) & ((y != 2) | (np.arange(200) < 90))
    return X[kept], y[kept], domains[kept], site_data(seed=1)[0][:20]


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "polynomial", "cosine"])
@pytest.mark.parametrize("settings", [(100, 100, 0.5), (0, 7, 0), (1e4, 0, 1)])
@pytest.mark.parametrize("n_landmarks", [None, 30])
def test_matches_the_eigenproblem(uneven, dtype, kernel, settings, n_landmarks):
    X, y, domains, new = uneven
    options = dict(zip(("compactness", "invariance", "balance"), settings, strict=True))
    basis = X if n_landmarks is None else X[:n_landmarks]
    features, new_features = oracles.kernel_features(X, new, basis, kernel=kernel, gamma=0.1)
    values, projected, want = oracles.mda(features, y, domains, new_features, **options)

    model = ds.MDA(
        kernel=kernel, gamma=0.1, n_landmarks=n_landmarks and basis, unit_variance=False, **options
    )
    model.fit(X.astype(dtype), y, domains=domains)
    assert_close(model.eigenvalues_, values, tolerance_of(dtype))
    assert_same_up_to_sign(model.transform(new.astype(dtype)), want, tolerance_of(dtype))
    for stage, rows in (("before", features), ("after", projected)):
        traces = [np.trace(matrix) for matrix in oracles.scatter_matrices(rows, y, domains)]
        assert_close(
            [model.measures_[stage][name] for name in MEASURES], traces, tolerance_of(dtype)
        )


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("width", [6, 150])
def test_linear_kernel_far_from_the_origin(convert, width):
    X, y, domains = site_data(n_features=width)
    offset = 1e4 if convert is np.asarray or width == 6 else 1
    values, want, _ = oracles.mda(X, y, domains, X)
    model = ds.MDA(kernel="linear", unit_variance=False)
    assert_same_up_to_sign(model.fit_transform(convert(X + offset), y, domains=domains), want)
    assert_close(model.eigenvalues_, values)


def test_nearly_linear_rbf_in_float32():
    X, y, domains = site_data()
    single, double = (ds.MDA(gamma=1e-6).fit(X.astype(t), y, domains=domains) for t in ("f4", "f8"))
    assert_close(single.eigenvalues_, double.eigenvalues_, 1e-4)
    assert_close(single.transform(X.astype("f4")), double.transform(X), 1e-4)


def test_bandwidth_is_the_median_of_the_labelled_rows():
    X, y, domains = site_data()
    labelled = domains != "target"
    model = ds.MDA(1).fit(X, np.where(labelled, y, np.nan), domains=domains)
    assert model.gamma_ == pytest.approx(oracles.median_gamma(X[labelled]))
    want = ds.MDA().fit(X[labelled], y[labelled], domains=domains[labelled]).transform(X)
    assert_close(model.transform(X), want[:, :1] / want[labelled, 0].std())
    assert list(model.get_feature_names_out()) == ["mda0"]


def test_directions_without_class_differences_are_dropped():
    X, y, domains = site_data()
    assert ds.MDA(kernel="linear").fit_transform(X[:, :1], y, domains=domains).shape == (120, 1)
    with pytest.raises(ValueError, match="same mean"):
        ds.MDA().fit(np.ones_like(X), y)


def test_auto_takes_landmarks_for_many_rows_that_they_span():
    X, y, domains = site_data(n_rows=20_001)
    assert ds.MDA().fit(X.astype("f4"), y, domains=domains).support_.shape == (2000, 6)
    assert ds.MDA().fit(X[:500], y[:500]).support_.shape == (500, 6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_batches_equal_one_fit(uneven, kernel):
    X, y, domains, new = uneven
    streamed = ds.MDA(kernel=kernel, gamma=0.1, n_landmarks=X[:30])
    for rows in np.split(np.argsort(y), [0, 1, 20, 20, 100]):
        streamed.partial_fit(X[rows], y[rows], domains=domains[rows])
    assert_close(streamed.transform(new), clone(streamed).fit(X, y, domains=domains).transform(new))


def test_fit_from_moments_alone(uneven):
    X, y, domains, new = uneven
    sites = [ds.moments(X[domains == s], y[domains == s], domains=s) for s in set(domains)]
    moments = sum(sites) + ds.moments(new, domains="unlabelled")
    want = ds.MDA(kernel="linear").fit(X, y, domains=domains).transform(new)
    assert_close(ds.MDA(kernel="linear").fit_moments(moments).transform(new), want)
    with pytest.raises(ValueError, match="linear"):
        ds.MDA().fit_moments(moments)


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 3},
        {"n_components": 0},
        {"compactness": -1},
        {"invariance": np.nan},
        {"balance": 2},
        {"n_landmarks": 0},
        {"n_landmarks": "all"},
        {"n_landmarks": np.ones((3, 2))},
        {"kernel": "tanh"},
    ],
)
def test_bad_parameters_are_named(options):
    X, y, _ = site_data()
    with pytest.raises(ValueError, match=next(iter(options))):
        ds.MDA(**options).fit(X, y)


def test_close_landmarks_in_float32(rng):
    X = rng.normal(size=(300, 2)).astype(np.float32)
    y = X[:, 0] + rng.normal(size=300) > 0
    single, double = (ds.MDA(n_landmarks=50).fit_transform(Z, y) for Z in (X, X.astype(float)))
    assert_close(single, double, 1e-3)


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"n_landmarks": 30}])
def test_the_output_is_the_papers_on_a_unit_scale(options):
    X, y, domains = site_data()
    unit, paper = (
        ds.MDA(unit_variance=flag, **options).fit_transform(X, y, domains=domains)
        for flag in (True, False)
    )
    assert_close(unit, paper / np.sqrt(paper.var(axis=0).mean()), 1e-7)


def test_a_penalised_classifier_after_it_finds_a_rare_class(rng):
    y = rng.random(1200) < 0.1
    X = rng.normal(size=(1200, 5)) + 1.2 * y[:, None]
    model = ds.make_pipeline(ds.MDA(), LogisticRegression()).fit(X[:600], y[:600])
    assert model.predict(X[600:][y[600:]]).mean() > 0.55


def test_iteration_finds_what_a_factorisation_does(monkeypatch):
    X, y, domains = site_data(n_rows=2400)
    model, module = ds.MDA(compactness=10), "domainshift.representation._discriminant"
    with monkeypatch.context() as patch:
        patch.delattr(f"{module}.factorise")
        found, after = model.fit_transform(X, y, domains=domains), model.measures_["after"]
    monkeypatch.setattr(f"{module}._NARROWEST_PRODUCT", len(X))
    np.testing.assert_allclose(found, model.fit_transform(X, y, domains=domains), atol=1e-8)
    assert after == pytest.approx(model.measures_["after"])
