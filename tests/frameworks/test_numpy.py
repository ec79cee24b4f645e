import awkward
import numpy as np
import pytest


class Numpy(awkward.Mode):
    def array(self, values):
        return values

    def numpy(self, array):
        assert type(array) is np.ndarray
        return array


class TestAwkwardOps(awkward.Values):
    @pytest.fixture
    def mode(self):
        return Numpy()
