"""Records calls for PyTorch's autograd, and drives the gradient plan in the backward pass."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import starmap
from operator import attrgetter
from typing import Any, NoReturn

import torch

from customop.frameworks.torch import batching, modes, routing
from customop.frameworks.torch.calls import Call, Step, run
from customop.frameworks.torch.tensors import TENSORS, spec, spec_of
from customop.ops.gradients import Plan
from customop.ops.nesting import ONE
from customop.ops.operator import Operator
from customop.runtime import native

_layout = attrgetter("shape", "dtype", "device")


def _mark_writes(ctx: Any, call: Call, tensors: Sequence[Any], results: Sequence[Any]) -> None:
    """A buffer that the gradient ignores, such as a running mean, must not join the graph."""
    for position in call.unreturned():
        if tensors[position].requires_grad:
            raise RuntimeError(
                f"{call.argument(position)} needs a gradient, but is written to, and no output"
                " carries one for its new value; declare the write with SetInplaceMap, or detach it"
            )
    # What a grad op gives is never a buffer.
    if call.operator.declaration.order:
        return
    read = call.plan().read_cotangents
    constant = [
        results[result]
        for result, position in call.destinations().items()
        if result not in read and not tensors[position].requires_grad
    ]
    ctx.mark_non_differentiable(*constant)


def _remember(
    ctx: Any, plan: Plan, attrs: tuple[Any, ...], tensors: Sequence[Any], results: Sequence[Any]
) -> None:
    if plan.saved_inputs or plan.saved_outputs:
        ctx.save_for_backward(
            *map(tensors.__getitem__, plan.saved_inputs),
            *map(results.__getitem__, plan.saved_outputs),
        )
    ctx.recorded = plan, attrs, [*map(_layout, tensors)]
    if len(results) > 1:
        # PyTorch would also fill the unused cotangents that the grad op does not take.
        ctx.set_materialize_grads(False)
        ctx.results = [None if r is None else _layout(r) for r in results]


def _remember_call(ctx: Any, call: Call, tensors: Sequence[Any], results: Sequence[Any]) -> None:
    _remember(ctx, call.plan(), call.attrs, tensors, results)
    if call.operator.schema.writes:
        _mark_writes(ctx, call, tensors, results)


def _is_zero(cotangent: Any, otherwise: str) -> bool:
    # A zero may still have a derivative, which is how autograd.functional.jvp works.
    if modes.recording([cotangent]):
        return False
    if modes.abstract([cotangent]):
        torch._assert_async((cotangent == 0).all(), otherwise)
        return True
    # Under torch.func it may be a batch, which cannot be asked.
    return not torch._C._functorch.is_functorch_wrapped_tensor(cotangent) and not cotangent.any()


class _Backward:
    """The plan's view of one backward pass."""

    spec = staticmethod(spec)

    def __init__(self, ctx: Any) -> None:
        self._ctx = ctx

    def zeros(self, output: int) -> Any:
        if self._ctx.results[output] is None:
            return None
        shape, dtype, device = self._ctx.results[output]
        return torch.zeros(shape, dtype=dtype, device=device)

    def copy(self, array: Any) -> Any:
        """To compute a call already writes to copies."""
        return array

    def call(
        self, operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
    ) -> list[Any]:
        if not (operator.specialized or operator.schema.writes):
            outputs = operator.kernel.run_if_admitted(TENSORS.family, inputs, attrs)
            if outputs is not None:
                return outputs
        return routing.route(operator, inputs, attrs, expected)


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """The derivatives of a function that takes two other arguments and then a call's tensors."""

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        plan, attrs, layouts = ctx.recorded
        if plan.omitted:
            plan.require(flat for flat in plan.omitted if ctx.needs_input_grad[2 + flat])
        # A sparse embedding, for one, sends a sparse cotangent.
        dense = [c if c is None or c.layout is torch.strided else c.to_dense() for c in cotangents]
        if plan.constants:
            plan.refuse_constants(dense, _is_zero)
        specs = [*starmap(spec_of, layouts)]
        gradients = plan.backward(_Backward(ctx), ctx.saved_tensors, dense, attrs, specs)
        # A traced call puts all its results on one device, even the gradient of a CPU parameter.
        for flat, gradient in enumerate(gradients):
            if gradient is not None and gradient.device != (device := layouts[flat][2]):
                gradients[flat] = gradient.to(device) if ctx.needs_input_grad[2 + flat] else None
        return None, None, *gradients

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        plan = ctx.recorded[0]
        raise NotImplementedError(
            f"{plan.operator.schema.name}(): forward-mode differentiation is not supported;"
            " use reverse mode, such as backward(), torch.func.vjp or torch.func.jacrev"
        )


