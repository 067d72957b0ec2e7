"""The compiled core, with what it needs from Python."""

import os
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from domainshift._compute.blas_threads import SerialBlas, find_blas_limits
from domainshift._compute.cgroups import cpu_quota
from domainshift._inputs.types import Array, Matrix

__all__ = ["contiguous", "core", "native", "one_thread", "serial_blas"]

# GNU OpenMP's idle threads spin for milliseconds, and BLAS calls between two kernels then wait that
# long for a core. It reads its settings once, when the core loads it. The user's own come first.
_is_unset = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
if _is_unset:
    os.environ["GOMP_SPINCOUNT"] = "2000"
try:
    import domainshift._core as core
finally:
    if _is_unset:
        del os.environ["GOMP_SPINCOUNT"]


# After the core, which loads SciPy's BLAS and our OpenMP.
_pools = ThreadpoolController()
_blas = find_blas_limits(_pools)
serial_blas = SerialBlas(_blas)
core.set_threads(serial_blas, int(min(_blas.most_callers, cpu_quota())), _blas.own_addresses())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_other_threads)
    os.register_at_fork(after_in_child=core.adapt_blas_to_fork)


def thread_count() -> int:
    """Return how many threads the caller's limits and the CPU quota allow."""
    limits = [pool.num_threads for pool in _pools.select(user_api="openmp").lib_controllers]
    return int(min([*limits, cpu_quota()])) if limits else 1


def one_thread() -> AbstractContextManager[Any]:
    """Keep the kernels that this Python thread calls on it, when other threads fill the cores."""
    return _pools.select(user_api="openmp").limit(limits=1)


def contiguous(array: Array, dtype: Any = None) -> Array:
    """C order, and aligned, which an array unpickled from a shared buffer need not be."""
    result = np.ascontiguousarray(array, dtype)
    return result if result.flags.aligned else result.copy()


def native(X: Matrix) -> Any:
    """A checked matrix in the form that the core reads."""
    if isinstance(X, np.ndarray):
        return X if X.flags.aligned else X.copy()
    if not X.has_sorted_indices:  # as after taking columns
        X = X.sorted_indices()
    columns = contiguous(X.indices, np.int32)
    return contiguous(X.data), columns, contiguous(X.indptr, np.int64), X.shape[1]
