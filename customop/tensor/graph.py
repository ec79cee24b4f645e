"""The graph that records how tensors were made, and the backward pass over it.

A tensor needs a gradient exactly if it has an edge: a node, and which of its outputs the tensor is.
Nodes refer only to earlier nodes, never to the tensors that users hold, so a graph has no cycles.
"""

import weakref
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any

from customop.runtime.native import TensorBase
from customop.tensor.memory import copied

Edge = tuple["Node", int]
#: Takes a cotangent or None for each output, and the saved values. Gives the same for each input.
Rule = Callable[[list[Any], list[Any]], Sequence[Any]]

# A later node has a lower rank, so a heap gives out each node after all that used its outputs.
_ranks = count(0, -1)


class Leaf:
    """Holds a tensor's `grad`."""

    __slots__ = ("grad", "wanted")

    def __init__(self) -> None:
        self.grad: Any = None
        self.wanted = True


class Watch:
    """What the runtime tells about a tensor that has been saved."""

    __slots__ = ("alias", "changed")

    def __init__(self) -> None:
        self.alias: Callable[[], Any] = lambda: None
        self.changed = False

    def written(self) -> None:
        self.changed = True

    def shared(self) -> None:
        """Writes through a view cannot be seen, so what was saved moves out of their reach."""
        if (alias := self.alias()) is not None:
            alias._rebind(copied(alias))
            self.alias = lambda: None


class Saved:
    """A tensor's present values. `source` is its edge, or its index among the node's outputs."""

    __slots__ = ("source", "values", "watch")

    def __init__(self, tensor: TensorBase, source: "Edge | int | None") -> None:
        watch = tensor._watch = tensor._watch or Watch()
        values = watch.alias()
        if values is None and tensor._exclusive:
            values = tensor._alias()
            watch.alias = weakref.ref(values)
        self.values = copied(tensor) if values is None else values
        self.source, self.watch = source, watch

    def restore(self, node: "Node", with_graph: bool) -> Any:
        if self.watch.changed:
            raise RuntimeError(
                f"{node.name}(): its gradient needs a tensor of shape {self.values.shape} that has"
                " since been changed in place; change a clone(), or wait until after backward()"
            )
        if not with_graph:
            return self.values
        tensor = copied(self.values)
        tensor._edge = (node, self.source) if isinstance(self.source, int) else self.source
        return tensor


class Node:
    __slots__ = ("edges", "leaves", "name", "outputs", "rank", "rule", "saved")

    def __init__(
        self,
        name: str,
        rule: Rule | None,
        edges: Sequence[Edge | None] = (),
        saved: Sequence[Any] = (),
        outputs: int = 1,
    ) -> None:
        self.name, self.rule, self.edges, self.outputs = name, rule, edges, outputs
        #: Saved tensors and plain values, or None once a backward pass has freed them.
        self.saved: Sequence[Any] | None = saved
        #: The outputs that keep their gradient.
        self.leaves: dict[int, Leaf] | None = None
        self.rank = next(_ranks)

    def pull(self, cotangents: list[Any], with_graph: bool) -> Sequence[Any]:
        if self.saved is None:
            raise RuntimeError(
                f"{self.name}(): an earlier backward() freed the tensors that its gradient needs;"
                " give that call retain_graph=True"
            )
        saved = [s.restore(self, with_graph) if type(s) is Saved else s for s in self.saved]
        return self.rule(cotangents, saved) if self.rule else ()


def keep_gradient(tensor: TensorBase) -> None:
    """From now on backward passes add to the tensor's `grad`. One with no edge becomes a leaf."""
    node, output = tensor._edge = tensor._edge or (Node("leaf", None), 0)
    leaf = tensor._leaf = Leaf() if tensor._leaf is None else tensor._leaf
    node.leaves = {**(node.leaves or {}), output: leaf}
    leaf.wanted = True


def is_leaf(tensor: TensorBase) -> bool:
    return tensor._edge is None or tensor._edge[0].rule is None


def backward(root: Edge, seed: Any, retain_graph: bool, create_graph: bool) -> None:
    """Changes no `grad`, and frees nothing, unless the whole pass succeeds."""
    waiting: dict[int, tuple[Node, list[Any]]] = {}
    ranks: list[int] = []
    totals: dict[Leaf, Any] = {}
    spent = []

    def send(edge: Edge, gradient: Any) -> None:
        node, output = edge
        entry = waiting.get(node.rank)
        if entry is None:
            entry = waiting[node.rank] = node, [None] * node.outputs
            heappush(ranks, node.rank)
        earlier = entry[1][output]
        entry[1][output] = gradient if earlier is None else earlier + gradient

    send(root, seed)
    while ranks:
        node, cotangents = waiting.pop(heappop(ranks))
        for output, leaf in node.leaves.items() if node.leaves else ():
            if leaf.wanted and (gradient := cotangents[output]) is not None:
                earlier = totals.get(leaf, leaf.grad)
                if earlier is not None and earlier._edge and not create_graph:
                    earlier = earlier.detach()
                # One cotangent may reach several leaves, and each is its owner's to change.
                totals[leaf] = gradient.clone() if earlier is None else earlier + gradient
        for edge, gradient in zip(node.edges, node.pull(cotangents, create_graph), strict=True):
            if edge is not None and gradient is not None:
                send(edge, gradient)
        if node.saved and not retain_graph and Saved in map(type, node.saved):
            spent.append(node)
    for leaf, total in totals.items():
        leaf.grad = total
    for node in spent:
        node.saved = None
