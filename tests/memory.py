import ctypes
import gc
import os
from pathlib import Path


def resident_bytes():
    # AddressSanitizer holds on to freed memory, but knows how much is in use.
    if in_use := getattr(ctypes.pythonapi, "__sanitizer_get_current_allocated_bytes", None):
        in_use.restype = ctypes.c_size_t
        return in_use()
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
