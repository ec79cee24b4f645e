"""One call of an op, with its tensors in a flat list, as PyTorch's machinery wants them.

A call's results are its outputs, and then the written inputs that no output carries. To *run* a
call writes to its inputs. To *compute* it leaves them alone, and gives their new values as results.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from customop.frameworks.torch.tensors import TENSORS
from customop.ops.gradients import Plan
from customop.ops.nesting import Nesting, flat_positions, flatten, nest
from customop.ops.operator import Operator


@dataclass(slots=True)
class Call:
    operator: Operator
    nesting: Nesting
    attrs: tuple[Any, ...]
    #: The outputs' Specs, where something has settled them.
    expected: list[Any] | None = None
    #: How the outputs nest. Whatever runs or computes the call sets it.
    outputs: Nesting = ()

    def plan(self) -> Plan:
        return self.operator.plan(self.nesting, self.outputs)

    def written(self) -> list[int]:
        """The positions of the inputs that the op writes to."""
        ports = zip(self.operator.schema.inputs, flat_positions(self.nesting), strict=True)
        return flatten([position for port, position in ports if port.inplace])[0]

    def unreturned(self) -> list[int]:
        schema, inputs = self.operator.schema, flat_positions(self.nesting)
        return flatten([inputs[schema.inputs.index(p)] for p in schema.unreturned_writes])[0]

    def destinations(self) -> dict[int, int]:
        """The position of each written input, by that of the result which holds its new value."""
        inputs, outputs = flat_positions(self.nesting), flat_positions(self.outputs)
        found: dict[int, int] = {}
        for port, output in zip(self.operator.schema.outputs, outputs, strict=True):
            if port.inplace and port.follows is not None:
                pairs = zip(flatten([output])[0], flatten([inputs[port.follows]])[0], strict=True)
                found.update(pairs)
        found.update(enumerate(self.unreturned(), start=len(flatten(outputs)[0])))
        return found

    def argument(self, position: int) -> str:
        """How an error names the input at this position."""
        for port, held in enumerate(flat_positions(self.nesting)):
            if position in flatten([held])[0]:
                item = held.index(position) if isinstance(held, list) else None
                return self.operator.schema.argument(port, item)
        raise IndexError(position)


#: Gives a call's results.
Step = Callable[[Call, Sequence[Any]], Sequence[Any]]


def run(call: Call, tensors: Sequence[Any]) -> list[Any]:
    operator = call.operator
    results, call.outputs = flatten(operator.run(TENSORS, nest(tensors, call.nesting), call.attrs))
    if operator.schema.unreturned_writes:
        results += [tensors[position] for position in call.unreturned()]
    return results


def with_copies(tensors: Sequence[Any], copied: Sequence[int]) -> list[Any]:
    tensors = list(tensors)
    for position in copied:
        tensors[position] = TENSORS.dense_copy(tensors[position])
    return tensors


def compute(call: Call, tensors: Sequence[Any]) -> list[Any]:
    if call.operator.schema.writes:
        tensors = with_copies(tensors, call.written())
    return run(call, tensors)
