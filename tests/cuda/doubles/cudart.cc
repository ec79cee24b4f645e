// Stands in for the CUDA runtime in a library that the host compiler builds alone. Its "kernels"
// are loops over the double's memory.
#include <dlfcn.h>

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

// Clears `count` bytes of its output, as a kernel would: on the caller's stream, or on the default.
customop::Tensor Clear(const customop::Tensor& x, int64_t count, bool on_stream, bool wait) {
  using Memset = int (*)(void*, unsigned char, size_t, void*);
  const auto memset =
      reinterpret_cast<Memset>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemsetD8Async"));
  customop::Tensor out = customop::empty_like(x);
  memset(out.data(), 0, count, on_stream ? x.stream() : nullptr);
  if (wait) out.copy_to(customop::CPUPlace(), true);
  return out;
}
PD_BUILD_OP(clear)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"count: int64_t", "on_stream: bool = true", "wait: bool = false"})
    .SetKernelFn(PD_KERNEL(Clear));
