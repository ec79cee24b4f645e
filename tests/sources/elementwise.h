// The arithmetic that the awkward ops are made of.
#pragma once

#include "customop/extension.h"

// out = p * a * b + q * c. An undefined tensor counts as 1 for `b`, and as 0 for `c`.
void Combine(customop::Tensor& out, double p, const customop::Tensor& a, const customop::Tensor& b,
             double q, const customop::Tensor& c) {
  for (const customop::Tensor* other : {&a, &b, &c}) {
    PD_CHECK(!other->defined() || other->numel() == out.numel(), "the sizes differ");
  }
  PD_DISPATCH_FLOATING_AND_HALF_TYPES(out.dtype(), "combine", [&] {
    const data_t* as = a.data<data_t>();
    const data_t* bs = b.defined() ? b.data<data_t>() : nullptr;
    const data_t* cs = c.defined() ? c.data<data_t>() : nullptr;
    data_t* outs = out.data<data_t>();
    for (int64_t i = 0; i < out.numel(); ++i) {
      outs[i] = p * as[i] * (bs ? double(bs[i]) : 1) + (cs ? q * cs[i] : 0);
    }
  });
}

customop::Tensor Times(double p, const customop::Tensor& a, const customop::Tensor& b = {},
                       double q = 0, const customop::Tensor& c = {}) {
  customop::Tensor out = customop::empty_like(a);
  Combine(out, p, a, b, q, c);
  return out;
}
