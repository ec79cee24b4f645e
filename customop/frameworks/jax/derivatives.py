"""Tells JAX how to differentiate our primitives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
from jax.interpreters import ad

from customop.frameworks.jax.call import Call
from customop.frameworks.jax.linear import none_for_zeros
from customop.frameworks.jax.primitives import CALL, FINISHED_CALL, input_count
from customop.frameworks.jax.pullback import Pullback


def _tangents(call: Call, inputs: list[Any], tangents: list[Any], results: list[Any]) -> list[Any]:
    """A tangent for each result. None stands for zero."""
    if call.batched:
        axes = [0 if has_axis else None for has_axis in call.batched[0]]
        inner = partial(_tangents, replace(call, batched=call.batched[1:]))
        return list(jax.vmap(inner, (axes, axes, 0))(inputs, tangents, results))

    outputs = call.spread(results)
    pullback = Pullback(call, inputs, outputs)
    moving = [i for i in pullback.sources if tangents[i] is not None]
    found = {}
    if moving and pullback.sinks:
        changes = pullback.jacobian(moving)(
            pullback.keep(inputs, outputs), [tangents[i] for i in moving]
        )
        found = dict(zip(pullback.sinks, changes, strict=True))
    return [found.get(j) for j, output in enumerate(outputs) if output is not None]


def _differentiate(
    primitive: Any, operands: Sequence[Any], tangents: Sequence[Any], *, call: Call
) -> tuple[list[Any], list[Any]]:
    results = list(primitive.bind(*operands, call=call))
    count = input_count(call, operands) if primitive is FINISHED_CALL else len(operands)
    changes = _tangents(call, list(operands[:count]), none_for_zeros(tangents[:count]), results)
    return results, [
        ad.Zero(jax.typeof(result).to_tangent_aval()) if change is None else change
        for result, change in zip(results, changes, strict=True)
    ]


def install() -> None:
    for primitive in (CALL, FINISHED_CALL):
        ad.primitive_jvps[primitive] = partial(_differentiate, primitive)
