import os

import pytest

REHEARSING = os.environ.get("CUSTOMOP_TEST_DEVICE") == "cpu"
only = pytest.mark.skipif(REHEARSING, reason="has no CPU half")
