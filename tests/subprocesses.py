"""Running code in a fresh process, and making up the control groups that it sees."""

import os
import subprocess
import sys
import textwrap

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process interface")
PRELUDE = "import numpy as np, domainshift as ds\nrng = np.random.default_rng(0)\n"


def run(code, prelude=PRELUDE, **environment):
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | environment
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def fake_cgroups(folder, memberships, mounts, files):
    """Return a stand-in for /proc/self. A mount is (top, place under `folder`, type, options)."""
    lines = ["23 28 0:22 / /proc rw,relatime - proc proc rw"]
    for top, place, kind, options in mounts:
        mount = str(folder / place).replace(" ", r"\040")
        lines.append(f"37 36 0:33 {top} {mount} rw,nosuid shared:9 - {kind} cgroup {options}")
    files = files | {"self/cgroup": memberships, "self/mountinfo": "\n".join(lines)}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    return folder / "self"
