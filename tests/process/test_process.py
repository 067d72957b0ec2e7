"""How the library behaves as part of a process: imports, dumps, fork and signals."""

import joblib
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from conventions import site_data
from subprocesses import linux_only, run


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


@linux_only
def test_a_forked_child_can_fit_again():
    code = """
        import os, signal, threadpoolctl
        threadpoolctl.threadpool_limits(2)
        X, y = rng.normal(size=(800, 30)), rng.integers(3, size=800)
        before, square = ds.MDA().fit_transform(X, y), X @ X.T
        if os.fork() == 0:
            signal.alarm(60)
            square @ square  # large enough for any BLAS to want its threads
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
