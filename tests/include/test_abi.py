"""Libraries that users have built must keep loading, so these numbers only ever gain entries."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import customop
from customop.ops import shapes
from customop.ops.attrs import ATTR_TYPES
from customop.runtime import native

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
# In the order of their tables. $ is short for Customop.
SERVICES = {
    "set_error": "void(int32_t, const char*)",
    "last_error": "const char*(int32_t*)",
    "format": "const char*(const char*, const $Value*, int64_t)",
    "create": "$Tensor*(const int64_t*, int64_t, int32_t, $Device)",
    "view": "$Tensor*($Tensor*, int64_t, const int64_t*, int64_t)",
    "retain": "void($Tensor*)",
    "release": "void($Tensor*)",
    "reshape": "int($Tensor*, const int64_t*, int64_t)",
    "allocate": "int($Tensor*, int32_t, $Device)",
    "copy": "int($Tensor*, const $Tensor*, int)",
    "fill": "int($Tensor*, const $Value*)",
    "current_gpu": "int32_t()",
    "stream": "int($Device, void**)",
    "return_tensor": "int($Call*, $Tensor*)",
    "return_shape": "int($Call*, const int64_t*, int64_t)",
    "return_dtype": "int($Call*, int32_t)",
    "parallel_for": "int(int64_t, int64_t, int64_t, int (*)(void*, int64_t, int64_t), void*)",
    "compute": "int(const char*, const $Value*, int64_t, $Tensor**, int64_t)",
    "wrap": "$Tensor*(void*, const int64_t*, int64_t, int32_t, $Device, void (*)(void*), void*)",
}
PYTHON_SERVICES = {
    "kind": "int(_object*)",
    "slot": "$Tensor**(_object*)",
    "share": "int(_object*, _object*)",
    "wrap": "_object*($Tensor*)",
    "lend": "_object*(_object*, $Tensor**)",
    "claim": "int(_object*, int, $Tensor**)",
    "settle": "int(_object*, $Tensor*)",
    "raise": "void(int32_t, const char*)",
}


def assert_compiles(includes, facts):
    source = "".join(f'#include "{header}"\n' for header in includes)
    source += "template <class Function> using Ref = Function&;\n"
    source += "".join(f"static_assert({fact});\n" for fact in facts)
    command = ["c++", "-std=c++17", "-fsyntax-only", "-xc++", "-", f"-I{PACKAGE / 'include'}"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def table_facts(struct, services):
    yield f"sizeof({struct}) == {8 + 8 * len(services)}"
    for slot, (name, signature) in enumerate(services.items(), start=1):
        yield f"offsetof({struct}, {name}) == {8 * slot}"
        yield f"__is_same(decltype(*{struct}().{name}), Ref<{signature.replace('$', 'Customop')}>)"


def test_the_layout_and_the_codes_are_pinned():
    facts = [
        f"offsetof({struct}, {field}) == {offset}"
        for struct, fields in OFFSETS.items()
        for field, offset in fields.items()
    ]
    facts += [
        f"CUSTOMOP_{name} == {code}"
        for first, names in CODES.items()
        for code, name in enumerate(names.split(), start=first)
    ]
    facts += ["sizeof(CustomopValue) == 24", "sizeof(CustomopString) == 16"]
    facts += ["sizeof(CustomopText) == 16", "CUSTOMOP_CPU == 1", "CUSTOMOP_BUILT_WITH_CUDA == 1"]
    assert_compiles(["customop/abi.h"], [*facts, *table_facts("CustomopHost", SERVICES)])


def test_the_services_of_pybind11_modules_are_pinned():
    facts = ["CUSTOMOP_BY_VALUE == 1", "CUSTOMOP_BY_REFERENCE == 2"]
    facts += table_facts("CustomopPython", PYTHON_SERVICES)
    assert_compiles(["customop/python_abi.h"], facts)


def test_the_texts_that_the_host_reads_in_a_library_are_pinned():
    assert native.CPU_NEEDS_PREFIX == b"customop needs: "
    assert native.PYTHON_PREFIX == b"customop needs python: "
    elements = ["bool", "int", "int64_t", "float", "double", "std::string"]
    assert ATTR_TYPES.keys() >= {*elements, *(f"std::vector<{each}>" for each in elements)}


def array_calls():
    """Each name that math.h passes to the host, with its arguments in order."""
    command = ["c++", "-std=c++17", "-E", "-P", "-w", "-xc++", f"-I{PACKAGE / 'include'}"]
    text = subprocess.check_output([*command, PACKAGE / "include/customop/math.h"], text=True)
    text = " ".join(text.split()).replace('" "', "")
    return {
        f"{name}({args})" for name, args in re.findall(r'M::\w+\([^;"]*"(\w+)", {(.*?)}\)', text)
    }


def test_the_array_functions_that_built_libraries_call_are_pinned():
    """The host is tested through the header, so the header must go on making these calls."""
    assert array_calls() >= set(
        Path(__file__).with_name("array_calls.txt").read_text().splitlines()
    )


def test_a_library_of_version_1_still_runs(library):
    old, x = library("abi_1.c", ["-O0"]), np.arange(2.0)
    assert old.mix([x * 0, x], None, [1, 3]).tolist() == [0, 3]
    assert old.mix([x], np.ones(1), [2]).tolist() == [2, 4]
    with pytest.raises(TypeError, match="float64 only"):
        old.mix([x.astype(int)], None, [1])
    leaf = customop.to_tensor(x, stop_gradient=False)
    old.exp(leaf).backward()
    assert leaf.grad.tolist() == np.exp(x).tolist()
    spec = customop.Spec((4, 5), "float32")
    assert shapes.infer(old.exp._operator, [spec], ()) == [spec]
    old.bump(x)
    assert x.tolist() == [5, 1]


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
