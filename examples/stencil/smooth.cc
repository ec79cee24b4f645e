// Smooths the last axis with a triangular window, taking what lies outside as zero.
//
// Nothing here is written for specialisation. With `radius` a constant, the compiler unrolls the
// window, works out its weights, and vectorises the loop around it.
#include <algorithm>
#include <cstdlib>

#include "customop/extension.h"

using customop::Tensor;

// The part of the window at `centre` from offset `first` to offset `last`.
template <class T>
T Window(const T* centre, int radius, int first, int last) {
  const T width = T(radius) + 1;
  T sum = 0;
  for (int k = first; k <= last; ++k) sum += (width - T(std::abs(k))) * centre[k];
  return sum * (1 / (width * width));
}

template <class T>
void SmoothRow(const T* in, T* out, int64_t size, int radius) {
  const auto near_edge = [&](int64_t i) {
    const int before = std::min<int64_t>(radius, i),
              after = std::min<int64_t>(radius, size - 1 - i);
    out[i] = Window(in + i, radius, -before, after);
  };
  const int64_t begin = std::min<int64_t>(radius, size), end = std::max(begin, size - radius);
  for (int64_t i = 0; i < begin; ++i) near_edge(i);
  for (int64_t i = begin; i < end; ++i) out[i] = Window(in + i, radius, -radius, radius);
  for (int64_t i = end; i < size; ++i) near_edge(i);
}

std::vector<Tensor> Smooth(const Tensor& x, int radius) {
  PD_CHECK(x.is_cpu() && x.dims().size() > 0, "x must be on the CPU, and have at least one axis");
  PD_CHECK(radius >= 0, "radius must not be negative, got ", radius);
  Tensor out = customop::empty_like(x);
  const int64_t size = x.shape().back();
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "smooth", [&] {
    for (int64_t start = 0; start < x.numel(); start += size) {
      SmoothRow(x.data<data_t>() + start, out.data<data_t>() + start, size, radius);
    }
  });
  return {out};
}

PD_BUILD_OP(smooth)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"radius: int"})
    .SetKernelFn(PD_KERNEL(Smooth));

// The window is symmetric, so the op is its own gradient.
PD_BUILD_GRAD_OP(smooth)
    .Inputs({customop::Grad("Out")})
    .Outputs({customop::Grad("X")})
    .Attrs({"radius: int"})
    .SetKernelFn(PD_KERNEL(Smooth));
