"""How the library behaves as part of a process: imports, threads, fork, signals and memory."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info

import domainshift as ds
from conventions import site_data
from oracles import assert_close

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process interface")


def run(code, prelude="import numpy as np, domainshift as ds\nrng = np.random.default_rng(0)\n"):
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_import_loads_no_extra_and_changes_no_settings():
    code = """
        import os, sys, sklearn.metrics, threadpoolctl
        def state():
            threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
            return sklearn.get_config(), dict(os.environ), threads
        before = state()
        import domainshift
        print(before == state(), {"matplotlib", "torch", "dask", "polars"} & set(sys.modules))
    """
    assert run(code, prelude="") == ["True set()"]


def test_a_dump_predicts_the_same_in_a_new_process(tmp_path):
    X, y, domains = site_data()
    steps = ds.DomainScaler(), ds.MSDA(1), ds.CORAL(), ds.MDA(), LogisticRegression()
    model = ds.make_pipeline(*steps).fit(X, y, domains=domains)
    joblib.dump((model, X, model.predict_proba(X)), tmp_path / "model")
    code = f"""
        import joblib
        model, X, expected = joblib.load({str(tmp_path / "model")!r}, mmap_mode="r")
        print(np.array_equal(model.predict_proba(X), expected))
    """
    assert run(code) == ["True"]


def test_python_threads_get_the_same_results_and_restore_blas():
    X, y, domains = site_data(n_rows=600, n_features=60)

    def work(_):
        return np.hstack([ds.MDA().fit_transform(X, y, domains=domains), ds.coral(X, X[::2] * 2)])

    want, before = work(0), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(work, range(12)):
            assert_close(got, want)
    assert threadpool_info() == before


@linux_only
def test_a_forked_child_can_fit_again():
    code = """
        import os, signal, threadpoolctl
        threadpoolctl.threadpool_limits(2)
        X, y = rng.normal(size=(800, 30)), rng.integers(3, size=800)
        before = ds.MDA().fit_transform(X, y)
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(not np.array_equal(ds.MDA().fit_transform(X, y), before))
        print(os.wait()[1], np.array_equal(ds.MDA().fit_transform(X, y), before))
    """
    assert run(code) == ["0 True"]


@linux_only
def test_ctrl_c_stops_a_kernel_that_would_run_for_hours():
    code = """
        import os, signal, threading, threadpoolctl
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, before = rng.normal(size=(4_000_000, 2)), threadpoolctl.threadpool_info()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            ds.gram_dot(X, X, X, gamma=1.0)
        except KeyboardInterrupt:
            print(threadpoolctl.threadpool_info() == before, ds.gram(X[:900]).shape)
    """
    assert run(code) == ["True (900, 900)"]


@linux_only
def test_a_job_too_big_for_memory_names_the_size_and_the_way_out():
    X = np.random.default_rng(0).normal(size=(1_000_000, 1))
    for job, message in (
        (lambda: ds.gram(X, gamma=1.0), "8,000.0 GB.*gram_dot"),
        (lambda: ds.MDA(n_landmarks=None).fit(X, X[:, 0] > 0), "8,000.0 GB.*n_landmarks"),
        (lambda: ds.MDAClassifier(n_landmarks=None).fit(X, X[:, 0] > 0), "GB.*n_landmarks"),
        (lambda: ds.moments(X.T), "GB.*fewer features"),
        (lambda: ds.marginalized_denoiser(X.T), "GB.*block_size"),
    ):
        with pytest.raises(MemoryError, match=message):
            job()


@linux_only
def test_a_cap_on_the_address_space_is_respected():
    code = """
        import resource
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**9, resource.RLIM_INFINITY))
        try:
            ds.MDA(n_landmarks=None).fit(rng.normal(size=(20_000, 2)), np.arange(20_000) % 2)
        except MemoryError as error:
            print("3.2 GB" in str(error))
    """
    assert run(code) == ["True"]
