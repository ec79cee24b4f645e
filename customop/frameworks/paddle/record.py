"""What an eager call leaves in Paddle's graph, and its part in a backward pass."""

import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import paddle
from paddle import _C_ops
from paddle.base import core

from customop.frameworks.paddle.splice import alias, graft, join, substitute, take
from customop.frameworks.paddle.tensors import Tensor, spec
from customop.ops.gradients import Plan
from customop.ops.operator import Operator
from customop.ops.shapes import Spec

Call = Callable[[Operator, list[Any], tuple[Any, ...]], list[Any]]


def copy(array: Any) -> Any:
    return array.clone() if isinstance(array, Tensor) else array.copy()


def keep(array: Any) -> Any:
    """An array as it is saved. It has a node of its own, or `x += op(x)` would make a cycle."""
    if not isinstance(array, Tensor):
        # NumPy counts no writes, so a later one could not be noticed.
        return None if array is None else array.copy()
    return array.detach() if array.stop_gradient else alias(array)


def _place(array: Any) -> Any:
    return array.place if isinstance(array, Tensor) else paddle.CPUPlace()


def _zeros(like: Spec, place: Any) -> Any:
    return _C_ops.full(like.shape, 0.0, getattr(paddle, like.dtype), place)


def _versions(saved: list[Any]) -> list[int]:
    return [array._inplace_version() for array in saved if isinstance(array, Tensor)]


def _frees_graph(caller: FrameType) -> bool:
    """No hook is told this. Built-in nodes, too, keep their tensors after `paddle.grad`."""
    return caller.f_code.co_name == "backward" and caller.f_locals.get("retain_graph") is False


class Record:
    """Owned by hooks in Paddle's graph, through which Python's collector cannot see a cycle."""

    spec = staticmethod(spec)
    copy = staticmethod(copy)

    def __init__(
        self, call: Call, name: str, plan: Plan, attrs: tuple[Any, ...], input_specs: list[Spec]
    ) -> None:
        self._call, self._name, self._plan, self._attrs = call, name, plan, attrs
        self._input_specs = input_specs
        # The frame that runs a backward pass stands for it: one that failed leaves cotangents here.
        self._pass: FrameType | None = None
        self._cotangents: list[Any] = []
        self._gradients: list[Any] = []

    def attach(self, inputs: dict[int, Any], saved: list[Any], outputs: list[Any]) -> list[Any]:
        """The outputs, with gradients that reach `inputs`, which are keyed by position."""
        saved_outputs = self._plan.saved_outputs
        # A saved output leads to the joins and inlets, so then only the outlets may own this.
        owner: Any = weakref.proxy(self) if saved_outputs else self
        self._places = {i: tensor.place for i, tensor in inputs.items()}
        self._likes = [None if y is None else (spec(y), _place(y)) for y in outputs]
        inner = self._wire(owner, inputs, outputs)
        results = [
            y if y is plain else self._outlet(y) for y, plain in zip(inner, outputs, strict=True)
        ]

        self._returned = {}
        for j in saved_outputs:
            if results[j] is outputs[j]:
                saved.append(keep(outputs[j]))
            else:
                self._returned[len(saved)] = weakref.ref(results[j])
                saved.append(inner[j])
        self._saved: list[Any] | None = saved
        self._versions = _versions(saved)
        return results

    def _wire(self, owner: Any, inputs: dict[int, Any], outputs: list[Any]) -> list[Any]:
        """Each output that can have a gradient, grafted on its join."""
        inlets = [*map(alias, inputs.values())]
        if len(inlets) == len(outputs) == 1 and isinstance(outputs[0], Tensor):
            (position,) = inputs
            # Paddle lets a hook return a tensor like its argument, so one node will do.
            if self._likes[0] == (self._input_specs[position], self._places[position]):
                inlets[0]._register_grad_hook(partial(Record._relay, owner, position))
                return [graft(outputs[0], inlets[0])]

        inner = list(outputs)
        for j, (output, like) in enumerate(zip(outputs, self._likes, strict=True)):
            if like and like[0].differentiable and isinstance(output, Tensor):
                node = join(inlets, output.dtype)
                node._register_grad_hook(partial(Record._receive, owner, j))
                inner[j] = graft(output, node)
        for position, inlet in zip(inputs, inlets, strict=True):
            inlet._register_grad_hook(partial(Record._deliver, owner, position))
        return inner

    def _outlet(self, inner: Any) -> Any:
        outlet = alias(inner)
        if self._plan.saved_outputs:
            outlet._register_grad_hook(self._stay_alive)
        return outlet

    def _stay_alive(self, cotangent: Any) -> None:
        """As a hook, makes a node own this record."""

    def _relay(self, position: int, cotangent: Any) -> Any:
        self._backward([cotangent], sys._getframe(1))
        return self._gradient(position)

    def _receive(self, output: int, cotangent: Any) -> None:
        caller = sys._getframe(1)
        if caller is not self._pass:
            self._pass, self._cotangents = caller, [None] * len(self._likes)
        self._cotangents[output] = take(cotangent, len(self._places))

    def _deliver(self, position: int, token: Any) -> Any:
        if self._pass is not None:
            caller, cotangents = self._pass, self._cotangents
            self._pass, self._cotangents = None, []
            self._backward(cotangents, caller)
        return substitute(token, self._gradient(position))

    def _gradient(self, position: int) -> Any:
        self._plan.require([position])
        gradient, self._gradients[position] = self._gradients[position], None
        # Some built-in nodes crash on an undefined gradient.
        if gradient is None:
            return _zeros(self._input_specs[position], self._places[position])
        return gradient

    def _restored(self, create_graph: bool) -> list[Any]:
        if self._saved is None:
            raise RuntimeError(
                f"{self._name}(): its saved tensors were freed by an earlier backward pass; give"
                " that pass retain_graph=True"
            )
        if _versions(self._saved) != self._versions:
            raise RuntimeError(
                f"{self._name}(): a tensor that its gradient needs was changed in place after the"
                " call; change a clone instead"
            )
        saved = list(self._saved)
        for index, returned in self._returned.items() if create_graph else ():
            # If the caller still has the output, a second derivative may be asked for it too.
            output = returned()
            gone = output is None or output.stop_gradient
            saved[index] = self._outlet(saved[index]) if gone else output
        return saved

    def _backward(self, cotangents: list[Any], caller: FrameType) -> None:
        # What an outlet sends has a node of its own exactly under create_graph.
        create_graph = any(given is not None and not given.is_leaf for given in cotangents)
        enabled = core._has_grad()
        core._set_has_grad(create_graph)
        try:
            self._gradients = self._plan.backward(
                self, self._restored(create_graph), cotangents, self._attrs, self._input_specs
            )
        finally:
            core._set_has_grad(enabled)
        if self._saved and _frees_graph(caller):
            self._saved = None

    def zeros(self, output: int) -> Any:
        like = self._likes[output]
        return like and _zeros(*like)

    def call(
        self, operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
    ) -> list[Any]:
        return self._call(operator, inputs, attrs)
