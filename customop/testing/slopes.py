"""Finite differences of an op.

No one step suits every function, so an element passes if any of a few agrees. Each step gives a
range of slopes, wide enough for its rounding and its curvature, and for either side of a kink.
"""

from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np

from customop.ops.nesting import flatten, nest
from customop.ops.operator import Operator
from customop.testing.findings import is_inexact, part_size, typical, values_differ, widened
from customop.testing.samples import Call

Evaluate = Callable[[Operator, Call], list[Any]]

# Relative to the element, by the bytes in a number.
_STEPS = {1: (0.5,), 2: (2**-4, 2**-3), 4: (2**-10, 2**-7), 8: (1e-6, 1e-4, 2**-9)}


def epsilon(array: Any) -> float:
    return float(ml_dtypes.finfo(array.dtype).eps)  # type: ignore[no-untyped-call]


def at_least(size: int, array: Any) -> Any:
    if not is_inexact(array) or part_size(array) >= size:
        return array
    return array.astype(f"c{2 * size}" if array.dtype.kind == "c" else f"f{size}")


def _narrowed(array: Any) -> Any:
    if part_size(array) < 8:
        return array
    narrow = array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)
    return narrow if array.size and np.array_equal(narrow, array, equal_nan=True) else array


class Slopes:
    """Of outputs times cotangents, in the widest dtype that the op takes."""

    def __init__(
        self, operator: Operator, call: Call, cotangents: list[Any], evaluate: Evaluate
    ) -> None:
        self._operator, self._call, self._evaluate = operator, call, evaluate
        self._weights = {i: widened(c).conj() for i, c in enumerate(cotangents) if c is not None}
        given, self._nesting = flatten(call.inputs)
        self._inputs, self._centre = given, self._outputs(given) or []
        for size in (8, 4):
            wider = [at_least(size, array) for array in given]
            outputs = self._outputs(wider)
            # A kernel that never checks the dtype takes any, and gives nonsense.
            if outputs and not any(
                np.count_nonzero(values_differ(narrow, wide)) > wide.size / 2
                for narrow, wide in zip(self._centre, outputs, strict=False)
            ):
                self._inputs, self._centre = wider, outputs
                break
        self.finite = all(np.isfinite(y).all() for y in self._centre)
        # A kernel may take float64 and yet compute in float, which its results then show.
        self._coarsest = min(map(_narrowed, self._centre), key=part_size, default=np.zeros(1))
        self.are_fine = part_size(self._coarsest) >= 4

    def _outputs(self, inputs: list[Any]) -> list[Any] | None:
        """Those with cotangents. None where the op refuses the inputs, or their shapes change."""
        try:
            call = self._call._replace(inputs=nest(inputs, self._nesting))
            outputs = flatten(self._evaluate(self._operator, call))[0]
            fits = all(np.shape(outputs[i]) == w.shape for i, w in self._weights.items())
            weighed = [outputs[i] for i in self._weights]
        except (RuntimeError, ValueError, TypeError, IndexError):
            return None
        return weighed if fits and all(y is not None for y in weighed) else None

    def _change(self, position: int, elements: Any, steps: Any) -> tuple[Any, float, float]:
        """The steps as rounded, the change, and how much of that may be rounding. NaN if none."""
        inputs = list(self._inputs)
        moved = inputs[position] = inputs[position].copy()
        start = widened(moved.reshape(-1)[elements])
        moved.reshape(-1)[elements] = start + steps
        taken = widened(moved.reshape(-1)[elements]) - start
        outputs = self._outputs(inputs)
        if outputs is None or not self._centre:
            return taken, np.nan, np.nan
        change = changed = largest = 0.0
        for y, centre, weight in zip(outputs, self._centre, self._weights.values(), strict=True):
            finite = np.isfinite(widened(centre))
            new, old, factor = widened(y[finite]), widened(centre[finite]), weight[finite]
            sizes = np.abs(old * factor)
            change += ((new - old) * factor).real.sum()
            changed += sizes[new != old].sum()
            largest = max(largest, sizes.max(initial=0))
        # If no output moved, any of them may have rounded the change away.
        return taken, change, epsilon(self._coarsest) * (changed or largest)

    def _steps(self, position: int, elements: Any) -> list[Any]:
        array = self._inputs[position]
        size = np.maximum(abs(widened(array.reshape(-1)[elements])), typical(array) / 8 or 1.0)
        return [size * step for step in _STEPS[min(part_size(array), part_size(self._coarsest))]]

    def reach(self, position: int, element: int) -> float:
        """How far the finest of `ranges` moves the element."""
        return float(2 * self._steps(position, element)[0])

    def ranges(
        self, position: int, element: int, direction: complex
    ) -> Iterator[tuple[float, float]]:
        for step in self._steps(position, element):
            sides = [self._change(position, element, k * direction * step) for k in (1, -1, 2, -2)]
            slopes, rounding = np.array([np.divide(rest, abs(taken)) for taken, *rest in sides]).T
            if not np.isfinite([slopes, rounding]).all():
                continue
            # A slope that halves as the step doubles spans a pole, a jump or whole waves.
            if (abs(slopes[:2]) > 1.5 * abs(slopes[2:]) + 2 * rounding.max()).any():
                yield -np.inf, np.inf
            right, left, far_right, far_left = slopes * [1, -1, 1, -1]
            doubt = abs(right + left - far_right - far_left) + rounding.max()
            yield min(left, right) - doubt, max(left, right) + doubt

    def suspect(self, position: int, gradient: Any) -> int:
        """The element whose gradient seems furthest off, found by moving ever fewer at once.

        A sample would miss it where few elements matter, as in a gather or a maximum.
        """
        elements = np.flatnonzero(np.isfinite(self._inputs[position].reshape(-1)))
        sizes = np.random.default_rng(0).uniform(-1, 1, gradient.size)
        steps = self._steps(position, slice(None))[0] * (sizes + np.sign(sizes)) / 2

        def error(part: Any) -> float:
            up, rise, _ = self._change(position, part, steps[part])
            down, fall, _ = self._change(position, part, -steps[part])
            return float(np.nan_to_num(abs(rise - fall - np.vdot(gradient[part], up - down).real)))

        while elements.size > 1:
            elements = max(np.array_split(elements, 2), key=error)
        return int(elements.sum())

    def term(self, count: int) -> float:
        """The largest output times its cotangent, shared among `count` elements of an input."""
        weighed = zip(self._centre, self._weights.values(), strict=False)
        terms = [np.nan_to_num(abs(widened(y) * weight)) for y, weight in weighed]
        return float(max((t.max(initial=0) * min(t.size / count, 1) for t in terms), default=1))
