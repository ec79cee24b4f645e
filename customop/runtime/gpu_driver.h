// The part of the CUDA driver's API that the runtime uses, declared here so that building customop
// needs no CUDA. Handles are opaque pointers, and a device address is as wide as one.
#pragma once

#include <cstddef>

namespace customop::runtime::gpu {

#define CUSTOMOP_DRIVER_FUNCTIONS(X)                                                           \
  X(cuInit, unsigned flags)                                                                    \
  X(cuGetErrorString, int error, const char** text)                                            \
  X(cuDeviceGet, int* device, int ordinal)                                                     \
  X(cuDevicePrimaryCtxRetain, void** context, int device)                                      \
  X(cuCtxGetDevice, int* device)                                                               \
  X(cuCtxGetCurrent, void** context)                                                           \
  X(cuCtxSetCurrent, void* context)                                                            \
  X(cuThreadExchangeStreamCaptureMode, int* mode)                                              \
  X(cuStreamSynchronize, void* stream)                                                         \
  X(cuMemAlloc_v2, void** memory, size_t bytes)                                                \
  X(cuMemFree_v2, void* memory)                                                                \
  X(cuMemHostAlloc, void** memory, size_t bytes, unsigned flags)                               \
  X(cuMemFreeHost, void* memory)                                                               \
  X(cuMemcpyAsync, void* target, const void* source, size_t bytes, void* stream)               \
  X(cuMemsetD8Async, void* target, unsigned char value, size_t bytes, void* stream)            \
  X(cuLibraryLoadData, void** library, const void* code, void* jit_options, void** jit_values, \
    unsigned num_jit_options, void* options, void** values, unsigned num_options)              \
  X(cuLibraryGetKernel, void** kernel, void* library, const char* name)                        \
  X(cuLaunchKernel, void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,           \
    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, \
    void** params, void** extra)

// Each function returns 0 or a CUresult.
struct Driver {
#define CUSTOMOP_ROW_(name, ...) int (*name)(__VA_ARGS__);
  CUSTOMOP_DRIVER_FUNCTIONS(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_

  // Loads and initialises it, or throws a Failure.
  static const Driver& Get();
  // Null unless something in this process has loaded it.
  static const Driver* IfLoaded();

  // Throws a Failure unless `result` is success.
  void Check(int result, const char* doing) const;
};

}  // namespace customop::runtime::gpu
