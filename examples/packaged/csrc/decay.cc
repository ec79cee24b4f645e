// out[i] = x[i] + rate * out[i - 1], along the last axis.
#include "customop/extension.h"
#include "rows.h"

using customop::Grad;
using customop::Tensor;

std::vector<Tensor> Decay(const Tensor& x, double rate) {
  return {MapRows(x, [&](const auto* in, auto* out, int64_t n) {
    double sum = 0;
    for (int64_t i = 0; i < n; ++i) out[i] = sum = in[i] + rate * sum;
  })};
}

// The same filter, run backwards.
std::vector<Tensor> DecayGrad(const Tensor& out_grad, double rate) {
  return {MapRows(out_grad, [&](const auto* in, auto* out, int64_t n) {
    double sum = 0;
    for (int64_t i = n - 1; i >= 0; --i) out[i] = sum = in[i] + rate * sum;
  })};
}

PD_BUILD_OP(decay)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"rate: double"})
    .SetKernelFn(PD_KERNEL(Decay));

PD_BUILD_GRAD_OP(decay)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .Attrs({"rate: double"})
    .SetKernelFn(PD_KERNEL(DecayGrad));
