"""One adapter per array library. Each is imported when its first array shows up."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from customop.frameworks.adapter import Adapter
from customop.frameworks.numpy import Namespace, Numpy, NumpyOrGpu

NUMPY = Numpy()
NUMPY_OR_GPU = NumpyOrGpu(NUMPY)

# The package that defines an array type, and the module here whose `adapter_for(type)` serves it.
_MODULES: dict[str, str] = {
    "cupy": "cupy",
    "customop": "tensor",
    "jax": "jax",
    "jaxlib": "jax",
    "paddle": "paddle",
    "torch": "torch",
}


@cache
def _namespace_adapter(namespace: Any) -> Adapter:
    return Namespace(namespace.__name__, NUMPY_OR_GPU, namespace)


def _find(array: Any) -> Adapter | None:
    kind = type(array)
    for base in kind.__mro__:
        module = _MODULES.get(str(base.__module__).partition(".")[0])
        if module and (adapter := import_module(f"{__name__}.{module}").adapter_for(kind)):
            NUMPY.claimed.add(kind)
            return adapter  # type: ignore[no-any-return]
    if isinstance(array, np.ndarray | np.generic):
        return NUMPY
    if not hasattr(array, "__dlpack__"):
        return None
    NUMPY.producers.add(kind)
    namespace = array.__array_namespace__() if hasattr(array, "__array_namespace__") else np
    return NUMPY if namespace is np else _namespace_adapter(namespace)


_by_type: dict[type, Adapter] = {}


def adapter_of(value: Any) -> Adapter | None:
    """None if `value` is not an array."""
    adapter = _by_type.get(type(value))
    if adapter is None and (adapter := _find(value)):
        _by_type[type(value)] = adapter
    return adapter
