import gzip
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax, xlogy
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import domainshift as ds
from conventions import Conventions, supplying_domains
from domainshift._compute import soft_clusters
from domainshift.alignment import harmony
from oracles import assert_close, tolerance_of
from stored import store


class TestConventions(Conventions):
    estimator = ds.Harmony()

    def test_scikit_learns_checks(self):
        self.estimator = supplying_domains(self.estimator, "unseen")
        super().test_scikit_learns_checks()


def cells(n_rows=600, width=10, n_batches=3, seed=0):
    """Three types, and a shift for each batch and type."""
    rng = np.random.default_rng(seed)
    types, batches = rng.integers(3, size=n_rows), rng.permutation(n_rows) % n_batches
    means = 12 * np.eye(3, width) + rng.normal(size=(n_batches, 3, width))
    return rng.normal(size=(n_rows, width)) + means[batches, types], types, batches


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def plain_round(corrected, design, directions, sigma, theta, shares=None):
    """A round's memberships, the rows expected by batch and cluster, and the objective."""
    costs = 2 * (1 - unit(corrected) @ directions.T) / sigma
    logs = np.zeros((design.shape[1], len(directions)))
    for _ in range(5):
        R = softmax(design @ logs - costs, axis=1)
        observed = design.T @ R
        expected = np.outer(design.sum(axis=0), R.mean(axis=0) if shares is None else shares)
        ratio = np.log((2 * expected + 1) / (observed + expected + 1))
        logs += 2 / (2 + theta) * (theta * ratio - logs)
    return R, expected, (xlogy(R, R) + R * costs).sum() - theta * (observed * ratio).sum()


def plain_harmony(X, batches, directions, n_rounds, sigma, theta, ridge):
    """With one explicit ridge regression for each cluster, as in the paper."""
    Z, design = X - X.mean(axis=0), np.eye(batches.max() + 1)[batches]
    corrected, full, objectives = Z, np.c_[np.ones(len(Z)), design], []
    for _ in range(n_rounds):
        R, expected, objective = plain_round(corrected, design, directions, sigma, theta)
        corrected, centres = Z.copy(), []
        for weights, rows in zip(R.T, expected.T, strict=True):
            penalty = np.diag(np.r_[0, 0.2 * rows if ridge == "auto" else 0 * rows + ridge])
            W = np.linalg.solve(full.T * weights @ full + penalty, full.T * weights @ Z)
            corrected -= weights[:, None] * (design @ W[1:])
            centres.append(W[0])
        directions = unit(np.array(centres))
        objectives.append(objective / len(Z))
    return corrected + X.mean(axis=0), objectives


@pytest.mark.parametrize(
    ("n_rows", "width", "n_clusters", "sigma", "theta", "ridge"),
    [
        (101, 3, 2, 0.1, 2, "auto"),
        (331, 17, 33, 0.3, 0, 1.0),
        (200, 70, 70, 0.1, 1, 5.0),
        (3301, 8, 16, 0.05, 4, "auto"),
    ],
)
def test_matches_the_plain_formulas(
    dtype, instruction_set, n_rows, width, n_clusters, sigma, theta, ridge
):
    X, _, batches = cells(n_rows, width)
    options = {"sigma": sigma, "theta": theta, "ridge": ridge}
    model = ds.Harmony(n_clusters=n_clusters, max_iter=3, tol=None, **options)
    got = model.fit_transform(X.astype(dtype), domains=batches)
    want, objectives = plain_harmony(X, batches, model.directions_[0], 3, **options)
    assert_close(got, want, tolerance_of(dtype))
    assert_close(model.objective_, objectives, tolerance_of(dtype))
    assert_array_equal(model.transform(X.astype(dtype), domains=batches), got)


@pytest.mark.parametrize(("ridge", "first"), [("auto", (2.6667, 1.9048)), (1, (2.3548, 1.5484))])
def test_one_cluster_gives_harmonypys_values(ridge, first):
    X = [(1, 0), (3, 1), (2, 2), (4, 3), (6, 4), (5, 7), (7, 6)]
    got = ds.Harmony(ridge=ridge).fit_transform(X, domains=list("aaabbbb"))
    assert_allclose(got[0], first, atol=1e-4)


def test_stops_at_the_first_round_that_gains_less_than_tol():
    X, _, batches = cells()
    path = ds.Harmony(tol=None).fit(X, domains=batches).objective_
    gains = -np.diff(path) / np.abs(path[:-1])
    assert len(path) == 10
    assert ds.Harmony().fit(X, domains=batches).n_iter_ == 2 + np.argmax(gains < 0.01) < 10


def test_mixes_batches_that_hold_different_types():
    X, types, batches = cells(1500)
    X, types, batches = (part[types != batches] for part in (X, types, batches))
    corrected = ds.Harmony().fit_transform(X, domains=batches)
    mixing, purity = ds.lisi(corrected, np.c_[batches, types]).mean(axis=0)
    assert ds.lisi(X, batches).mean() < 1.3 < 1.8 < mixing
    assert purity < 1.01


