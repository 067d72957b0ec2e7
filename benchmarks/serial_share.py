"""The share of large fits that runs on one thread, and the speed-up on many cores that it allows.

Usage: python -m benchmarks.serial_share [WORD ...], with two idle cores. Words select the fits.

A fit runs on two threads that sleep as soon as they have no work. Twice the wall time less the CPU
time is then the time in which one ran alone, so waiting for the last task of a loop counts as
serial. Both clocks come from one run, which makes this steadier than comparing two runs. Amdahl's
law gives the extrapolated figures. They are upper bounds, since memory may be the limit first.
"""

import os
import sys
import time
from functools import partial

# OpenMP reads this when it is loaded.
os.environ["OMP_WAIT_POLICY"] = "passive"

from threadpoolctl import threadpool_limits

import domainshift as ds
from benchmarks import inputs
from benchmarks.timing import SETTLE_SECONDS, duration

N_RUNS = 2
MANY_CORES = (8, 16)


def labelled_fit(model, n_rows):
    X, y, domains = inputs.labelled(n_rows, 64)
    return partial(model.fit, X, y, domains=domains)


def denoise(make_rows, *shape, **settings):
    return partial(ds.MSDA(2, **settings).fit_transform, make_rows(*shape))


def coral(n_rows, width):
    X, codes = inputs.gaussian_pair(n_rows, width)
    return partial(ds.CORAL(target_domain=-1).fit_transform, X, domains=codes)


def sinkhorn(n_rows):
    return partial(ds.sinkhorn, *inputs.two_samples(n_rows, 32), epsilon=0.02)


FITS = {
    "`MDA`, exact, 8,000 × 64": lambda: labelled_fit(ds.MDA(n_landmarks=None), 8000),
    "`MDA`, 20,000 × 64": lambda: labelled_fit(ds.MDA(), 20_000),
    "`MDA`, 2,000 landmarks, 50,000 × 64": lambda: labelled_fit(ds.MDA(n_landmarks=2000), 50_000),
    "`MDAClassifier`, 20,000 × 64": lambda: labelled_fit(ds.MDAClassifier(), 20_000),
    "`MDAClassifier`, 2,000 landmarks, 50,000 × 64": lambda: labelled_fit(
        ds.MDAClassifier(n_landmarks=2000), 50_000
    ),
    "`MSDA`, 100,000 × 400": lambda: denoise(inputs.dense, 100_000, 400),
    "`MSDA`, sparse 3,000 × 4,000": lambda: denoise(inputs.counts, 3000, 4000),
    "`MSDA`, sparse 6,000 × 12,000, blocks of 2,000": lambda: denoise(
        inputs.counts, 6000, 12_000, block_size=2000
    ),
    "`CORAL`, 200,000 × 256": lambda: coral(200_000, 256),
    "`CORAL`, 8,000 × 2,000": lambda: coral(8000, 2000),
    "`sinkhorn`, stored, 7,000² × 32": lambda: sinkhorn(7000),
    "`sinkhorn`, not stored, 20,000² × 32": lambda: sinkhorn(20_000),
}


def share_and_seconds(call):
    time.sleep(SETTLE_SECONDS)
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return (2 * wall - cpu) / cpu, wall


def main(words):
    many = " | ".join(f"Speed-up on {count} cores, extrapolated" for count in MANY_CORES)
    print(f"| Work | Time on 2 cores | Serial share | {many} |")
    print("|---" * (3 + len(MANY_CORES)) + "|")
    for name, prepare in FITS.items():
        if words and not any(word in name for word in words):
            continue
        call = prepare()
        with threadpool_limits(2):
            # Other processes can only add to the share.
            share, seconds = min(share_and_seconds(call) for _ in range(N_RUNS))
        gains = " | ".join(f"{1 / (share + (1 - share) / count):.1f}×" for count in MANY_CORES)
        print(f"| {name} | {duration(seconds)} | {share:.1%} | {gains} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
