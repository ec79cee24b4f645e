"""Runs a kernel at once on arrays in host memory, so that it needs no shape rule and no compile."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import find_top_trace
from jax.sharding import NamedSharding, PartitionSpec, SingleDeviceSharding

# jax.device_put comes down to this, but alone costs several times as much as a whole call.
from jaxlib.xla_client import batched_device_put

from customop.frameworks import NUMPY
from customop.frameworks.jax.arguments import check_arrays, check_result
from customop.ops.nesting import Nesting, map_tensors, nest
from customop.ops.operator import Operator

# XLA adopts host memory without a copy only at this alignment.
_ALIGNMENT = 64

# The traces that hand concrete values on to their parent, rather than record a program.
_PASSING_TRACES = frozenset({"JVPTrace", "LinearizeTrace", "JaxprTrace", "BatchTrace"})

with jax.core.eval_context():
    _EVALUATION = find_top_trace(())


def is_untransformed() -> bool:
    return find_top_trace(()) is _EVALUATION


@lru_cache(maxsize=64)
def _is_on_host(sharding: Any) -> bool:
    return sharding.is_fully_addressable and all(d.platform == "cpu" for d in sharding.device_set)


def are_on_host(arrays: Sequence[Any]) -> bool:
    for array in arrays:
        if isinstance(array, (jax.core.Tracer, int, float, complex)):
            return False
        if not isinstance(array, np.ndarray) and not _is_on_host(array.sharding):
            return False
    return True


def known_values(arrays: Sequence[Any]) -> list[Any] | None:
    """The arrays behind these, if JAX is evaluating as it goes, as under a bare grad."""
    trace = find_top_trace(())
    while type(trace).__name__ in _PASSING_TRACES:
        trace = trace.parent_trace
    if trace is not _EVALUATION:
        return None
    values = []
    for array in arrays:
        value = array.to_concrete_value() if isinstance(array, jax.core.Tracer) else array
        if value is None:
            return None
        if not isinstance(value, jax.Array):
            # JAX keeps NumPy arrays and Python numbers as they are until it computes with them.
            value = np.asarray(value, jax.typeof(array).dtype)
        values.append(value)
    return values


def _writable_copy(array: Any) -> Any:
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def _placement(operator: Operator, arrays: Sequence[Any]) -> tuple[Any, bool]:
    """As in JAX, results are committed to the devices that an input is committed to."""
    chosen = None
    for array in arrays:
        if isinstance(array, np.ndarray) or not array.committed:
            continue
        if chosen is None:
            chosen = array.sharding
        elif array.sharding is not chosen and array.sharding.device_set != chosen.device_set:
            raise ValueError(
                f"{operator.schema.name}(): its arguments are committed to different devices,"
                f" {chosen.device_set} and {array.sharding.device_set}; use jax.device_put"
            )
    if chosen is not None:
        return chosen, True
    device = jax.config.jax_default_device
    return _sharding_of(device if getattr(device, "platform", None) == "cpu" else None), False


@lru_cache(maxsize=64)
def _sharding_of(device: Any) -> Any:
    return SingleDeviceSharding(device or jax.local_devices(backend="cpu")[0])


@lru_cache(maxsize=1024)
def _destination(shape: tuple[int, ...], dtype: Any, like: Any) -> tuple[Any, Any, list[Any]]:
    """A kernel sees whole arrays, so each device gets the whole result."""
    if isinstance(like, NamedSharding):
        sharding = NamedSharding(like.mesh, PartitionSpec())
        layout = NamedSharding(like.mesh.abstract_mesh, PartitionSpec())
        return (
            jax.core.ShapedArray(shape, dtype, sharding=layout),
            sharding,
            [*like.mesh.devices.flat],
        )
    device = min(like.device_set, key=lambda device: device.id)
    return jax.core.ShapedArray(shape, dtype), SingleDeviceSharding(device), [device]


def run(
    operator: Operator, arrays: Sequence[Any], nesting: Nesting, attrs: Sequence[Any]
) -> list[Any]:
    """One item for each output. In-place inputs are copied first."""
    schema = operator.schema
    like, committed = _placement(operator, arrays)
    try:
        inputs = nest([np.asarray(array) for array in arrays], nesting)
    except TypeError:
        check_arrays(schema, nest(arrays, nesting))
        raise
    for position in schema.written:
        (inputs[position],) = map_tensors(_writable_copy, [inputs[position]])

    def adopt(output: int, array: Any) -> Any:
        if array is None:
            return None
        if type(array) is list:
            return [adopt(output, item) for item in array]
        if array.itemsize >= 8:
            check_result(schema, output, array.dtype)
        aval, sharding, devices = _destination(array.shape, array.dtype, like)
        return batched_device_put(aval, sharding, [array] * len(devices), devices, committed)

    return [adopt(*numbered) for numbered in enumerate(operator.run(NUMPY, inputs, attrs))]
