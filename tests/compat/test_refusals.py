import pytest

import customop

KERNEL = "void F(const paddle::Tensor& x) { %s; }"
REFUSED = [
    ("DeviceContextPool", KERNEL % "paddle::experimental::DeviceContextPool::Instance().Get(0)"),
    ("DeviceContextPool", '#include "paddle/phi/backends/gpu/gpu_context.h"'),
    ("Tensor::impl()", KERNEL % "auto held = x.impl()"),
    ("DenseTensor", "void F(const phi::DenseTensor& x, phi::DenseTensor* out) { *out = x; }"),
    ("device contexts", KERNEL % "paddle::GetAllocator(x.place())->Allocate(8)"),
    ("PD_REGISTER_KERNEL", "PD_REGISTER_KERNEL(relu, CPU, ALL_LAYOUT, Relu, float) {}"),
    (
        "PD_REGISTER_KERNEL",
        '#include "paddle/phi/core/kernel_registry.h"\n'
        "PD_REGISTER_KERNEL(relu, CPU, ALL_LAYOUT, Relu, float) {}",
    ),
    ("paddle/fluid", '#include "paddle/fluid/framework/op_registry.h"'),
    ("PIR passes", "class Fuse : public pir::PatternRewritePass {};"),
    ("SPMD rules", "PD_BUILD_OP(f).SetInferSpmdFn(PD_INFER_SPMD_RULE(Rule));"),
    ("TensorRT", 'PD_BUILD_OP(f).SetTrtSupportsFormatConfig({"float32:LINEAR"});'),
    ("sparse tensors", KERNEL % "x.to_sparse_csr()"),
    ("distributed tensors", KERNEL % "phi::distributed::DistTensor* d = nullptr"),
    ("*_grad", KERNEL % "paddle::experimental::matmul_grad(x, x, x)"),
    (
        "*_grad",
        "namespace paddle::experimental { PADDLE_API void relu_grad(const Tensor&); }\n"
        "[[gnu::used]] " + KERNEL % "paddle::experimental::relu_grad(x)",
    ),
]
QUICK = {"Tensor::impl()", "paddle/fluid", "*_grad"}


def failure(folder, text, suffix=".cc"):
    source = folder / f"op{suffix}"
    source.write_text(f'#include "paddle/extension.h"\n{text}\n')
    with pytest.raises(customop.BuildError) as error:
        customop.load("refused", source)
    return source, str(error.value).splitlines()


def assert_refused(folder, feature, text, suffix=".cc"):
    source, (line, log) = failure(folder, text, suffix)
    assert "customop does not support" in line
    assert feature in line
    assert line.startswith(f"{source}:{2 + text.count(chr(10))}: ") or "relu_grad" in text
    assert log.startswith("Full log")


@pytest.mark.parametrize(
    ("feature", "text"),
    [
        pytest.param(*row, marks=[] if row[0] in QUICK else pytest.mark.slow, id=row[0])
        for row in REFUSED
    ],
)
def test_what_is_left_out_fails_in_one_line_that_names_it(tmp_path, feature, text):
    assert_refused(tmp_path, feature, text)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["clang++", "nvcc"])
@pytest.mark.parametrize(("feature", "text"), REFUSED[:6], ids=[row[0] for row in REFUSED[:6]])
def test_other_compilers_give_the_same_line(tmp_path, monkeypatch, compiler, feature, text):
    monkeypatch.setenv("CUSTOMOP_CUDA_ARCH_LIST", "8.0")
    if compiler != "nvcc":
        monkeypatch.setenv("CXX", compiler)
    assert_refused(tmp_path, feature, text, ".cu" if compiler == "nvcc" else ".cc")


def test_a_sources_own_names_are_not_taken_for_paddles(tmp_path):
    _, lines = failure(tmp_path, "struct DenseTensor {}; int F(DenseTensor x) { return x.impl(); }")
    assert "no member named" in lines[0]