@pytest.mark.parametrize(("n_rows", "n_batches"), [(28, 2), (6000, 3)])
def test_order_and_threads_do_not_matter(n_rows, n_batches, rng):
    X, _, batches = cells(n_rows, n_batches=n_batches)
    order, model = rng.permutation(n_rows), ds.Harmony(max_iter=2)
    with threadpool_limits(1):
        want = model.fit_transform(X, domains=batches)
    with threadpool_limits(2):
        assert_array_equal(model.fit_transform(X, domains=batches), want)
        assert_close(model.fit_transform(X[order], domains=batches[order]), want[order])


@pytest.mark.parametrize(("scale", "offset"), [(1, 1000), (1e-8, 0), (1e8, 0)])
def test_follows_a_common_shift_and_scale(scale, offset, dtype):
    X, _, batches = cells()
    moved = ds.Harmony().fit_transform((scale * X + offset).astype(dtype), domains=batches)
    want = ds.Harmony().fit_transform(X, domains=batches)
    assert_close((moved - offset) / scale, want, tolerance_of(dtype))


def test_a_full_cache_bounds_the_memory_and_changes_no_bit(monkeypatch):
    X, _, batches = cells(40_000, 4)
    want = ds.Harmony(max_iter=2).fit_transform(X, domains=batches)
    monkeypatch.setattr(soft_clusters, "CACHE_BYTES", 1 << 20)
    tracemalloc.start()
    got = ds.Harmony(max_iter=2).fit_transform(X, domains=batches)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(got, want)
    assert peak < 8 * len(X) * 100 / 4


@pytest.mark.parametrize(
    "options", [{"sigma": 1e-6}, {"sigma": 1e6}, {"theta": 1e4}, {"ridge": 1e-300}], ids=str
)
def test_extreme_settings_give_finite_results(options, dtype):
    X, _, batches = cells()
    X = X.astype(dtype)
    model = ds.Harmony(**options).fit(X, domains=batches).add_domain(-X[:50], "far")
    assert np.isfinite(model.transform(X, domains=batches)).all()
    assert np.isfinite(model.transform(-X, domains="far")).all()


def test_rows_with_few_directions_get_few_clusters():
    X, _, batches = cells()
    assert ds.Harmony().fit(X[:, :1], domains=batches).n_clusters_ == 2
    same = ds.Harmony()
    assert_array_equal(same.fit_transform(np.ones_like(X), domains=batches), 1)
    assert same.n_clusters_ == 1
    assert_array_equal(same.transform(np.ones((1, 10)), domains=0), 1)


def test_one_named_domain_is_left_as_it_is():
    X = cells()[0]
    assert_close(ds.Harmony().fit_transform(X, domains="reference"), X)


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 0},
        {"theta": -1},
        {"ridge": 0},
        {"ridge": "none"},
        {"n_clusters": 601},
        {"max_iter": 0},
        {"tol": np.nan},
    ],
    ids=str,
)
def test_bad_settings_are_refused(options):
    X, _, batches = cells()
    with pytest.raises(ValueError, match=next(iter(options))):
        ds.Harmony(**options).fit(X, domains=batches)


def test_missing_lone_and_unknown_domains_are_refused():
    X, _, batches = cells()
    with pytest.raises(ValueError, match="pass domains="):
        ds.Harmony().fit(X)
    with pytest.raises(ValueError, match="domain 7 has 1 sample"):
        ds.Harmony().fit(X, domains=np.r_[7, batches[1:]])
    model = ds.Harmony().fit(X, domains=batches)
    with pytest.raises(ValueError, match="not fitted on the domain 7"):
        model.transform(X, domains=7)
    with pytest.raises(ValueError, match="pass domains="):
        model.transform(X)


def test_a_model_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("domainshift._compute.memory._free_bytes", lambda: 1e8)
    X, _, batches = cells(3000, 50, n_batches=500)
    with pytest.raises(MemoryError, match="500 domains"):
        ds.Harmony().fit(X, domains=batches)


def test_a_pipeline_carries_a_classifier_to_the_target():
    X, types, batches = cells()
    new = batches == 2
    model = ds.make_pipeline(ds.Harmony(), LogisticRegression())
    model.fit(X[~new], types[~new], domains=batches[~new], X_target=X[new])
    assert list(model[0].domains_) == [0, 1, "target"]
    assert model.score(X[new], types[new]) > 0.99


def test_output_as_a_frame_keeps_its_index():
    X, _, batches = cells()
    frame = pd.DataFrame(X, np.arange(len(X))[::-1]).add_prefix("pc")
    model = ds.Harmony().set_output(transform="pandas")
    got = model.fit_transform(frame, domains=batches)
    pd.testing.assert_frame_equal(got, model.transform(frame, domains=batches))
    pd.testing.assert_index_equal(got.index, frame.index)


