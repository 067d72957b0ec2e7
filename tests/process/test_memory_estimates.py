"""Each job asks at its start for about the memory that it will take, and for no more.

Memory is what tracemalloc sees, which leaves out the kernels' own scratch space.
"""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import domainshift as ds
from domainshift._compute import memory
from domainshift._compute.sampling import row_keys


def scene(n_rows, width, n_classes=2, is_sparse=False):
    rng, rows = np.random.default_rng(0), np.arange(n_rows)
    y, domains = rows // 3 % n_classes, np.array(["target", "a", "b"])[rows % 3]
    if is_sparse:
        columns = (rng.integers(40, size=(n_rows, 5)) + y[:, None]).ravel()
        X = sp.csr_array((np.ones(5 * n_rows), (rows.repeat(5), columns)), (n_rows, width))
    else:
        X = (
            rng.normal(size=(n_rows, width))
            + 2 * rng.normal(size=(n_classes, width))[y] / width**0.5
        )
    return X, np.where((domains == "target") & (rows > 12 * n_classes), np.nan, y), domains


def fit(estimator, *shape, method="fit", **options):
    def make():
        X, y, domains = scene(*shape, **options)
        return partial(getattr(estimator, method), X, y, domains=domains)

    return pytest.param(make, id=f"{type(estimator).__name__}-{shape}")


def of_pair(function, *shape, **options):
    def make():
        X, _, domains = scene(*shape, **options)
        return partial(function, X[domains != "target"], X[domains == "target"])

    return pytest.param(make, id=f"{function.__name__}-{shape}")


def disagreement():
    X, y, domains = scene(60, 20_000, is_sparse=True)
    source, target = domains != "target", domains == "target"
    data = {"X_source": X[source], "y_source": y[source], "X_target": X[target]}
    model = LogisticRegression().fit(X[source], y[source])
    return partial(ds.bounds.disagreement, model=model, assume_held_out=True, **data)


hashed = partial(fit, is_sparse=True)
one_setting = {"bandwidths": [1.0], "compactness": [30.0]}
fixed = dict.fromkeys(["source_penalty", "target_penalty", "coupling"], 0.01)
JOBS = [
    fit(ds.CORAL(ridge=1.0), 1500, 400),
    hashed(ds.CORAL(ridge=1.0), 90, 20_000),
    hashed(ds.CORAL(ridge=1.0), 30_000, 100, method="fit_transform"),
    of_pair(ds.coral, 30_000, 100, is_sparse=True),
    fit(ds.MDA(gamma=0.1, n_landmarks=500), 900, 10),
    fit(ds.MDA(gamma=0.1, n_landmarks=200), 9000, 10),
    hashed(ds.MDA(kernel="linear"), 900, 500),
    fit(ds.TCA(gamma=0.1, n_landmarks=200), 9000, 10),
    fit(ds.MDAClassifier(n_landmarks=600, **one_setting), 1200, 10),
    fit(ds.MDAClassifier(**one_setting), 1500, 10),
    fit(ds.MSDA(3), 200, 2000),
    fit(ds.MSDA(3), 3000, 200),
    fit(ds.MSDA(2), 600, 500, method="fit_transform"),
    fit(ds.PseudoLabelClassifier(n_rounds=1), 4500, 400),
    hashed(ds.PseudoLabelClassifier(n_rounds=1), 300, 20_000),
    fit(ds.SelfTrainedRidgeClassifier(), 9000, 100),
    hashed(ds.PriorClassifier(**fixed), 120, 30_000, 10),
    hashed(
        ds.CoRegularizedRegressor(source_weight=0.5, unlabelled_penalty=0, **fixed), 120, 100_000
    ),
    hashed(ds.GroupDROClassifier(), 120, 10_000, 6),
    hashed(ds.IRMClassifier(1.0, max_iter=2), 120, 30_000, 4),
    hashed(ds.DivDisClassifier(max_iter=2), 120, 30_000),
    hashed(ds.ScaledPosteriorClassifier(n_steps=100), 120, 4000),
    hashed(ds.ConstrainedBayesClassifier(n_steps=100), 120, 4000),
    fit(ds.ScaledPosteriorRegressor(), 120, 600),
    fit(ds.ConstrainedBayesRegressor(n_steps=8), 120, 600),
    disagreement,
    of_pair(ds.mmd_test, 2000, 2),
]


def peak_of(job):
    """The most memory that a job took, and the `MemoryError` that stopped it, if any."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1], None
    except MemoryError as error:
        return tracemalloc.get_traced_memory()[1], error
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", JOBS)
def test_a_job_is_refused_at_its_start_and_only_if_it_cannot_fit(make, monkeypatch):
    def under(cap):
        monkeypatch.setattr(memory, "_free_bytes", lambda: cap - tracemalloc.get_traced_memory()[0])
        return peak_of(job)

    job = make()
    monkeypatch.setattr(memory, "_LARGE", 0)
    need, _ = under(np.inf)
    assert under(1.1 * need)[1] is None
    taken, error = under(0.6 * need)
    assert "are free" in str(error)
    assert taken < need / 3


def test_rows_with_hashed_columns_are_ordered_in_little_memory(rng):
    X = sp.random_array((50, 2**23), density=1e-6, format="csr", random_state=rng)
    want = X @ np.random.default_rng(0).standard_normal(2**23)
    np.testing.assert_allclose(row_keys(X), want, atol=1e-12)
    assert peak_of(partial(row_keys, X))[0] < 2**24
