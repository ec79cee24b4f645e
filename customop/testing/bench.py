"""Runs a kernel with every tensor in a watched buffer, those that it allocates included."""

import weakref
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from customop.frameworks import NUMPY
from customop.ops.nesting import flatten, map_tensors, nest
from customop.ops.operator import Operator
from customop.runtime import native
from customop.testing.buffers import Buffer, CpuBuffer, Gpu, GpuBuffer
from customop.testing.findings import Finding, named
from customop.testing.samples import Call, is_text

#: As floats these are NaN and a large number, so neither passes for a result.
POISONS = (0xFF, 0x7B)
# Tensors that a kernel allocates are promised this, and inputs only their element's size.
_ALIGNMENT = 64


class Run(NamedTuple):
    outputs: list[Any]
    #: The inputs afterwards.
    inputs: list[Any]
    #: A write outside a buffer: the buffer's name, shape and item size, and the offset in bytes.
    trespass: tuple[str, tuple[int, ...], int, int] | None
    #: How many tensors that kernels allocated or kept are still alive.
    alive: int
    #: The first GPU buffer that changed at all.
    changed_on_gpu: str | None


class Bench:
    """`note` hears of each CPU buffer before a kernel can touch it, in case of a crash."""

    def __init__(self, gpu: int | None, fenced: bool, note: Callable[..., None]) -> None:
        self._gpus = {} if gpu is None else {gpu: Gpu(gpu)}
        self._fenced, self._note = fenced, note
        self._family = native.described_family(self._describe, self._stream)
        self._family.allocate_all_arrays_with(self._allocate)
        self._alive: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._names: dict[Buffer, str] = {}
        self._poison, self._at_end, self._allocations = POISONS[0], True, 0

    def values(self, operator: Operator, call: Call) -> list[Any]:
        """Just the outputs, as quickly as may be."""
        if call.gpu is not None or any(map(is_text, flatten(call.inputs)[0])):
            return self.run(operator, call).outputs
        return operator.run(NUMPY, map_tensors(np.copy, call.inputs), call.attrs)

    def run(
        self,
        operator: Operator,
        call: Call,
        poison: int = POISONS[0],
        at_end: bool = True,
        captured: bool = False,
    ) -> Run:
        """If `captured`, what the kernel puts on the caller's stream does not run."""
        self._poison, self._at_end, self._allocations = poison, at_end, 0
        self._names.clear()
        schema = operator.schema
        given = zip(named(schema.inputs, call.inputs), call.gpus, strict=True)
        flat = [self._input(f"input {name}", values, gpu) for (name, values), gpu in given]
        inputs = nest(flat, flatten(call.inputs)[1])
        before = {buffer: buffer.block() for buffer in self._names if buffer.gpu is not None}

        outputs: list[Any] = [None] * len(schema.outputs)
        capture = self._gpu(call.gpu or 0).capturing() if captured else nullcontext()
        # A kernel that waits for its stream, as it may, cannot be captured.
        with capture, suppress(*[RuntimeError] * captured):
            result = operator.kernel.run(self._family, inputs, call.attrs)
            if result is None:
                raise TypeError(f"{schema.name}(): an input has an unsupported dtype")
            outputs = result
            del result
        self._wait(schema.name)

        self._names |= {
            buffer: f"output {name}"
            for name, buffer in named(schema.outputs, outputs)
            if isinstance(buffer, Buffer) and not any(buffer is each for each in flat)
        }
        trespass, changed = self._inspect(before)
        outputs, inputs = (map_tensors(_read, values) for values in (outputs, inputs))
        self._names.clear()
        return Run(outputs, inputs, trespass, len(self._alive), changed)

    def _inspect(self, before: dict[Buffer, Any]) -> tuple[Any, str | None]:
        trespasses = (
            (name, buffer.shape, buffer.dtype.itemsize, offset)
            for buffer, name in self._names.items()
            if (offset := buffer.trespass()) is not None
        )
        changed = (
            name
            for buffer, name in self._names.items()
            if buffer.gpu is not None
            and (buffer.block() != before.get(buffer, buffer.poison)).any()
        )
        return next(trespasses, None), next(changed, None)

    def _wait(self, op: str) -> None:
        try:
            for gpu in self._gpus.values():
                gpu.do("cuCtxSynchronize")
        except RuntimeError as error:
            cause = "an illegal address in device code; compute-sanitizer will give the line"
            raise Finding("crash", f"a GPU kernel of {op} failed: {error}", cause) from None

    def _gpu(self, ordinal: int) -> Gpu:
        if not self._gpus:
            self._gpus[ordinal] = Gpu(ordinal)
        return self._gpus[ordinal]

    def _buffer(self, name: str, shape: Any, dtype: Any, gpu: int | None, alignment: int) -> Buffer:
        buffer: Buffer
        if gpu is None:
            buffer = CpuBuffer(shape, dtype, self._poison, gpu)
            buffer.place(self._at_end, alignment, self._fenced)
            self._note(buffer=[name, buffer.address, shape, buffer.dtype.itemsize])
        else:
            buffer = GpuBuffer(shape, dtype, self._poison, gpu).place(self._gpu(gpu))
        self._names[buffer] = name
        return buffer

    def _input(self, name: str, values: Any, gpu: int | None) -> Any:
        if is_text(values):
            return native.tensor_from_strings(values)
        if values.dtype.name not in native.DTYPES:
            return values.copy()
        buffer = self._buffer(name, values.shape, values.dtype, gpu, values.itemsize)
        buffer.write(np.array(values, order="C"))
        return buffer

    def _allocate(self, shape: tuple[int, ...], dtype: str, device: int) -> Buffer:
        self._allocations += 1
        name = f"tensor number {self._allocations} that the kernel allocated"
        gpu = None if device < 0 else device
        buffer = self._buffer(name, shape, getattr(ml_dtypes, dtype, dtype), gpu, _ALIGNMENT)
        self._alive.add(buffer)
        return buffer

    def _describe(self, buffer: Any) -> tuple[int, tuple[int, ...], int, int]:
        if isinstance(buffer, native.TensorBase):
            return buffer.data_ptr(), buffer._shape, buffer._code, -1
        device = -1 if buffer.gpu is None else buffer.gpu
        return buffer.address, buffer.shape, native.DTYPES[buffer.dtype.name], device

    def _stream(self, ordinal: int) -> int:
        return self._gpu(ordinal).stream.value or 0


def _read(tensor: Any) -> Any:
    if isinstance(tensor, native.TensorBase):
        return tensor._strings()
    return tensor.read() if isinstance(tensor, Buffer) else tensor
