"""How often a monitor raises an alarm, with and without a shift.

python -m benchmarks.alarms [--streams 200] [table.csv ...]

A table's rows are shuffled into a reference and 20 batches, between which nothing has changed.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import domainshift as ds


def gaussian(n_reference, n_rows, width, rng, n_batches=20, move=0.0):
    batches = rng.normal(size=(n_batches, n_rows, width))
    batches[:, :, 0] += move
    return rng.normal(size=(n_reference, width)), batches


def shuffled(table, rng, n_batches=20):
    rows, size = table.iloc[rng.permutation(len(table))], min(100, len(table) // (2 * n_batches))
    batches = [rows[size * j : size * (j + 1)] for j in range(n_batches)]
    return rows[size * n_batches :], batches


def share_with_an_alarm(stream, n_streams):
    def has_alarm(seed):
        reference, batches = stream(np.random.default_rng(seed))
        monitor = ds.ShiftMonitor().fit(reference)
        return any(monitor.update(batch).alarm for batch in batches)

    return np.mean([has_alarm(seed) for seed in range(n_streams)])


STREAMS = {
    "No shift: 1,000 × 5, 20 batches of 50": partial(gaussian, 1000, 50, 5),
    "No shift: 1,000 × 20, 20 batches of 200": partial(gaussian, 1000, 200, 20),
    **{
        f"Half a deviation: {n:,} × 20, 3 batches of {m}": partial(
            gaussian, n, m, 20, n_batches=3, move=0.5
        )
        for n, m in ((1000, 200), (5000, 200), (200, 200), (1000, 50))
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, help="in place of the simulations")
    parser.add_argument("--streams", type=int, default=200)
    options = parser.parse_args()
    tables = {path.name: partial(shuffled, pd.read_csv(path)) for path in options.tables}
    for name, stream in (tables or STREAMS).items():
        print(f"| {name} | {share_with_an_alarm(stream, options.streams):.1%} |", flush=True)
