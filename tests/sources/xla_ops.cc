// Ops for what only JAX's buffers, dtypes and derivatives can get wrong.
#include "elementwise.h"

using customop::DataType;
using customop::Grad;
using customop::New;
using customop::Optional;
using customop::Tensor;
using Tensors = std::vector<Tensor>;

// Writes into each of `count` outputs the address that it and x had. `order` lists the outputs as
// they are allocated, and -1 in it is a temporary that lives to the end.
Tensors Locate(const Tensor& x, int count, const std::vector<int>& order) {
  Tensors outputs(count), temporaries;
  for (int position : order) {
    Tensor made = customop::empty({3}, DataType::INT64);
    int64_t* data = made.data<int64_t>();
    data[0] = position;
    data[1] = reinterpret_cast<int64_t>(data);
    data[2] = reinterpret_cast<int64_t>(x.data());
    (position < 0 ? temporaries.emplace_back() : outputs.at(position)) = made;
  }
  return outputs;
}
PD_BUILD_OP(locate)
    .Inputs({"X"})
    .Outputs({customop::Vec("Out")})
    .Attrs({"count: int", "order: std::vector<int>"})
    .SetKernelFn(PD_KERNEL(Locate));

// Has no inputs.
Tensors Fill(double value) { return {customop::full({2}, value, DataType::FLOAT32)}; }
PD_BUILD_OP(fill).Outputs({"Out"}).Attrs({"value: double"}).SetKernelFn(PD_KERNEL(Fill));

// Has an output that is always 64 bits wide.
Tensors Widen(const Tensor& x) { return {x.cast(DataType::INT64)}; }
PD_BUILD_OP(widen).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Widen));

// i * x. As in Paddle and PyTorch, the grad op multiplies by the conjugate of the derivative.
template <int kSign>
Tensors Rotate(const Tensor& x) {
  Tensor out = customop::empty_like(x);
  for (int64_t i = 0; i < x.numel(); ++i) {
    const customop::complex128 z = x.data<customop::complex128>()[i];
    out.data<customop::complex128>()[i] = {-kSign * z.imag, kSign * z.real};
  }
  return {out};
}
PD_BUILD_OP(rotate).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Rotate<1>));
PD_BUILD_GRAD_OP(rotate)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(Rotate<-1>));
PD_BUILD_DOUBLE_GRAD_OP(rotate)
    .Inputs({Grad(Grad("X"))})
    .Outputs({Grad(Grad("Out"))})
    .SetKernelFn(PD_KERNEL(Rotate<1>));

