"""Runs a kernel at once on one GPU's arrays, for an op whose shapes XLA cannot be told.

The kernel borrows its inputs through DLPack and runs on CUDA's default stream, between two waits.
Its outputs are then copied to JAX's own memory.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from customop.frameworks.jax.arguments import check_result
from customop.frameworks.tensor import TENSORS
from customop.ops.nesting import Nesting, flat_positions, flatten, map_tensors, nest
from customop.ops.operator import Operator
from customop.tensor import memory
from customop.tensor.dtypes import NAMES
from customop.tensor.exchange import Guest, Unwatched


def sole_device(arrays: Sequence[Any]) -> Any:
    """Where JAX would compute on these, or None if that is more than one device."""
    placed = [array for array in arrays if isinstance(array, jax.Array)]
    deciding = [array for array in placed if array.committed] or placed
    devices = {device for array in deciding for device in array.sharding.device_set}
    return devices.pop() if len(devices) == 1 else None


def _borrow(array: Any, written: bool) -> Any:
    guest = Guest.of(array)
    return guest.dense_copy() if written or guest.strides is not None else guest.tensor


def run(
    operator: Operator, arrays: Sequence[Any], nesting: Nesting, attrs: Sequence[Any], device: Any
) -> list[Any]:
    """One item for each output. In-place inputs are copied first."""
    schema, positions = operator.schema, flat_positions(nesting)
    written = flatten([positions[port] for port in schema.written])[0]
    arrays = jax.block_until_ready(jax.device_put(list(arrays), device))
    tensors = [_borrow(array, flat in written) for flat, array in enumerate(arrays)]
    outputs = operator.run(TENSORS, nest(tensors, nesting), attrs)
    for output, value in enumerate(outputs):
        for tensor in filter(lambda item: item is not None, flatten([value])[0]):
            check_result(schema, output, jnp.dtype(NAMES[tensor._code]))

    def adopt(tensor: Any) -> Any:
        if 0 in tensor._shape:
            return jnp.zeros(tensor._shape, NAMES[tensor._code], device=device)
        if tensor._device != tensors[0]._device:
            tensor = memory.converted(tensor, tensor._code, tensors[0]._device)
        # The copy must be complete before the kernel's memory is freed.
        return jnp.from_dlpack(Unwatched(tensor)).copy().block_until_ready()

    return map_tensors(adopt, outputs)
