"""These run in a process of their own, whose CUDA driver and CuPy are doubles."""

from pathlib import Path

import cupy
import pytest

import customop

TESTS = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def ops(shared_cache):
    sources = ["sources/awkward.cc", "sources/devices.cc", "cuda/doubles/cudart.cc"]
    flags = ["-O0", "-DPADDLE_WITH_CUDA"]
    return customop.load("on_double", [TESTS / source for source in sources], flags)


@pytest.fixture(autouse=True)
def fresh_driver():
    """Device 0 is current, and each device's stream is numbered 100 more than it."""
    cupy.driver.double_set_device(0)
    cupy.streams.update({0: 100, 1: 101})
    cupy.events()
