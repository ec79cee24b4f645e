"""Compares a grad op with finite differences of its op."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from customop.ops.nesting import flatten, nest
from customop.ops.operator import Operator
from customop.testing.findings import (
    Finding,
    index_of,
    is_inexact,
    named,
    part_size,
    typical,
    widened,
)
from customop.testing.samples import Call, spec_of
from customop.testing.slopes import Evaluate, Slopes, at_least, epsilon

#: Of a larger input, this many elements are tried.
MOST_ELEMENTS = 64
# The error allowed in a gradient, by the bytes in a number.
_TOLERANCES = {1: 0.5, 2: 3e-2, 4: 1e-3, 8: 1e-5}


class Backward(NamedTuple):
    """A run of the grad op: its call, and the gradient of each flat input of the op."""

    call: Call
    cotangents: list[Any]
    gradients: list[Any]
    differentiable: frozenset[int]


def _random_like(random: np.random.Generator, array: Any) -> Any:
    values = random.uniform(0.5, 1.5, (2, *array.shape)) * random.choice([-1, 1], (2, *array.shape))
    return np.array(
        values[0] + 1j * values[1] if array.dtype.kind == "c" else values[0], array.dtype
    )


def backward(operator: Operator, call: Call, outputs: list[Any], evaluate: Evaluate) -> Backward:
    """Runs the grad op as a framework would, on random cotangents."""
    inputs, nesting = flatten(call.inputs)
    results, output_nesting = flatten(outputs)
    plan = operator.plan(nesting, output_nesting)
    random = np.random.default_rng(operator.declaration.order)
    cotangents = [
        None if y is None or not is_inexact(y) or i in plan.constants else _random_like(random, y)
        for i, y in enumerate(results)
    ]
    places = {id(array): gpu for array, gpu in zip(inputs, call.gpus, strict=True)}
    calls = []

    class ByHand:
        spec = staticmethod(spec_of)

        def zeros(self, output: int) -> Any:
            return np.zeros_like(results[output])

        def copy(self, array: Any) -> Any:
            return array

        def call(
            self, grad: Operator, given: list[Any], attrs: tuple[Any, ...], _: Any
        ) -> list[Any]:
            gpus = tuple(places.get(id(array), call.gpu) for array in flatten(given)[0])
            calls.append(Call(given, attrs, gpus))
            return evaluate(grad, calls[0])

    saved = [inputs[i] for i in plan.saved_inputs] + [results[i] for i in plan.saved_outputs]
    gradients = plan.backward(ByHand(), saved, cotangents, call.attrs, [*map(spec_of, inputs)])
    return Backward(calls[0], cotangents, gradients, plan.differentiable)


def with_constants_recomputed(
    operator: Operator, call: Call, outputs: list[Any], run: Backward, evaluate: Evaluate
) -> Evaluate:
    """Runs the grad op with the op's constant outputs, such as a mean, following its inputs.

    No gradient flows back through those, so the double grad op must give their part to the inputs.
    """
    inputs, nesting = flatten(call.inputs)
    fed = {id(array): index for index, array in enumerate(flatten(run.call.inputs)[0])}
    constants = {
        fed[id(y)]: index
        for index, y in enumerate(flatten(outputs)[0])
        if id(y) in fed and y is not None and is_inexact(y) and run.cotangents[index] is None
    }

    def recomputing(grad: Operator, grad_call: Call) -> list[Any]:
        given, grad_nesting = flatten(grad_call.inputs)
        size = min(part_size(array) for array in given if is_inexact(array))
        moved = [given[fed[id(x)]] if id(x) in fed else at_least(size, x) for x in inputs]
        results = flatten(evaluate(operator, call._replace(inputs=nest(moved, nesting))))[0]
        given = [results[constants[i]] if i in constants else x for i, x in enumerate(given)]
        return evaluate(grad, grad_call._replace(inputs=nest(given, grad_nesting)))

    return recomputing if constants else evaluate


def _elements(slopes: Slopes, position: int, gradient: Any) -> Sequence[int]:
    count = gradient.size
    if count <= MOST_ELEMENTS:
        return range(count)
    inner = np.random.default_rng(0).choice(count, MOST_ELEMENTS - 4, replace=False).tolist()
    largest = int(np.argmax(np.abs(gradient)))
    return sorted({0, count - 1, largest, slopes.suspect(position, gradient), *inner})


def _cancellation(coarsest: Any, array: Any, slopes: Slopes) -> float:
    """The error allowed in a gradient that is small only because larger terms cancel."""
    terms = min(4 * slopes.term(array.size), 1)
    if part_size(coarsest) >= 4:
        return epsilon(coarsest) * max(16 * terms, 2)
    # A half type's epsilon is more than the whole gradient of a mean, or of a wide softmax.
    return max(2 * epsilon(coarsest) * terms, 2**-22)


def _switches(
    operator: Operator, call: Call, position: int, element: int, reach: float, evaluate: Evaluate
) -> float:
    """How far an element's gradient changes as it passes others within `reach`, as in a sort."""
    inputs, nesting = flatten(call.inputs)
    array = inputs[position]
    gaps = abs(widened(array) - widened(array.flat[element]))
    if not ((gaps > 0) & (gaps <= reach)).any():
        return 0
    gradients = []
    for step in np.linspace(-reach, reach, 5):
        inputs[position] = array.copy()
        inputs[position].flat[element] += step
        moved = call._replace(inputs=nest(inputs, nesting))
        with suppress(RuntimeError, ValueError, TypeError, IndexError):
            run = backward(operator, moved, evaluate(operator, moved), evaluate)
            gradients.append(complex(run.gradients[position].flat[element]))
    return max((abs(a - b) for a in gradients for b in gradients), default=0)


