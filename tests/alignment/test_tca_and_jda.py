import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import domainshift as ds
import oracles
from conventions import Conventions, site_data
from domainshift._features import landmarks
from oracles import assert_close


class TestTCA(Conventions):
    estimator = ds.TCA(4)
    target = "unlabelled"


class TestTCAWithLandmarks(TestTCA):
    estimator = ds.TCA(4, n_landmarks=25)


class TestJDA(Conventions):
    estimator = ds.JDA(4, max_iter=3)
    target = "unlabelled"


class TestJDAWithoutKernel(TestJDA):
    estimator = ds.JDA(4, kernel=None, max_iter=3)


def mmd_matrix(domains, among):
    """The papers' L for some of the rows, averaged over the sources that have any."""
    target = among & (domains == "target")
    sources = [among & (domains == name) for name in set(domains) - {"target"}]
    signs = [s / s.sum() - target / target.sum() for s in sources if s.any() and target.any()]
    return sum(np.outer(e, e) for e in signs) / max(len(signs), 1) + np.zeros((len(domains),) * 2)


def journal_form(K, L, mu, count):
    """Eigenvalues and W, for features or kernel values K with one row a sample."""
    H = np.eye(len(K)) - 1 / len(K)
    values, W = scipy.linalg.eigh(K.T @ H @ K, K.T @ L @ K + mu * np.eye(K.shape[1]))
    W = W[:, ::-1][:, :count]
    return values[::-1][:count], W / np.sqrt((K @ W).var(axis=0).mean())


def assert_close_up_to_sign(got, want, tolerance=1e-6):
    assert_close(got * np.sign((got * want).sum(axis=0)), want, tolerance)


def hide_target(y, domains):
    return np.where(domains == "target", np.nan, y)


@pytest.mark.parametrize("n_rows", [60, 300])
@pytest.mark.parametrize("mu", [1e-3, 10.0])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "polynomial", "cosine", None])
def test_tca_solves_the_journal_form(kernel, mu, n_rows, rng):
    X, _, domains = site_data(n_rows)
    new = rng.normal(size=(7, 6))
    K, K_new = (Z if kernel is None else oracles.gram(Z, X, kernel, 0.05) for Z in (X, new))
    values, W = journal_form(K, mmd_matrix(domains, np.ones(n_rows, bool)), mu, 4)
    model = ds.TCA(4, kernel=kernel, gamma=0.05, mu=mu).fit(X, domains=domains)
    assert_close(model.eigenvalues_, values, 1e-6)
    assert_close_up_to_sign(model.transform(new), (K_new - K.mean(axis=0)) @ W, 1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("width", "offset", "kernel"), [(1, 0, "rbf"), (400, 1000, None)])
def test_float32_agrees_at_low_rank_and_far_from_the_origin(width, offset, kernel):
    X, _, domains = site_data(300, width)
    double, single = (
        ds.TCA(kernel=kernel).fit_transform((X + offset).astype(dtype), domains=domains)
        for dtype in (np.float64, np.float32)
    )
    assert_close(single @ single.T, double @ double.T, 5e-3)


def test_whitening_meets_the_papers_constraint():
    X, _, domains = site_data(300)
    Z = ds.TCA(10, whiten=True).fit_transform(X, domains=domains)
    assert_close(Z.T @ Z / len(Z), np.eye(10), 1e-7)


def test_a_small_mu_closes_the_gap_and_a_huge_one_gives_principal_components():
    X, _, domains = site_data()
    X -= X.mean(axis=0)
    Z = ds.TCA(3, mu=1e-9).fit_transform(X, domains=domains)
    assert np.abs(Z[domains == "a"].mean(axis=0) - Z[domains == "target"].mean(axis=0)).max() < 1e-6

    Z = ds.TCA(3, kernel="linear", mu=1e14).fit_transform(X, domains=domains)
    assert scipy.linalg.subspace_angles(Z, KernelPCA(3).fit_transform(X)).max() < 1e-6
    K = oracles.gram(X, X, gamma=0.1)
    Z = ds.TCA(3, gamma=0.1, mu=1e14).fit_transform(X, domains=domains)
    assert scipy.linalg.subspace_angles(Z, KernelPCA(3).fit_transform(K)).max() < 1e-6