def test_transform_is_lazy_on_dask():
    array = pytest.importorskip("dask.array")
    X, _, batches = cells()
    model = ds.Harmony().fit(X, domains=batches)
    lazy = model.transform(array.from_array(X, (250, -1)), domains=batches)
    assert_array_equal(lazy.compute(), model.transform(X, domains=batches))


class TestAddDomain:
    @pytest.fixture
    def split(self):
        X, _, batches = cells(900)
        names = np.array(["Oslo", "Bergen", "Tromso"])[batches]
        old = names != "Bergen"
        return ds.Harmony().fit(X[old], domains=names[old]), X, names, old

    def test_matches_the_plain_formulas(self, split):
        model, X, _, old = split
        corrected = Z = X[~old] - model.mean_
        rounds = zip(model.directions_, model.centres_, model.shares_, strict=True)
        for directions, centres, shares in rounds:
            design = np.ones((len(Z), 1))
            R, expected, _ = plain_round(corrected, design, directions, 0.1, 2, shares)
            gaps = np.einsum("ik,ikj->kj", R, Z[:, None] - centres)
            corrected = Z - R @ (gaps / (R.sum(axis=0) + 0.2 * expected[0])[:, None])
        # Settings count as they were in the fit.
        model.set_params(sigma=1, theta=0, ridge=9).add_domain(X[~old], "Bergen")
        assert_close(model.transform(X[~old], domains="Bergen"), corrected + model.mean_)

    def test_mixes_the_new_batch_and_leaves_the_others(self, split):
        model, X, names, old = split
        before = model.transform(X[old], domains=names[old])
        saved = pickle.loads(pickle.dumps(model))
        assert saved.add_domain(X[~old], "Bergen") is saved
        assert list(saved.domains_) == ["Bergen", "Oslo", "Tromso"]
        after = saved.transform(X, domains=names)
        assert_array_equal(after[old], before)
        together = clone(model).fit_transform(X, domains=names)
        assert ds.lisi(after, names).mean() > 0.97 * ds.lisi(together, names).mean() > 2.4

    def test_the_order_of_additions_does_not_matter(self, split):
        model, X, _, old = split
        other = pickle.loads(pickle.dumps(model))
        model.add_domain(X[~old], 1).add_domain(X[:99] + 1, "Alta")
        other.add_domain(X[:99] + 1, "Alta").add_domain(X[~old], 1)
        for name in (1, "Alta"):
            assert_array_equal(model.transform(X, domains=name), other.transform(X, domains=name))

    def test_a_failure_changes_nothing(self, split, monkeypatch):
        model, X, names, _ = split
        before = pickle.dumps(model)
        for rows, name, cause in [
            (X, "Oslo", "already knows"),
            (X, "oslo", "'Oslo'"),
            (X, None, "one domain"),
            (X, names, "one domain"),
            (X, np.nan, "NaN"),
            (X[:1], "new", "1 sample"),
            (X[:, :4], "new", "4 features"),
            (X * np.nan, "new", "NaN"),
        ]:
            with pytest.raises(ValueError, match=cause):
                model.add_domain(rows, name)

        def interrupt(*arguments):
            raise KeyboardInterrupt

        monkeypatch.setattr(harmony, "fit_round", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.add_domain(X, "new")
        assert pickle.dumps(model) == before
        with pytest.raises(ValueError, match="not fitted"):
            clone(model).add_domain(X, "new")

    def test_a_stored_model_takes_a_new_batch(self):
        path = min((Path(store.__file__).parent).glob("*/Harmony-sources.pickle.gz"))
        stored = pickle.loads(gzip.decompress(path.read_bytes()))[0]
        X, _, names = store.sites(120)
        new = names == "target"
        fresh = clone(stored).fit(X[~new], domains=names[~new])
        got, want = (
            model.add_domain(X[new], "target").transform(X, domains=names)
            for model in (stored, fresh)
        )
        assert_close(got, want)


def test_components_agree_with_r(real_data):
    with np.load(real_data / "harmonize" / "pbmc_3500.npz") as data:
        got = ds.Harmony(ridge=1).fit_transform(data["X"], domains=data["domains"])
        assert np.corrcoef(got.T, data["harmony_r"].T).diagonal(30).min() > 0.99


def test_cell_lines_are_mixed_and_keep_their_types(real_data):
    with np.load(real_data / "harmonize" / "cell_lines.npz") as data:
        X, y, batches = data["X"], data["y"], data["domains"]
    Z = ds.Harmony().fit_transform(X, domains=batches)
    assert ds.lisi(Z, batches).mean() >= 1.7
    for held in (batches == name for name in np.unique(batches)):
        assert KNeighborsClassifier().fit(Z[~held], y[~held]).score(Z[held], y[held]) >= 0.99
