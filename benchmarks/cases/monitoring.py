"""One update of a monitor against the drift reports of other packages, each with its defaults."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import cross_val_score

import domainshift as ds
from benchmarks import plain
from benchmarks.case import Case, survey


def frames(n_categories=0):
    """A reference of 100,000 rows × 50, and a batch of 10,000 in which one column has moved."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(110_000, 50))).add_prefix("x")
    rows.iloc[100_000:, -1] += 0.2
    for name in rows.columns[:n_categories]:
        rows[name] = rng.choice(list("abcdefghij"), len(rows))
    return rows[:100_000].copy(), rows[100_000:].copy()


def evidently(reference, batch):
    from evidently import Report
    from evidently.presets import DataDriftPreset

    return Report([DataDriftPreset()]).run(batch, reference)


def column_tests(reference, batch):
    """What Frouros's `KSTest` calls for each column."""
    return [ks_2samp(reference[name], batch[name]) for name in reference]


def update(peer, n_categories):
    reference, batch = frames(n_categories)
    yield partial(ds.ShiftMonitor().fit(reference).update, batch)
    yield partial(peer, reference, batch)


def plain_tests(reference, batch):
    """A test for each column, and on 1,000 rows a side an MMD test and a domain classifier."""
    reference, batch = plain.dense(reference), plain.dense(batch)
    columns = ks_2samp(reference, batch, method="asymp").pvalue
    X = np.vstack([reference[:1000], batch[:1000]])
    sides = np.arange(len(X)) < min(len(reference), 1000)
    distances = euclidean_distances((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12), squared=True)
    gram = np.exp(distances / -np.median(distances[::2, 1::2]))
    signs = np.random.default_rng(0).permuted(np.tile(sides - sides.mean(), (100, 1)), axis=1)
    statistics = (signs.astype(gram.dtype) @ gram * signs).sum(axis=1)
    return columns, statistics, cross_val_score(plain.scaled_logistic(X), X, sides)


def watch(scene, is_fitted):
    reference, batch = scene.source.X, scene.target.X
    monitor = ds.ShiftMonitor().fit(reference)
    yield lambda: (monitor if is_fitted else monitor.fit(reference)).update(batch)
    yield partial(plain_tests, reference, batch)


WORK = "`ShiftMonitor.update`, 10,000 against 100,000 × 50"
CASES = [
    Case(WORK, "Evidently", partial(update, evidently, 0), aim=5),
    Case(WORK, "`ks_2samp` on each column", partial(update, column_tests, 0), aim=None),
    Case(f"{WORK}, 10 of them categories", "Evidently", partial(update, evidently, 10), aim=5),
    *survey("`ShiftMonitor`, update", "SciPy and scikit-learn", partial(watch, is_fitted=True)),
    *survey("`ShiftMonitor`, fit and update", "the same", partial(watch, is_fitted=False)),
]
