// Launches scale_launch.cu as a customop op.
#include "customop/extension.h"

void LaunchScale(const float* in, float* out, float a, int64_t count, CUstream_st* stream);

std::vector<customop::Tensor> Scale(const customop::Tensor& x, double a) {
  PD_CHECK(x.is_gpu(), "x must be on a GPU");
  auto out = customop::empty_like(x);
  LaunchScale(x.data<float>(), out.data<float>(), a, x.numel(), x.stream());
  return {out};
}

PD_BUILD_OP(scale)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"a: double"})
    .SetKernelFn(PD_KERNEL(Scale));
