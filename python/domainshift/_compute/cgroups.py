"""The limits that a container, SLURM or systemd sets through Linux's control groups."""

import functools
import math
import os
import re
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def cpu_quota() -> float:
    """The cores whose time this process may use, rounded up; infinite without a quota.

    `joblib.cpu_count` sees no nested group, and counts one core once `OMP_PROC_BIND` has pinned
    the calling thread.
    """
    cores = [math.inf]
    for group in _groups(PROCESS, "cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match [word for name in files for word in _words(group / name)]:
            case [quota, period] if quota.isdigit():  # and not "max" or -1
                cores.append(math.ceil(int(quota) / int(period)))
    return min(cores)


def free_within_limits(ram: float, swap: float, resident: int) -> float:
    """How many of the system's free bytes the groups allow a process that holds `resident`."""
    both = math.inf
    for group in _groups(PROCESS, "memory"):
        if swap:
            swapped = _number(group / "memory.swap.current", 0)
            swap = min(swap, max(_number(group / "memory.swap.max", math.inf) - swapped, 0))
        limit = _number(group / "memory.max", _number(group / "memory.limit_in_bytes", math.inf))
        if limit >= 2**62:  # Version 1 writes "none" as a huge number.
            continue
        words = _words(group / "memory.stat")
        usage = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        # All of the group's processes count, but not cached files, which give way.
        held = sum(usage.get(kind, 0) for kind in ("anon", "total_rss"))
        held = max(held + usage.get("total_shmem", usage.get("shmem", 0)), resident)
        ram = min(ram, limit - held)
        with_swap = _number(group / "memory.memsw.limit_in_bytes", math.inf)
        both = min(both, with_swap - held - usage.get("total_swap", 0))
    return min(ram + swap, both)


@functools.cache
def _groups(process: Path, controller: str) -> list[Path]:
    """The folders of this process's group and of those above it, whose limits bind it too."""
    memberships = (line.split(":", 2) for line in _text(process / "cgroup").splitlines())
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    # Version 1 has a tree for each controller; version 2 has one for all, with no name.
    is_first_version = controller in paths
    own = PurePosixPath(paths.get(controller, paths.get("", "/")))
    folders = []
    for line in _text(process / "mountinfo").splitlines():
        kind, *_, options = line.partition(" - ")[2].split(" ")
        has_controller = kind == "cgroup" and controller in options.split(",")
        if has_controller if is_first_version else kind == "cgroup2":
            # A container sees only its own part of the tree.
            top, mount = map(_unescaped, line.split(" ")[3:5])
            below = own.relative_to(top) if own.is_relative_to(top) else PurePosixPath()
            folders += [Path(mount, part) for part in (below, *below.parents)]
    return folders


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _number(path: Path, default: float) -> float:
    text = _text(path).strip()
    return int(text) if text.isdigit() else default
