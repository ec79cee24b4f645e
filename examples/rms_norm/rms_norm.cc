// out = x / sqrt(mean(x^2) + eps) * weight, over the last axis, in one pass over memory.
#include "rms_norm.h"

#include <algorithm>
#include <cmath>

// The sum of term(0), ..., term(count - 1). A compiler may not reorder one running sum, but it does
// vectorise several.
template <class Term>
auto Sum(int64_t count, Term term) {
  constexpr int kLanes = 32;
  decltype(term(0)) lanes[kLanes] = {}, rest = 0;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += term(i + lane);
  }
  for (; i < count; ++i) rest += term(i);
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0] + rest;
}

template <class T, class W = Wide<T>>
W InverseRms(Problem problem, const T* x) {
  const W squares = Sum(problem.width, [&](int64_t i) { return W(x[i]) * W(x[i]); });
  return 1 / std::sqrt(squares / problem.width + W(problem.eps));
}

// How many pieces of this many elements are worth a thread.
int64_t Grain(int64_t elements) { return 1 + (1 << 15) / (elements + 1); }

template <class T, class W = Wide<T>>
void Forward(Problem problem, const T* xs, const T* weight, T* outs) {
  const int64_t width = problem.width;
  customop::parallel_for(0, problem.rows, Grain(width), [=](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      const T* x = xs + row * width;
      T* out = outs + row * width;
      const W scale = InverseRms(problem, x);
      for (int64_t i = 0; i < width; ++i) out[i] = W(x[i]) * scale * W(weight[i]);
    }
  });
}

template <class T, class W = Wide<T>>
void Backward(Problem problem, const T* xs, const T* weight, const T* dys, T* dxs, T* dweight) {
  const int64_t width = problem.width;
  std::vector<W> sums(std::max<int64_t>(problem.sums(), 1) * width);
  customop::parallel_for(
      0, problem.sums(), Grain(kRowsPerSum * width), [&](int64_t first, int64_t last) {
        for (int64_t row = first * kRowsPerSum; row < std::min(last * kRowsPerSum, problem.rows);
             ++row) {
          const T *x = xs + row * width, *dy = dys + row * width;
          T* dx = dxs + row * width;
          W* sum = sums.data() + row / kRowsPerSum * width;
          const W scale = InverseRms(problem, x);
          const W along_x =
              Sum(width, [&](int64_t i) { return W(dy[i]) * W(weight[i]) * W(x[i]); }) * scale *
              scale / width;
          for (int64_t i = 0; i < width; ++i)
            dx[i] = (W(dy[i]) * W(weight[i]) - W(x[i]) * along_x) * scale;
          for (int64_t i = 0; i < width; ++i) sum[i] += W(dy[i]) * W(x[i]) * scale;
        }
      });
  for (int64_t sum = 1; sum < problem.sums(); ++sum) {
    for (int64_t i = 0; i < width; ++i) sums[i] += sums[sum * width + i];
  }
  std::copy_n(sums.begin(), width, dweight);
}

Problem Check(const Tensor& x, const Tensor& weight, double eps) {
  const int rank = x.dims().size();
  PD_CHECK(rank > 0 && weight.dims() == customop::make_ddim({x.dims()[rank - 1]}), "weight ",
           weight.dims(), " must match the last axis of x ", x.dims());
  PD_CHECK(weight.place() == x.place(), "x and weight must be on one device");
  return {x.numel() ? x.numel() / weight.numel() : 0, weight.numel(), eps};
}

std::vector<Tensor> RmsNorm(const Tensor& x, const Tensor& weight, double eps) {
  const Problem problem = Check(x, weight, eps);
  Tensor out = customop::empty_like(x);
  if (x.is_gpu()) {
    ForwardOnGpu(problem, x, weight, out);
  } else {
    PD_DISPATCH_FLOATING_AND_HALF_TYPES(x.dtype(), "rms_norm", [&] {
      Forward(problem, x.data<data_t>(), weight.data<data_t>(), out.data<data_t>());
    });
  }
  return {out};
}

std::vector<Tensor> RmsNormGrad(const Tensor& x, const Tensor& weight, const Tensor& dy,
                                double eps) {
  const Problem problem = Check(x, weight, eps);
  Tensor dx = customop::empty_like(x), dweight = customop::empty_like(weight);
  if (x.is_gpu()) {
    BackwardOnGpu(problem, x, weight, dy, dx, dweight);
  } else {
    PD_DISPATCH_FLOATING_AND_HALF_TYPES(x.dtype(), "rms_norm_grad", [&] {
      Backward(problem, x.data<data_t>(), weight.data<data_t>(), dy.data<data_t>(),
               dx.data<data_t>(), dweight.data<data_t>());
    });
  }
  return {dx, dweight};
}

std::vector<std::vector<int64_t>> LikeXShape(const std::vector<int64_t>& x) { return {x}; }
std::vector<customop::DataType> LikeXDtype(customop::DataType x) { return {x}; }

PD_BUILD_OP(rms_norm)
    .Inputs({"X", "Weight"})
    .Outputs({"Out"})
    .Attrs({"eps: double = 1e-6"})
    .SetKernelFn(PD_KERNEL(RmsNorm))
    .SetInferShapeFn(PD_INFER_SHAPE(LikeXShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(LikeXDtype));

PD_BUILD_GRAD_OP(rms_norm)
    .Inputs({"X", "Weight", customop::Grad("Out")})
    .Outputs({customop::Grad("X"), customop::Grad("Weight")})
    .Attrs({"eps: double"})
    .SetKernelFn(PD_KERNEL(RmsNormGrad));
