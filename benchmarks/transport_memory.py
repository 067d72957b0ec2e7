"""The memory that `sinkhorn` adds, on Linux: `python -m benchmarks.transport_memory [rows]`."""

import re
import sys
import time
from pathlib import Path

import domainshift as ds
from benchmarks import inputs


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1.024e-3


if __name__ == "__main__":
    X, Y = inputs.two_samples(int(sys.argv[1]) if sys.argv[1:] else 50_000, 32)
    before, start = megabytes("VmRSS"), time.perf_counter()
    n_iter = ds.sinkhorn(X, Y, epsilon=0.03).n_iter
    seconds, added = time.perf_counter() - start, megabytes("VmHWM") - before
    print(f"{n_iter} iterations in {seconds:.1f} s, with {added:.0f} MB beyond the inputs")
