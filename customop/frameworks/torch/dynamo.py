"""What Dynamo inlines in place of an op's call.

It puts one opaque function in the graph. PyTorch runs that on fake tensors, and so reaches the
same dispatcher, with the same checks and messages, as an eager call.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config

from customop.frameworks.torch import library
from customop.runtime import native

_ops: dict[str, Callable[..., Any]] = {}


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _enrol(op: Any, identity: int) -> tuple[str, bool]:
    """A graph can only hold the op's name. Taking its `identity` makes Dynamo guard on that."""
    operator = op._operator
    library.register(operator)
    named_by_content = operator.rule is None
    name = operator.key if named_by_content else f"{operator.key}_{identity}"
    _ops.setdefault(name, op)
    return name, named_by_content


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_op(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _ops[name](*args, **kwargs)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_op_with_rule(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Nothing names the content of a Python rule, so a graph that holds this is traced afresh."""
    return _ops[name](*args, **kwargs)


# AOTAutograd caches no graph that holds a function it does not know, unless told that it may.
torch._inductor.config.unsafe_marked_cacheable_functions[f"{__name__}.call_op"] = "1"


def _has_tensor(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(isinstance(item, torch.Tensor) for item in value)
    return isinstance(value, torch.Tensor)


def trace(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not any(_has_tensor(value) for value in (*args, *kwargs.values())):
        # The graph would make tensors of NumPy's arrays. Dynamo leaves this call out of it.
        return native.Gate.__call__(op, *args, **kwargs)
    name, named_by_content = _enrol(op, id(op))
    return (call_op if named_by_content else call_op_with_rule)(name, args, kwargs)
