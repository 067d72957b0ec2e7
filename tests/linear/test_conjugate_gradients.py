import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from domainshift._linear import conjugate_gradients as module
from domainshift._linear.conjugate_gradients import conjugate_gradients
from oracles import assert_close, tolerance_of

pytestmark = pytest.mark.filterwarnings("error")


def solve(matrix, sides, **options):
    def goal(start):
        return np.finfo(sides.dtype).eps ** 2 * start

    return conjugate_gradients(lambda x: matrix @ x, sides.copy(), goal, "Do this.", **options)


@pytest.fixture
def system(rng):
    root = rng.normal(size=(40, 60))
    return root @ root.T, rng.normal(size=(40, 3))


def test_each_column_is_solved_to_its_own_scale(system, dtype):
    matrix, sides = system
    scales = np.array([1e5, 1e-5, 0])
    got = solve(matrix.astype(dtype), (sides * scales).astype(dtype))
    assert got.dtype == dtype
    assert_close(
        got[:, :2] / scales[:2], np.linalg.solve(matrix, sides[:, :2]), tolerance_of(dtype)
    )
    assert not got[:, 2].any()


def test_an_exact_preconditioner_needs_one_step(system):
    matrix, sides = system
    inverse = np.linalg.inv(matrix)
    options = {"precondition": inverse.dot, "inner": np.vdot, "should_stop": lambda length: True}
    assert_close(solve(matrix, sides, **options), inverse @ sides)


def test_a_direction_without_curvature_is_not_followed():
    np.testing.assert_array_equal(solve(np.diag([2.0, 0]), np.eye(2)), np.diag([0.5, 0]))


def test_the_limit_is_never_reached_silently(system, monkeypatch):
    monkeypatch.setattr(module, "MOST_ITERATIONS", 3)
    with pytest.warns(ConvergenceWarning, match="3 iterations. Do this"):
        solve(*system)
