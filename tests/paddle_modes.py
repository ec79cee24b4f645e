"""Paddle's ways to run the awkward suite."""

import awkward
import ml_dtypes
import numpy as np
import paddle


def tensor(values, gradient=False):
    values = np.asarray(values)
    # Paddle reads uint16 as the bits of bfloat16.
    bits = values.view(np.uint16) if values.dtype == ml_dtypes.bfloat16 else values
    return paddle.to_tensor(bits, stop_gradient=not gradient)


class Eager(awkward.Mode):
    array = staticmethod(tensor)

    def numpy(self, array):
        assert type(array) is paddle.Tensor
        values = array.numpy()
        return values.view(ml_dtypes.bfloat16) if array.dtype == paddle.bfloat16 else values

    def prepared(self, function):
        return function

    def forward(self, function, arrays):
        return self.prepared(function)(*arrays)

    def leaves(self, arrays, wrt):
        for position in wrt:
            arrays[position].stop_gradient = False
        return [arrays[position] for position in wrt]

    def gradient(self, loss, arrays, wrt):
        leaves = self.leaves(arrays, wrt)
        self.prepared(loss)(*arrays).backward()
        return [leaf.grad for leaf in leaves]

    def second_derivative(self, loss, arrays, wrt, directions):
        leaves = self.leaves(arrays, wrt)
        gradients = paddle.grad(self.prepared(loss)(*arrays), leaves, create_graph=True)
        slope = sum((g * d).sum() for g, d in zip(gradients, directions, strict=True))
        return self.gradient(lambda *_: slope, arrays, wrt)


class OneAtATime(Eager):
    """`paddle.grad` for each input in turn, while the others need gradients too."""

    def gradient(self, loss, arrays, wrt):
        leaves = self.leaves(arrays, wrt)
        value = loss(*arrays)
        return [paddle.grad(value, leaf, retain_graph=True)[0] for leaf in leaves]


class Retained(Eager):
    """The second of two backward passes through one graph."""

    def gradient(self, loss, arrays, wrt):
        leaves = self.leaves(arrays, wrt)
        value = loss(*arrays)
        value.backward(retain_graph=True)
        for leaf in leaves:
            leaf.clear_gradient(False)
        value.backward()
        return [leaf.grad for leaf in leaves]


class ToStatic(Eager):
    def __init__(self, full_graph):
        self.traced = full_graph

    def prepared(self, function):
        def packed(arrays):
            return function(*arrays)

        compiled = paddle.jit.to_static(packed, full_graph=self.traced)
        return lambda *arrays: compiled(list(arrays))
