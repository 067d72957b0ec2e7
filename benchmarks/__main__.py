"""Time our calls against their peers: `python -m benchmarks [--list] [pattern ...]`."""

import argparse
import re
import sys
import warnings
from itertools import groupby

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.case import all_cases
from benchmarks.scenes import SCENES
from benchmarks.timing import best_seconds, blas_flops, duration, paused_seconds, peer_seconds
from domainshift._compute.native import core

SURVEY_SECONDS = 0.1


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def seconds(case, timer, *budget):
    ours, peer = case.calls()
    return timer(ours, *budget), peer_seconds(peer, *budget, timer=timer)


def print_times(cases, timer):
    print_header("Work", "Ours", "BLAS limit", "Against", "Theirs", "Ratio", "Aim")
    for case in cases:
        ours, peer = seconds(case, timer)
        limit = duration(case.flops / blas_flops(case.dtype)) if case.flops else ""
        aim = f"{case.aim:.3g}×" + " (short)" * (peer / ours < case.aim) if case.aim else ""
        ratio = f"{peer / ours:.3g}×"
        print_row(case.work, duration(ours), limit, case.against, duration(peer), ratio, aim)


def print_survey(cases, timer):
    """A line for each piece of work, with the peer's time over ours on each kind of input."""
    print_header("Work", "Against", *SCENES)
    for (work, against, aim), line in groupby(cases, lambda c: (c.work, c.against, c.aim)):
        cells = dict.fromkeys(SCENES, "")
        for case in line:
            ours, peer = seconds(case, timer, SURVEY_SECONDS)
            print(
                f"{work}, {case.scene}: {duration(ours)} against {duration(peer)}", file=sys.stderr
            )
            ratio = float(f"{peer / ours:.2g}")
            cells[case.scene] = f"**{ratio:g}**" if aim and ratio < aim else f"{ratio:g}"
        print_row(work, against if aim else f"*{against}*", *cells.values())


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("pattern", nargs="*", help="regular expressions that a name must all match")
    parser.add_argument("--list", action="store_true", help="print the names, and time nothing")
    parser.add_argument("--paused", action="store_true", help="pause before each timed call")
    parser.add_argument(
        "--instructions",
        choices=core.instruction_sets(),
        default=core.instruction_sets()[-1],
        help="hold the kernels to these; OPENBLAS_CORETYPE=Haswell holds OpenBLAS to AVX2",
    )
    options = parser.parse_args(arguments)
    timer = paused_seconds if options.paused else best_seconds
    core.use_instruction_set(options.instructions)
    chosen = {
        name: case
        for name, case in all_cases().items()
        if all(re.search(pattern, name) for pattern in options.pattern)
    }
    if not chosen:
        parser.error("no case has such a name; see --list")
    if options.list:
        print(*chosen, sep="\n")
        return
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    print(f"{blas['internal_api']} ({blas.get('architecture')}), {blas['num_threads']} threads")
    if any(case.flops for case in chosen.values()):
        for dtype in (np.float64, np.float32):
            print(f"{blas_flops(dtype) / 1e9:.0f} GFLOP/s in {dtype.__name__}")
    for table in sorted({case.table for case in chosen.values()}):
        cases = [case for case in chosen.values() if case.table == table]
        (print_survey if table == "survey" else print_times)(cases, timer)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