// 1 / x. Its gradients see only the output.
Tensors Inverse(const Tensor& x) {
  Tensor out = customop::empty_like(x);
  for (int64_t i = 0; i < x.numel(); ++i) out.data<double>()[i] = 1 / x.data<double>()[i];
  return {out};
}
Tensors InverseGrad(const Tensor& y, const Tensor& dy) { return {Times(-1, dy, Times(1, y, y))}; }
Tensors InverseDoubleGrad(const Tensor& y, const Tensor& dy, const Tensor& ddx) {
  return {Times(-2, Times(1, y, dy), ddx), InverseGrad(y, ddx)[0]};
}
PD_BUILD_OP(inverse).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Inverse));
PD_BUILD_GRAD_OP(inverse)
    .Inputs({"Out", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(InverseGrad));
PD_BUILD_DOUBLE_GRAD_OP(inverse)
    .Inputs({"Out", Grad("Out"), Grad(Grad("X"))})
    .Outputs({New(Grad("Out")), Grad(Grad("Out"))})
    .SetKernelFn(PD_KERNEL(InverseDoubleGrad));

// x * y, with every gradient, so that its Hessian has only mixed terms.
Tensors Multiply(const Tensor& x, const Tensor& y) { return {Times(1, x, y)}; }
Tensors MultiplyGrad(const Tensor& x, const Tensor& y, const Tensor& dz) {
  return {Times(1, dz, y), Times(1, dz, x)};
}
Tensors MultiplyDoubleGrad(const Tensor& x, const Tensor& y, const Tensor& dz, const Tensor& ddx,
                           const Tensor& ddy) {
  return {Times(1, dz, ddy), Times(1, dz, ddx), Times(1, ddx, y, 1, Times(1, ddy, x))};
}
PD_BUILD_OP(multiply).Inputs({"X", "Y"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Multiply));
PD_BUILD_GRAD_OP(multiply)
    .Inputs({"X", "Y", Grad("Out")})
    .Outputs({Grad("X"), Grad("Y")})
    .SetKernelFn(PD_KERNEL(MultiplyGrad));
PD_BUILD_DOUBLE_GRAD_OP(multiply)
    .Inputs({"X", "Y", Grad("Out"), Grad(Grad("X")), Grad(Grad("Y"))})
    .Outputs({New(Grad("X")), New(Grad("Y")), Grad(Grad("Out"))})
    .SetKernelFn(PD_KERNEL(MultiplyDoubleGrad));

// x * mask. The mask has no gradient, and the double grad op gives only the mask's.
Tensors MaskedDoubleGrad(const Tensor& dy, const Tensor& ddx) { return {Times(1, dy, ddx)}; }
PD_BUILD_OP(masked).Inputs({"X", "Mask"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Multiply));
PD_BUILD_GRAD_OP(masked)
    .Inputs({"Mask", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(Multiply));
PD_BUILD_DOUBLE_GRAD_OP(masked)
    .Inputs({Grad("Out"), Grad(Grad("X"))})
    .Outputs({Grad("Mask")})
    .SetKernelFn(PD_KERNEL(MaskedDoubleGrad));

// x^2 and 2x. The grad op sees x only through the second, and takes no cotangent for it. One op has
// no double grad op, and the other's sends a gradient into that output.
Tensors SquareAndSlope(const Tensor& x) { return {Times(1, x, x), Times(2, x)}; }
Tensors SlopeDoubleGrad(const Tensor& slope, const Tensor& dy, const Tensor& ddx) {
  return {Times(1, dy, ddx), Times(1, slope, ddx)};
}
PD_BUILD_OP(once).Inputs({"X"}).Outputs({"Out", "Slope"}).SetKernelFn(PD_KERNEL(SquareAndSlope));
PD_BUILD_GRAD_OP(once)
    .Inputs({"Slope", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(Multiply));
PD_BUILD_OP(astray).Inputs({"X"}).Outputs({"Out", "Slope"}).SetKernelFn(PD_KERNEL(SquareAndSlope));
PD_BUILD_GRAD_OP(astray)
    .Inputs({"Slope", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(Multiply));
PD_BUILD_DOUBLE_GRAD_OP(astray)
    .Inputs({"Slope", Grad("Out"), Grad(Grad("X"))})
    .Outputs({Grad("Slope"), Grad(Grad("Out"))})
    .SetKernelFn(PD_KERNEL(SlopeDoubleGrad));

// 2x, and 3x only if asked. Its grad op leaves out y's gradient, which is zero.
Tensors Sometimes(const Tensor& x, const Tensor& y, bool both) {
  return {Times(2, x), both ? Times(3, x) : Tensor()};
}
Tensors SometimesGrad(const Tensor& d2, const customop::optional<Tensor>& d3) {
  return {Times(2, d2, {}, 3, d3.value_or({})), Tensor()};
}
PD_BUILD_OP(sometimes)
    .Inputs({"X", "Y"})
    .Outputs({"Double", Optional("Triple")})
    .Attrs({"both: bool"})
    .SetKernelFn(PD_KERNEL(Sometimes));
PD_BUILD_GRAD_OP(sometimes)
    .Inputs({Grad("Double"), Grad(Optional("Triple"))})
    .Outputs({Grad("X"), Grad(Optional("Y"))})
    .SetKernelFn(PD_KERNEL(SometimesGrad));

// Adds y, reversed, to x in place. If the two shared memory, it would read its own writes.
void AddReversed(Tensor& x, const Tensor& y) {
  for (int64_t i = 0; i < x.numel(); ++i)
    x.data<double>()[i] += y.data<double>()[y.numel() - 1 - i];
}
PD_BUILD_OP(add_reversed_)
    .Inputs({"X", "Y"})
    .Outputs({"Out"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(AddReversed));
