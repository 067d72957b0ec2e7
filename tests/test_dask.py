import os

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.neighbors import NearestCentroid

import domainshift as ds
from conventions import site_data
from oracles import assert_close, tolerance_of

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

X, y, DOMAINS = site_data(n_rows=1200)
UNEVEN = (1, 0, 450, 49, 0, 300, 150, 250)
MODELS = [
    ds.CORAL(),
    ds.LinearMonge(),
    ds.DomainScaler(),
    ds.MSDA(3),
    ds.MDA(kernel="linear"),
    ds.MDA(n_landmarks=40),
]


def chunked(rows=X):
    return da.from_array(rows, chunks=(UNEVEN, 4))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        yield connected


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_estimators_equal_their_in_memory_fit(scheduler, model):
    domains = da.from_array(DOMAINS, chunks=500)
    got = clone(model).fit_transform(chunked(), y, domains=domains)
    want = clone(model).fit_transform(X, y, domains=DOMAINS)
    assert isinstance(got, da.Array)
    assert got.shape == want.shape
    assert_close(got.compute(), want)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kind", ["float32", "integer", "sparse", "unknown sizes"])
def test_other_kinds_of_chunk(model, kind):
    rows = np.round(X).astype({"float32": np.float32, "integer": int}.get(kind, float))
    lazy = chunked(rows).rechunk({1: -1})
    if kind == "sparse":
        lazy = lazy.map_blocks(sp.csr_array, meta=sp.csr_array((0, 0)))
    elif kind == "unknown sizes":
        lazy = lazy[lazy[:, 0] < 1e9]
    got = clone(model).fit_transform(lazy, y, domains=list(DOMAINS))
    want = clone(model).fit_transform(rows, y, domains=DOMAINS)
    assert got.dtype == want.dtype
    assert_close(got.compute(), want, tolerance_of(want.dtype))


def test_moments_and_scatter_matrices(scheduler):
    labels = np.where(np.arange(1200) < 500, np.nan, y)
    got = ds.moments(chunked(), da.from_array(labels, 77), domains=DOMAINS)
    assert_close(got.scatters, ds.moments(X, labels, domains=DOMAINS).scatters)
    assert_close(ds.scatter_matrices(chunked(), labels), ds.scatter_matrices(X, labels))


def test_gram_dot_with_either_side_in_chunks(scheduler):
    want = ds.gram_dot(X, X, X[:, :2])
    assert_close(ds.gram_dot(chunked(), X, X[:, :2]).compute(), want)
    assert_close(ds.gram_dot(X, chunked(), X[:, :2]), want)
    assert_close(ds.gram_dot(chunked(), chunked(), chunked()[:, 0]).compute(), want[:, 0])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "polynomial"])
@pytest.mark.parametrize("unbiased", [True, False])
def test_mmd(scheduler, kernel, unbiased):
    other, options = X[:300] * 1.2 + 0.3, {"kernel": kernel, "unbiased": unbiased}
    want = pytest.approx(ds.mmd(X, other, **options), rel=1e-8)
    assert ds.mmd(chunked(), da.from_array(other, 200), **options) == want
    assert ds.mmd(other, chunked(), **options) == want


def test_compare_and_search_run_on_the_cluster(client):
    def run(n_jobs):
        search = ds.DomainSearchCV(
            ds.make_pipeline(ds.MDA(), NearestCentroid()),
            {"mda__invariance": [0, 1e3]},
            n_jobs=n_jobs,
        )
        data = {"X": X[:200], "y": y[:200], "domains": DOMAINS[:200]}
        scores = ds.compare({"tuned": search}, n_jobs=n_jobs, **data).scores.score
        return [*scores, search.fit(**data).best_score_]

    # joblib opens a client inside each worker, which can fail if it races with the first tasks.
    for worker in client.nthreads():
        client.submit(lambda: distributed.get_client().id, workers=[worker], pure=False).result()
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as stream:
        got = run(-1)
    assert stream.data
    assert_close(got, run(None))


def test_transform_is_lazy_and_keeps_its_fit():
    reads = []
    lazy = chunked().map_blocks(lambda rows: reads.append(1) or rows, meta=X[:0])
    model = ds.DomainScaler().fit(X)
    result, want = model.transform(lazy), model.transform(X)
    model.fit(X + 5)
    assert reads == []
    assert_close(result.compute(), want)


def test_a_worker_that_dies_half_way_loses_nothing(client, tmp_path):
    def die_once(rows, marker=str(tmp_path / "died")):
        if len(rows) == 300 and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        return rows

    got = ds.CORAL().fit(
        chunked().rechunk({1: -1}).map_blocks(die_once, meta=X[:0]), domains=DOMAINS
    )
    assert (tmp_path / "died").exists()
    want = ds.CORAL().fit_transform(X, domains=DOMAINS)
    assert_close(got.transform(X, domains=DOMAINS), want)


def test_bad_input_and_calls_that_would_gather_are_refused():
    holed = X.copy()
    holed[460, 2] = np.nan
    for call, cause in (
        (lambda: ds.moments(chunked(holed)), r"X\[451:\] contains NaN, first in row 9"),
        (lambda: ds.moments(chunked(), y[1:]), "1199 values for 1200"),
        (lambda: ds.moments(chunked()[:0]), "rows and columns"),
        (lambda: ds.gram(chunked()), "gather"),
        (lambda: ds.h_divergence(chunked()[:, 0], X[:, 0]), "gather"),
        (lambda: ds.MDAClassifier().fit(chunked(), y), "gather"),
        (lambda: ds.make_pipeline(ds.MSDA()).fit(chunked()), "gather"),
        (lambda: ds.MDA(n_landmarks=None).fit(chunked(), y), "gather"),
        (lambda: ds.MDA(n_landmarks=5).fit(chunked(), y * 0), "one class"),
        (lambda: ds.MSDA(block_size=2).fit(chunked()), "in blocks"),
        (lambda: ds.DomainScaler().fit(X).transform(chunked(), domains="new"), "'new'"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("step", [ds.DomainScaler(), ds.MSDA(1)])
def test_output_as_a_frame_does_not_gather_the_rows(step):
    X = np.random.default_rng(0).normal(size=(40, 3))
    lazy, step = da.from_array(X, chunks=(10, -1)), clone(step)
    with (
        sklearn.config_context(transform_output="pandas"),
        pytest.raises(ValueError, match="gather"),
    ):
        step.fit(X).transform(lazy)
    with pytest.raises(ValueError, match="gather"):
        step.set_output(transform="pandas").fit_transform(lazy)
