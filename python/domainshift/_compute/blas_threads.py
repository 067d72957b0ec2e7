"""The thread limits of the BLAS libraries that are loaded, and holding them at one."""

import ctypes
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

_C_INT_MAX = 2**31 - 1


class _Limit(NamedTuple):
    get: Any
    set: Any


@dataclass
class BlasLimits:
    """The libraries' limits, by whom they bind.

    threadpoolctl finds the libraries, but what its setters do depends on its version. From 3.8 the
    first thread to set OpenBLAS's limit owns it, and other threads' calls are ignored: we could
    neither restore it from another thread nor leave it to the user. So we call the libraries.
    """

    # One for the whole process.
    shared: list[_Limit] = field(default_factory=list)
    # One for each thread, and the same as that of all other code on that OpenMP library.
    openmp: list[_Limit] = field(default_factory=list)
    # MKL's setter for one thread. It returns what it replaces, which is 0 for "as the process".
    mkl: list[Any] = field(default_factory=list)
    # OpenBLAS has buffers for this many callers besides its own threads, and can crash with more.
    most_callers: int = _C_INT_MAX

    def own_addresses(self) -> list[tuple[int, int]]:
        """The functions that get and set each thread's own limits, for the core's threads."""
        limits = self.openmp + [_Limit(None, replace) for replace in self.mkl]
        return [(_address(limit.get), _address(limit.set)) for limit in limits]


def find_blas_limits(pools: ThreadpoolController) -> BlasLimits:
    limits = BlasLimits()
    for blas in pools.select(user_api="blas").lib_controllers:
        library = blas.dynlib
        if blas.internal_api == "openblas":
            function = partial(_openblas_function, blas)
            if blas.threading_layer == "openmp" and hasattr(library, "omp_set_num_threads"):
                limits.openmp += [_Limit(library.omp_get_max_threads, library.omp_set_num_threads)]
            else:
                limits.shared += [_Limit(function("get_num_threads"), function("set_num_threads"))]
            build = ctypes.CFUNCTYPE(ctypes.c_char_p)(_address(function("get_config")))()
            if found := re.search(rb"MAX_THREADS=(\d+)", build):
                limits.most_callers = min(limits.most_callers, int(found[1]))
        elif blas.internal_api == "mkl":
            limits.mkl += [library.MKL_Set_Num_Threads_Local]
        elif blas.internal_api != "flexiblas":  # whose back end is listed too
            limits.shared += [_Limit(blas.get_num_threads, blas.set_num_threads)]
    return limits


def _openblas_function(blas: Any, name: str) -> Any:
    """Builds add a prefix or a suffix to every name."""
    known = next(symbol for symbol in blas.check_symbols if hasattr(blas.dynlib, symbol))
    return getattr(blas.dynlib, known.replace("get_num_threads", name))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class SerialBlas:
    """Holds BLAS to one thread for as long as any Python thread asks for it.

    The kernels use it around their parallel loops. Use it, as a context manager, around NumPy or
    scikit-learn work between kernels: BLAS threads spin when idle and slow what comes next.

    It leaves an OpenMP build of OpenBLAS alone, whose limit is also that of our kernels and of
    scikit-learn's trees. The core holds that one, while a kernel runs.
    """

    def __init__(self, limits: BlasLimits) -> None:
        self._limits = limits
        self._lock = threading.RLock()
        # For each hold, its thread and the calls that restore that thread's own limits.
        self._holds: list[tuple[int, list[Callable[[], object]]]] = []
        self._counts: list[tuple[_Limit, int]] = []

    def hold(self) -> None:
        undo: list[Callable[[], object]] = []
        thread = threading.get_ident()
        with self._lock:
            try:
                self._holds.append((thread, undo))
                for replace in self._limits.mkl:
                    undo.append(partial(replace, replace(1)))
                if len(self._holds) == 1:
                    self._counts = [(limit, limit.get()) for limit in self._limits.shared]
                    for limit in self._limits.shared:
                        limit.set(1)
            except KeyboardInterrupt:
                self.release()
                raise

    def release(self) -> None:
        with self._lock:
            threads = [thread for thread, _ in self._holds]
            _, undo = self._holds.pop(~threads[::-1].index(threading.get_ident()))
            for restore in undo:
                restore()
            self._restore_if_free()

    def _restore_if_free(self) -> None:
        while self._counts and not self._holds:
            limit, count = self._counts.pop()
            if limit.get() == 1:  # or else the user has set it since
                limit.set(count)

    def forget_other_threads(self) -> None:
        """In a forked child, they no longer exist to release their hold."""
        self._lock = threading.RLock()
        # This thread's own limits must stay at one; see `adapt_blas_to_fork`.
        self._holds = [(thread, []) for thread, _ in self._holds if thread == threading.get_ident()]
        self._restore_if_free()

    __enter__ = hold

    def __exit__(self, *_: object) -> None:
        self.release()
