"""Timing a call, its peer and the BLAS limit."""

import functools
import math
import statistics
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

# Idle BLAS threads spin for a while and would slow whatever is timed next.
SETTLE_SECONDS = 0.15
BUDGET_SECONDS = 0.5
PAUSE_SECONDS = 0.25
PAUSED_CALLS = 6


def best_seconds(call: Callable[[], object], budget: float = BUDGET_SECONDS) -> float:
    """The fastest of the calls that fit in the budget: three at least, unless they are long."""
    time.sleep(SETTLE_SECONDS)
    best, total, n_calls = math.inf, 0.0, 0
    while total < budget or (n_calls < 3 and total < 1 + 2 * budget):
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        best, total, n_calls = min(best, seconds), total + seconds, n_calls + 1
    return best


def paused_seconds(call: Callable[[], object], budget: float = BUDGET_SECONDS) -> float:
    """The median of calls that each follow a pause, in which the threads fall asleep."""
    times = []
    while len(times) < PAUSED_CALLS and sum(times) <= 1 + 2 * budget:
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    # The first call also pays for imports and for starting threads.
    return statistics.median(times[1:] or times)


def peer_seconds(
    call: Callable[[], object],
    budget: float = BUDGET_SECONDS,
    timer: Callable[..., float] = best_seconds,
) -> float:
    """A peer's time at its better thread count. Long runs are not tried on one thread."""
    threaded = timer(call, budget)
    if threaded > 6 * BUDGET_SECONDS:
        return threaded
    with threadpool_limits(1):
        return min(threaded, timer(call, budget))


@functools.cache
def blas_flops(dtype: type) -> float:
    """Floating-point operations a second in a large matrix product on all threads."""
    side = 2500
    a, b, out = (np.ones((side, side), dtype) for _ in range(3))
    return 2 * side**3 / best_seconds(lambda: np.matmul(a, b, out=out))


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"