modes.hide_from_dynamo(_Differentiable.backward)
# Compiled autograd would trace it as far as the kernel, and warn on the way.
_Differentiable.backward._torchdynamo_disable = True  # type: ignore[attr-defined]


class _Recorded(_Differentiable):
    @staticmethod
    def forward(ctx: Any, step: Step, call: Call, *tensors: Any) -> tuple[Any, ...]:
        results = step(call, tensors)
        _remember_call(ctx, call, tensors, results)
        if step is run and call.operator.schema.writes:
            ctx.mark_dirty(*map(tensors.__getitem__, call.written()))
        return tuple(results)


@cache
def recorder(name: str, function: type = _Recorded) -> Callable[..., Sequence[Any]]:
    """`recorder(name)(step, call, *tensors)` takes the step, under a node named for the op."""
    # Function.apply adds only what torch.func needs, and is slow.
    return super(torch.autograd.Function, type(name, (function,), {})).apply  # type: ignore[no-any-return]


class _RecordedPlainly(_Differentiable):
    @staticmethod
    def forward(ctx: Any, plan: Plan, attrs: tuple[Any, ...], *tensors: Any) -> Any:
        results = plan.operator.run(TENSORS, tensors, attrs)
        _remember(ctx, plan, attrs, tensors, results)
        return results[0] if len(results) == 1 else tuple(results)


def shortcut(operator: Operator) -> Callable[[tuple[Any, ...]], Any] | None:
    """Records the usual call in training: a plain tensor for each port, no write and no mode.

    None if the op has no such calls.
    """
    schema = operator.schema
    if schema.writes or not schema.outputs or operator.specialized:
        return None
    if any(p.is_list for p in schema.inputs) or any(
        p.is_list or p.optional for p in schema.outputs
    ):
        return None
    count, codes = len(schema.inputs), schema.attr_codes
    apply = recorder(schema.name, _RecordedPlainly)
    plan = operator.plan((ONE,) * count, (ONE,) * len(schema.outputs))
    needs_only_a_gradient = TENSORS.family.declines_only_arrays

    def record(arguments: tuple[Any, ...]) -> Any:
        tensors = arguments[:count]
        if not needs_only_a_gradient(tensors):
            return NotImplemented
        attrs = native.canonical(codes, arguments[count:]) if codes else ()
        if attrs is None:
            return NotImplemented
        results = apply(plan, attrs, *tensors)
        return list(results) if type(results) is tuple else results

    return record


class _Transformed(_Differentiable):
    @staticmethod
    def forward(step: Step, call: Call, *tensors: Any) -> tuple[Any, ...]:
        return tuple(step(call, tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        _remember_call(ctx, inputs[1], inputs[2:], output)

    @staticmethod
    def vmap(info: Any, in_dims: Any, step: Step, call: Call, *tensors: Any) -> Any:
        results = batching.each_example(call, tensors, in_dims[2:], info.batch_size)
        return tuple(results), tuple(None if result is None else 0 for result in results)


def compute_transformed(call: Call, tensors: Sequence[Any]) -> Sequence[Any]:
    """torch.func peels off each transform, and then computes the call on what they wrapped."""
    return _Transformed.apply(routing.compute, call, *tensors)  # type: ignore[no-any-return]
