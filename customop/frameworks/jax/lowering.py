"""A call as an XLA custom call, which runtime/xla_handler.cc runs.

Its attributes hold no address, so a program means the same in every process:

- `op`: the operator's key, which names its code by content.
- `attrs`: see `pack_attrs`.
- `layout`: the number of batch axes. Then, for each input, its number of tensors and, for each of
  those, a bit for each batch axis that it has. Then, for each output, its number of tensors (-1 if
  absent) and, for each of those, whether it has a result. Results have every batch axis.

Users store exported programs, so another format needs another target name, beside this one.
"""

from typing import Any

import jax
import numpy as np

from customop.frameworks.jax.call import Call
from customop.ops.nesting import ONE, Nesting, nest
from customop.ops.operator import Operator
from customop.ops.shapes import contradiction
from customop.runtime import native

TARGET = "customop_v1"

# JAX holds back a platform's targets until that platform starts, so this does not touch CUDA.
for _platform, _handler in native.XLA_HANDLERS.items():
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)


def register(operator: Operator) -> None:
    schema = operator.schema
    messages = [
        str(contradiction(schema, output, *native.XLA_MARKS)).removeprefix(f"{schema.name}(): ")
        for output in range(len(schema.outputs))
    ]
    native.register_for_xla(operator.key, operator.kernel, operator.declaration.order > 0, messages)


def _by_port(flat: list[Any], nesting: Nesting) -> list[list[Any]]:
    values = zip(nest(flat, nesting), nesting, strict=True)
    return [[value] if count == ONE else value or [] for value, count in values]


def _layout(call: Call, operand_count: int) -> list[int]:
    masks = [
        sum(has_axis[operand] << axis for axis, has_axis in enumerate(call.batched))
        for operand in range(operand_count)
    ]
    words = [len(call.batched)]
    for tensors in _by_port(masks, call.inputs):
        words += [len(tensors), *tensors]
    wanted = _by_port([spec is not None for spec in call.specs], call.outputs)
    for tensors, count in zip(wanted, call.outputs, strict=True):
        words += [-1 if count is None else len(tensors), *tensors]
    return words


def _aliases(call: Call, operand_count: int) -> dict[int, int]:
    """Lets XLA write in place where nothing else needs the old values; otherwise it copies."""
    # XLA may let another operand share the buffer, and a later index would see an earlier write.
    if call.batched:
        return {}
    operands = _by_port([*range(operand_count)], call.inputs)
    results = _by_port(call.spread(range(len(call.specs))), call.outputs)
    return {
        operand: result
        for port, positions in zip(call.operator.schema.outputs, results, strict=True)
        if port.inplace and port.follows is not None
        for operand, result in zip(operands[port.follows], positions, strict=True)
    }


def lower(context: Any, *operands: Any, call: Call) -> Any:
    register(call.operator)
    rule = jax.ffi.ffi_lowering(TARGET, operand_output_aliases=_aliases(call, len(operands)))
    return rule(
        context,
        *operands,
        op=call.key,
        attrs=np.frombuffer(call.packed_attrs, np.int64),
        layout=np.array(_layout(call, len(operands)), np.int64),
    )
