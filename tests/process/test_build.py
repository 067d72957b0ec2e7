import re
import shutil
import subprocess
from pathlib import Path

import pytest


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