def _admits(ranges: Iterable[tuple[float, float]], value: float, slack: float) -> bool:
    return np.isfinite(value) and any(low - slack <= value <= high + slack for low, high in ranges)


def check_derivative(
    check: str,
    operator: Operator,
    call: Call,
    run: Backward,
    wrt: Container[int],
    evaluate: Evaluate,
    evaluate_alone: Evaluate,
) -> list[str]:
    """An input in `wrt` that the grad op gives no gradient must have a gradient of zero.

    Gives a warning for each input whose gradient might be off by a factor of two, and yet pass.
    """
    slopes = Slopes(operator, call, run.cotangents, evaluate)
    given = [c for c in run.cotangents if c is not None]
    doubts = []
    for position, (name, array) in enumerate(named(operator.schema.inputs, call.inputs)):
        if position not in wrt or not is_inexact(array) or not array.size or not given:
            continue
        declared = run.gradients[position]
        gradient = widened(np.zeros_like(array) if declared is None else declared).reshape(-1)
        coarsest = min([array, *given], key=part_size)
        tolerance = _TOLERANCES[part_size(coarsest)]
        noise = _cancellation(coarsest, array, slopes)
        floor = tolerance * typical(gradient) + noise
        most = float(ml_dtypes.finfo(array.dtype).max) / 2  # type: ignore[no-untyped-call]
        # Zero has no factor to be off by. Only as a first derivative in a half type is it in doubt.
        confirmed = not (abs(gradient) > noise).any() and (check != "gradient" or slopes.are_fine)
        for element in _elements(slopes, position, gradient):
            for direction in (1, 1j) if array.dtype.kind == "c" else (1,):
                value = (gradient[element] * np.conj(direction)).real
                slack = floor + tolerance * abs(value)
                # Each range costs four runs, and the first is nearly always enough.
                if confirmed and _admits(slopes.ranges(position, element, direction), value, slack):
                    continue
                if not (ranges := [*slopes.ranges(position, element, direction)]):
                    continue
                if _admits(ranges, value, slack):
                    confirmed = not any(_admits(ranges, k * value, slack) for k in (0.5, 2))
                    continue
                slope = sum(ranges[0]) / 2
                # Where the op is not finite, or its slope overflows, its gradient need not be.
                if not np.isfinite(value) and not (slopes.finite and abs(slope) < most):
                    continue
                if declared is not None:
                    reach = slopes.reach(position, element)
                    slack += _switches(operator, call, position, element, reach, evaluate_alone)
                if not _admits(ranges, value, slack):
                    where = f"{name} at {index_of(element, array.shape)}"
                    raise _wrong(check, operator, where, value, slope, declared is None)
        if not confirmed:
            doubts.append(
                f"the '{check}' check proves little for {name}, as finite differences cannot"
                " resolve its gradient; use a smaller sample, with values that are further apart"
            )
    return doubts


def _wrong(
    check: str, operator: Operator, where: str, value: float, slope: float, omitted: bool
) -> Finding:
    if omitted:
        cause = "it has no output for that gradient"
    elif not np.isfinite(value):
        cause = "a division by zero or an overflow"
    elif value == 0:
        cause = "a branch or an element that it leaves out"
    elif abs(value + slope) < 1e-2 * abs(slope):
        cause = "a wrong sign"
    else:
        cause = f"a missing term or factor (the ratio is {slope / value:.4g}), or swapped inputs"
    what = f"{operator.wiring.grad.schema.name} gives {value:.6g} for {where}"
    return Finding(check, f"{what}, but finite differences give {slope:.6g}", cause)
