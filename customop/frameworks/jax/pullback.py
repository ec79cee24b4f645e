"""The derivative of one call, in both directions, from its grad op and its double grad op.

For y = f(x), the grad op is G(x, c) = J(x)' c, and it is all that reverse mode needs. Forward mode
comes from the double grad op, which is G's transpose, by two facts:

- G is linear in c, so its transpose with respect to c, applied to t, is J t.
- G's derivative with respect to x is a Hessian, so it is its own transpose.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.interpreters import ad

from customop.errors import DeclarationError
from customop.frameworks.jax.call import Call, spec_of
from customop.frameworks.jax.linear import Linear, substituted, zeros_for_none
from customop.frameworks.jax.primitives import apply
from customop.ops.nesting import flat_positions, flatten


def _conjugated(arrays: Sequence[Any]) -> list[Any]:
    """JAX's complex cotangents are the conjugates of those that grad ops are written for."""
    return [jnp.conj(a) if a is not None and jnp.iscomplexobj(a) else a for a in arrays]


def _is_zero(cotangent: Any, _: str) -> bool:
    """JAX gives None for an unused output, so a traced cotangent stands for a real one."""
    return not isinstance(cotangent, jax.core.Tracer) and not cotangent.any()


class Pullback:
    """It holds types, never arrays: those must pass through JAX, as the list that `keep` gives.

    Outputs are flat, with None where there is none. Cotangents are None where they are zero.
    """

    spec = staticmethod(spec_of)
    call = staticmethod(apply)

    def __init__(self, call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._call = call
        self._operator = call.operator
        self._name = call.operator.declaration.name
        self._plan = plan = call.operator.plan(call.inputs, call.outputs)
        self._input_types = [*map(jax.typeof, inputs)]
        self._output_types = [None if y is None else jax.typeof(y) for y in outputs]
        self._input_specs = [*map(spec_of, inputs)]
        #: The inputs that have a gradient, and the outputs that have a tangent.
        candidates = sorted({*plan.differentiable, *plan.omitted})
        self.sources = [i for i in candidates if self._input_specs[i].differentiable]
        self.sinks = [j for j, spec in enumerate(call.specs) if spec and spec.differentiable]

        declaration = call.operator.declaration
        declared = call.operator.binary.declarations
        self._has_hessian = declaration.order == 0 and (declaration.name, 2) in declared
        # Through a saved output, the Hessian applies to the tangents of inputs that are not saved.
        unsaved = self.sources if self._has_hessian and plan.saved_outputs else ()
        self._kept_inputs = sorted({*plan.saved_inputs, *unsaved})
        self._kept_outputs = [j for j in sorted({*plan.saved_outputs}) if outputs[j] is not None]

    def keep(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        kept = [inputs[i] for i in self._kept_inputs]
        for j in self._kept_outputs:
            kept.append(jax.lax.stop_gradient(outputs[j]) if self._is_inert(j) else outputs[j])
        return kept

    @cached_property
    def _curved(self) -> set[Any]:
        """The keys of the grad op's inputs for which the double grad op gives a gradient."""
        grad = self._operator.wiring.grad
        return {grad.schema.inputs[position].key for position in grad.wiring.targets}

    def _is_inert(self, output: int) -> bool:
        """Whether a saved output is declared to take no part in a second derivative."""
        if output not in self._plan.constants:
            return False
        try:
            return output in self._plan.buffers or self._plan.constants[output] not in self._curved
        except (DeclarationError, NotImplementedError):
            return False

    def jacobian(self, moving: Sequence[int]) -> Linear:
        """From the tangents of these sources to those of the sinks."""
        chosen = [self.sources.index(i) for i in moving]

        def transpose(kept: list[Any], cotangents: list[Any]) -> list[Any]:
            self._plan.require(moving)
            self._plan.refuse_constants(self._by_output(cotangents), _is_zero)
            run = self._with_hessian if self._has_hessian else self._gradients
            gradients = run(kept, cotangents)
            return [gradients[k] for k in chosen]

        def forward(kept: list[Any], tangents: list[Any]) -> list[Any]:
            self._require_forward_mode()

            def gradients(cotangents: list[Any]) -> list[Any]:
                every = self._dense_gradients(kept, cotangents)
                return [every[k] for k in chosen]

            zeros = [*map(self.zeros, self.sinks)]
            changes = jax.vjp(gradients, zeros)[1](tangents)[0]
            return [*map(self._nan_if_unknown, self.sinks, changes)]

        types = [self._output_types[j] for j in self.sinks]
        count = len(self._kept_inputs) + len(self._kept_outputs)
        return Linear(self._name, count, types, forward, transpose)

    def zeros(self, output: int) -> Any:
        return ad.zeros_like_aval(self._output_types[output])

    def copy(self, array: Any) -> Any:
        """An in-place op on JAX arrays already writes to a copy."""
        return array

    def _nan_if_unknown(self, output: int, tangent: Any) -> Any:
        """It cannot be an error, as forward mode does not say which tangents will be used."""
        unknown = output in self._plan.constants and output not in self._plan.buffers
        return tangent * jnp.nan if unknown else tangent

    def _by_output(self, cotangents: Sequence[Any]) -> list[Any]:
        return substituted([None] * len(self._output_types), self.sinks, cotangents)

    def _by_position(self, kept: Sequence[Any]) -> tuple[dict[int, Any], dict[int, Any]]:
        count = len(self._kept_inputs)
        return (
            dict(zip(self._kept_inputs, kept[:count], strict=True)),
            dict(zip(self._kept_outputs, kept[count:], strict=True)),
        )

    def _gradients(self, kept: list[Any], cotangents: list[Any]) -> list[Any]:
        """From the sinks' cotangents to those of the sources."""
        plan = self._plan
        inputs, outputs = self._by_position(kept)
        saved = [*map(inputs.get, plan.saved_inputs), *map(outputs.get, plan.saved_outputs)]
        every = self._by_output(_conjugated(cotangents))
        if plan.is_zero_for(every):
            return [None] * len(self.sources)
        gradients = plan.backward(self, saved, every, self._call.attrs, self._input_specs)
        return _conjugated([gradients[i] for i in self.sources])

    def _dense_gradients(self, kept: list[Any], cotangents: list[Any]) -> list[Any]:
        return zeros_for_none(self._gradients(kept, cotangents), self._source_types)

    @cached_property
    def _source_types(self) -> list[Any]:
        return [self._input_types[i].update(weak_type=False) for i in self.sources]

    def _with_hessian(self, kept: list[Any], cotangents: list[Any]) -> list[Any]:
        """`_gradients`, which can also be differentiated in forward mode."""
        if not any(isinstance(array, jax.core.Tracer) for array in kept + cotangents):
            return self._gradients(kept, cotangents)
        count = len(kept)

        @jax.custom_jvp  # type: ignore[untyped-decorator]
        def gradients(*arrays: Any) -> list[Any]:
            return self._dense_gradients(list(arrays[:count]), list(arrays[count:]))

        def rule(arrays: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
            moving = [
                k
                for k, tangent in enumerate(tangents)
                if not isinstance(tangent, SymbolicZero) and spec_of(arrays[k]).differentiable
            ]
            hessian = self._hessian(count, moving)
            return gradients(*arrays), hessian(arrays, [tangents[k] for k in moving])

        gradients.defjvp(rule, symbolic_zeros=True)
        types = [self._output_types[j] for j in self.sinks]
        return list(gradients(*kept, *zeros_for_none(cotangents, types)))

    def _hessian(self, count: int, moving: Sequence[int]) -> Linear:
        """How the gradients change with some of the `count` kept arrays and the cotangents."""

        def reverse(arrays: list[Any], positions: Sequence[int], vectors: list[Any]) -> list[Any]:
            # A gradient with no vector is left out, as the double grad op may not cover it.
            used = [k for k, vector in enumerate(vectors) if vector is not None]

            def gradients(*chosen: Any) -> list[Any]:
                every = substituted(arrays, positions, chosen)
                found = self._dense_gradients(every[:count], every[count:])
                return [found[k] for k in used]

            pull = jax.vjp(gradients, *(arrays[k] for k in positions))[1]
            return list(pull([vectors[k] for k in used]))

        def forward(arrays: list[Any], tangents: list[Any]) -> list[Any]:
            changes = substituted([None] * len(arrays), moving, tangents)
            input_changes, _ = self._by_position(changes[:count])
            self._require_symmetry(input_changes)
            direction = [input_changes.get(i) for i in self.sources]
            direct: list[Any] = [None] * len(self.sources)
            cotangents = changes[count:]
            if any(tangent is not None for tangent in direction):
                floats = [k for k in range(count) if spec_of(arrays[k]).differentiable]
                pulled = substituted([None] * count, floats, reverse(arrays, floats, direction))
                to_inputs, to_outputs = self._by_position(pulled)
                direct = [to_inputs.get(i) for i in self.sources]
                # What reaches a saved output goes on to the inputs as a cotangent would.
                onward = [None if self._is_inert(j) else to_outputs.get(j) for j in self.sinks]
                self._plan.refuse_constants(self._by_output(onward), _is_zero)
                cotangents = _sums(cotangents, onward)
            if any(cotangent is not None for cotangent in cotangents):
                direct = _sums(direct, self._gradients(arrays[:count], cotangents))
            return zeros_for_none(direct, self._source_types)

        return Linear(
            self._name,
            count + len(self.sinks),
            self._source_types,
            forward,
            lambda arrays, cotangents: reverse(arrays, moving, cotangents),
        )

    def _require_forward_mode(self) -> None:
        operator = self._operator
        if operator.declaration.order == 0 and operator.wiring.grad.grad is None:
            raise NotImplementedError(
                f"{self._name}(): forward mode (jvp, jacfwd, hessian) needs a double grad op;"
                f" declare PD_BUILD_DOUBLE_GRAD_OP({self._name}), or use reverse mode"
            )

    def _require_symmetry(self, input_changes: dict[int, Any]) -> None:
        """The Hessian has no row for an input without a gradient, so it cannot give its column."""
        positions = flat_positions(self._call.inputs)
        for port, value in zip(self._operator.schema.inputs, positions, strict=True):
            for i in flatten([value])[0] if port.key in self._curved else ():
                if i not in self.sources and input_changes.get(i) is not None:
                    raise NotImplementedError(
                        f"{self._name}(): forward mode over its gradient needs the grad op to give"
                        f" Grad({port.key}); add that output, or use reverse mode twice"
                    )


def _sums(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [
        b if a is None else a if b is None else a + b for a, b in zip(first, second, strict=True)
    ]
