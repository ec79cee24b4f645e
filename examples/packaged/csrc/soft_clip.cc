// out = x / (1 + |x|).
#include "customop/extension.h"
#include "rows.h"

using customop::Grad;
using customop::Tensor;

template <class T>
T OnePlusMagnitude(T x) {
  return 1 + (x < 0 ? -x : x);
}

std::vector<Tensor> SoftClip(const Tensor& x) {
  return {MapRows(x, [](const auto* in, auto* out, int64_t n) {
    for (int64_t i = 0; i < n; ++i) out[i] = in[i] / OnePlusMagnitude(in[i]);
  })};
}

std::vector<Tensor> SoftClipGrad(const Tensor& x, const Tensor& out_grad) {
  PD_CHECK(out_grad.shape() == x.shape(), "the gradient must have the shape of x");
  Tensor x_grad = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "soft_clip_grad", [&] {
    const data_t* in = x.data<data_t>();
    const data_t* upstream = out_grad.data<data_t>();
    data_t* result = x_grad.data<data_t>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) {
      result[i] = upstream[i] / (OnePlusMagnitude(in[i]) * OnePlusMagnitude(in[i]));
    }
  });
  return {x_grad};
}

PD_BUILD_OP(soft_clip).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(SoftClip));

PD_BUILD_GRAD_OP(soft_clip)
    .Inputs({"X", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(SoftClipGrad));
