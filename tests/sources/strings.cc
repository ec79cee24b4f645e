// String ops, sound and otherwise.
#include "customop/extension.h"

using customop::pstring;
using customop::Tensor;

void Append(Tensor& x, const std::string& suffix) {
  for (int64_t i = 0; i < x.numel(); ++i) x.data<pstring>()[i] += suffix;
}
PD_BUILD_OP(append_)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"suffix: std::string"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(Append));

// It may cut a character in two.
Tensor FirstByte(const Tensor& x) {
  Tensor out = customop::empty_like(x);
  for (int64_t i = 0; i < x.numel(); ++i) {
    out.data<pstring>()[i] = x.data<pstring>()[i].view().substr(0, 1);
  }
  return out;
}
PD_BUILD_OP(first_byte).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(FirstByte));

Tensor Scribble(Tensor x) {
  Append(x, "!");
  return FirstByte(x);
}
PD_BUILD_OP(scribble).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Scribble));

// Each weight times the length of its text.
Tensor ByLength(const Tensor& text, const Tensor& weight) {
  Tensor out = customop::empty_like(weight);
  for (int64_t i = 0; i < out.numel(); ++i) {
    out.data<double>()[i] = weight.data<double>()[i] * text.data<pstring>()[i].size();
  }
  return out;
}
PD_BUILD_OP(by_length).Inputs({"Text", "Weight"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(ByLength));
PD_BUILD_GRAD_OP(by_length)
    .Inputs({"Text", customop::Grad("Out")})
    .Outputs({customop::Grad("Weight")})
    .SetKernelFn(PD_KERNEL(ByLength));
