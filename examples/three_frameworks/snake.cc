// The snake activation, x + sin(a * x)^2 / a, with a learnt frequency `a` for each column of x.
#include <cmath>

#include "customop/extension.h"

using customop::DataType;
using customop::Grad;
using customop::Tensor;
using Shape = std::vector<int64_t>;

std::vector<Tensor> Snake(const Tensor& x, const Tensor& a) {
  const int64_t columns = a.numel();
  PD_CHECK(x.shape().size() == 2 && x.shape()[1] == columns, "x needs a column for each of a");
  Tensor out = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "snake", [&] {
    const data_t *xs = x.data<data_t>(), *as = a.data<data_t>();
    data_t* outs = out.data<data_t>();
    for (int64_t i = 0; i < x.numel(); ++i) {
      const data_t frequency = as[i % columns], sine = std::sin(frequency * xs[i]);
      outs[i] = xs[i] + sine * sine / frequency;
    }
  });
  return {out};
}

std::vector<Tensor> SnakeGrad(const Tensor& x, const Tensor& a, const Tensor& dout) {
  const int64_t columns = a.numel();
  Tensor dx = customop::empty_like(x), da = customop::zeros_like(a);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "snake_grad", [&] {
    const data_t *xs = x.data<data_t>(), *as = a.data<data_t>(), *douts = dout.data<data_t>();
    data_t *dxs = dx.data<data_t>(), *das = da.data<data_t>();
    for (int64_t i = 0; i < x.numel(); ++i) {
      const data_t frequency = as[i % columns], sine = std::sin(frequency * xs[i]);
      const data_t slope = std::sin(2 * frequency * xs[i]);
      dxs[i] = douts[i] * (1 + slope);
      das[i % columns] += douts[i] * (xs[i] * slope - sine * sine / frequency) / frequency;
    }
  });
  return {dx, da};
}

// Compilers such as jax.jit need the output's shape and dtype before there is any data.
std::vector<Shape> SnakeShape(const Shape& x, const Shape& a) { return {x}; }
std::vector<DataType> SnakeDtype(DataType x, DataType a) { return {x}; }

PD_BUILD_OP(snake)
    .Inputs({"X", "A"})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(Snake))
    .SetInferShapeFn(PD_INFER_SHAPE(SnakeShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(SnakeDtype));

PD_BUILD_GRAD_OP(snake)
    .Inputs({"X", "A", Grad("Out")})
    .Outputs({Grad("X"), Grad("A")})
    .SetKernelFn(PD_KERNEL(SnakeGrad));
