"""The pieces with which a Python function is spliced into Paddle's eager backward graph.

A PyLayer would be the obvious node, but Paddle 3.3 frees one on its first run, so that a second
backward pass crashes, and it fails in a `paddle.grad` for only some of its inputs. Built-in nodes
have neither fault. So a call becomes a chain of built-in ops that move no data:

    input -> inlet -> join -> outlet -> output

Each input has an inlet, and each output a join of all the inlets. In a backward pass the outlet
runs the user's hooks; a hook on the join takes the cotangent and sends a token on; and a hook on
each inlet replaces the token with the gradient. Nothing here reads `grad_fn`, which leaks the node.
"""

from collections.abc import Collection
from functools import cache
from typing import Any

import paddle
from paddle import _C_ops


def alias(tensor: Any) -> Any:
    """The same memory and version counter, behind a node that passes the gradient through."""
    return _C_ops.reshape(tensor, tensor.shape)


def graft(values: Any, history: Any) -> Any:
    """A tensor with the memory of `values`, whose gradient goes to the node of `history`."""
    grafted = history._new_shared_tensor()
    values._share_underline_tensor_to(grafted)
    return grafted


@cache
def _token(dtype: Any, size: int) -> Any:
    return _C_ops.full([size], 0.0, dtype, paddle.CPUPlace())


def join(inlets: Collection[Any], dtype: Any) -> Any:
    """A node that leads to every inlet. Paddle casts the cotangent that reaches it to `dtype`."""
    return _C_ops.concat([graft(_token(dtype, 1), inlet) for inlet in inlets], 0)


def take(cotangent: Any, inlets: int) -> Any:
    """Moves the values out of a join's cotangent, and leaves it a token for each inlet."""
    taken = cotangent._new_shared_tensor(False)
    memory = cotangent.get_tensor()
    taken.get_tensor()._share_data_with(memory)
    memory._share_data_with(_token(cotangent.dtype, inlets).get_tensor())
    return taken


def substitute(token: Any, gradient: Any) -> Any:
    """What an inlet's hook returns. Paddle refuses it unless the token has its device and dtype."""
    token.get_tensor()._share_data_with(gradient.get_tensor())
    return gradient
