"""The suite of awkward ops on customop's own tensors."""

import awkward
import pytest

import customop


class Tensors(awkward.Mode):
    def array(self, values):
        return customop.to_tensor(values)

    def numpy(self, array):
        assert type(array) is customop.Tensor
        return array.numpy()

    def gradient(self, loss, arrays, wrt, create_graph=False):
        for position in wrt:
            arrays[position].stop_gradient = False
        loss(*arrays).backward(create_graph=create_graph)
        return [arrays[position].grad for position in wrt]

    def second_derivative(self, loss, arrays, wrt, directions):
        gradients = self.gradient(loss, arrays, wrt, create_graph=True)
        for position in wrt:
            arrays[position].clear_grad()
        slope = sum(
            (g * direction).sum() for g, direction in zip(gradients, directions, strict=True)
        )
        return self.gradient(lambda *_: slope, arrays, wrt)


class TestAwkwardOps(awkward.Values, awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture
    def mode(self):
        return Tensors()
