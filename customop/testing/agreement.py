"""Compares an op's results with its shape rules, a reference, and the frameworks' results."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from customop.errors import KernelError
from customop.ops import shapes
from customop.ops.binding import DTYPES, SHAPES
from customop.ops.nesting import flatten, map_tensors, nest
from customop.ops.op import Op
from customop.ops.operator import Operator
from customop.ops.schema import Schema
from customop.ops.shapes import DTYPE_NAMES
from customop.testing.findings import Finding, difference, named
from customop.testing.samples import Call, spec_of, to_numpy


def _fits(said: Any, actual: Any) -> bool:
    """A shape function may say -1 for a size that it cannot know."""
    if isinstance(said, str):
        return bool(said == actual)
    return len(said) == len(actual) and all(s in (-1, n) for s, n in zip(said, actual, strict=True))


def check_functions(operator: Operator, call: Call, outputs: list[Any]) -> None:
    schema, declaration = operator.schema, operator.declaration
    specs = map_tensors(spec_of, call.inputs)
    for role, function in (SHAPES, declaration.infer_shape), (DTYPES, declaration.infer_dtype):
        if function is None:
            continue
        cause = f"the {role.title} does not follow the kernel; compiled calls will fail"
        try:
            results = shapes.run_function(schema, role, function, specs, call.attrs)
        except (KernelError, TypeError, ValueError, IndexError) as error:
            raise Finding("shapes", str(error), cause) from None
        for port, said, value in zip(schema.outputs, results, outputs, strict=True):
            tensors = list(named([port], [value]))
            if port.follows is not None or not tensors:
                continue
            if len(said) != len(tensors):
                what = f"{len(said)} tensors for '{port.key}', and the kernel {len(tensors)}"
                raise Finding("shapes", f"the {role.title} gives {what}", cause)
            for claim, (name, array) in zip(said, tensors, strict=True):
                actual = list(array.shape) if role is SHAPES else spec_of(array).dtype
                if not _fits(claim := claim if role is SHAPES else DTYPE_NAMES[claim], actual):
                    what = f"{claim} for output {name}, and the kernel {actual}"
                    raise Finding("shapes", f"the {role.title} gives {what}", cause)


def _trace(operator: Operator, call: Call, outputs: list[Any]) -> None:
    expected = shapes.infer(operator, map_tensors(spec_of, call.inputs), call.attrs)
    shapes.check(operator.schema, expected, map_tensors(spec_of, outputs))


def check_rule(operator: Operator, call: Call, outputs: list[Any]) -> None:
    try:
        _trace(operator, call, outputs)
    except (KernelError, TypeError) as error:
        raise Finding(
            "shapes", str(error), "the with_shapes rule does not follow the kernel"
        ) from None


def _per_output(schema: Schema, result: Any) -> Sequence[Any]:
    count = len(schema.outputs)
    if count < 2:
        return [result] * count
    if not isinstance(result, list | tuple) or len(result) != count:
        got = len(result) if isinstance(result, list | tuple) else f"one {type(result).__name__}"
        raise TypeError(f"check_op(): the reference must return {count} outputs, got {got}")
    return result


def check_reference(schema: Schema, outputs: list[Any], result: Any) -> None:
    expected = [
        None if value is None else [*map(to_numpy, value)] if port.is_list else to_numpy(value)
        for port, value in zip(schema.outputs, _per_output(schema, result), strict=True)
    ]
    if found := difference(schema.outputs, outputs, expected):
        raise Finding("reference", found, "the kernel and the reference compute different things")


Runs = Iterator[tuple[str, Callable[[], Sequence[Any]]]]


def _in_torch(function: Callable[..., Any], arrays: list[Any], call: Call, traceable: bool) -> Runs:
    import torch

    from customop.frameworks.torch.tensors import from_numpy

    def tensors() -> list[Any]:
        devices = ("cpu" if gpu is None else f"cuda:{gpu}" for gpu in call.gpus)
        return [from_numpy(array, device) for array, device in zip(arrays, devices, strict=True)]

    yield "eager PyTorch", lambda: function(*tensors())
    if traceable:
        # Dynamo counts the compilations of each code object, and soon gives up on one.
        function.__code__ = function.__code__.replace()
        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        yield "torch.compile", lambda: compiled(*tensors())


def _in_jax(function: Callable[..., Any], arrays: list[Any], call: Call, traceable: bool) -> Runs:
    import jax

    def jitted() -> Any:
        device = jax.devices("cpu")[0] if call.gpu is None else jax.devices()[call.gpu]
        with jax.enable_x64(True):
            return jax.block_until_ready(jax.jit(function)(*jax.device_put(arrays, device)))

    # XLA keeps all of a call's arrays on one device.
    on_one = call.gpu is None or (len(set(call.gpus)) == 1 and jax.default_backend() == "gpu")
    if traceable and on_one:
        yield "jax.jit", jitted


def check_frameworks(op: Op, call: Call, outputs: list[Any]) -> None:
    operator, (arrays, nesting) = op._operator, flatten(call.inputs)
    schema, attrs = operator.schema, call.attrs
    tensors = [array for array in arrays + flatten(outputs)[0] if array is not None]
    if not arrays or any(spec_of(array).dtype == "pstring" for array in tensors):
        return
    try:
        _trace(operator, call, outputs)
        traceable = True
    except (KernelError, TypeError):
        traceable = False
    single = len(schema.outputs) == 1

    def function(*flat: Any) -> Any:
        result = op(*nest(flat, nesting), *attrs)
        return [result] if single else result or []

    eager = None if call.gpu is not None else function(*map(np.copy, arrays))
    for package, runs in ("torch", _in_torch), ("jax", _in_jax):
        if not find_spec(package) or (package == "jax" and schema.unreturned_writes):
            continue
        for mode, run in runs(function, arrays, call, traceable):
            try:
                found = difference(schema.outputs, map_tensors(to_numpy, run()), eager or outputs)
            except Exception as error:
                found = f"it raised {type(error).__name__}: {error}"
            if found:
                cause = "state kept between calls or threads, or a shape rule that cannot be traced"
                raise Finding("frameworks", f"in {mode}, {found}", cause)
