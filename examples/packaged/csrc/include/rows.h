#pragma once

#include "customop/extension.h"

// A new tensor like x. `fill(in, out, n)` makes each row along the last axis from x's.
template <class Fill>
customop::Tensor MapRows(const customop::Tensor& x, Fill fill) {
  customop::Tensor out = customop::empty_like(x);
  const int64_t n = x.shape().empty() ? 1 : x.shape().back();
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "signals", [&] {
    for (int64_t start = 0; start < x.numel(); start += n) {
      fill(x.data<data_t>() + start, out.data<data_t>() + start, n);
    }
  });
  return out;
}