@pytest.mark.parametrize("method", [ds.TCA, ds.JDA])
class TestBoth:
    def test_all_rows_as_landmarks_are_exact(self, method):
        X, y, domains = site_data()
        exact, other = (
            method(4, n_landmarks=rows).fit_transform(X, hide_target(y, domains), domains=domains)
            for rows in (None, X)
        )
        assert_close_up_to_sign(other, exact)

    def test_iterations_ignore_the_order_of_rows_and_agree_with_transform(self, method):
        X, y, domains = site_data(300, 20)
        y, order = hide_target(y, domains), np.random.default_rng(0).permutation(300)
        shuffled = method(8).fit(X[order], y[order], domains=domains[order])
        assert_close(shuffled.transform(X), method(8).fit_transform(X, y, domains=domains), 1e-10)

    def test_mu_means_the_same_with_few_landmarks(self, method):
        X, y, domains = site_data(600)
        exact, few = (
            method(2, mu=1.0, n_landmarks=n).fit(X, y, domains=domains) for n in (None, 150)
        )
        assert_close(few.eigenvalues_, exact.eigenvalues_, 0.15)

    def test_blocks_give_the_same_result(self, method, monkeypatch):
        X, y, domains = site_data(2500)
        model, y = method(4, n_landmarks=40), hide_target(y, domains)
        whole = model.fit_transform(X, y, domains=domains)
        monkeypatch.setattr(landmarks, "BATCH_VALUES", 1)
        assert_close(model.fit_transform(X, y, domains=domains), whole)

    def test_features_of_all_rows_are_never_held(self, method, monkeypatch):
        monkeypatch.setattr(landmarks, "BATCH_VALUES", 1 << 15)
        X, y, domains = site_data(40_000, 3)
        y = np.where(np.arange(len(y)) < 300, hide_target(y, domains), np.nan)
        model = method(3, n_landmarks=200, **({"max_iter": 1} if method is ds.JDA else {}))
        tracemalloc.start()
        model.fit(X, y, domains=domains)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < len(X) * 200 * 8 / 4

    @pytest.mark.parametrize("kernel", ["rbf", None])
    def test_defaults_ignore_units_and_origin(self, method, kernel):
        X, y, domains = site_data()
        results = [
            method(4, kernel=kernel).fit_transform(Z, hide_target(y, domains), domains=domains)
            for Z in (X, 1000 * X + 1e6)
        ]
        assert_close(*results, 1e-7)

    @pytest.mark.parametrize("kernel", ["rbf", None])
    def test_a_column_in_a_large_unit_does_not_hide_the_others(self, method, kernel, rng):
        X, y, domains = site_data()
        X, source = np.column_stack([X, rng.normal(5e4, 1e4, len(X))]), domains != "target"
        model, labels = method(kernel=kernel), hide_target(y, domains)

        def accuracy(rows):
            Z = model.fit_transform(rows, labels, domains=domains)
            assert_close(model.transform(sp.csr_array(rows)), Z)
            return KNeighborsClassifier(1).fit(Z[source], y[source]).score(Z[~source], y[~source])

        assert accuracy(X) > accuracy(scale(X)) - 0.05 > 0.6

    def test_given_landmarks_are_rescaled_with_the_rows(self, method):
        X, y, domains = site_data()
        X[:, 0] *= 1e4
        exact, other = (
            method(4, n_landmarks=rows).fit_transform(X, y, domains=domains) for rows in (None, X)
        )
        assert_close_up_to_sign(other, exact)

    @pytest.mark.parametrize("setting", [{"gamma": 1e-8}, {"mu": 1.0}])
    def test_given_numbers_apply_to_the_columns_as_given(self, method, setting):
        X, y, domains = site_data()
        X[:, 0] *= 1e4
        found, want = (
            method(2, rescale=option, **setting).fit_transform(X, y, domains=domains)
            for option in ("auto", False)
        )
        assert_close(found, want)

    @pytest.mark.parametrize("kernel", ["rbf", None])
    def test_defaults_on_wide_sparse_rows(self, method, kernel, dtype):
        X, y, domains = site_data(24, 3000)
        X = sp.csr_array(np.where(X > 2, X, 0).astype(dtype))
        Z = method(kernel=kernel).fit_transform(X, hide_target(y, domains), domains=domains)
        source = domains != "target"
        assert (Z.shape, Z.dtype) == ((24, 23), dtype)
        assert KNeighborsClassifier(1).fit(Z[source], y[source]).score(Z[~source], y[~source]) == 1

    @pytest.mark.parametrize(
        "setting",
        [{"mu": 0}, {"n_components": 0}, {"kernel": "primal"}, {"whiten": 1}, {"n_landmarks": 0}],
    )
    def test_bad_settings_are_named(self, method, setting):
        X, y, domains = site_data()
        with pytest.raises(ValueError, match=next(iter(setting))):
            method(**setting).fit(X, y, domains=domains)

    @pytest.mark.parametrize("kernel", ["rbf", "linear", None])
    def test_equal_rows_are_refused(self, method, kernel):
        X, y, domains = site_data()
        with pytest.raises(ValueError, match="same features"):
            method(kernel=kernel).fit(np.full_like(X, 0.1), y, domains=domains)


