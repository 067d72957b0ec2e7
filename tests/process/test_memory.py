"""Jobs that cannot fit are refused, and those that can take no more than they need."""

import numpy as np
import pytest

import domainshift as ds
from subprocesses import linux_only, run

pytestmark = linux_only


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


def test_caps_on_the_address_space_and_on_data_are_respected():
    code = """
        import resource
        X, y = rng.normal(size=(5000, 2)), np.arange(5000) % 2
        for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
            used = int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
            resource.setrlimit(kind, (used + 10**8, resource.RLIM_INFINITY))
            try:
                ds.MDA(gamma=1.0, n_landmarks=None).fit(X, y)
            except MemoryError as error:
                print("needs 200.0 MB" in str(error))
            resource.setrlimit(kind, (resource.RLIM_INFINITY,) * 2)
    """
    assert run(code) == ["True", "True"]


def test_memory_follows_the_sparse_columns_in_use():
    code = """
        import resource, scipy.sparse as sp
        columns = np.sort(rng.integers(2**31 - 1, size=(600, 20)))
        parts = np.ones(columns.size), columns.ravel(), 20 * np.arange(601)
        X = sp.csr_array(parts, shape=(600, 2**31 - 1))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**9, resource.RLIM_INFINITY))
        print(ds.gram_dot(X, X, np.ones(600), kernel="linear").mean(), ds.gram(X).shape)
    """
    assert run(code, OMP_NUM_THREADS="2") == ["20.0 (600, 600)"]
