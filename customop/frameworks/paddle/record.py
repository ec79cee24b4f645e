"""What an eager call leaves in Paddle's graph, and its part in a backward pass."""

import sys
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from operator import attrgetter
from types import FrameType, MethodType
from typing import Any

import paddle
from paddle import _C_ops
from paddle.base import core

from customop.frameworks.paddle.splice import alias, graft, join, substitute, take
from customop.frameworks.paddle.tensors import DIFFERENTIABLE, Tensor, spec, spec_of
from customop.ops.gradients import Plan
from customop.ops.operator import Operator
from customop.ops.shapes import dtype_name

Call = Callable[[Operator, list[Any], tuple[Any, ...]], list[Any]]

_shape_and_dtype = attrgetter("shape", "dtype")


def copy(array: Any) -> Any:
    return array.clone() if isinstance(array, Tensor) else array.copy()


def is_zero(cotangent: Any, _: str) -> bool:
    """One with a history may still have a derivative, which is how `autograd.jvp` works."""
    return cotangent.is_leaf and not cotangent.astype("bool").any()


def keep(array: Any) -> Any:
    """An array as it is saved. It has a node of its own, or `x += op(x)` would make a cycle."""
    if not isinstance(array, Tensor):
        # NumPy counts no writes, so a later one could not be noticed.
        return None if array is None else array.copy()
    return array.detach() if array.stop_gradient else alias(array)


def _place(array: Any) -> Any:
    return array.place if isinstance(array, Tensor) else paddle.CPUPlace()


def _zeros(shape: Sequence[int], dtype: Any, place: Any) -> Any:
    return _C_ops.full(list(shape), 0.0, getattr(paddle, dtype_name(dtype)), place)


def _versions(saved: list[Any]) -> list[int]:
    return [array._inplace_version() for array in saved if isinstance(array, Tensor)]


def _frees_graph(caller: FrameType) -> bool:
    """No hook is told this. Built-in nodes, too, keep their tensors after `paddle.grad`."""
    return caller.f_code.co_name == "backward" and caller.f_locals.get("retain_graph") is False


class Record:
    """Owned by hooks in Paddle's graph, through which Python's collector cannot see a cycle."""

    spec = staticmethod(spec)
    copy = staticmethod(copy)

    # Most of a small call's cost is here, so what an op does not need is never set.
    _saved: Sequence[Any] | None = ()
    _versions: Sequence[int] = ()
    _returned: Sequence[tuple[int, "weakref.ref[Any]"]] = ()

    def __init__(self, call: Call, plan: Plan, attrs: tuple[Any, ...], inputs: list[Any]) -> None:
        self._call, self._plan, self._attrs = call, plan, attrs
        self._inputs = [*map(_shape_and_dtype, inputs)]

    def attach(self, sources: dict[int, Any], saved: list[Any], outputs: list[Any]) -> list[Any]:
        """The outputs, with gradients that reach `sources`, which are keyed by position."""
        if self._plan.saved_outputs:
            results = self._attach_saving_outputs(sources, saved, outputs)
        else:
            results = list(outputs)
            for j, inner in self._wire(self, sources, outputs).items():
                results[j] = alias(inner)
        if saved:
            self._saved, self._versions = saved, _versions(saved)
        return results

    def _attach_saving_outputs(
        self, sources: dict[int, Any], saved: list[Any], outputs: list[Any]
    ) -> list[Any]:
        # A saved output leads to the joins and inlets, so only the outlets may own this.
        inner = self._wire(weakref.proxy(self), sources, outputs)
        results = [self._outlet(inner[j]) if j in inner else y for j, y in enumerate(outputs)]
        self._returned = []
        for j in self._plan.saved_outputs:
            if j in inner:
                self._returned.append((len(saved), weakref.ref(results[j])))
            saved.append(inner[j] if j in inner else keep(outputs[j]))
        return results

    def _wire(self, owner: Any, sources: dict[int, Any], outputs: list[Any]) -> dict[int, Any]:
        """Each output that can have a gradient, by position, grafted on the node that takes it."""
        raise NotImplementedError

    def _outlet(self, inner: Any) -> Any:
        outlet = alias(inner)
        outlet._register_grad_hook(self._stay_alive)
        return outlet

    def _stay_alive(self, cotangent: Any) -> None:
        """As a hook, makes a node own this record."""

    def _restored(self, create_graph: bool) -> list[Any]:
        name = self._plan.operator.schema.name
        if self._saved is None:
            raise RuntimeError(
                f"{name}(): its saved tensors were freed by an earlier backward pass; give"
                " that pass retain_graph=True"
            )
        saved = list(self._saved)
        if saved and _versions(saved) != self._versions:
            raise RuntimeError(
                f"{name}(): a tensor that its gradient needs was changed in place after the"
                " call; change a clone instead"
            )
        for index, returned in self._returned if create_graph else ():
            # If the caller still has the output, a second derivative may be asked for it too.
            output = returned()
            gone = output is None or output.stop_gradient
            saved[index] = self._outlet(saved[index]) if gone else output
        return saved

    def _backward(self, cotangents: list[Any], caller: FrameType) -> list[Any]:
        # What an outlet sends has a node of its own exactly under create_graph.
        create_graph = False
        for given in cotangents:
            create_graph |= given is not None and not given.is_leaf
        self._plan.refuse_constants(cotangents, is_zero)
        saved, specs = self._restored(create_graph), [*starmap(spec_of, self._inputs)]
        enabled = core._has_grad()
        core._set_has_grad(create_graph)
        try:
            gradients = self._plan.backward(self, saved, cotangents, self._attrs, specs)
        finally:
            core._set_has_grad(enabled)
        if saved and _frees_graph(caller):
            self._saved = None
        return gradients

    def _checked(self, position: int, gradient: Any, place: Any) -> Any:
        self._plan.require((position,))
        # Some built-in nodes crash on an undefined gradient.
        return _zeros(*self._inputs[position], place) if gradient is None else gradient

    def zeros(self, output: int) -> Any:
        """Only an output that has others beside it can go unused."""
        raise NotImplementedError

    def call(
        self, operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
    ) -> list[Any]:
        return self._call(operator, inputs, attrs)


