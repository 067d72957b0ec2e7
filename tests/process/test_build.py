import re
import shutil
import subprocess
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_features__

from domainshift._compute.native import core


def test_the_core_has_every_instruction_set_that_numpy_finds():
    """A build that cannot probe the processor gives right answers, so no other test would fail."""
    needs = {
        "baseline": [],
        "avx2": ["AVX2", "FMA3"],
        "avx512": ["AVX512F", "AVX512DQ", "AVX512VL"],
    }
    found = [name for name in needs if all(__cpu_features__[flag] for flag in needs[name])]
    assert core.instruction_sets() == found


@pytest.mark.skipif(not shutil.which("clang"), reason="only Clang compiles for any processor")
@pytest.mark.parametrize(
    ("target", "is_x86"),
    [("x86_64-linux-gnu", True), ("aarch64-linux-gnu", False), ("arm64-apple-macos", False)],
)
def test_the_probe_for_x86_passes_only_there(target, is_x86):
    build = (Path(__file__).parents[2] / "CMakeLists.txt").read_text()
    (probe,) = re.findall(r"\[\[(.*)\]\] HAS_X86_DISPATCH", build, re.DOTALL)
    command = ["clang", f"--target={target}", "-fsyntax-only", "-xc++", "-"]
    result = subprocess.run(command, input=probe, capture_output=True, text=True)
    assert (result.returncode == 0) == is_x86, result.stderr
