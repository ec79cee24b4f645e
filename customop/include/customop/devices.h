// Questions about GPUs, and checks of CUDA's status codes.
#pragma once

#include "customop/error.h"
#include "customop/place.h"

#ifndef PADDLE_WITH_CUDA

namespace customop {
namespace internals {
inline Place PlaceOfPointer(const void*) { return CPUPlace(); }
}  // namespace internals
namespace devices {}
}  // namespace customop

#else

#include <cuda_runtime.h>

// Takes the status of the CUDA runtime, or of any library for which 0 is success.
#define PADDLE_ENFORCE_GPU_SUCCESS(...) \
  ::customop::internals::RequireGpuSuccess((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

namespace customop {
namespace internals {

template <class Status>
void RequireGpuSuccess(Status status, const char* call, const char* file, int line) {
  if (PD_LIKELY(status == Status())) return;
  if constexpr (std::is_same_v<Status, cudaError_t>) {
    // Or the check after the next launch would report it again.
    cudaGetLastError();
    RaiseAt(file, line, "",
            {call, " failed: ", cudaGetErrorString(status), " (", cudaGetErrorName(status), ")"});
  } else {
    RaiseAt(file, line, "", {call, " failed with status ", static_cast<int>(status)});
  }
}

inline Place PlaceOfPointer(const void* data) {
  cudaPointerAttributes attributes;
  if (cudaPointerGetAttributes(&attributes, data) != cudaSuccess) {
    cudaGetLastError();  // Without a driver, all memory is the CPU's.
    return CPUPlace();
  }
  if (attributes.type == cudaMemoryTypeUnregistered) return CPUPlace();
  if (attributes.type == cudaMemoryTypeHost) return GPUPinnedPlace();
  return GPUPlace(attributes.device);
}

}  // namespace internals

namespace devices {

inline int GetGPUDeviceCount() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

inline int GetCurrentDeviceId() {
  int id = 0;
  PADDLE_ENFORCE_GPU_SUCCESS(cudaGetDevice(&id));
  return id;
}

// -1 is the current device. Kernels ask on every call and CUDA is slow to answer, so it is kept.
template <class Properties = cudaDeviceProp>
const Properties& GetDeviceProperties(int id) {
  if (id == -1) id = GetCurrentDeviceId();
  static const std::vector<Properties> known = [] {
    int count = 0;
    PADDLE_ENFORCE_GPU_SUCCESS(cudaGetDeviceCount(&count));
    std::vector<Properties> all(count);
    for (int i = 0; i < count; ++i) PADDLE_ENFORCE_GPU_SUCCESS(cudaGetDeviceProperties(&all[i], i));
    return all;
  }();
  if (static_cast<size_t>(id) >= known.size()) {
    internals::Raise(CUSTOMOP_ERROR_INDEX, "there is no GPU %d; %d are visible",
                     {id, known.size()});
  }
  return known[id];
}

template <class Properties = cudaDeviceProp>
int GetGPUComputeCapability(int id) {
  const Properties& properties = GetDeviceProperties<Properties>(id);
  return 10 * properties.major + properties.minor;
}

template <class Properties = cudaDeviceProp>
int GetGPUMultiProcessors(int id) {
  return GetDeviceProperties<Properties>(id).multiProcessorCount;
}

}  // namespace devices
}  // namespace customop

#endif  // PADDLE_WITH_CUDA
