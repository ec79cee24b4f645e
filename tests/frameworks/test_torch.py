"""The suite of awkward ops, in each of PyTorch's eager modes."""

import awkward
import pytest
import torch_modes


class TestAwkwardOps(awkward.Values, awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture(params=["Eager", "Func", "Vmap", "Watched"])
    def mode(self, request):
        return getattr(torch_modes, request.param)()
