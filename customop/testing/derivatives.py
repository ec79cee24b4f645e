"""Compares a grad op with finite differences of its op.

No one step suits every function, so an element passes if any of a few agrees. Each step gives a
range of slopes, wide enough for its rounding and its curvature, and for either side of a kink.
"""

from collections.abc import Callable, Container, Iterator, Sequence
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

Evaluate = Callable[[Operator, Call], list[Any]]

#: Of a larger input, this many elements are tried.
MOST_ELEMENTS = 64
# By the bytes in a number: steps relative to the element, and the error allowed in a gradient.
_STEPS = {1: (0.5,), 2: (2**-4, 2**-3), 4: (2**-10, 2**-7), 8: (1e-6, 1e-4, 2**-9)}
_TOLERANCES = {1: 0.5, 2: 3e-2, 4: 1e-3, 8: 1e-5}


class Backward(NamedTuple):
    """A run of the grad op: its call, and the gradient of each flat input of the op."""

    call: Call
    cotangents: list[Any]
    gradients: list[Any]
    differentiable: frozenset[int]


def _epsilon(array: Any) -> float:
    return float(ml_dtypes.finfo(array.dtype).eps)  # type: ignore[no-untyped-call]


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
        _random_like(random, y) if y is not None and is_inexact(y) else None for y in results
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


class _Slopes:
    """Finite differences of outputs times cotangents, in the widest dtype that the op takes."""

    def __init__(
        self, operator: Operator, call: Call, cotangents: list[Any], evaluate: Evaluate
    ) -> None:
        self._operator, self._call, self._evaluate = operator, call, evaluate
        self._weights = [None if c is None else widened(c).conj() for c in cotangents]
        given, self._nesting = flatten(call.inputs)
        for size in (8, 4, 0):
            self.inputs = [_at_least(size, array) for array in given]
            self._centre = self._outputs(self.inputs)
            if self._centre is not None:
                break
        results = [y for y in self._centre or () if y is not None and is_inexact(y)]
        self.finite = all(np.isfinite(y).all() for y in results)
        # A kernel may take float64 and yet compute in float, which its results then show.
        self._coarsest = min(map(_narrowed, results), key=part_size, default=np.zeros(1))

    def _outputs(self, inputs: list[Any]) -> list[Any] | None:
        """None where the op refuses the inputs, or changes the shape of its outputs."""
        try:
            call = self._call._replace(inputs=nest(inputs, self._nesting))
            outputs = flatten(self._evaluate(self._operator, call))[0]
        except (RuntimeError, ValueError, TypeError, IndexError):
            return None
        shapes = [None if w is None else w.shape for w in self._weights]
        fits = len(outputs) == len(shapes) and all(
            shape is None or (y is not None and y.shape == shape)
            for y, shape in zip(outputs, shapes, strict=True)
        )
        return outputs if fits else None

    def _slope(self, position: int, element: int, step: complex) -> tuple[float, float]:
        """One one-sided slope, and how much of it may be rounding. NaN if there is none."""
        inputs = list(self.inputs)
        moved = inputs[position] = inputs[position].copy()
        start = widened(moved.reshape(-1)[element])
        moved.reshape(-1)[element] = start + step
        taken = abs(widened(moved.reshape(-1)[element]) - start)
        outputs = self._outputs(inputs)
        if outputs is None or self._centre is None or not taken:
            return np.nan, np.nan
        change = changed = largest = 0.0
        for y, centre, weight in zip(outputs, self._centre, self._weights, strict=True):
            if weight is not None:
                finite = np.isfinite(widened(centre))
                new, old, factor = widened(y[finite]), widened(centre[finite]), weight[finite]
                sizes = np.abs(old * factor)
                change += ((new - old) * factor).real.sum()
                changed += sizes[new != old].sum()
                largest = max(largest, sizes.max(initial=0))
        # If no output moved, any of them may have rounded the change away.
        return change / taken, _epsilon(self._coarsest) * (changed or largest) / taken

    def ranges(
        self, position: int, element: int, direction: complex
    ) -> Iterator[tuple[float, float]]:
        array = self.inputs[position]
        size = max(abs(widened(array.reshape(-1)[element])), typical(array) / 8) or 1.0
        for relative in _STEPS[min(part_size(array), part_size(self._coarsest))]:
            step = direction * size * relative
            sides = np.array([self._slope(position, element, k * step) for k in (1, -1, 2, -2)])
            if np.isfinite(sides).all():
                right, left, far_right, far_left = sides[:, 0] * [1, -1, 1, -1]
                doubt = abs(right + left - far_right - far_left) + sides[:, 1].max()
                yield min(left, right) - doubt, max(left, right) + doubt


def _at_least(size: int, array: Any) -> Any:
    if not is_inexact(array) or part_size(array) >= size:
        return array
    return array.astype(f"c{2 * size}" if array.dtype.kind == "c" else f"f{size}")


def _narrowed(array: Any) -> Any:
    if part_size(array) < 8:
        return array
    narrow = array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)
    return narrow if array.size and np.array_equal(narrow, array, equal_nan=True) else array


def _elements(count: int) -> Sequence[int]:
    if count <= MOST_ELEMENTS:
        return range(count)
    inner = np.random.default_rng(0).choice(count - 2, MOST_ELEMENTS - 2, replace=False) + 1
    return [0, *sorted(inner.tolist()), count - 1]


def check_derivative(
    check: str,
    operator: Operator,
    call: Call,
    run: Backward,
    wrt: Container[int],
    evaluate: Evaluate,
) -> None:
    """An input in `wrt` that the grad op gives no gradient must have a gradient of zero."""
    slopes = _Slopes(operator, call, run.cotangents, evaluate)
    given = [c for c in run.cotangents if c is not None]
    for position, (name, array) in enumerate(named(operator.schema.inputs, call.inputs)):
        if position not in wrt or not is_inexact(array) or not given:
            continue
        declared = run.gradients[position]
        gradient = widened(np.zeros_like(array) if declared is None else declared).reshape(-1)
        coarsest = min([array, *given], key=part_size)
        tolerance = _TOLERANCES[part_size(coarsest)]
        # The second term is for a gradient that is small only because larger terms cancel.
        floor = tolerance * typical(gradient) + 2 * _epsilon(coarsest)
        for element in _elements(array.size):
            for direction in (1, 1j) if array.dtype.kind == "c" else (1,):
                value = (gradient[element] * np.conj(direction)).real
                slack = floor + tolerance * abs(value) * np.isfinite(value)
                missed = []
                for low, high in slopes.ranges(position, element, direction):
                    if np.isfinite(value) and low - slack <= value <= high + slack:
                        break
                    missed.append((low + high) / 2)
                else:
                    # Where the op itself is not finite, its gradient need not be.
                    if missed and (np.isfinite(value) or slopes.finite):
                        where = f"{name} at {index_of(element, array.shape)}"
                        raise _wrong(check, operator, where, value, missed[0], declared is None)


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
