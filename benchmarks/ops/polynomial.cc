// A polynomial of degree 12 by Horner's rule: a plain loop that is bound by its arithmetic.
#include "customop/extension.h"

std::vector<customop::Tensor> Polynomial(const customop::Tensor& x) {
  auto out = customop::empty_like(x);
  const float* in = x.data<float>();
  float* result = out.data<float>();
  for (int64_t i = 0, n = x.numel(); i < n; ++i) {
    float sum = 1;
    for (int k = 12; k > 0; --k) sum = sum * in[i] + 1.0f / k;
    result[i] = sum;
  }
  return {out};
}

PD_BUILD_OP(polynomial).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Polynomial));
