"""Calls under torch.vmap, and under the older vmap that batches autograd's cotangents."""

from collections.abc import Sequence
from typing import Any

import torch

from customop.frameworks.torch import library, routing
from customop.frameworks.torch.calls import Call
from customop.frameworks.torch.tensors import DTYPES, device_of, spec
from customop.ops.shapes import Spec


def _empty_batch(call: Call, tensors: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
    examples = [
        spec(t) if axis is None else Spec(t.shape[:axis] + t.shape[axis + 1 :], spec(t).dtype)
        for t, axis in zip(tensors, axes, strict=True)
    ]
    return [
        torch.empty((0, *result.shape), dtype=DTYPES[result.dtype], device=device_of(tensors))
        for result in library.settle(call, examples)
    ]


def each_example(
    call: Call, tensors: Sequence[Any], axes: Sequence[int | None], size: int
) -> list[Any]:
    """A kernel knows nothing of a batch axis, so it runs once for each example."""
    if size == 0:
        return _empty_batch(call, tensors, axes)
    columns = [
        [tensor] * size if axis is None else tensor.unbind(axis)
        for tensor, axis in zip(tensors, axes, strict=True)
    ]
    stacked = []
    rows = [routing.compute(call, example) for example in zip(*columns, strict=True)]
    shapes = [[None if result is None else result.shape for result in row] for row in rows]
    if other := next((shape for shape in shapes if shape != shapes[0]), None):
        raise RuntimeError(
            f"{call.operator.schema.name}(): under vmap, the outputs of every example must have the"
            f" same shapes, got {shapes[0]} and {other}; call the op in a loop"
        )
    for results in zip(*rows, strict=True):
        stacked.append(None if results[0] is None else torch.stack(results))
    return stacked


is_batched_by_autograd = torch._C._functorch.is_legacy_batchedtensor


def _innermost_level(tensor: Any) -> int:
    """The nesting counter cannot say: a GPU's backward pass runs on a thread that lacks it."""
    level = 0
    while is_batched_by_autograd(tensor):
        level += 1
        tensor = torch._remove_batch_dim(tensor, level, 1, 0)
    return level


def compute_batched_by_autograd(call: Call, tensors: Sequence[Any]) -> Sequence[Any]:
    """For `is_grads_batched=True` and `vectorize=True`."""
    levels = [*map(_innermost_level, tensors)]
    level = max(levels)
    axes = [0 if own == level else None for own in levels]
    tensors = [
        tensor if axis is None else torch._remove_batch_dim(tensor, level, 1, axis)
        for tensor, axis in zip(tensors, axes, strict=True)
    ]
    results = each_example(call, tensors, axes, len(tensors[axes.index(0)]))
    return [
        None if result is None else torch._add_batch_dim(result, 0, level) for result in results
    ]
