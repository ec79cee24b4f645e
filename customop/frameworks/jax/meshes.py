"""Gives a call's operands one type on the mesh, which its results then share."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import PartitionSpec


def align(arrays: Sequence[Any]) -> list[Any]:
    """Gathers explicitly sharded axes, and makes all vary over the same axes of a shard_map.

    These steps are JAX's own, so their transposes put each gradient back in its input's type.
    """
    avals = [jax.typeof(array) for array in arrays]
    varying = frozenset().union(*(aval.manual_axis_type.varying for aval in avals))
    aligned = []
    for array, aval in zip(arrays, avals, strict=True):
        if aval.sharding.spec.unreduced or any(axis is not None for axis in aval.sharding.spec):
            array = jax.sharding.reshard(array, aval.sharding.update(spec=PartitionSpec()))
        if missing := varying - aval.manual_axis_type.varying:
            array = jax.lax.pcast(array, tuple(sorted(missing, key=str)), to="varying")
        aligned.append(array)
    return aligned


def result_type(operands: Sequence[Any], shape: tuple[Any, ...], dtype: Any) -> Any:
    """The abstract value of a result, given those of aligned operands."""
    model = next((aval for aval in operands if not aval.sharding.mesh.empty), None)
    if model is None:
        return jax.core.ShapedArray(shape, dtype)
    sharding = model.sharding.update(spec=PartitionSpec())
    return model.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)
