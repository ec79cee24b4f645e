"""Chooses how a call is made: directly, recorded, transformed, or as a torch.library op."""

from collections.abc import Sequence
from typing import Any

import torch

from customop.frameworks.torch import autograd, batching, calls, library, modes
from customop.frameworks.torch.calls import Call
from customop.frameworks.torch.tensors import TENSORS, require_supported
from customop.ops.nesting import flatten, nest
from customop.ops.operator import Operator
from customop.ops.staging import check_writes

# A tensor that left a torch.func transform still has its wrapper.
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead


def route(
    operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any] | None = None
) -> list[Any]:
    """One item for each output, given one for each input.

    A backward pass says what is `expected`. It writes to nothing, as other nodes share its tensors.
    """
    tensors, nesting = flatten(inputs)
    tensors = [*map(_unwrap_if_dead, tensors)]
    call = Call(operator, nesting, attrs, expected)
    step = write if operator.schema.writes and expected is None else compute
    results = step(call, tensors)
    return nest(results, call.outputs)


def _require_supported(call: Call, tensors: Sequence[Any]) -> None:
    for position, tensor in enumerate(tensors):
        try:
            require_supported(tensor)
        except TypeError as error:
            raise TypeError(f"{call.argument(position)} {error}") from None


def compute(call: Call, tensors: Sequence[Any]) -> Sequence[Any]:
    transforming = modes.transforming()
    if transforming and not modes.functionalizing():
        return autograd.compute_transformed(call, tensors)
    if transforming or modes.observed(tensors):
        _require_supported(call, tensors)
        return library.compute(call, tensors)
    if call.expected and any(map(batching.is_batched_by_autograd, tensors)):
        return batching.compute_batched_by_autograd(call, tensors)
    if modes.recording(tensors):
        schema = call.operator.schema
        step = calls.compute if schema.writes else calls.run
        return autograd.recorder(schema.name)(step, call, *tensors)
    return calls.compute(call, tensors)


def _require_writable(
    call: Call, tensors: Sequence[Any], written: list[int], wrapped: bool
) -> None:
    """Refuses, before anything is written, what PyTorch would refuse part of the way through."""
    for position in written if torch.is_grad_enabled() else ():
        tensor = tensors[position]
        if tensor.requires_grad and (
            tensor.is_leaf or (tensor._is_view() and tensor._base.is_leaf)
        ):
            raise RuntimeError(
                f"{call.argument(position)} is written in place, but it is a leaf that requires"
                " grad, or a view of one; pass a clone(), or call the op under torch.no_grad()"
            )
    if not wrapped:
        check_writes([(call.argument(i), TENSORS.footprint(tensors[i])) for i in written])
    elif len({id(tensors[position]) for position in written}) < len(written):
        raise ValueError(
            f"{call.operator.schema.name}(): one tensor is given for two inputs, and the op writes"
            " to both; pass separate tensors"
        )


def write(call: Call, tensors: Sequence[Any]) -> Sequence[Any]:
    """Makes a call that writes: in place if PyTorch can follow that, or else through copies."""
    wrapped = modes.transforming() or any(map(batching.is_batched_by_autograd, tensors))
    observed, recording = modes.observed(tensors), modes.recording(tensors)
    if not (wrapped or observed or recording):
        return calls.run(call, tensors)

    _require_supported(call, tensors)
    written = call.written()
    _require_writable(call, tensors, written, wrapped or observed)
    if not (wrapped or recording) and library.can_run(call):
        return library.run(call, tensors)

    # The gradient needs these as they are now.
    no_outputs = (None,) * len(call.operator.schema.outputs)
    saved = call.operator.plan(call.nesting, no_outputs).saved_inputs
    overwritten = [
        position
        for position in saved
        if wrapped or any(torch._C._is_alias_of(tensors[position], tensors[w]) for w in written)
    ]
    # Autograd follows a write to a view only if it is the first argument and the only result.
    # Refusals come after the forward step, so a call that meets one must not have written.
    if not (wrapped or observed or overwritten or modes.in_dual_level()) and not (
        any(
            tensors[position]._is_view() or tensors[position].is_inference() for position in written
        )
        or any(tensors[position].is_inference() for position in saved)
        or any(tensors[position].requires_grad for position in call.unreturned())
    ):
        return autograd.recorder(call.operator.schema.name)(calls.run, call, *tensors)

    results = list(compute(call, calls.with_copies(tensors, overwritten)))
    for result, position in call.destinations().items():
        results[result] = tensors[position].copy_(results[result])
    return results
