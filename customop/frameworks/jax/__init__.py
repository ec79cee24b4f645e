"""JAX: eager calls, every transformation, and compiled programs that never call back to Python."""

from types import ModuleType
from typing import Any

import jax
import numpy as np

from customop.frameworks.adapter import Adapter
from customop.frameworks.jax import derivatives, eager, lowering
from customop.frameworks.jax.arguments import check_arrays, check_effects
from customop.frameworks.jax.primitives import apply
from customop.ops.nesting import flatten
from customop.ops.operator import Operator

__all__ = ["adapter_for", "register"]


class Jax(Adapter):
    name = "JAX"

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        arrays, nesting = flatten(inputs)
        if eager.is_untransformed() and eager.are_on_host(arrays):
            check_effects(operator.schema, inputs, traced=False)
            return eager.run(operator, arrays, nesting, attrs)
        check_effects(operator.schema, inputs, traced=True)
        check_arrays(operator.schema, inputs)
        return apply(operator, inputs, attrs)

    def attr_values(self, array: Any) -> Any:
        if isinstance(array, jax.core.Tracer):
            raise TypeError(
                "is an attr, so it must be known before tracing and gets no gradient, but JAX is"
                " tracing it; mark it static, or make it an input of the op"
            )
        return np.asarray(array)


_JAX = Jax()
derivatives.install()


def adapter_for(kind: type) -> Adapter | None:
    # Under a transformation, JAX hands out its own subclasses of the last four as arrays.
    kinds = (jax.Array, jax.core.Tracer, np.ndarray, int, float, complex)
    return _JAX if issubclass(kind, kinds) else None


def register(ops: ModuleType) -> None:
    """Lets programs that were exported with these ops run in a process that has not traced them."""
    for op in vars(ops).values():
        operator = getattr(op, "_operator", None)
        while operator is not None:
            lowering.register(operator)
            operator = operator.grad
