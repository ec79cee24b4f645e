// out = x * sigmoid(beta * x), and its gradient.
#include "customop/extension.h"
#include "formulas.h"

using customop::Tensor;

#ifdef PADDLE_WITH_CUDA
Tensor SwishOnGpu(const Tensor& x, double beta);
Tensor SwishGradOnGpu(const Tensor& x, const Tensor& out_grad, double beta);
#endif

std::vector<Tensor> Swish(const Tensor& x, double beta) {
#ifdef PADDLE_WITH_CUDA
  if (x.is_gpu()) return {SwishOnGpu(x, beta)};
#endif
  Tensor out = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "swish", [&] {
    const data_t* in = x.data<data_t>();
    data_t* result = out.data<data_t>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) result[i] = SwishOf<data_t>(in[i], beta);
  });
  return {out};
}

std::vector<Tensor> SwishGrad(const Tensor& x, const Tensor& out_grad, double beta) {
  PD_CHECK(out_grad.shape() == x.shape() && out_grad.place() == x.place(),
           "the gradient must have the shape and device of x");
#ifdef PADDLE_WITH_CUDA
  if (x.is_gpu()) return {SwishGradOnGpu(x, out_grad, beta)};
#endif
  Tensor x_grad = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "swish_grad", [&] {
    const data_t* in = x.data<data_t>();
    const data_t* upstream = out_grad.data<data_t>();
    data_t* result = x_grad.data<data_t>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) {
      result[i] = upstream[i] * SwishSlope<data_t>(in[i], beta);
    }
  });
  return {x_grad};
}

PD_BUILD_OP(swish)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"beta: double = 1.0"})
    .SetKernelFn(PD_KERNEL(Swish));

PD_BUILD_GRAD_OP(swish)
    .Inputs({"X", customop::Grad("Out")})
    .Outputs({customop::Grad("X")})
    .Attrs({"beta: double = 1.0"})
    .SetKernelFn(PD_KERNEL(SwishGrad));
