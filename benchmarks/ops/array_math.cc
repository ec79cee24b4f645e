// Kernels that are nothing but array math.
#include "paddle/extension.h"

using paddle::Tensor;
using namespace paddle::experimental;

std::vector<Tensor> Math(const Tensor& x, const Tensor& index, int which) {
  switch (which) {
    case 0:
      return {x + x};
    case 1:
      return {sigmoid(x * 2 + 1) * exp(clip(x, -1, 1))};
    case 2:
      return {concat({gather(x, index), slice(x, {0}, {0}, {2}, {1}, {})})};
    case 3:
      return {cumsum(x, 0) / sum(x) + max(x, {0})};
    case 4:
      return {cast(argmax(x, 1), x.dtype()) + sum(x, {1})};
    case 5:
      return {masked_select(x, x > zeros_like(x))};
    case 6:
      return {std::get<1>(argsort(reshape(x, {-1}), 0, true, true))};
    case 7:
      return {matmul(x, x, true)};
    case 8:
      return {transpose(x, {1, 0}).contiguous()};
    default:
      Tensor y = zeros_like(x);
      put_along_axis_(y, expand(unsqueeze(index, {1}), x.shape()), x, 0, "add");
      return {y};
  }
}

PD_BUILD_OP(math)
    .Inputs({"X", "Index"})
    .Outputs({"Y"})
    .Attrs({"which: int"})
    .SetKernelFn(PD_KERNEL(Math));
