import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from domainshift.self_training import _centred as centred
from domainshift.self_training._centred import Centred, principal_axes, ridge_solver
from domainshift.self_training._clusters import ClassSums, Discriminant
from domainshift.self_training._pseudo_labels import surest
from domainshift.self_training._sample import Sample
from domainshift.self_training._target_mix import mix_from_markers
from oracles import assert_close


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def rows_and_values(request, rng):
    """Rows that were centred, scaled, normalised and centred again, and the same by formula."""
    X = rng.normal(size=(50, 30)) * (rng.random((50, 30)) < 0.3) * 0.8 ** np.arange(30)
    groups, (first, second), scales = (
        np.arange(50) % 2,
        rng.normal(size=(2, 2, 30)) / 9,
        rng.random((2, 30)),
    )
    values = (X - first[groups]) * scales[groups]
    values = values / np.linalg.norm(values, axis=1, keepdims=True) - second[groups]
    rows = Centred.of(request.param(X), first, scales, groups).unit().minus(second, groups)
    assert sp.issparse(rows.base) == (request.param is sp.csr_array)
    return rows, values


def test_products_match_the_dense_matrix(rows_and_values, rng):
    rows, values = rows_and_values
    V, U = rng.normal(size=(30, 3)), rng.normal(size=(50, 3))
    assert_close(rows.dot(V), values @ V, 1e-9)
    assert_close(rows.transposed_dot(U), values.T @ U, 1e-9)
    assert_close(rows.times_columns(V[:, 0]).dot(V), (values * V[:, 0]) @ V, 1e-9)
    assert_close(rows.squares(), (values**2).sum(axis=1), 1e-9)
    assert_close(rows.means()[0], values.mean(axis=0), 1e-9)
    thirds = np.arange(50) % 3
    assert_close(rows.variances(thirds, 3), [values[k::3].var(axis=0) for k in range(3)], 1e-9)
    assert_close(rows.inner(rows.take(slice(5, 9))), values @ values[5:9].T, 1e-9)


def test_neighbours_match_all_distances_across_blocks(rows_and_values, monkeypatch):
    rows, values = rows_and_values
    monkeypatch.setitem(centred.row_batches.__kwdefaults__, "values", 350)
    np.testing.assert_array_equal(rows.nearest(3), cdist(values, values).argsort(axis=1)[:, 1:4])


def test_ridge_solves_the_normal_equations(rows_and_values, rng):
    rows, values = rows_and_values
    Y = rng.normal(size=(50, 3)) * [1, 1, 0]
    expected = np.linalg.solve(values.T @ values + 2 * np.eye(30), values.T @ Y)
    assert_close(ridge_solver(rows, 2)(Y), expected, 1e-6)


def test_principal_axes_hold_what_the_singular_vectors_do(rows_and_values):
    rows, values = rows_and_values
    axes = principal_axes(rows, 5)
    assert_close(axes.T @ axes, np.eye(5), 1e-6)
    assert np.sum((values @ axes) ** 2) > 0.98 * np.sum(np.linalg.svd(values)[1][:5] ** 2)


def test_discriminant_keeps_the_regularised_mahalanobis_distances_of_class_means(rng):
    y = np.arange(90) % 3
    X = rng.normal(size=(90, 5)) @ rng.normal(size=(5, 5)) + rng.normal(size=(3, 5))[y]
    means = np.array([X[y == k].mean(axis=0) for k in range(3)])
    within = np.cov((X - means[y]).T, bias=True)
    inverse = np.linalg.inv(within + np.trace(within) / 5 * np.eye(5))
    model = Discriminant.of(ClassSums.of(X[:40], y[:40], 3).plus(ClassSums.of(X[40:], y[40:], 3)))
    projected = means @ model.projection
    assert_close(cdist(projected, projected), cdist(means, means, "mahalanobis", VI=inverse), 1e-6)


def test_surest_takes_a_share_of_each_class_and_keeps_known_labels():
    second = np.array([0.01, 0.02, 0.03, 0.04, 0.6, 0.7])
    known = np.array([-1, -1, -1, 1, -1, -1])
    labels = surest(np.column_stack([1 - second, second, 0 * second]), 0.5, known)
    assert labels.tolist() == [0, 0, -1, 1, -1, 1]


@pytest.mark.parametrize(
    ("share", "low", "high"), [(0.5, 0.47, 0.53), (0.1, 0.05, 0.35), (0.9, 0.65, 0.95)]
)
def test_markers_of_the_sources_topics_do_not_move_the_mix(rng, share, low, high):
    n_rows, leaning = 2000, np.repeat([1, 1, -1], [90, 30, 100])
    y = (rng.random(2 * n_rows) < np.repeat([0.5, share], n_rows)).astype(int)
    rates = 0.05 * (1 + 0.7 * np.outer(2 * y - 1, leaning))
    rates[n_rows:, :90] = 0.02  # in the target these words are rare, and mark nothing
    X, domains = sp.csr_array(rng.poisson(rates) * 1.0), np.repeat([0, 1], n_rows)
    sample = Sample(X, np.where(domains == 0, y, -1), domains, n_rows, 2, 2, 1)
    mix = mix_from_markers(X, sample, fallback=np.array([0.7, 0.3]))
    assert low < mix[1] < high  # a real change is followed, but cautiously
