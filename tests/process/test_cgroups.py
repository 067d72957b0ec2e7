import math

import pytest

from domainshift._compute import cgroups
from domainshift._compute.memory import require_memory
from subprocesses import fake_cgroups, linux_only

pytestmark = linux_only

GB = 10**9
UNIFIED = [("/", "sys fs", "cgroup2", "rw,nsdelegate")]
SEPARATE = [
    ("/", "cpuset", "cgroup", "rw,cpuset"),
    ("/", "cpu", "cgroup", "rw,cpu,cpuacct"),
    ("/", "memory", "cgroup", "rw,memory"),
    ("/", "unified", "cgroup2", "rw"),
]
NO_LIMIT = 9223372036854771712

# Each allows 2.5 cores and 4 GB, of which the group holds 1 GB besides cached files.
LAYOUTS = {
    "container": (
        "0::/",
        UNIFIED,
        {
            "sys fs/cpu.max": "250000 100000",
            "sys fs/memory.max": 4 * GB,
            "sys fs/memory.stat": f"anon {GB - 7}\nfile {2 * GB}\nshmem 7",
        },
    ),
    "systemd, limited above the process's own group": (
        "0::/user.slice/a:b.scope",
        UNIFIED,
        {
            "sys fs/user.slice/cpu.max": "125000 50000",
            "sys fs/user.slice/memory.max": 4 * GB,
            "sys fs/user.slice/memory.stat": f"anon {GB}",
            "sys fs/user.slice/a:b.scope/cpu.max": "max 100000",
            "sys fs/user.slice/a:b.scope/memory.max": "max",
            "sys fs/other.slice/cpu.max": "1000 100000",
            "sys fs/other.slice/memory.max": 1,
        },
    ),
    "SLURM, version 1": (
        "5:cpuset:/\n4:memory:/slurm/job/step\n3:cpu,cpuacct:/job\n0::/",
        SEPARATE,
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/job/cpu.cfs_quota_us": 250000,
            "cpu/job/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": NO_LIMIT,
            "memory/slurm/job/memory.limit_in_bytes": 4 * GB,
            "memory/slurm/job/memory.stat": f"rss 0\ntotal_cache {2 * GB}\ntotal_rss {GB}",
            "memory/slurm/job/step/memory.limit_in_bytes": 8 * GB,
        },
    ),
    "container, version 1": (
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        [("/docker/abc", *mount[1:]) for mount in SEPARATE],
        {
            "cpu/cpu.cfs_quota_us": 250000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 4 * GB,
            "memory/memory.stat": f"total_rss {GB}",
        },
    ),
}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    return lambda *layout: monkeypatch.setattr(cgroups, "PROCESS", fake_cgroups(tmp_path, *layout))


@pytest.mark.parametrize("name", LAYOUTS)
def test_limits_are_found(enter, name):
    enter(*LAYOUTS[name])
    assert cgroups.cpu_quota() == 3
    assert cgroups.free_within_limits(64 * GB, 0, resident=1000) == 3 * GB
    assert cgroups.free_within_limits(2 * GB, 0, resident=1000) == 2 * GB
    with pytest.raises(MemoryError, match=r"The job needs 3\.5 GB, but .* free\. Shrink it"):
        require_memory(3.5 * GB, "The job", "Shrink it.")


def test_swap_counts_as_far_as_the_group_allows(enter):
    memberships, mounts, files = LAYOUTS["container"]
    swap = {"sys fs/memory.swap.max": 3 * GB, "sys fs/memory.swap.current": GB}
    enter(memberships, mounts, files | swap)
    assert cgroups.free_within_limits(64 * GB, 9 * GB, resident=0) == 5 * GB


def test_swap_counts_as_far_as_a_group_of_version_1_allows(enter):
    memberships, mounts, files = LAYOUTS["container, version 1"]
    enter(memberships, mounts, files | {"memory/memory.memsw.limit_in_bytes": 5 * GB})
    assert cgroups.free_within_limits(64 * GB, 9 * GB, resident=0) == 4 * GB


def test_without_statistics_the_process_itself_counts(enter):
    enter("0::/", UNIFIED, {"sys fs/memory.max": 4 * GB})
    assert cgroups.free_within_limits(64 * GB, 0, resident=GB) == 3 * GB


def test_no_groups_mean_no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    assert cgroups.cpu_quota() == math.inf
    assert cgroups.free_within_limits(64 * GB, GB, resident=GB) == 65 * GB
