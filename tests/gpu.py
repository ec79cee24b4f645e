import os

import pytest

REHEARSING = os.environ.get("CUSTOMOP_TEST_DEVICE") == "cpu"
TORCH_DEVICE = "cpu" if REHEARSING else "cuda"
only = pytest.mark.skipif(REHEARSING, reason="has no CPU half")
