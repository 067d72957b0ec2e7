"""How long Ctrl-C can go unseen in large jobs: `python -m benchmarks.interrupts [text]`.

A timer signals every 10 ms. Its handler runs exactly when that of Ctrl-C could.
"""

import signal
import sys
import time
import warnings
from functools import partial

import numpy as np

import domainshift as ds
from benchmarks import inputs

LONGEST_SECONDS = 40


def longest_deafness(job):
    """The longest gap between two runs of the handler, and the time that the job was given."""
    times = [time.perf_counter()]

    def note(*_):
        times.append(time.perf_counter())
        if times[-1] - times[0] > LONGEST_SECONDS:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        job()
    except KeyboardInterrupt:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    times.append(time.perf_counter())
    return np.diff(times).max(), times[-1] - times[0]


def fit(model, n_rows, n_features, make=inputs.dense):
    rng = np.random.default_rng(0)
    domains = np.where(np.arange(n_rows) % 2, "source", "target")
    y = np.where(
        (domains == "source") | (np.arange(n_rows) < 100), rng.integers(2, size=n_rows), np.nan
    )
    return partial(model.fit, make(n_rows, n_features), y, domains=domains)


JOBS = {
    "whitening_matrix, 9,000 × 8,000": lambda: partial(
        ds.whitening_matrix, inputs.dense(9000, 8000)
    ),
    "CORAL, 8,000 × 2,000": lambda: fit(ds.CORAL(), 8000, 2000),
    "moments, sparse, 300,000 × 10,000": lambda: partial(
        ds.moments, inputs.counts(300_000, 10_000)
    ),
    "mmd_test, 2 × 20,000 × 50": lambda: partial(
        ds.mmd_test, *np.split(inputs.dense(40_000, 50), 2)
    ),
    "shift_report, 2 × 500,000 × 50": lambda: partial(
        ds.shift_report, *np.split(inputs.dense(10**6, 50), 2)
    ),
    "exact MDA, 15,000 labelled rows": lambda: fit(ds.MDA(n_landmarks=None), 30_000, 50),
    "MDA, 200,000 labelled rows": lambda: fit(ds.MDA(), 400_000, 50),
    "MSDA, sparse, 4,000 × 30,000": lambda: fit(ds.MSDA(2), 4000, 30_000, inputs.counts),
    "SCL, sparse, 50,000 × 30,000": lambda: fit(ds.SCL(), 50_000, 30_000, inputs.counts),
    "JDA, 10,000 × 50": lambda: fit(ds.JDA(max_iter=2), 10_000, 50),
    "ImportanceWeights, 1,000,000 × 50": lambda: fit(ds.ImportanceWeights(), 10**6, 50),
    "kernel PriorRegressor, 10,000 labelled rows": lambda: fit(
        ds.PriorRegressor(kernel="rbf", source_penalty=0.01, n_landmarks=None), 20_000, 50
    ),
    "ConstrainedBayesRegressor, 8,000 × 2,500": lambda: fit(
        ds.ConstrainedBayesRegressor(n_steps=100), 8000, 2500
    ),
    "AutoAdaptClassifier, 200,000 × 200": lambda: fit(ds.AutoAdaptClassifier(), 200_000, 200),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, make_job in JOBS.items():
        if all(text in name for text in sys.argv[1:]):
            gap, total = longest_deafness(make_job())
            print(f"{name}: {gap:.2f} s of {total:.1f} s", flush=True)
