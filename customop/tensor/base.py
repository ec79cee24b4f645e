"""What Tensor and StringTensor have in common."""

from math import prod
from typing import Any

from customop.ops.staging import Footprint
from customop.runtime import native
from customop.tensor.places import Place


class Shape(tuple[int, ...]):
    """Equal both to a tuple, as NumPy's shapes are, and to a list, as Paddle's are."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return tuple(self).__eq__(tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(list(self))


class AnyTensor(native.TensorBase):
    @property
    def shape(self) -> Shape:
        return Shape(self._shape)

    @property
    def dtype(self) -> Any:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self._shape)

    @property
    def place(self) -> Place:
        return Place(*self._device)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-d tensor has no len()")
        return self._shape[0]

    def item(self, *index: int) -> Any:
        """The only element, or the one at this index, as a Python value."""
        return self._values().item(*index)

    def tolist(self) -> Any:
        return self._values().tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        from customop.tensor.pickling import reduce

        return reduce(self)

    def _footprint(self) -> Footprint:
        itemsize = self.dtype.itemsize
        return Footprint(self.data_ptr(), (self.size,), (itemsize,), itemsize)

    def _values(self) -> Any:
        """A NumPy array, to read and then drop."""
        raise NotImplementedError
