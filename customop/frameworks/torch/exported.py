"""The functions of PyTorch's C++ API that the gate calls directly.

It needs them on every call, and their Python bindings would cost more than a small kernel does.
"""

import ctypes
from functools import partial

import torch

# A library's handle also finds the symbols of those that it links.
_TORCH = ctypes.CDLL(torch._C.__file__)
# What a function takes, as runtime/exchange_family.h numbers it.
_NUMBER, _FIELD_ADDRESS, _FIELD_VALUE = range(3)


def _function(binding: object, symbol: str, takes: int = _NUMBER, number: int = 0) -> object:
    """A later PyTorch may rename the symbol, and the gate then calls the binding."""
    if not hasattr(_TORCH, symbol):
        return binding
    return [ctypes.cast(_TORCH[symbol], ctypes.c_void_p).value, takes, number]


def _offset_of_cpp_tensor() -> int:
    """Where a Python tensor holds its at::Tensor, which is one pointer to a TensorImpl."""
    # The adapter may first be imported under a mode, which must not see this tensor.
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        tensor = torch.Tensor()
        pointer = ctypes.c_void_p(tensor._cdata)
    return ctypes.string_at(id(tensor), torch._C.TensorBase.__basicsize__).index(bytes(pointer))


def key_is_included(name: str) -> object:
    """Whether this thread sends every op to this dispatch key."""
    key = torch._C._dispatch_key_parse(name)
    binding = partial(torch._C._dispatch_tls_is_dispatch_key_included, key)
    symbol = "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"
    return _function(binding, symbol, _NUMBER, int(key))


_OFFSET = _offset_of_cpp_tensor()
FUNCTION_MODE_IS_ENABLED = _function(
    torch._C._is_torch_function_mode_enabled, "_ZN2at4impl27torch_function_mode_enabledEv"
)
IS_NEGATED = _function(
    torch.Tensor.is_neg, "_ZN2at6native6is_negERKNS_6TensorE", _FIELD_ADDRESS, _OFFSET
)
REQUIRES_GRAD = _function(
    torch.Tensor.requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv", _FIELD_VALUE, _OFFSET
)
IS_INFERENCE = _function(
    torch.Tensor.is_inference, "_ZN2at6native12is_inferenceERKNS_6TensorE", _FIELD_ADDRESS, _OFFSET
)
BUMP_VERSION = _function(
    lambda tensor: torch._C._increment_version((tensor,)),
    "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
    _FIELD_ADDRESS,
    _OFFSET,
)
