// out = x * a on a GPU, with its gradient: the op that the CUDA build time is stated for.
#include "customop/extension.h"

template <class T>
__global__ void ScaleKernel(const T* in, T* out, T factor, int64_t n) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = in[i] * factor;
}

std::vector<customop::Tensor> Scale(const customop::Tensor& x, double a) {
  auto out = customop::empty_like(x);
  const int64_t n = x.numel();
  if (n == 0) return {out};
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "scale", [&] {
    ScaleKernel<<<(n + 255) / 256, 256, 0, x.stream()>>>(x.data<data_t>(), out.data<data_t>(),
                                                         static_cast<data_t>(a), n);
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
