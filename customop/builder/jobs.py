"""How many compilers to run at once."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from customop.errors import BuildError

BYTES_PER_JOB = 1 << 30


def job_count(cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> int:
    """MAX_JOBS, or as many as the usable cores and memory allow."""
    if setting := os.environ.get("MAX_JOBS", "").strip():
        if not (setting.isdecimal() and int(setting) > 0):
            raise BuildError(f"MAX_JOBS must be a whole number above 0, got {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(cores or 1, memory // BYTES_PER_JOB, *_container_limits(cgroups, own)))


def _container_limits(cgroups: Path, own: Path) -> Iterator[int]:
    """The limits of this process's control group and of those above it, in versions 1 and 2."""
    groups = {Path("/")}
    with contextlib.suppress(OSError):
        for line in own.read_text().splitlines():
            group = Path(line.split(":", 2)[2])
            groups |= {group, *group.parents}
    for group in groups:
        unified, cpu, memory = (
            cgroups / part / group.relative_to("/") for part in ("", "cpu", "memory")
        )
        old_quota = _numbers(cpu / "cpu.cfs_quota_us") + _numbers(cpu / "cpu.cfs_period_us")
        for quota in (_numbers(unified / "cpu.max"), old_quota):
            if len(quota) == 2:
                yield math.ceil(quota[0] / quota[1])
        for limit in _numbers(unified / "memory.max") + _numbers(memory / "memory.limit_in_bytes"):
            yield limit // BYTES_PER_JOB


def _numbers(path: Path) -> list[int]:
    """No limit is written as `max` or -1, which this leaves out."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdecimal()]
    except OSError:
        return []
