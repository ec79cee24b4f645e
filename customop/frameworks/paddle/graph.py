"""Paddle's static graph: its values, their unknown sizes, and an op that calls Python."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import paddle
from paddle import _C_ops
from paddle.base.dygraph.tracer import Tracer
from paddle.base.framework import _dygraph_guard

from customop.frameworks.paddle.tensors import spec
from customop.ops import shapes
from customop.ops.nesting import flatten, map_tensors, nest
from customop.ops.operator import Operator
from customop.ops.shapes import Spec

UNKNOWN = -1
# What a shape rule gets for an unknown size. They are far apart, and have many factors.
_PROBES = (48, 55440)
# Paddle keeps one function for each name.
_serial = count()
_TRACER = Tracer()


def is_value(array: Any) -> bool:
    return isinstance(array, paddle.pir.Value)


def _unknown_where_unequal(first: Spec, second: Spec) -> Spec:
    sizes = zip(first.shape, second.shape, strict=False)
    return Spec(tuple(m if m == n else UNKNOWN for m, n in sizes), first.dtype)


def infer(operator: Operator, inputs: list[Any], attrs: Sequence[Any]) -> list[Any]:
    """An output's size is unknown if it changes with the unknown sizes of the inputs."""
    specs = map_tensors(spec, inputs)
    if not any(UNKNOWN in given.shape for given in flatten(specs)[0]):
        return shapes.infer(operator, specs, attrs)

    def probe(size: int) -> tuple[list[Any], Any]:
        def fill(given: Spec) -> Spec:
            return Spec(tuple(size if n == UNKNOWN else n for n in given.shape), given.dtype)

        return flatten(shapes.infer(operator, map_tensors(fill, specs), attrs))

    (small, nesting), (large, _) = map(probe, _PROBES)
    return nest([*map(_unknown_where_unequal, small, large)], nesting)


def check(operator: Operator, expected: list[Any], outputs: list[Any]) -> None:
    """The rest of the graph was built for `expected`, so the kernel's outputs must fit it."""
    actual, nesting = flatten(map_tensors(spec, outputs))
    for i, (wanted, got) in enumerate(zip(flatten(expected)[0], actual, strict=False)):
        if got and wanted.ndim == got.ndim:
            sizes = zip(wanted.shape, got.shape, strict=True)
            actual[i] = Spec(tuple(m if m == UNKNOWN else n for m, n in sizes), got.dtype)
    shapes.check(operator.schema, expected, nest(actual, nesting))


def python_op(
    name: str, function: Callable[[list[Any]], list[Any]], arrays: list[Any], results: list[Spec]
) -> list[Any]:
    """Adds an op that gives `function` eager tensors for the graph values among `arrays`.

    `paddle.static.register_op` makes the same op, but only of a function with fixed parameters.
    """
    positions = [i for i, array in enumerate(arrays) if is_value(array)]
    constants = [None if array is None or is_value(array) else array.copy() for array in arrays]
    metas = tuple(
        paddle.static.MetaTensor(shape=list(result.shape), dtype=getattr(paddle, result.dtype))
        for result in results
    )

    def run(*tensors: Any) -> tuple[Any, ...]:
        given = list(constants)
        for position, tensor in zip(positions, tensors, strict=True):
            given[position] = tensor
        # The executor's threads are not in eager mode.
        with _dygraph_guard(_TRACER):
            return tuple(function(given))

    outputs = _C_ops._run_python_op(
        *(arrays[position] for position in positions),
        # Paddle takes a name with "_grad" in it for the gradient of another op.
        name=f"{name.replace('_grad', 'Grad')}_{next(_serial)}",
        input_names=[f"input{position}" for position in positions],
        output_names=[f"output{index}" for index in range(len(results))],
        attrs={"infer_meta_fn_ptr": lambda *_: metas, "fn_ptr": run},
        inplace_map={},
    )
    return list(outputs)
