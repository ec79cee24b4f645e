"""Libraries that users have built must keep loading, so these numbers only ever gain entries."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import customop
from customop.ops import shapes

PACKAGE = Path(customop.__file__).parent

OFFSETS = {
    "CustomopValue": {"type": 0, "size": 8, "data": 16},
    "CustomopDevice": {"type": 0, "id": 4},
    "CustomopTensor": {
        "data": 0,
        "numel": 8,
        "device": 16,
        "dtype": 24,
        "shape.rank": 32,
        "shape.sizes": 40,
    },
    "CustomopString": {"brief.text": 0, "brief.size": 15, "block": 0},
    "CustomopText": {"size": 0, "room": 8},
    "CustomopCall": {"size": 0, "num_args": 4, "args": 8, "host": 16, "context": 24},
    "CustomopFunction": {"run": 0, "context": 8, "params": 16, "num_params": 24},
    "CustomopOp": {
        "size": 0,
        "order": 4,
        "name": 8,
        "inputs": 16,
        "outputs": 24,
        "attrs": 32,
        "inplace": 40,
        "kernel": 48,
        "infer_shape": 80,
        "infer_dtype": 112,
        "next": 144,
    },
    "CustomopLibrary": {
        "size": 0,
        "version": 4,
        "flags": 8,
        "ops": 16,
        "cpu_needs": 24,
        "error": 32,
        "cuda_last_error": 40,
        "cuda_error_string": 48,
    },
}
SERVICES = """set_error last_error format create view retain release reshape allocate copy fill
    current_gpu stream return_tensor return_shape return_dtype parallel_for compute wrap"""
# Each run of constants counts up from its number.
CODES = {
    0: """UNDEFINED BOOL UINT8 INT8 UINT16 INT16 UINT32 INT32 UINT64 INT64 FLOAT32 FLOAT64 COMPLEX64
        COMPLEX128 PSTRING FLOAT16 BFLOAT16 FLOAT8_E4M3FN FLOAT8_E5M2""",
    1: "ERROR_KERNEL ERROR_VALUE ERROR_TYPE ERROR_INDEX ERROR_UNIMPLEMENTED ERROR_MEMORY",
    2: "GPU GPU_PINNED",
    64: "MAX_RANK",
    128: "STRING SHAPE DTYPE DEVICE TENSOR OUTPUT",
    255: "LONG_STRING",
    256: "LIST",
    512: "OPTIONAL",
}


def assert_compiles(includes, facts):
    source = "".join(f'#include "{header}"\n' for header in includes)
    source += "".join(f"static_assert({fact});\n" for fact in facts)
    command = ["c++", "-std=c++17", "-fsyntax-only", "-xc++", "-", f"-I{PACKAGE / 'include'}"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_the_layout_and_the_codes_are_pinned():
    services = {name: 8 * slot for slot, name in enumerate(SERVICES.split(), start=1)}
    facts = [
        f"offsetof({struct}, {field}) == {offset}"
        for struct, fields in (OFFSETS | {"CustomopHost": services}).items()
        for field, offset in fields.items()
    ]
    facts += [
        f"CUSTOMOP_{name} == {code}"
        for first, names in CODES.items()
        for code, name in enumerate(names.split(), start=first)
    ]
    facts += [f"sizeof(CustomopHost) == {8 + 8 * len(services)}", "sizeof(CustomopValue) == 24"]
    assert_compiles(["customop/abi.h"], [*facts, "CUSTOMOP_CPU == 1"])


def test_the_services_of_pybind11_modules_are_pinned():
    names = ["kind", "slot", "share", "wrap", "lend", "claim", "settle", "raise"]
    facts = [f"offsetof(CustomopPython, {name}) == {8 * n}" for n, name in enumerate(names, 1)]
    facts += ["CUSTOMOP_BY_VALUE == 1", "CUSTOMOP_BY_REFERENCE == 2"]
    assert_compiles(["customop/python_abi.h"], facts)


def test_our_dlpack_structs_match_the_header_that_pytorch_ships():
    structs = {
        ("Array", "DLTensor"): "data device rank:ndim dtype sizes:shape strides byte_offset",
        ("Dtype", "DLDataType"): "code bits lanes",
        ("LegacyManaged", "DLManagedTensor"): "array:dl_tensor context:manager_ctx deleter",
        (
            "Managed",
            "DLManagedTensorVersioned",
        ): "version context:manager_ctx deleter flags array:dl_tensor",
        ("ExchangeApi", "DLPackExchangeAPI"): """version:header.version older:header.prev_api
            allocate:managed_tensor_allocator borrow:dltensor_from_py_object_no_sync
            managed_from_object:managed_tensor_from_py_object_no_sync
            object_from_managed:managed_tensor_to_py_object_no_sync
            current_stream:current_work_stream""",
    }
    ns = "customop::runtime::dlpack::"
    facts = [f"sizeof({ns}{ours}) == sizeof({theirs})" for ours, theirs in structs]
    facts += [
        f"offsetof({ns}{ours}, {field.split(':')[0]}) == offsetof({theirs}, {field.split(':')[-1]})"
        for (ours, theirs), fields in structs.items()
        for field in fields.split()
    ]
    facts += [
        f"{ns}kReadOnly == DLPACK_FLAG_BITMASK_READ_ONLY",
        f"{ns}kCopied == DLPACK_FLAG_BITMASK_IS_COPIED",
        "+CUSTOMOP_CPU == kDLCPU && +CUSTOMOP_GPU == kDLCUDA",
        "+CUSTOMOP_GPU_PINNED == kDLCUDAHost",
    ]
    theirs = Path(torch.__file__).parent / "include/ATen/dlpack.h"
    assert_compiles([theirs, PACKAGE / "runtime/dlpack.h"], facts)


def test_an_op_can_be_written_in_c(library):
    add_offset = library("plain_c.c", ["-std=c99", "-Wall", "-pedantic", "-Werror"]).add_offset
    assert add_offset(np.arange(3.0)).tolist() == [1, 2, 3]
    assert add_offset(np.arange(6.0)[::2], offset=0.5).tolist() == [0.5, 2.5, 4.5]
    spec = customop.Spec((4, 5), "float64")
    assert shapes.infer(add_offset._operator, [spec], (1.0,)) == [spec]
    with pytest.raises(TypeError, match=r"add_offset\(\): x must be float64"):
        add_offset(np.arange(3))


def test_a_library_exports_one_symbol_and_links_nothing_of_ours(ops):
    symbols = subprocess.check_output(["nm", "--dynamic", ops.__file__], text=True).splitlines()
    assert [line.split()[-1] for line in symbols if "customop" in line] == ["customop_library"]
    assert not [line for line in symbols if " Py" in line or " _Py" in line]
