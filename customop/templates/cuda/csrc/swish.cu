// The GPU kernels. They launch on the caller's stream, and do not wait for it.
#include "customop/extension.h"
#include "formulas.h"

using customop::Tensor;

namespace {

constexpr int kThreads = 256;

unsigned Blocks(int64_t n) { return (n + kThreads - 1) / kThreads; }

template <class T>
__global__ void SwishKernel(const T* x, T* out, T beta, int64_t n) {
  const int64_t i = blockIdx.x * int64_t{kThreads} + threadIdx.x;
  if (i < n) out[i] = SwishOf(x[i], beta);
}

template <class T>
__global__ void SwishGradKernel(const T* x, const T* out_grad, T* x_grad, T beta, int64_t n) {
  const int64_t i = blockIdx.x * int64_t{kThreads} + threadIdx.x;
  if (i < n) x_grad[i] = out_grad[i] * SwishSlope(x[i], beta);
}

}  // namespace

Tensor SwishOnGpu(const Tensor& x, double beta) {
  Tensor out = customop::empty_like(x);
  const int64_t n = x.numel();
  if (n == 0) return out;
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "swish", [&] {
    SwishKernel<data_t>
        <<<Blocks(n), kThreads, 0, x.stream()>>>(x.data<data_t>(), out.data<data_t>(), beta, n);
  });
  return out;
}

Tensor SwishGradOnGpu(const Tensor& x, const Tensor& out_grad, double beta) {
  Tensor x_grad = customop::empty_like(x);
  const int64_t n = x.numel();
  if (n == 0) return x_grad;
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "swish_grad", [&] {
    SwishGradKernel<data_t><<<Blocks(n), kThreads, 0, x.stream()>>>(
        x.data<data_t>(), out_grad.data<data_t>(), x_grad.data<data_t>(), beta, n);
  });
  return x_grad;
}
