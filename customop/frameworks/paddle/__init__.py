"""Paddle: eager tensors with their gradients, and the values of a static graph."""

from typing import Any

import paddle

from customop.frameworks.adapter import Adapter
from customop.frameworks.paddle import eager, static
from customop.frameworks.paddle.tensors import TENSORS, needs_gradient
from customop.ops.operator import Operator


class Paddle(Adapter):
    name = "Paddle"
    arrays = TENSORS

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        call = eager.call if paddle.in_dynamic_mode() else static.call
        return call(operator, inputs, attrs)

    def attr_values(self, array: Any) -> Any:
        if not paddle.in_dynamic_mode() or not TENSORS.owns(array):
            raise TypeError("is a tensor, which has no value in a static graph; pass a number")
        if needs_gradient(array):
            raise TypeError("needs a gradient, which an attr cannot have; pass its detach()")
        array = TENSORS.unwrap(array, False)
        # numpy() gives the bits of the float types that NumPy lacks, as integers.
        narrow = array.element_size() < 4 and "float" in str(array.dtype)
        return (array.astype("float32") if narrow else array).numpy()


PADDLE = Paddle()


def adapter_for(kind: type) -> Adapter | None:
    if issubclass(kind, paddle.Tensor):
        TENSORS.family.admit(kind)
    return PADDLE if issubclass(kind, (paddle.Tensor, paddle.pir.Value)) else None
