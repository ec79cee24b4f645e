import os
from pathlib import Path

import pytest

import customop

pytest.register_assert_rewrite("awkward")

SOURCES = Path(__file__).parent / "sources"


def pytest_addoption(parser):
    parser.addoption(
        "--matrix",
        default="",
        metavar="jax,paddle,torch",
        help="download these frameworks for every Python, and run the shipped wheel in them",
    )


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """One cache for the whole run, its workers and their subprocesses; never the user's own."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    # Set by a test that runs other tests in a process of their own.
    cache = Path(os.environ.get("CUSTOMOP_TEST_CACHE", root / "cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUSTOMOP_CACHE_DIR", str(cache))
        yield cache


@pytest.fixture(scope="session")
def library(shared_cache):
    """Loads a file of tests/sources. Optimisation is low, as these only run briefly."""

    def load(file, flags=("-O1",)):
        return customop.load(
            Path(file).stem, SOURCES / file, extra_cxx_cflags=flags, build_directory=shared_cache
        )

    return load


@pytest.fixture(scope="session")
def ops(library):
    """The awkward ops."""
    return library("awkward.cc")
