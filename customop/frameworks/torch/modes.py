"""What PyTorch is doing around a call: recording gradients, transforming, or tracing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from customop.frameworks.torch import exported

#: Their operations all reach PyTorch's kernels, so ours may be handed their memory.
ORDINARY_TYPES = (torch.Tensor, torch.nn.Parameter)

transforming = _C._are_functorch_transforms_active


def in_dual_level() -> bool:
    return bool(forward_ad._current_level >= 0)


def has_observing_function_mode() -> bool:
    """`torch.set_default_device` is a mode too, but it only concerns factory functions."""
    modes = map(_C._get_function_stack_at, range(_C._len_torch_function_stack()))
    return any(type(mode) is not DeviceContext for mode in modes)


#: When the gate must leave a call to the adapter. runtime/exchange_family.h has the forms.
GATE_TESTS = (
    exported.key_is_included("FuncTorchDynamicLayerFrontMode"),
    exported.key_is_included("Python"),
    exported.key_is_included("Tracer"),
    (vars(forward_ad), "_current_level", -1),
    (exported.FUNCTION_MODE_IS_ENABLED, has_observing_function_mode),
)


def observed(tensors: Sequence[Any]) -> bool:
    """Whether a mode, a tracer or a tensor needs to see the call as an op of PyTorch's own."""
    for tensor in tensors:
        if type(tensor) not in ORDINARY_TYPES or tensor.is_meta:
            return True
    return bool(
        _C._len_torch_dispatch_stack()
        or _C._is_tracing()
        or (_C._is_torch_function_mode_enabled() and has_observing_function_mode())
    )


def abstract(tensors: Sequence[Any]) -> bool:
    """Whether the call may be worked out, now or later, from shapes alone."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return (
        any(t.is_meta or _C._dispatch_keys(t).has(_C.DispatchKey.Python) for t in tensors)
        or _C._get_dispatch_mode(_C._TorchDispatchModeKey.FAKE) is not None
        or get_proxy_mode() is not None
    )


def functionalizing() -> bool:
    """Whether the innermost transform is the one that takes no autograd.Function."""
    interpreter = _C._functorch.peek_interpreter_stack()
    return bool(interpreter.key() == _C._functorch.TransformType.Functionalize)


def recording(tensors: Sequence[Any]) -> bool:
    """Whether a derivative, in either direction, is wanted of a call on these tensors."""
    if _C.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return in_dual_level() and any(
        forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors
    )


def hide_from_dynamo(*functions: Callable[..., Any]) -> None:
    """Beside a graph break, Dynamo compiles whatever Python is called."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for function in functions:
        frames.set_code_exec_strategy(function.__code__, skip)
