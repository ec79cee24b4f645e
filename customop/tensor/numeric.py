"""The tensor of numbers."""

import inspect
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from customop.frameworks import adapter_of
from customop.tensor import arithmetic, dtypes, exchange, graph, memory
from customop.tensor.arithmetic import Axes, binary
from customop.tensor.base import AnyTensor
from customop.tensor.places import GPU, Device, find_place, place_of
from customop.tensor.reading import read


class Tensor(AnyTensor):
    """Dense numbers in CPU or GPU memory. It takes the arguments of `to_tensor`.

    x = customop.to_tensor([1.0, 2.0], stop_gradient=False)
    ops.scale(x, 3).sum().backward()
    x.grad.tolist()  # [3.0, 3.0]
    """

    __module__ = "customop"

    def __init__(
        self, data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True
    ) -> None:
        self._rebind(read(data, dtype, place_of(place)))
        self.stop_gradient = stop_gradient

    @property
    def dtype(self) -> "np.dtype[Any]":
        return dtypes.numpy_dtype(self._code)

    def numpy(self) -> Any:
        """A copy. `np.asarray(tensor)` gives a view."""
        return memory.converted(self, self._code, place_of("cpu"))._view()

    _values = memory.host_view

    def astype(self, dtype: Any) -> Any:
        return self.to(dtype=dtype)

    def to(self, *targets: Any, device: Any = None, dtype: Any = None, blocking: Any = None) -> Any:
        """A copy in another place, or of another dtype, or both: `x.to("gpu", "float16")`.

        It is the tensor itself if neither differs. A copy between places always blocks.
        """
        for target in targets:
            if isinstance(target, Tensor):
                device, dtype = target.place, target.dtype
            elif place := find_place(target):
                device = place
            elif not isinstance(target, bool):
                dtype = target
        code = self._code if dtype is None else dtypes.code_of(dtype)
        wanted = code, self._device if device is None else place_of(device)
        return self if wanted == (self._code, self._device) else arithmetic.convert(self, *wanted)

    def clone(self) -> Any:
        """A copy, through which the gradient flows."""
        return arithmetic.convert(self, self._code, self._device)

    def detach(self) -> Any:
        """A tensor on the same memory that needs no gradient."""
        self._note_sharing()
        return self._alias()

    def apply(self, func: Callable[["Tensor"], Any]) -> "Tensor":
        """`func(self)`, or this tensor if that is None. If `func` raises, its writes are undone."""
        name = getattr(func, "__name__", None) or repr(func)
        if self._edge:
            raise RuntimeError(
                f"cannot apply {name} to a tensor that needs a gradient; call it on the tensor"
                " directly, or detach() the tensor"
            )
        home, values = self._alias(), memory.copied(self)
        try:
            result = func(self)
        except BaseException as error:
            home._copy_from(values)
            self._rebind(home)
            self._edge = None
            if isinstance(error, TypeError) and not _takes_one_argument(func):
                raise ValueError(f"cannot apply {name} to one tensor: {error}") from None
            raise
        if result is None:
            return self
        if isinstance(result, Tensor):
            return result
        if adapter_of(result) is None:
            raise TypeError(f"{name} must return a Tensor or None, got {type(result).__name__}")
        return read(result, None, self._device)  # type: ignore[no-any-return]

    def apply_(self, func: Callable[["Tensor"], Any]) -> "Tensor":
        """Makes this object the result of `apply`, whatever its shape and dtype, and returns it."""
        result = self.apply(func)
        if result is not self:
            edge = result._edge
            self._note_write()
            self._rebind(result.detach())
            self._edge, self._leaf = edge, None
        return self

    @property
    def stop_gradient(self) -> bool:
        """Set it to False to have `backward()` fill this tensor's `grad`."""
        return self._edge is None

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if stop:
            self._edge = None
            if self._leaf:
                self._leaf.wanted = False
        elif dtypes.KINDS[self._code] < dtypes.FLOAT:
            raise TypeError(
                f"a tensor of {self.dtype} cannot have a gradient; use astype('float32')"
            )
        elif self._edge is None:
            graph.keep_gradient(self)

    @property
    def grad(self) -> "Tensor | None":
        """The sum over all backward passes since `clear_grad()`."""
        if self._edge and not self._leaf:
            warnings.warn(
                "only a leaf keeps its grad, unless retain_grads() is called", stacklevel=2
            )
        return self._leaf.grad if self._leaf else None

    def clear_grad(self) -> None:
        if self._leaf:
            self._leaf.grad = None

    def retain_grads(self) -> None:
        """Has `backward()` fill `grad` for a tensor that was computed from others."""
        self._require_gradient("retain_grads")
        graph.keep_gradient(self)

    def backward(
        self, grad_tensor: Any = None, retain_graph: bool = False, create_graph: bool = False
    ) -> None:
        """Adds the gradient of the sum of `self * grad_tensor` to each leaf's `grad`.

        `retain_graph` allows another pass. With `create_graph` the gradients have gradients.
        """
        self._require_gradient("backward")
        layout = self._code, self._device
        if grad_tensor is None:
            seed = memory.filled(self._shape, 1, *layout)
        elif isinstance(grad_tensor, Tensor):
            seed = (arithmetic.convert if create_graph else memory.converted)(grad_tensor, *layout)
        else:
            seed = read(grad_tensor, self.dtype, self._device)
        if seed._shape != self._shape:
            raise ValueError(f"backward(): grad_tensor must be {self.shape}, got {seed.shape}")
        graph.backward(self._edge, seed, retain_graph or create_graph, create_graph)

    def sum(self, axis: Axes = None, *, keepdim: bool = False, **from_numpy: None) -> Any:
        _require_unset("sum", from_numpy)
        return arithmetic.total(self, axis, keepdim)

    def mean(self, axis: Axes = None, *, keepdim: bool = False, **from_numpy: None) -> Any:
        _require_unset("mean", from_numpy)
        return arithmetic.mean(self, axis, keepdim)

    def abs(self) -> "Tensor":
        return arithmetic.unary("absolute", self)  # type: ignore[no-any-return]

    def __neg__(self) -> Any:
        return arithmetic.unary("negative", self)

    __abs__ = abs
    __add__, __radd__ = binary("add"), binary("add", True)
    __sub__, __rsub__ = binary("subtract"), binary("subtract", True)
    __mul__, __rmul__ = binary("multiply"), binary("multiply", True)
    __truediv__, __rtruediv__ = binary("divide"), binary("divide", True)
    __pow__, __rpow__ = binary("power"), binary("power", True)
    __lt__, __le__ = binary("less"), binary("less_equal")
    __gt__, __ge__ = binary("greater"), binary("greater_equal")
    __eq__, __ne__ = binary("equal"), binary("not_equal")
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        return operator.index(self._values()[()])

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        if not self._initialized:
            return "Tensor(uninitialised)"
        values = np.array2string(self._values(), separator=", ", prefix=" " * 7)
        return (
            f"Tensor(shape={self.shape}, dtype={self.dtype}, place={self.place},"
            f" stop_gradient={self.stop_gradient},\n       {values})"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self._edge:
            raise RuntimeError("NumPy would drop this tensor's gradient; use detach() or numpy()")
        if self._device[0] == GPU and copy is False:
            raise ValueError(f"NumPy cannot view a tensor on {self.place} without a copy")
        if self._device[0] == GPU or copy:
            return np.asarray(self.numpy(), dtype)
        self._note_sharing()
        return self._view()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """`array * tensor` is our arithmetic, which keeps the gradient. The rest is NumPy's."""
        if method == "__call__" and not options and ufunc.__name__ in arithmetic.OPERATORS:
            reflected = inputs[0] is not self
            return binary(ufunc.__name__, reflected)(self, inputs[not reflected])
        if "out" in options:
            options["out"] = tuple(_for_numpy(x, written=True) for x in options["out"])
        if "where" in options:
            options["where"] = _for_numpy(options["where"], written=False)
        arrays = (_for_numpy(x, method == "at" and i == 0) for i, x in enumerate(inputs))
        return getattr(ufunc, method)(*arrays, **options)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Device | None = None,
        copy: bool | None = None,
    ) -> object:
        if self._edge:
            raise BufferError("DLPack would drop this tensor's gradient; use detach()")
        self._note_sharing()
        return exchange.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> Device:
        return self._device

    def _require_gradient(self, method: str) -> None:
        if self._edge is None:
            raise RuntimeError(
                f"{method}(): this tensor has no gradient; set stop_gradient = False on a tensor"
                " before computing it from that"
            )


def _require_unset(method: str, options: dict[str, None]) -> None:
    """`np.sum(tensor)` calls the tensor's method, with None for NumPy's own options."""
    for name, value in options.items():
        if value is not None or name not in ("dtype", "out"):
            raise TypeError(f"{method}() of a Tensor takes axis and keepdim, got {name}")


def _for_numpy(value: Any, written: bool) -> Any:
    return (
        np.asarray(value, copy=False if written else None) if isinstance(value, Tensor) else value
    )


def _takes_one_argument(func: Any) -> bool:
    try:
        inspect.signature(func).bind(None)
    except TypeError:
        return False
    except ValueError:
        # It has no signature to tell by.
        pass
    return True
