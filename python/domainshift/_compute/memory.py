"""Refusing a job that cannot fit, before it allocates and the system kills the process."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

from domainshift._compute.cgroups import free_within_limits
from domainshift._inputs.types import Floats

# Smaller requests are not worth the look at the system.
_LARGE = 1 << 26


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise a `MemoryError` that names the size and the way out, if `n_bytes` cannot be had."""
    if n_bytes >= _LARGE and n_bytes > (free := _free_bytes()):
        unit, size = ("GB", 1e9) if n_bytes >= 1e9 else ("MB", 1e6)
        needed, left = (f"{max(count, 0) / size:,.1f} {unit}" for count in (n_bytes, free))
        raise MemoryError(f"{what} needs {needed}, but {left} are free. {remedy}")


def allocate(shape: tuple[int, ...], dtype: Any, what: str, remedy: str) -> Floats:
    """An empty array, or the error of `require_memory`."""
    if (size := math.prod(shape)) >= _LARGE // 8:
        dimensions = " x ".join(f"{side:,}" for side in shape)
        require_memory(size * np.dtype(dtype).itemsize, f"{what} ({dimensions})", remedy)
    return np.empty(shape, dtype)


def _free_bytes() -> float:
    # Only Linux grants memory that it does not have and then kills the process.
    if sys.platform != "linux":
        return math.inf
    import resource

    system, process = _kilobyte_fields("/proc/meminfo"), _kilobyte_fields("/proc/self/status")
    ram, swap = system["MemAvailable"], system["SwapFree"]
    limits = [free_within_limits(ram, swap, process.get("RssAnon", 0))]
    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(cap - process.get(used, 0))
    return min(limits)


def _kilobyte_fields(path: str) -> dict[str, int]:
    lines = (line.split() for line in Path(path).read_text().splitlines() if line.endswith(" kB"))
    return {name.rstrip(":"): int(size) * 1024 for name, size, _ in lines}
