"""Tensors in pickles.

Users store pickles, so this module's name, `restore` and the meaning of its arguments never change.
A new layout takes a new FORMAT, beside the old ones.
"""

import sys
from typing import Any

import numpy as np

from customop.runtime import native
from customop.tensor import dtypes, graph, memory, places

FORMAT = 1


def reduce(tensor: Any) -> tuple[Any, ...]:
    if not graph.is_leaf(tensor):
        raise RuntimeError(
            "a pickle or copy of this tensor would drop the graph that its gradient flows through;"
            " use detach() or clone()"
        )
    dtype, values = dtypes.NAMES[tensor._code], tensor._values()
    data = values.ravel().tolist() if dtype == "pstring" else values.tobytes()
    place, stop_gradient = places.spell(tensor._device), tensor._edge is None
    fields = type(tensor), dtype, tensor._shape, sys.byteorder, data, place, stop_gradient
    return restore, (FORMAT, *fields), vars(tensor) or None


def restore(version: int, *fields: Any) -> Any:
    if version > FORMAT:
        raise ValueError(
            f"this tensor was pickled in format {version}, and this customop reads formats up to "
            f"{FORMAT}; upgrade customop"
        )
    kind, dtype, shape, byteorder, data, place, stop_gradient = fields
    if dtype == "pstring":
        values = native.tensor_from_strings(np.array(data, object).reshape(shape))
    else:
        array = np.frombuffer(data, dtypes.numpy_dtype(dtypes.CODES[dtype])).reshape(shape)
        # Without that GPU, the values are still worth having.
        device = place if places.is_usable(place := places.place_of(place)) else places.HOST
        values = memory.from_array(
            array if byteorder == sys.byteorder else array.byteswap(), device
        )
    tensor = kind.__new__(kind)
    tensor._rebind(values)
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor
