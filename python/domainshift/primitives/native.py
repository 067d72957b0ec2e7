"""The compiled core, with what it needs from Python."""

import functools
import os
import threading
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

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


class _SerialBlas:
    """Holds BLAS to one thread for as long as any Python thread asks for it.

    The kernels use it around their parallel loops. Use it, as a context manager, around NumPy or
    scikit-learn work between kernels: BLAS threads spin when idle and slow what comes next.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders: list[int] = []
        self._libraries: list[Any] | None = None
        self._counts: list[tuple[Any, int]] = []

    def hold(self) -> None:
        with self._lock:
            if self._libraries is None:
                self._libraries = _pools().select(user_api="blas").lib_controllers
            try:
                self._holders.append(threading.get_ident())
                if len(self._holders) == 1:
                    self._counts = [(blas, blas.num_threads) for blas in self._libraries]
                    for blas in self._libraries:
                        blas.set_num_threads(1)
            except KeyboardInterrupt:
                self.release()
                raise

    def release(self) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._restore_if_free()

    def _restore_if_free(self) -> None:
        while self._counts and not self._holders:
            blas, count = self._counts.pop()
            blas.set_num_threads(count)

    def forget_other_threads(self) -> None:
        """In a forked child, they no longer exist to release their hold."""
        self._lock = threading.RLock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._restore_if_free()

    __enter__ = hold

    def __exit__(self, *_: object) -> None:
        self.release()


serial_blas = _SerialBlas()
core.set_blas_guard(serial_blas)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_other_threads)


@functools.cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Keep the kernels that this Python thread calls on it, when other threads fill the cores."""
    return _pools().select(user_api="openmp").limit(limits=1)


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
