import awkward
import pytest


class TestAwkwardOps(awkward.Values):
    @pytest.fixture
    def mode(self):
        return awkward.Numpy()
