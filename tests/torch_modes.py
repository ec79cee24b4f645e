"""The ways in which PyTorch runs a function, for the suite of awkward ops."""

import math

import awkward
import ml_dtypes
import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx


def values(*shape, grad=False):
    return torch.linspace(1, 2, math.prod(shape)).double().view(shape).requires_grad_(grad)


class Eager(awkward.Mode):
    def array(self, values):
        if values.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(values)

    def numpy(self, array):
        assert type(array) is torch.Tensor
        if array.dtype == torch.bfloat16:
            return array.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        return array.detach().numpy()

    def gradient(self, loss, arrays, wrt, create_graph=False):
        leaves = [arrays[position].requires_grad_() for position in wrt]
        (value,) = self.forward(lambda *inputs: [loss(*inputs)], arrays)
        return torch.autograd.grad(value, leaves, create_graph=create_graph)

    def second_derivative(self, loss, arrays, wrt, directions):
        gradients = self.gradient(loss, arrays, wrt, create_graph=True)
        return torch.autograd.grad(gradients, [arrays[position] for position in wrt], directions)


class Func(Eager):
    def gradient(self, loss, arrays, wrt):
        return torch.func.grad(loss, tuple(wrt))(*arrays)

    def second_derivative(self, loss, arrays, wrt, directions):
        def slope(*point):
            pairs = zip(self.gradient(loss, point, wrt), directions, strict=True)
            return sum((gradient * direction).sum() for gradient, direction in pairs)

        return self.gradient(slope, arrays, wrt)


class Vmap(Func):
    """Runs a batch of one example, on the last axis."""

    def forward(self, function, arrays):
        outputs = torch.vmap(function, in_dims=-1)(*(array[..., None] for array in arrays))
        return [output[0] for output in outputs]

    def gradient(self, loss, arrays, wrt):
        return self.forward(torch.func.grad(loss, tuple(wrt)), arrays)


class Watch(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.append(str(function))
        return function(*args, **kwargs or {})


class Watched(Eager):
    def forward(self, function, arrays):
        with Watch():
            return function(*arrays)

    def gradient(self, *args, **kwargs):
        with Watch():
            return super().gradient(*args, **kwargs)


class Compiled(Eager):
    traced = True

    def __init__(self, backend="aot_eager", dynamic=False):
        self.options = {"backend": backend, "dynamic": dynamic, "fullgraph": True}

    def forward(self, function, arrays):
        torch.compiler.reset()
        return torch.compile(function, **self.options)(*arrays)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arrays):
        return self.function(*arrays)


class Exported(Eager):
    """Exports on other values, that need no gradient."""

    traced = True

    def forward(self, function, arrays):
        examples = tuple(torch.zeros_like(array) for array in arrays)
        return torch.export.export(Module(function), examples).module()(*arrays)


class MakeFx(Eager):
    traced = True

    def forward(self, function, arrays):
        examples = [torch.zeros_like(array) for array in arrays]
        trace = make_fx(lambda inputs: function(*inputs), tracing_mode="symbolic")
        return trace(examples)(arrays)
