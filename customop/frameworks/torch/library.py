"""Each op as a torch.library op, for tracers, modes and tensor subclasses.

    customop::KEY(Tensor[] inputs, str call, SymInt[] sizes) -> Tensor[]
    customop::KEY_(Tensor(a!)[] written, Tensor[] read, str call, SymInt[] sizes) -> (Tensor, ...)

The first computes a call, and the second runs it.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import _C

from customop.errors import DeclarationError
from customop.frameworks.torch import autograd, calls, modes, routing
from customop.frameworks.torch.calls import Call
from customop.frameworks.torch.encoding import decode, encode
from customop.frameworks.torch.tensors import DTYPES, device_of, spec
from customop.ops import shapes
from customop.ops.nesting import ONE, Nesting, flatten, map_tensors, nest
from customop.ops.operator import Operator
from customop.ops.schema import Schema
from customop.ops.shapes import Spec

NAMESPACE = "customop"
# What Inductor's GPU kernels assume of an op's results.
_ALIGNMENT = 16

_library = torch.library.Library(NAMESPACE, "FRAGMENT")
_registered: set[str] = set()
_lock = threading.RLock()


def _concrete(attr: Any) -> Any:
    if isinstance(attr, list | tuple):
        return tuple(map(_concrete, attr))
    return int(attr) if isinstance(attr, torch.SymInt) else attr


def settle(call: Call, inputs: Sequence[Spec]) -> list[Spec]:
    """The Specs of the call's results, from its plan or else from the op's shape rule."""
    if call.expected is None:
        nested = nest(inputs, call.nesting)
        call.expected = shapes.infer(call.operator, nested, call.attrs, _concrete)
    outputs, call.outputs = flatten(call.expected)
    return outputs + [inputs[position] for position in call.unreturned()]


def _prepare(call: Call, tensors: Sequence[Any]) -> tuple[str, list[Any]]:
    # With real data no rule is needed, unless it must say which outputs are absent.
    outputs = call.operator.schema.outputs
    if modes.abstract(tensors) or any(port.optional and not port.inplace for port in outputs):
        settle(call, [*map(spec, tensors)])
    register(call.operator)
    return encode(call)


def _output_nesting(call: Call, result_count: int) -> Nesting:
    if call.expected is not None:
        return flatten(call.expected)[1]
    ports = call.operator.schema.outputs
    counts = [ONE if port.follows is None else call.nesting[port.follows] for port in ports]
    spare = result_count - len(call.unreturned()) - sum(abs(count or 0) for count in counts)
    return tuple(
        spare + 1 if port.is_list and port.follows is None else count
        for port, count in zip(ports, counts, strict=True)
    )


def _overload(name: str) -> Any:
    return getattr(getattr(torch.ops, NAMESPACE), name).default


def compute(call: Call, tensors: Sequence[Any]) -> list[Any]:
    arguments = _prepare(call, tensors)
    results = _overload(call.operator.key)(list(tensors), *arguments)
    call.outputs = _output_nesting(call, len(results))
    return list(results)


def _fresh_count(schema: Schema) -> int | None:
    """How many outputs are not in place. PyTorch cannot functionalize a write if that varies."""
    fresh = [port for port in schema.outputs if not port.inplace]
    return None if any(port.is_list or port.optional for port in fresh) else len(fresh)


def can_run(call: Call) -> bool:
    # torch.jit.trace does not follow a write to a list.
    return _fresh_count(call.operator.schema) is not None and not _C._is_tracing()


def run(call: Call, tensors: Sequence[Any]) -> list[Any]:
    arguments, written = _prepare(call, tensors), call.written()
    read = [tensor for position, tensor in enumerate(tensors) if position not in written]
    returned = _overload(call.operator.key + "_")([tensors[i] for i in written], read, *arguments)
    results = flatten([returned])[0]
    call.outputs = _output_nesting(call, 0)
    for result, position in sorted(call.destinations().items()):
        results.insert(result, tensors[position])
    return results


def _checked(call: Call, tensors: Sequence[Any], results: list[Any]) -> list[Any]:
    """Compiled code trusts what was traced, so anything else must not reach it."""
    if call.expected is None:
        return results
    specs, nesting = flatten(call.expected)
    if nesting == call.outputs and all(map(_matches, results, specs)):
        return results
    schema, outputs = call.operator.schema, nest(results, call.outputs)
    for i, port in enumerate(schema.outputs):
        if port.key.order:
            outputs[i] = _zeros_if_absent(outputs[i], call.expected[i], device_of(tensors))
    shapes.check(schema, call.expected, map_tensors(spec, outputs))
    results, call.outputs = flatten(outputs)
    return results + [tensors[position] for position in call.unreturned()]


def _matches(result: Any, wanted: Spec) -> bool:
    return result is not None and (result.shape, result.dtype) == (
        wanted.shape,
        DTYPES[wanted.dtype],
    )


def _zeros_if_absent(gradient: Any, expected: Any, device: Any) -> Any:
    """A grad op may leave an optional gradient undefined, which tracing could not foresee."""
    if isinstance(expected, list):
        given = [None] * len(expected) if gradient is None else gradient
        if len(given) != len(expected):
            return given
        return [_zeros_if_absent(*pair, device) for pair in zip(given, expected, strict=True)]
    if expected is None or gradient is not None:
        return None if expected is None else gradient
    return torch.zeros(expected.shape, dtype=DTYPES[expected.dtype], device=device)


def _as_traced(results: list[Any], tensors: Sequence[Any]) -> list[Any]:
    device = device_of(tensors)
    return [
        result.to(device, copy=True)
        if result.device != device or result.data_ptr() % _ALIGNMENT
        else result
        for result in results
    ]


def _real(call: Call, tensors: Sequence[Any]) -> list[Any]:
    return _as_traced(_checked(call, tensors, calls.compute(call, tensors)), tensors)


def _fake(call: Call, tensors: Sequence[Any]) -> list[Any]:
    if call.expected is None:
        raise RuntimeError(
            f"{call.operator.schema.name}(): this call was recorded without its output shapes;"
            " trace it with torch.export or make_fx"
        )
    return [
        torch.empty(result.shape, dtype=DTYPES[result.dtype], device=device_of(tensors))
        for result in settle(call, [*map(spec, tensors)])
    ]


def _define_computing(operator: Operator) -> None:
    name = operator.key
    _library.define(
        f"{name}(Tensor[] inputs, str call, SymInt[] sizes) -> Tensor[]",
        tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_contiguous_strides),
    )
    overload = _overload(name)

    def kernel(step: calls.Step, tensors: list[Any], text: str, sizes: list[Any]) -> Any:
        return step(decode(operator, text, sizes), tensors)

    def differentiable(keys: Any, tensors: list[Any], text: str, sizes: list[Any]) -> Any:
        if not modes.recording(tensors):
            # Compiled code comes this way, and a second dispatch would double its cost.
            if not (modes.observed(tensors) or modes.transforming()):
                return _real(decode(operator, text, sizes), tensors)
            with _C._AutoDispatchBelowAutograd():
                return overload.redispatch(keys & _C._after_autograd_keyset, tensors, text, sizes)
        if modes.transforming():
            raise NotImplementedError(
                f"{operator.schema.name}(): torch.func cannot differentiate a traced graph that"
                " holds this op; apply the transform before tracing, or use backward()"
            )

        def below(call: Call, inputs: Sequence[Any]) -> Any:
            with _C._AutoDispatchBelowAutograd():
                results = overload.redispatch(keys & _C._after_autograd_keyset, inputs, text, sizes)
            call.outputs = _output_nesting(call, len(results))
            return results

        record = autograd.recorder(operator.schema.name)
        return list(record(below, decode(operator, text, sizes), *tensors))

    modes.hide_from_dynamo(kernel, differentiable)
    _library.impl(name, partial(kernel, _real), "CompositeExplicitAutograd")
    _library.impl(name, differentiable, "Autograd", with_keyset=True)
    torch.library.register_fake(overload, partial(kernel, _fake), lib=_library)


def _real_running(call: Call, tensors: Sequence[Any]) -> list[Any]:
    return _checked(call, tensors, calls.run(call, tensors))


def _define_running(operator: Operator, count: int) -> None:
    name = operator.key + "_"
    _library.define(
        f"{name}(Tensor(a!)[] written, Tensor[] read, str call, SymInt[] sizes)"
        f" -> ({', '.join(['Tensor'] * count)})",
        tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
    )
    overload = _overload(name)

    def kernel(step: calls.Step, written: Any, read: Any, text: str, sizes: Any) -> Any:
        call, tensors = decode(operator, text, sizes), list(read)
        for position, tensor in zip(call.written(), written, strict=True):
            tensors.insert(position, tensor)
        results = step(call, tensors)
        in_place = call.destinations()
        fresh = [result for i, result in enumerate(results) if i not in in_place]
        if step is _real_running:
            fresh = _as_traced(fresh, tensors)
        return fresh[0] if count == 1 else tuple(fresh) or None

    def differentiable(keys: Any, written: Any, read: Any, text: str, sizes: Any) -> Any:
        # A graph that was traced without gradients may be run with them.
        if modes.recording([*written, *read]):
            return kernel(routing.write, written, read, text, sizes)
        below = keys & _C._after_autograd_keyset
        try:
            with _C._AutoDispatchBelowAutograd():
                return overload.redispatch(below, written, read, text, sizes)
        finally:
            # Not sooner: allow_mutation_on_saved_tensors finds a saved tensor by its version.
            torch.autograd.graph.increment_version(written)

    modes.hide_from_dynamo(kernel, differentiable)
    _library.impl(name, partial(kernel, _real_running), "CompositeExplicitAutograd")
    _library.impl(name, differentiable, "Autograd", with_keyset=True)
    torch.library.register_fake(overload, partial(kernel, _fake), lib=_library)


def register(operator: Operator) -> None:
    """Defines the op, and its grad ops too: a cached backward graph names them untraced."""
    with _lock:
        if operator.key in _registered:
            return
        _define_computing(operator)
        if operator.schema.writes and (count := _fresh_count(operator.schema)) is not None:
            _define_running(operator, count)
        _registered.add(operator.key)
        # A malformed grad op is reported if a gradient is asked for.
        with suppress(DeclarationError):
            if operator.grad is not None:
                register(operator.grad)
