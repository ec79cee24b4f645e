// out = x * a, with its gradient: the op that the speed targets are stated for.
#include "customop/extension.h"

std::vector<customop::Tensor> Scale(const customop::Tensor& x, double a) {
  auto out = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "scale", [&] {
    const data_t* in = x.data<data_t>();
    data_t* result = out.data<data_t>();
    const data_t factor = static_cast<data_t>(a);
    for (int64_t i = 0, n = x.numel(); i < n; ++i) result[i] = in[i] * factor;
  });
  return {out};
}

PD_BUILD_OP(scale)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"a: double"})
    .SetKernelFn(PD_KERNEL(Scale));

PD_BUILD_GRAD_OP(scale)
    .Inputs({customop::Grad("Out")})
    .Outputs({customop::Grad("X")})
    .Attrs({"a: double"})
    .SetKernelFn(PD_KERNEL(Scale));
