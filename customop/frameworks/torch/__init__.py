"""PyTorch: eager calls, autograd, torch.func, torch.compile and torch.export."""

from types import ModuleType
from typing import Any

import numpy as np
import torch

from customop.frameworks.adapter import Adapter
from customop.frameworks.torch import autograd, library, modes, routing
from customop.frameworks.torch.tensors import TENSORS, from_numpy, require_supported
from customop.ops.attrs import AttrType, convert
from customop.ops.nesting import flatten, nest
from customop.ops.operator import Operator

__all__ = ["adapter_for", "library_call", "register"]

_SYMBOLS = {torch.SymBool: bool, torch.SymFloat: float, torch.SymInt: int}


def _call_beside_numpy(inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
    arrays, nesting = flatten(inputs)
    tensors = [array for array in arrays if TENSORS.owns(array)]
    if not (modes.transforming() or modes.observed(tensors) or modes.recording(tensors)):
        return operator.run(TENSORS, inputs, attrs)
    for position, port in enumerate(operator.schema.inputs):
        if port.inplace and not all(map(TENSORS.owns, flatten([inputs[position]])[0])):
            raise TypeError(
                f"{operator.schema.argument(position)} is written in place, but a NumPy array"
                " cannot take a write that is recorded or traced; pass a tensor"
            )
    tensors = [array if TENSORS.owns(array) else from_numpy(array, "cpu") for array in arrays]
    return routing.route(operator, nest(tensors, nesting), attrs)


class Torch(Adapter):
    name = "PyTorch"
    arrays = TENSORS

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        if torch.Tensor not in operator.shortcuts:
            shortcut = autograd.shortcut(operator)
            operator.shortcuts.update(dict.fromkeys(modes.ORDINARY_TYPES, shortcut))
        for value in inputs:
            if type(value) is np.ndarray or (
                type(value) is list and np.ndarray in map(type, value)
            ):
                return _call_beside_numpy(inputs, operator, attrs)
        return routing.route(operator, inputs, attrs)

    def attr_values(self, array: Any) -> Any:
        require_supported(array)
        if modes.recording([array]):
            raise TypeError("is an attr, which gets no gradient; detach() it, or make it an input")
        wrapped = torch._C._functorch.is_functorch_wrapped_tensor(array)
        if (
            wrapped
            or torch._C._is_tracing()
            or (modes.observed([array]) and modes.abstract([array]))
        ):
            raise TypeError(
                "is an attr, so it cannot be a traced tensor; pass a Python number, or make it an"
                " input"
            )
        return np.array(array.tolist())

    def symbolic_attr(self, attr_type: AttrType, value: Any) -> Any:
        items = value if attr_type.is_list and isinstance(value, list | tuple) else [value]
        if _SYMBOLS.keys().isdisjoint(map(type, items)):
            return None
        element = attr_type._replace(is_list=False)
        # Only integers stay symbolic. Reading another symbol makes the graph depend on its value.
        converted = tuple(
            item
            if type(item) is torch.SymInt and element.element is int
            else convert(element, _SYMBOLS[type(item)](item) if type(item) in _SYMBOLS else item)
            for item in items
        )
        return converted if attr_type.is_list else converted[0]


TORCH = Torch()


def adapter_for(kind: type) -> Adapter | None:
    if issubclass(kind, torch.fx.Proxy):
        raise TypeError(
            "torch.fx.symbolic_trace cannot trace a custom op; use torch.export or make_fx, or call"
            " it in a function that is marked with torch.fx.wrap"
        )
    return TORCH if issubclass(kind, torch.Tensor) else None


def register(*ops: Any) -> None:
    """Makes ops, or all those of a loaded module, known to PyTorch before it has traced them.

    A process needs this only to load a saved program, as with `torch.export.load`.
    """
    for op in ops:
        if isinstance(op, ModuleType):
            register(*(value for value in vars(op).values() if hasattr(value, "_operator")))
        else:
            library.register(op._operator)


class _Intercepted(Exception):
    pass


class _Interception(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "namespace", None) == library.NAMESPACE:
            raise _Intercepted(function, args)
        return function(*args, **kwargs or {})


def library_call(op: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, tuple[Any, ...]]:
    """The torch.library op and arguments that stand for this call in a traced graph.

    The call is not made: `torch.library.opcheck(*library_call(ops.scale, x, 0.5))`.
    """
    from torch.fx.experimental.proxy_tensor import make_fx

    def intercepted() -> None:
        with _Interception():
            op(*args, **kwargs)

    try:
        make_fx(intercepted)()
    except _Intercepted as found:
        return found.args[0], found.args[1]
    raise TypeError(f"{op.__name__}(): no argument is a PyTorch tensor")
