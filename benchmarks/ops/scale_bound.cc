// out = x * a as a pybind11 function that takes and gives a Tensor.
#include "customop/extension.h"

PYBIND11_MODULE(scale_bound, module) {
  module.def("scale", [](const customop::Tensor& x, double a) {
    auto out = customop::empty_like(x);
    const float* in = x.data<float>();
    float* result = out.data<float>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) result[i] = in[i] * static_cast<float>(a);
    return out;
  });
}
