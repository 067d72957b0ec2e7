"""What `n_landmarks="auto"` takes, and that each of its ways solves the same problem."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import domainshift as ds
from conventions import site_data
from domainshift._compute.kernels import Kernel
from domainshift.representation import _span, mda, mda_classifier
from oracles import assert_close


def span_of(n_rows, n_cells=8, can_pack=True, **options):
    work = _span.Work(np.broadcast_to(0.0, (n_rows, 64)), n_cells, can_pack, cubes=4)
    span = _span.choose_span(work, Kernel("rbf"), lambda: None, **options)
    return span, work.on_all_rows()[0] if isinstance(span, str) else work.on_landmarks(n_rows, span)


@pytest.mark.parametrize("share", [0.0, 0.5])
@pytest.mark.parametrize("can_pack", [True, False])
@pytest.mark.parametrize("n_cells", [4, 40, 2000])
def test_more_rows_never_cost_much_less(monkeypatch, n_cells, can_pack, share):
    monkeypatch.setattr(_span, "unspanned_share", lambda *_: share)
    costs = [span_of(int(n), n_cells, can_pack)[1] for n in np.geomspace(500, 300_000, 300)]
    assert (costs >= 0.85 * np.maximum.accumulate(costs)).all()


def test_landmarks_that_span_little_are_a_last_resort(monkeypatch):
    monkeypatch.setattr(_span, "unspanned_share", lambda *_: 0.5)
    assert [span_of(n)[0] for n in (2000, 10_001, 20_000)] == ["exact", "packed", "packed"]
    assert span_of(10_000, can_pack=False)[0] == "exact"
    counts = [span_of(n)[0] for n in (20_001, 50_000, 200_000)]
    assert all(more > fewer for more, fewer in pairwise(counts))
    assert counts[-1] == 2000


def test_landmarks_that_span_the_rows_are_taken_once_cheaper(monkeypatch):
    monkeypatch.setattr(_span, "unspanned_share", lambda *_: 0.01)
    assert [span_of(n, 40)[0] for n in (5000, 18_000, 30_000)] == ["packed", 2000, 2000]
    assert span_of(10_000, 40, has_moments=True)[0] == 2000


@pytest.mark.parametrize("width", [2, 12, 100])
def test_unspanned_share_is_that_of_new_rows(rng, width):
    landmarks, new = rng.normal(size=(2, 500, width))
    landmarks = landmarks[np.argsort(landmarks[:, 0])]
    own, across = (np.exp(-cdist(landmarks, Z, "sqeuclidean") / width) for Z in (landmarks, new))
    left = 1 - (across * np.linalg.lstsq(own, across, rcond=1e-10)[0]).sum(axis=0)
    got = _span.unspanned_share(Kernel("rbf", 1 / width).up_to_a_constant(), landmarks)
    assert got == pytest.approx(left.mean() / (1 - own.mean()), abs=0.05)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("settings", [{}, {"compactness": 0}, {"compactness": 1000, "gamma": 1e-5}])
def test_packed_fit_equals_the_exact_one(monkeypatch, dtype, settings, kernel, convert):
    monkeypatch.setattr(mda, "choose_span", lambda *_: "packed")
    X, y, domains = site_data(600, 20)
    X[:100] = X[100:200]
    rows = convert(X.astype(dtype))
    packed = ds.MDA(kernel=kernel, **settings).fit(rows, y, domains=domains)
    exact = ds.MDA(kernel=kernel, n_landmarks=None, **settings).fit(X, y, domains=domains)
    assert packed.support_ is not rows
    assert packed.transform(rows).dtype == dtype
    assert_close(packed.transform(rows), exact.transform(X), 1e-4)
    for stage, measures in exact.measures_.items():
        assert packed.measures_[stage] == pytest.approx(measures, rel=1e-3)


def test_packed_fit_refuses_equal_rows(monkeypatch):
    monkeypatch.setattr(mda, "choose_span", lambda *_: "packed")
    with pytest.raises(ValueError, match="same mean"):
        ds.MDA().fit(np.ones((50, 3)), np.arange(50) % 2)


def test_packed_fit_is_refused_before_it_runs_out_of_memory(monkeypatch):
    # Its tiles alone would fit.
    monkeypatch.setattr("domainshift._compute.memory._free_bytes", lambda: 7e7)
    X, y, domains = site_data(5000)
    with pytest.raises(MemoryError, match=r"all 5,000 rows.*n_landmarks"):
        ds.MDA().fit(X, y, domains=domains)


def test_explicit_settings_are_not_chosen_for(monkeypatch):
    for module in (mda, mda_classifier):
        monkeypatch.delattr(module, "choose_span")
    X, y, domains = site_data()
    for kind in (ds.MDA, ds.MDAClassifier):
        for count, size in ((None, 120), (20, 20)):
            assert len(kind(n_landmarks=count).fit(X, y, domains=domains).support_) == size


@pytest.mark.parametrize(("span", "count"), [("exact", None), ("packed", None), (20, 20), (50, 50)])
def test_a_search_on_landmarks_is_refitted_on_the_span(monkeypatch, rng, span, count):
    for module in ("_features.landmarks", "representation._mda_search"):
        monkeypatch.setattr(f"domainshift.{module}.AUTO_LANDMARKS", 20)
    monkeypatch.setattr(mda_classifier, "choose_span", lambda *_, **__: span)
    # The calibration depends on the search, and with these settings nothing else does.
    monkeypatch.setattr(mda_classifier, "_calibrate", lambda *_: (1.0, 0.0))
    settings = {"bandwidths": (1, 4, 1), "compactness": 300, "invariance": 0.3}
    (X, y, domains), weights = site_data(500, 8), rng.uniform(0.1, 3, 500)
    auto, few, given = (
        ds.MDAClassifier(**settings, n_landmarks=wanted).fit(X, y, weights, domains=domains)
        for wanted in ("auto", 20, count)
    )
    np.testing.assert_allclose(auto.scores_["loss"], few.scores_["loss"])
    np.testing.assert_array_equal(auto.support_, given.support_)
    assert_close(auto.predict_proba(X), given.predict_proba(X), 1e-4)
