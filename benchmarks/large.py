"""Time and memory on large data: `python -m benchmarks.large [name ...]` (Linux).

Each measurement runs in a process of its own.
"""

import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifierCV
from sklearn.neighbors import NearestCentroid

import domainshift as ds
from benchmarks import inputs


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 976.6


@contextmanager
def measured(what):
    """Print the time and the peak of memory above what was held at the start."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    print(f"{what}: {seconds:.2f} s, {megabytes('VmHWM') - before:,.0f} MB more", flush=True)


def reductions():
    X, y, domains = inputs.labelled(10_000_000, 8, dtype=np.float32)
    with measured("moments, 10,000,000 x 8, 40 cells"):
        ds.moments(X, y, domains=domains)
    with measured("gram_dot, 200 x 10,000,000"):
        ds.gram_dot(X[:200], X, X[:, :2])
    X = inputs.dense(200_000, 32)
    with measured("mmd, 100,000 + 100,000 x 32"):
        ds.mmd(X[:100_000], X[100_000:])


def landmarks():
    X, y, domains = inputs.labelled(1_000_000, 64, dtype=np.float32)
    for n_rows in (1_000_000, 400_000):
        with measured(f"MDA.fit, {n_rows:,} x 64 float32, 1,000 landmarks"):
            model = ds.MDA(n_landmarks=1000).fit(X[:n_rows], y[:n_rows], domains=domains[:n_rows])
    with measured("Nystroem and LinearDiscriminantAnalysis, 400,000 rows"):
        features = Nystroem(gamma=model.gamma_, n_components=1000).fit_transform(X[:400_000])
        LinearDiscriminantAnalysis(solver="eigen", shrinkage=1e-3).fit(features, y[:400_000])
    train, test = slice(10_000), slice(10_000, 30_000)
    for n_landmarks in (None, 1000):
        model = ds.make_pipeline(ds.MDA(n_landmarks=n_landmarks), NearestCentroid())
        accuracy = model.fit(X[train], y[train], domains=domains[train]).score(X[test], y[test])
        print(f"accuracy after 10,000 rows, n_landmarks={n_landmarks}: {100 * accuracy:.1f}")


def exact():
    X, y, domains = inputs.labelled(25_000, 64)
    with measured("exact MDA.fit, 25,000 rows, whose Gram matrix takes 5,000 MB"):
        ds.MDA(n_landmarks=None).fit(X, y, domains=domains)


def wide_text():
    data = ds.datasets.fetch_amazon_text(unlabelled=False)
    for pair in (("books", "kitchen"), ("dvd", "electronics")):
        rows = np.isin(data.domains, pair)
        y, first = data.y[rows], data.domains[rows] == pair[0]
        for n_terms in (5000, 50_000):
            vectoriser = CountVectorizer(ngram_range=(1, 2), max_features=n_terms, dtype=np.float32)
            X = vectoriser.fit_transform(data.X[rows])
            with measured(f"MSDA.fit_transform, 4,000 reviews x {n_terms:,} float32"):
                features = ds.MSDA().fit_transform(X)
            for source in (first, ~first):
                model = RidgeClassifierCV(alphas=np.logspace(1, 6, 11))
                model.fit(as_dense(features[source]), y[source])
                print(f"  {pair}, accuracy {100 * model.score(features[~source], y[~source]):.1f}")
            del features


def as_dense(rows):
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def cluster():
    import dask.array as da
    from distributed import Client, LocalCluster

    n_rows, chunk = 20_000_000, 100_000
    X = da.random.default_rng(0).random((n_rows, 128), chunks=(chunk, -1))
    domains = da.arange(n_rows, chunks=chunk) * 2 // n_rows
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    for n_workers in (1, 2):
        with (
            LocalCluster(n_workers=n_workers, memory_limit="2GB", **options) as workers,
            Client(workers),
        ):
            ds.moments(X[: 4 * chunk])  # workers import the library
            with measured(f"CORAL.fit, {X.nbytes / 1e9:.0f} GB, {n_workers} workers of 2 GB"):
                ds.CORAL(target_domain=1).fit(X, domains=domains)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["reductions", "landmarks", "exact", "wide_text", "cluster"]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(globals()[name]).result()
