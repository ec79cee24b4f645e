// A compute-bound loop, run as it is and through parallel_for.
#include "customop/extension.h"

customop::Tensor Busy(const customop::Tensor& x, int64_t grain) {
  customop::Tensor out = customop::empty_like(x);
  const auto body = [in = x.data<float>(), result = out.data<float>()](int64_t first, int64_t last)
                        __attribute__((noinline)) {
                          for (int64_t i = first; i < last; ++i) {
                            float value = in[i];
                            for (int step = 0; step < 40; ++step) value = 1 / (1 + value);
                            result[i] = value;
                          }
                        };
  if (grain == 0) {
    body(0, x.numel());
  } else {
    customop::parallel_for(0, x.numel(), grain, body);
  }
  return out;
}

PD_BUILD_OP(busy)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"grain: int64_t"})
    .SetKernelFn(PD_KERNEL(Busy));
