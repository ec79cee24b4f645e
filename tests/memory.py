import gc
import os
from pathlib import Path


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def resident_growth(action, times):
    """How much the process grows while `action` is repeated, once it is warm."""
    for _ in range(1 + times // 10):
        action()
    before = resident_bytes()
    for _ in range(times):
        action()
    gc.collect(1)
    return resident_bytes() - before
