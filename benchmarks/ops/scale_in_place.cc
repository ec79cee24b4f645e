// x *= a.
#include "customop/extension.h"

void ScaleInPlace(customop::Tensor& x, double a) {
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "scale_", [&] {
    data_t* data = x.data<data_t>();
    const data_t factor = static_cast<data_t>(a);
    for (int64_t i = 0, n = x.numel(); i < n; ++i) data[i] *= factor;
  });
}

PD_BUILD_OP(scale_)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"a: double"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(ScaleInPlace));
