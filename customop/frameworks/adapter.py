"""What the dispatcher needs of an array library."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from customop.ops.attrs import AttrType
from customop.ops.operator import Operator
from customop.ops.staging import Arrays


class Adapter(ABC):
    name: str
    #: Whether `call` also takes, among the NumPy arrays, Tensors on other libraries' GPU memory.
    takes_gpu_guests = False
    #: How its arrays are staged, unless they are read through DLPack.
    arrays: Arrays | None = None

    @abstractmethod
    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        """Calls the op, recording its gradient or tracing it as need be. Gives one item per output.

        Each input is None, an array or a list of arrays. Those that are not this library's are
        plain NumPy arrays. The attrs have been converted.
        """

    @abstractmethod
    def attr_values(self, array: Any) -> "np.ndarray[Any, Any]":
        """The values of an array given for an attr.

        Raises TypeError, with a predicate as its text, if it is traced or needs a gradient.
        """

    def symbolic_attr(self, attr_type: AttrType, value: Any) -> Any:
        """The converted attr if `value` holds symbols of this library's tracer, or else None."""
        return None
