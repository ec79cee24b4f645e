// Ops that use the host's GPU services, and launch nothing of their own.
#include "customop/extension.h"

using customop::DataType;
using customop::Tensor;

customop::Place PlaceNamed(const std::string& name) {
  if (name == "cpu") return customop::CPUPlace();
  if (name == "pinned") return customop::GPUPinnedPlace();
  return name == "gpu" ? customop::GPUPlace() : customop::GPUPlace(name.back() - '0');
}

// The stream, the default GPU and the input's address, as the kernel sees them.
Tensor Surroundings(const Tensor& x) {
  Tensor out = customop::empty({3}, DataType::INT64);
  out.data<int64_t>()[0] = reinterpret_cast<intptr_t>(x.stream());
  out.data<int64_t>()[1] = customop::DefaultGPUPlace().GetDeviceId();
  out.data<int64_t>()[2] = reinterpret_cast<intptr_t>(x.data());
  return out;
}
PD_BUILD_OP(surroundings).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Surroundings));

Tensor Travel(Tensor x, const std::vector<std::string>& places, bool blocking) {
  for (const std::string& place : places) x = x.copy_to(PlaceNamed(place), blocking);
  return x;
}
PD_BUILD_OP(travel)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"places: std::vector<std::string>", "blocking: bool = true"})
    .SetKernelFn(PD_KERNEL(Travel));

Tensor ConvertLike(const Tensor& x, const Tensor& model) {
  Tensor out = customop::empty(x.dims(), model.dtype(), model.place());
  out.copy_(x, out.place(), false);
  return out;
}
PD_BUILD_OP(convert_like)
    .Inputs({"X", "Model"})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(ConvertLike));

Tensor FullLike(const Tensor& x, double value) { return customop::full_like(x, value); }
PD_BUILD_OP(full_like)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"value: double"})
    .SetKernelFn(PD_KERNEL(FullLike));

Tensor Allocate(const Tensor& x, int64_t count) {
  return customop::empty({count}, DataType::UINT8, x.place());
}
PD_BUILD_OP(allocate)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"count: int64_t"})
    .SetKernelFn(PD_KERNEL(Allocate));