class Relay(Record):
    """One source, and one output like it. A hook may return such a tensor, so one node will do."""

    @staticmethod
    def fits(sources: dict[int, Any], outputs: list[Any]) -> bool:
        if len(sources) != 1 or len(outputs) != 1 or not isinstance(y := outputs[0], Tensor):
            return False
        (x,) = sources.values()
        return bool(x.dtype is y.dtype and x.is_same_shape(y) and x.place._equals(y.place))

    def _wire(self, owner: Any, sources: dict[int, Any], outputs: list[Any]) -> dict[int, Any]:
        ((self._position, source),) = sources.items()
        inlet = alias(source)
        inlet._register_grad_hook(MethodType(Relay._relay, owner))
        return {0: graft(outputs[0], inlet)}

    def _relay(self, cotangent: Any) -> Any:
        gradient = self._backward([cotangent], sys._getframe(1))[self._position]
        return self._checked(self._position, gradient, cotangent.place)


class Junction(Record):
    """Any sources and outputs. Each output's join leads to every source's inlet."""

    # The frame that runs a backward pass stands for it: one that failed leaves cotangents here.
    _pass: FrameType | None = None
    _cotangents: list[Any]

    def _wire(self, owner: Any, sources: dict[int, Any], outputs: list[Any]) -> dict[int, Any]:
        inlets, self._places = [], {}
        for position, source in sources.items():
            inlets.append(inlet := alias(source))
            inlet._register_grad_hook(partial(Junction._deliver, owner, position))
            self._places[position] = source.place
        inner = {}
        self._outputs = [None if y is None else (y.shape, y.dtype, _place(y)) for y in outputs]
        for j, output in enumerate(outputs):
            if isinstance(output, Tensor) and (dtype := output.dtype) in DIFFERENTIABLE:
                node = join(inlets, dtype)
                node._register_grad_hook(partial(Junction._receive, owner, j))
                inner[j] = graft(output, node)
        return inner

    def _receive(self, output: int, cotangent: Any) -> None:
        caller = sys._getframe(1)
        if caller is not self._pass:
            self._pass, self._cotangents = caller, [None] * len(self._outputs)
        self._cotangents[output] = take(cotangent, len(self._places))

    def _deliver(self, position: int, token: Any) -> Any:
        if self._pass is not None:
            caller, cotangents = self._pass, self._cotangents
            self._pass, self._cotangents = None, []
            self._gradients = self._backward(cotangents, caller)
        gradient, self._gradients[position] = self._gradients[position], None
        return substitute(token, self._checked(position, gradient, self._places[position]))

    def zeros(self, output: int) -> Any:
        layout = self._outputs[output]
        return layout and _zeros(*layout)
