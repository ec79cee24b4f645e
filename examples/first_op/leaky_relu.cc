#include "customop/extension.h"

using customop::Tensor;

std::vector<Tensor> LeakyRelu(const Tensor& x, double slope) {
  Tensor out = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "leaky_relu", [&] {
    const data_t* in = x.data<data_t>();
    data_t* result = out.data<data_t>();
    for (int64_t i = 0; i < x.numel(); ++i) result[i] = in[i] * data_t(in[i] > 0 ? 1 : slope);
  });
  return {out};
}

PD_BUILD_OP(leaky_relu)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"slope: double = 0.01"})
    .SetKernelFn(PD_KERNEL(LeakyRelu));
