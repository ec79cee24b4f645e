"""What Dynamo inlines in place of an op's call.

It puts one opaque function in the graph. PyTorch runs that on fake tensors, and so reaches the
same dispatcher, with the same checks and messages, as an eager call.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch._inductor.config

from customop.frameworks.torch import library, modes
from customop.runtime import native

_ops: dict[str, Callable[..., Any]] = {}


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _enrol(identity: int) -> tuple[str, bool, str, tuple[str, ...]]:
    """A graph can only hold the op's name. Taking its `identity` makes Dynamo guard on that."""
    # PyTorch 2.11 passes only constants here. The frame being traced keeps the op alive.
    op = ctypes.cast(identity, ctypes.py_object).value
    operator = op._operator
    library.register(operator)
    named_by_content = operator.rule is None and not operator.specialized
    name = operator.key if named_by_content else f"{operator.key}_{identity}"
    _ops.setdefault(name, op)
    schema = operator.schema
    return name, named_by_content, schema.name, schema.names[: len(schema.inputs)]


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_op(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _ops[name](*args, **kwargs)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_op_with_rule(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """No key names a Python rule, or variants yet to be built, so this is always traced afresh."""
    return _ops[name](*args, **kwargs)


# AOTAutograd caches no graph that holds a function it does not know, unless told that it may.
torch._inductor.config.unsafe_marked_cacheable_functions[f"{__name__}.call_op"] = "1"


def _holds(kind: Any, values: Any) -> bool:
    return any(
        _holds(kind, value) if isinstance(value, (list, tuple)) else isinstance(value, kind)
        for value in values
    )


def trace(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, named_by_content, title, inputs = _enrol(id(op))
    attrs = [*args[len(inputs) :], *(kwargs[key] for key in kwargs if key not in inputs)]
    # A graph would make tensors of NumPy's values, and has no attr's value before it runs.
    if _holds((torch.Tensor, np.ndarray), attrs):
        problem = "an attr is a tensor or a NumPy value; pass a Python number"
    elif not _holds(torch.Tensor, [*args, *kwargs.values()]):
        problem = "no input is a PyTorch tensor"
    else:
        return (call_op if named_by_content else call_op_with_rule)(name, args, kwargs)
    torch._dynamo.graph_break(msg=f"{title}(): {problem}")
    return native.Gate.__call__(op, *args, **kwargs)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def dispatch_untraced(op: Any, arguments: tuple[Any, ...]) -> Any:
    """For a call that Dynamo left out of its graph, only to meet the dispatcher behind the gate."""
    modes.hide_from_dynamo(op._dispatch)
    return op._dispatch(arguments)
