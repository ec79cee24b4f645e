// Stands in for the CUDA runtime in a library that the host compiler builds alone. Its "kernels"
// are loops over the double's memory.
#include <utility>

#include "customop/extension.h"

static thread_local int pending_error = 0;

extern "C" int cudaGetLastError() { return std::exchange(pending_error, 0); }
extern "C" const char* cudaGetErrorString(int) { return "invalid configuration argument"; }

void FailLaunch(const customop::Tensor&, bool and_throw) {
  pending_error = 9;
  PD_CHECK(!and_throw, "thrown too");
}
PD_BUILD_OP(fail_launch)
    .Inputs({"X"})
    .Attrs({"and_throw: bool = false"})
    .SetKernelFn(PD_KERNEL(FailLaunch));
