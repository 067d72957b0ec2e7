"""Harmony's memory, and its mixing beside harmonypy's: `python -m benchmarks.mixing [file ...]`.

Each file is an .npz with components in `pcs` or `X`, batches in `domains`, and any types in `y`.
Without files, the cells are the simulated ones of the timed cases.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import domainshift as ds
from benchmarks.cases.harmony import cells, harmonypy
from benchmarks.large import measured

SCORED_ROWS = 10_000


def score(Z, types, batches):
    """The mean batch LISI, and the mean accuracy of 5 neighbours on a held-out batch."""
    Z, batches = Z[:SCORED_ROWS], batches[:SCORED_ROWS]
    mixing = f"{ds.lisi(Z, batches).mean():.2f}"
    if types is None:
        return mixing
    types = types[:SCORED_ROWS]
    accuracies = [
        KNeighborsClassifier().fit(Z[~held], types[~held]).score(Z[held], types[held])
        for held in (batches == name for name in np.unique(batches))
    ]
    return f"{mixing}, {np.mean(accuracies):.1%}"


def with_last_added(X, batches):
    name = np.unique(batches)[-1]
    late = batches == name
    model = ds.Harmony().fit(X[~late], domains=batches[~late])
    return model.add_domain(X[late], name).transform(X, domains=batches)


def print_row(name, X, types, batches):
    ours = ds.Harmony().fit_transform(X, domains=batches)
    results = X, harmonypy(X, batches), ours, with_last_added(X, batches)
    print("|", " | ".join([name, *(score(Z, types, batches) for Z in results)]), "|", flush=True)


def print_memory(dtype):
    X, _, batches = cells(1_000_000, dtype)
    with measured(f"Harmony.fit_transform, 1,000,000 x 50 {dtype.__name__}"):
        ds.Harmony().fit_transform(X, domains=batches)


if __name__ == "__main__":
    if not sys.argv[1:]:
        print_memory(np.float32)
        print_memory(np.float64)
    print("| Cells | Uncorrected | harmonypy | `Harmony` | Last batch by `add_domain` |")
    for path in map(Path, sys.argv[1:]):
        with np.load(path) as data:
            print_row(path.stem, data.get("pcs", data["X"]), data.get("y"), data["domains"])
    for n_rows in () if sys.argv[1:] else (30_000, 200_000):
        print_row(f"Simulated, {n_rows:,}", *cells(n_rows))
