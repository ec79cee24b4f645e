"""The tensor of text."""

from typing import Any

import numpy as np

from customop.frameworks import NUMPY
from customop.ops.shapes import TEXT_KINDS
from customop.runtime import native
from customop.tensor.base import AnyTensor


class StringTensor(AnyTensor):
    """Strings in CPU memory, which kernels read and write as UTF-8 through `data<pstring>()`.

    words = customop.StringTensor([["a", "rose"], ["is", "a"]])
    """

    __module__ = "customop"

    def __init__(self, strings: Any) -> None:
        try:
            if isinstance(strings, np.ndarray | np.generic):
                array = NUMPY.unwrap(strings, False)
            else:
                # NumPy's own choice of dtype would turn numbers into text, and drop final NULs.
                array = np.array(strings, object)
            if array.dtype.kind not in TEXT_KINDS:
                raise TypeError(f"must hold strings, got {array.dtype}")
            tensor = native.tensor_from_strings(array)
        except (TypeError, ValueError) as error:
            raise type(error)(f"StringTensor(): the data {error}") from None
        self._rebind(tensor)

    @property
    def dtype(self) -> Any:
        return np.dtypes.StringDType()

    def numpy(self) -> Any:
        """A copy, with NumPy's StringDType."""
        return self._strings()

    _values = numpy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("NumPy cannot view a StringTensor without a copy")
        return self._strings()

    def __eq__(self, other: object) -> Any:
        return self._strings() == other

    def __ne__(self, other: object) -> Any:
        return self._strings() != other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        values = np.array2string(self._strings(), separator=", ", prefix=" " * 7)
        return f"StringTensor(shape={self.shape},\n       {values})"
