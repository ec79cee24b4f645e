"""An op as a JAX primitive. Its derivatives are in derivatives.py."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from customop.frameworks.jax import eager
from customop.frameworks.jax.arguments import check_result
from customop.frameworks.jax.call import Call, spec_of
from customop.frameworks.jax.lowering import lower
from customop.frameworks.jax.meshes import align, result_type
from customop.ops import shapes
from customop.ops.nesting import Nesting, flatten, map_tensors, nest
from customop.ops.operator import Operator

#: Takes the flat inputs, and gives the flat outputs.
CALL = Primitive("customop")
#: Stands for a call that has already run: it takes the outputs after the inputs, and gives them
#: back. So a gradient is recorded even where only the kernel could tell the outputs' shapes.
FINISHED_CALL = Primitive("customop_finished")
CALL.multiple_results = FINISHED_CALL.multiple_results = True


def _traced_specs(
    operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any] | None
) -> list[Any]:
    schema = operator.schema
    if expected is None:
        specs = shapes.infer(operator, inputs, attrs)
    else:
        wanted = map_tensors(lambda spec: spec if spec.differentiable else None, expected)
        specs = [
            inputs[port.follows] if port.inplace and port.follows is not None else spec
            for port, spec in zip(schema.outputs, wanted, strict=True)
        ]
    for output, value in enumerate(specs):
        for spec in filter(None, flatten([value])[0]):
            check_result(schema, output, jnp.dtype(spec.dtype))
    return specs


def _states_shapes(operator: Operator, specs: list[Any], attrs: tuple[Any, ...]) -> bool:
    """That a sole output is like a sole input is only assumed, and may depend on the data."""
    if operator.rule is not None or all(p.follows is not None for p in operator.schema.outputs):
        return True
    try:
        shapes.infer(operator, specs, attrs)
    except TypeError:
        return False
    return operator.declaration.infer_shape is not None


def _run_at_once(
    operator: Operator, arrays: list[Any], nesting: Nesting, attrs: tuple[Any, ...], sized: bool
) -> list[Any] | None:
    """None if the call is for XLA, which alone can run it on JAX's stream."""
    # An op with no outputs could only write to JAX's arrays. The shape service refuses it.
    values = eager.known_values(arrays) if operator.schema.outputs else None
    if values is None:
        return None
    if eager.are_on_host(values):
        return eager.run(operator, values, nesting, attrs)
    if sized or _states_shapes(operator, nest([*map(spec_of, values)], nesting), attrs):
        return None
    from customop.frameworks.jax import borrowing

    device = borrowing.sole_device(values)
    return device and borrowing.run(operator, values, nesting, attrs, device)


def apply(
    operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any] | None = None
) -> list[Any]:
    """Calls an op under any transformation. `expected` stands in for a grad op's shape rule."""
    arrays, nesting = flatten(inputs)
    # JAX may keep a NumPy array for later, by which time its owner may have changed it.
    arrays = align([jnp.array(a) if type(a) is np.ndarray else a for a in arrays])

    outputs = _run_at_once(operator, arrays, nesting, attrs, sized=expected is not None)
    if outputs is not None:
        if not any(isinstance(array, jax.core.Tracer) for array in arrays):
            return outputs
        call = Call.of(operator, attrs, nesting, map_tensors(spec_of, outputs))
        results = [result for result in flatten(outputs)[0] if result is not None]
        results = FINISHED_CALL.bind(*arrays, *results, call=call)
    else:
        specs = _traced_specs(operator, nest([*map(spec_of, arrays)], nesting), attrs, expected)
        call = Call.of(operator, attrs, nesting, specs)
        results = CALL.bind(*arrays, call=call) if any(call.specs) else []
    return nest(call.spread(results), call.outputs)


def input_count(call: Call, operands: Sequence[Any]) -> int:
    """How many of a finished call's operands are inputs."""
    return len(operands) - sum(spec is not None for spec in call.specs)


def _result_types(*operands: Any, call: Call) -> list[Any]:
    batch = []
    for axis, has_axis in enumerate(call.batched):
        operand = has_axis.index(True)
        batch.append(operands[operand].shape[sum(outer[operand] for outer in call.batched[:axis])])
    return [
        result_type(operands, (*batch, *spec.shape), jnp.dtype(spec.dtype))
        for spec in filter(None, call.specs)
    ]


@lru_cache(maxsize=2048)
def _compiled(call: Call) -> Any:
    return jax.jit(lambda *arrays: CALL.bind(*arrays, call=call))


def _evaluate(*arrays: Any, call: Call) -> Any:
    with jax.disable_jit(False):
        return _compiled(call)(*arrays)


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], *, call: Call) -> Any:
    """The handler loops over the new axis itself, which costs far less than a loop in XLA."""
    moved = [
        array if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    call = replace(call, batched=(tuple(axis is not None for axis in axes), *call.batched))
    results = CALL.bind(*align(moved), call=call)
    return results, [0] * len(results)


CALL.def_abstract_eval(_result_types)
CALL.def_impl(_evaluate)
batching.primitive_batchers[CALL] = _batch
mlir.register_lowering(CALL, lower)
FINISHED_CALL.def_impl(lambda *operands, call: operands[input_count(call, operands) :])
