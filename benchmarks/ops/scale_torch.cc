// scale.cc as PyTorch's own extensions are written: a pybind11 function, with no gradient.
#include <torch/extension.h>

torch::Tensor Scale(const torch::Tensor& given, double a) {
  const torch::Tensor x = given.contiguous();
  torch::Tensor out = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "scale", [&] {
    const scalar_t* in = x.const_data_ptr<scalar_t>();
    scalar_t* result = out.mutable_data_ptr<scalar_t>();
    const scalar_t factor = static_cast<scalar_t>(a);
    for (int64_t i = 0, n = x.numel(); i < n; ++i) result[i] = in[i] * factor;
  });
  return out;
}

torch::Tensor ScaleInPlace(torch::Tensor x, double a) {
  TORCH_CHECK(x.is_contiguous());
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "scale_", [&] {
    scalar_t* data = x.mutable_data_ptr<scalar_t>();
    const scalar_t factor = static_cast<scalar_t>(a);
    for (int64_t i = 0, n = x.numel(); i < n; ++i) data[i] *= factor;
  });
  x.unsafeGetTensorImpl()->bump_version();
  return x;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("scale", &Scale);
  module.def("scale_", &ScaleInPlace);
}
