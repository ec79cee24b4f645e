"""The parts of Paddle that customop leaves out, as they show in a compiler's complaint."""

import re

_PADDLE = r"\b(?:paddle|phi)::(?:\w+::)*"
PRIVATE_GRADIENT = rf"{_PADDLE}\w+_grad\(|paddle/phi/api/backward/"
# The first match wins: a pattern, the feature, and what to do instead.
REFUSALS = (
    (r"\bPD_REGISTER_\w*KERNEL", "PD_REGISTER_KERNEL", "declare the op with PD_BUILD_OP"),
    (
        r"paddle/pir/|paddle/fluid/pir/|\bpir::|paddle::drr|\bREGISTER_IR_PASS\b",
        "PIR passes",
        "leave this source out",
    ),
    (r"paddle/fluid/", "headers under paddle/fluid", "include paddle/extension.h"),
    (
        r"SetInferSpmdFn|PD_INFER_SPMD_RULE|SpmdInfo|spmd_rules/",
        "SPMD rules",
        "put the rule under #ifdef CUSTOM_OP_WITH_SPMD",
    ),
    (
        r"SetTrt\w+\(|\bPD_TRT_INFER_SHAPE\b",
        "TensorRT hooks",
        "put them under #ifdef PADDLE_WITH_TENSORRT",
    ),
    (
        rf"{_PADDLE}(?:DeviceContextPool|DeviceContext|[CG]PUContext)\b"
        r"|\bpaddle::(?:GetAllocator|GetCurrentCUDAStream)\b|paddle/\S*(?:context_pool|_context)\.h",
        "DeviceContextPool and device contexts",
        "use tensor.stream() and paddle::empty()",
    ),
    (
        rf"{_PADDLE}(?:sparse::|Sparse\w+Tensor\b|SelectedRows\b)|\.(?:is|to)_sparse_\w+\(",
        "sparse tensors",
        "pass the indices and values as dense tensors",
    ),
    (
        r"\bphi::distributed\b|paddle/phi/core/distributed/|\.is_dist_tensor\(",
        "distributed tensors",
        "call the op on each local shard",
    ),
    (
        rf"{_PADDLE}DenseTensor\b|paddle/phi/core/dense_tensor\.h",
        "DenseTensor",
        "use paddle::Tensor",
    ),
    (
        r"customop::Tensor\W has no member (?:named )?\W(?:set_)?impl\W"
        r"|\W(?:set_)?impl\W in \Wcustomop::Tensor",
        "Tensor::impl()",
        "use data(), dims() and the other methods of paddle::Tensor",
    ),
    (PRIVATE_GRADIENT, "Paddle's private *_grad functions", "write the gradient with array math"),
)


def refusal(complaint: str) -> str | None:
    """One line, if an error's text or the source line that it quotes names such a part."""
    for pattern, feature, instead in REFUSALS:
        if re.search(pattern, complaint):
            return f"customop does not support {feature}; {instead}"
    return None
