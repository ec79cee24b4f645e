// The arithmetic that the awkward ops are made of. Under nvcc it also runs on a GPU.
#pragma once

#include "customop/extension.h"

template <class T>
struct Combination {
  T* out;
  const T *a, *b, *c;
  double p, q;

  CUSTOMOP_HOST_DEVICE void operator()(int64_t i) const {
    out[i] = p * a[i] * (b ? double(b[i]) : 1) + (c ? q * c[i] : 0);
  }
};

#ifdef __CUDACC__
template <class Body>
__global__ void ForEachOnGpu(int64_t count, Body body) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) body(i);
}
#endif

template <class Body>
void ForEach(const customop::Tensor& tensor, Body body) {
  const int64_t count = tensor.numel();
#ifdef __CUDACC__
  if (tensor.is_gpu() && count) {
    return ForEachOnGpu<<<(count + 255) / 256, 256, 0, tensor.stream()>>>(count, body);
  }
#endif
  for (int64_t i = 0; i < count; ++i) body(i);
}

// out = p * a * b + q * c. An undefined tensor counts as 1 for `b`, and as 0 for `c`.
inline void Combine(customop::Tensor& out, double p, const customop::Tensor& a,
                    const customop::Tensor& b, double q, const customop::Tensor& c) {
  for (const customop::Tensor* other : {&a, &b, &c}) {
    PD_CHECK(!other->defined() || other->numel() == out.numel(), "the sizes differ");
    PD_CHECK(!other->defined() || other->place() == out.place(), "the places differ");
  }
  PD_DISPATCH_FLOATING_AND_HALF_TYPES(out.dtype(), "combine", [&] {
    const data_t* bs = b.defined() ? b.data<data_t>() : nullptr;
    const data_t* cs = c.defined() ? c.data<data_t>() : nullptr;
    ForEach(out, Combination<data_t>{out.data<data_t>(), a.data<data_t>(), bs, cs, p, q});
  });
}

inline customop::Tensor Times(double p, const customop::Tensor& a, const customop::Tensor& b = {},
                              double q = 0, const customop::Tensor& c = {}) {
  customop::Tensor out = customop::empty_like(a);
  Combine(out, p, a, b, q, c);
  return out;
}
