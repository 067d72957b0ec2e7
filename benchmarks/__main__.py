"""Time our calls against their peers: `python -m benchmarks [--list] [pattern ...]`."""

import argparse
import os
import re
import subprocess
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
# What the peers call each of our instruction sets.
PEER_SETTINGS = {
    "OPENBLAS_CORETYPE": {"baseline": "Nehalem", "avx2": "Haswell", "avx512": "SkylakeX"},
    "MKL_ENABLE_INSTRUCTIONS": {"baseline": "SSE4_2", "avx2": "AVX2", "avx512": "AVX512"},
    "ATEN_CPU_CAPABILITY": {"baseline": "default", "avx2": "avx2", "avx512": "avx512"},
}
NUMPY_BEYOND = {"baseline": "AVX|F16C|FMA|V[34]", "avx2": "AVX512|V4"}


def numpy_simd():
    """The instructions that NumPy uses beyond those that it requires."""
    return np.show_config("dicts")["SIMD Extensions"].get("found", [])


def hold_peers(instructions, arguments):
    """Run the command in a new process if need be, since the peers choose as they are loaded."""
    settings = {name: values[instructions] for name, values in PEER_SETTINGS.items()}
    if "avx2" not in core.instruction_sets() or settings.items() <= os.environ.items():
        return
    if beyond := NUMPY_BEYOND.get(instructions):
        names = [name for name in numpy_simd() if re.search(beyond, name)]
        settings["NPY_DISABLE_CPU_FEATURES"] = " ".join(names)
    command = [sys.executable, "-m", "benchmarks", *arguments]
    sys.exit(subprocess.call(command, env=os.environ | settings))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def seconds(case, timer, *budget):
    """Our time and the peer's, or None if the case needs a package that is not installed."""
    try:
        ours, peer = case.calls()
        theirs = peer_seconds(peer, *budget, timer=timer)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in ("domainshift", "benchmarks"):
            raise
        name = ", ".join(filter(None, (case.work, case.scene)))
        print(f"Skipped {name} against {case.against}: {error}", file=sys.stderr)
        return None
    return timer(ours, *budget), theirs


def print_times(cases, timer):
    print_header("Work", "Ours", "BLAS limit", "Against", "Theirs", "Ratio", "Aim")
    for case in cases:
        if (times := seconds(case, timer)) is None:
            continue
        ours, peer = times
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
            if (times := seconds(case, timer, SURVEY_SECONDS)) is None:
                continue
            ours, peer = times
            print(
                f"{work}, {case.scene}: {duration(ours)} against {duration(peer)}", file=sys.stderr
            )
            ratio = float(f"{peer / ours:.2g}")
            cells[case.scene] = f"**{ratio:g}**" if aim and ratio < aim else f"{ratio:g}"
        if any(cells.values()):
            print_row(work, against if aim else f"*{against}*", *cells.values())


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("pattern", nargs="*", help="regular expressions that a name must all match")
    parser.add_argument("--list", action="store_true", help="print the names, and time nothing")
    parser.add_argument("--paused", action="store_true", help="pause before each timed call")
    parser.add_argument(
        "--instructions",
        choices=core.instruction_sets(),
        help="hold the kernels to these, and on x86 also OpenBLAS, MKL, NumPy and PyTorch",
    )
    options = parser.parse_args(arguments)
    timer = paused_seconds if options.paused else best_seconds
    if options.instructions:
        hold_peers(options.instructions, sys.argv[1:] if arguments is None else arguments)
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
    instructions = options.instructions or core.instruction_sets()[-1]
    print(f"Kernels on {instructions}; NumPy on {' '.join(numpy_simd()) or 'its baseline'}")
    if any(case.flops for case in chosen.values()):
        for dtype in (np.float64, np.float32):
            print(f"{blas_flops(dtype) / 1e9:.0f} GFLOP/s in {dtype.__name__}")
    for table in sorted({case.table for case in chosen.values()}):
        cases = [case for case in chosen.values() if case.table == table]
        (print_survey if table == "survey" else print_times)(cases, timer)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
