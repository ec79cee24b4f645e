"""These need a GPU, or CUSTOMOP_TEST_DEVICE=cpu to rehearse. `run_on_gpu.py` runs them."""

from pathlib import Path

import pytest

import customop

SOURCES = Path(__file__).parents[2] / "sources"


@pytest.fixture(scope="session")
def ops(shared_cache):
    return customop.load("on_gpu", [SOURCES / "awkward.cu", SOURCES / "devices.cc"])
