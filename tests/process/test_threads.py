"""Thread limits: ours, BLAS's and the user's. `.ci/conda` runs these on other builds of BLAS."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import domainshift as ds
from conventions import site_data
from domainshift._compute.cgroups import cpu_quota
from domainshift._compute.native import serial_blas
from oracles import assert_close
from subprocesses import PRELUDE, fake_cgroups, linux_only, run

# OpenMP's threads outlive a loop, so the process's threads show the largest team so far.
COUNTING = f"""{PRELUDE}
import os
from domainshift._compute import native
from threadpoolctl import threadpool_limits
def count(): return len(os.listdir("/proc/self/task"))
at_start = count()
def team(): return 1 + count() - at_start
"""
without_quota = pytest.mark.skipif(cpu_quota() < 16, reason="a CPU quota caps the team")


def limits(user_api=None):
    pools = (pool for pool in threadpool_info() if user_api in (None, pool["user_api"]))
    return {pool["filepath"]: pool["num_threads"] for pool in pools}


def a_kernel():
    ds.gram(np.eye(400), gamma=1.0)


@pytest.fixture
def threads():
    """Two threads that stay alive. Each runs a call to its end, so that their order is fixed."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield [lambda call, pool=pool: pool.submit(call).result() for pool in (first, second)]


def test_python_threads_get_the_same_results_and_restore_blas():
    X, y, domains = site_data(n_rows=600, n_features=60)

    def work(_):
        return np.hstack([ds.MDA().fit_transform(X, y, domains=domains), ds.coral(X, X[::2] * 2)])

    want, before = work(0), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(work, range(12)):
            assert_close(got, want)
    assert threadpool_info() == before


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_calls_restore_each_threads_limits(threads, first_to_end):
    before = [limits(), *(on(limits) for on in threads)]
    for on in threads:
        on(serial_blas.hold)
        on(a_kernel)
    for k in (first_to_end, 1 - first_to_end):
        threads[k](serial_blas.release)
    assert [limits(), *(on(limits) for on in threads)] == before


def test_after_a_kernel_another_thread_can_set_a_limit(threads):
    def limited():
        with threadpool_limits(1):
            return set(limits().values())

    threads[0](a_kernel)
    assert threads[1](limited) == {1}


def test_blas_is_held_although_another_thread_has_set_a_limit(threads):
    on_openmp = {p["filepath"] for p in threadpool_info() if p.get("threading_layer") == "openmp"}
    with threadpool_limits(2):
        before = limits()
        threads[0](serial_blas.hold)
        held = threads[0](lambda: limits("blas"))
        threads[0](serial_blas.release)
        assert limits() == before
    assert all(count == 1 for path, count in held.items() if path not in on_openmp)


def test_a_limit_that_ends_during_a_kernel_is_not_brought_back(threads):
    before = limits()
    with threadpool_limits(1):
        threads[0](serial_blas.hold)
    threads[0](serial_blas.release)
    assert limits() == before


def test_holding_blas_leaves_openmp_to_other_libraries():
    before = limits("openmp")
    with serial_blas:
        a_kernel()
        assert limits("openmp") == before


@linux_only
@without_quota
def test_kernels_keep_their_threads_obey_limits_and_start_none_in_blas():
    code = """
        a = rng.normal(size=(900, 900))
        def work():
            with native.serial_blas:
                ds._compute.algebra.multiply(a, a)
            print(team())
        with native.one_thread():
            work()
        with threadpool_limits(2, "openmp"):
            work()
        work()
    """
    assert run(code, COUNTING, OMP_NUM_THREADS="4") == ["1", "2", "4"]


@linux_only
@without_quota
def test_the_team_is_no_larger_than_openblas_can_serve():
    if not any(pool["internal_api"] == "openblas" for pool in threadpool_info()):
        pytest.skip("only OpenBLAS has a fixed number of buffers")
    code = """
        X = rng.normal(size=(150_000, 2))
        got = ds.gram_dot(X, X[:50], X[:50], kernel="linear")
        print(team(), np.allclose(got, np.einsum("ij,kj,kl->il", X, X[:50], X[:50])))
    """
    team, is_right = run(code, COUNTING, OMP_NUM_THREADS="256")[0].split()
    assert 16 <= int(team) <= 128
    assert is_right == "True"


@linux_only
def test_all_callers_together_keep_to_a_cpu_quota(tmp_path):
    mounts = [("/", "groups", "cgroup2", "rw")]
    process = fake_cgroups(tmp_path, "0::/job", mounts, {"groups/job/cpu.max": "300000 100000"})
    code = f"""
        import importlib, pathlib, threading, time
        ds._compute.cgroups.PROCESS = pathlib.Path({str(process)!r})
        importlib.reload(native)
        X = rng.normal(size=(1_000_000, 2))
        threading.Thread(target=lambda: ds.gram_dot(X, X, X, gamma=1.0), daemon=True).start()
        while count() < at_start + 3:
            time.sleep(0.01)
        ds.gram(X[:2000], gamma=1.0)
        print(count() - at_start, flush=True)
        os._exit(0)
    """
    assert run(code, COUNTING, OMP_NUM_THREADS="8") == ["3"]


@linux_only
@without_quota
def test_loops_of_any_length_reuse_the_same_threads():
    code = """
        X = rng.normal(size=(9000, 64))
        seen = set()
        for n_rows in (9000, 1100, 9000, 2100, 9000):
            ds.moments(X[:n_rows])
            seen.add(frozenset(os.listdir("/proc/self/task")))
        print(len(seen), team())
    """
    assert run(code, COUNTING, OMP_NUM_THREADS="8") == ["1 8"]