@pytest.mark.parametrize("kernel", ["rbf", None])
@pytest.mark.parametrize("n_known", [0, 5])
def test_jda_follows_the_papers_loop(kernel, n_known):
    X, y, domains = site_data(240, seed=3)
    X[domains == "target", :2] *= -0.5
    hidden = np.flatnonzero(domains == "target")[n_known:]
    known = np.setdiff1d(np.arange(len(X)), hidden)
    K = X if kernel is None else oracles.gram(X, X, gamma=0.05)
    labels, overall = y.copy(), mmd_matrix(domains, np.ones(len(X), bool))
    Z = K @ journal_form(K, overall, 0.5, 3)[1]
    for _ in range(4):
        labels[hidden] = y[known][cdist(Z[hidden], Z[known]).argmin(axis=1)]
        L = overall + sum(mmd_matrix(domains, labels == label) for label in range(3))
        Z = K @ journal_form(K, L, 0.5, 3)[1]

    given = y.astype(float)
    given[hidden] = np.nan
    model = ds.JDA(3, kernel=kernel, gamma=0.05, mu=0.5, max_iter=4)
    assert_close_up_to_sign(model.fit_transform(X, given, domains=domains), Z - Z.mean(axis=0))
    np.testing.assert_array_equal(model.pseudo_labels_, labels[domains == "target"])
    assert model.n_iter_ > 1


def test_jda_skips_a_class_that_no_target_row_is_given():
    X, y, domains = site_data()
    y, source = np.array([0, 3, 7])[y], domains != "target"
    X[y == 7] += 30
    target = ~source & (y != 7)
    model = ds.make_pipeline(ds.JDA(mu=1e3), KNeighborsClassifier(1))
    model.fit(X[source], y[source], X_target=X[target])
    assert set(model[0].pseudo_labels_) == set(model.predict(X[target])) == {0, 3}


def test_jda_uses_the_given_classifier():
    X, y, domains = site_data()
    classifier = DummyClassifier(strategy="constant", constant="b")
    y = np.where(domains == "target", None, np.array(["a", "b", "c"])[y])
    model = ds.JDA(classifier=classifier).fit(X, y, domains=domains)
    assert (set(model.pseudo_labels_), model.n_iter_) == ({"b"}, 2)
    with pytest.raises(ValueError, match="classifier"):
        ds.JDA(classifier=LinearRegression()).fit(X, y, domains=domains)
