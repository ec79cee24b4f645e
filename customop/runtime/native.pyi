from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

ABI_VERSION: int
ATTR_TYPES: dict[str, int]
CPU_NEEDS_PREFIX: bytes
DTYPES: dict[str, int]
SHAPE: int
DTYPE: int
TENSOR: int
OUTPUT: int
LIST: int
OPTIONAL: int
XLA_HANDLERS: dict[str, object]
XLA_MARKS: tuple[str, str]

class Function:
    @property
    def params(self) -> list[int] | None: ...
    def infer(
        self, op: str, arguments: Sequence[tuple[int, Any]], /
    ) -> tuple[list[list[int]], list[int]]: ...

class Family:
    def is_plain(self, array: Any, written: bool, /) -> bool: ...
    def allocate_gpu_arrays_with(
        self, empty: Callable[[tuple[int, ...], str, int], Any], /
    ) -> None: ...
    def admit(self, array_type: type, /) -> None: ...

NUMPY: Family

class Kernel:
    def __init__(
        self,
        name: str,
        function: Function,
        built_with_cuda: bool,
        inputs: Sequence[tuple[str, bool, bool, bool]],
        attr_types: Sequence[int],
        outputs: Sequence[tuple[str, bool, bool, bool, int]],
        params: Sequence[tuple[int, int]],
        /,
    ) -> None: ...
    def run(
        self, family: Family, inputs: Sequence[Any], attrs: Sequence[Any], /
    ) -> list[Any] | None: ...

class Gate:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

def array_from_capsule(capsule: object, /) -> NDArray[Any]: ...
def canonical(types: tuple[int, ...], values: tuple[Any, ...], /) -> tuple[Any, ...] | None: ...
def cpu_features() -> dict[str, bool]: ...
def cpu_level() -> int: ...
def dense_copy(array: NDArray[Any], /) -> NDArray[Any] | None: ...
def described_family(
    describe: Callable[[Any], tuple[int, tuple[int, ...], int, int] | None],
    stream: Callable[[int], int],
    /,
) -> Family: ...
def keep_vectorcall(subclass: type[Gate], /) -> None: ...
def open_gate(
    gate: Gate, kernel: Kernel, names: tuple[str, ...], defaults: dict[str, Any], /
) -> None: ...
def open_library(path: bytes, /) -> list[dict[str, Any]]: ...
def register_for_xla(
    key: str, kernel: Kernel, is_gradient: bool, contradictions: Sequence[str], /
) -> None: ...
def exchange_family(
    type: type,
    *,
    not_plain: Iterable[Callable[[Any], object]],
    not_plain_if_complex: Iterable[Callable[[Any], object]] = (),
    # A pair counts if both hold.
    declines_tensor: Iterable[
        Callable[[Any], object] | tuple[Callable[[Any], object], Callable[[], object]]
    ],
    declines_call: Iterable[
        Callable[[], object] | tuple[Callable[[], object], Callable[[], object]]
    ],
    mark_written: Callable[[Any], object],
) -> Family: ...
