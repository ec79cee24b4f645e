// What the CPU and GPU halves of RMSNorm share.
#pragma once

#include "customop/extension.h"

// Half types are summed in float.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

// The weight's gradient is summed over this many rows at a time, and then over those sums. The
// order is fixed, so the result does not depend on how many threads there are.
constexpr int64_t kRowsPerSum = 64;

// x is [rows, width].
struct Problem {
  int64_t rows;
  int64_t width;
  double eps;

  int64_t sums() const { return (rows + kRowsPerSum - 1) / kRowsPerSum; }
};

using customop::Tensor;

void ForwardOnGpu(Problem problem, const Tensor& x, const Tensor& weight, Tensor& out);
void BackwardOnGpu(Problem problem, const Tensor& x, const Tensor& weight, const Tensor& dy,
                   Tensor& dx, Tensor& dweight);
