// The GPU helpers, over a CUDA runtime that has two made-up devices.
#include "paddle/phi/backends/gpu/gpu_info.h"

static int queries = 0;
static float on_gpu, pinned, on_cpu;

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorInvalidValue"; }
const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }
cudaError_t cudaGetDevice(int* id) { return *id = 1, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int id) {
  ++queries;
  properties->major = 8 + id;
  properties->minor = 6;
  properties->multiProcessorCount = 100 + id;
  return cudaSuccess;
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  attributes->device = 1;
  attributes->type = data == &on_gpu   ? cudaMemoryTypeDevice
                     : data == &pinned ? cudaMemoryTypeHost
                                       : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

enum LibraryStatus { kFine, kBroken = 13 };

void Ask(int device, int status) {
  using namespace phi::backends::gpu;
  PADDLE_ENFORCE_GPU_SUCCESS(status == 1 ? cudaErrorInvalidValue : gpuSuccess);
  PADDLE_ENFORCE_GPU_SUCCESS(LibraryStatus(status));
  const phi::gpuDeviceProp& properties = paddle::platform::GetDeviceProperties(device);
  PD_CHECK(properties.major == 9 && GetGPUComputeCapability(0) == 86 && queries == 2);
  PD_CHECK(GetGPUMultiProcessors(GetCurrentDeviceId()) == 101 && GetGPUDeviceCount() == 2);
  const auto place = [](float& value) {
    return paddle::from_blob(&value, {1}, paddle::DataType::FLOAT32).place();
  };
  PD_CHECK(place(on_gpu) == paddle::GPUPlace(1) && place(on_cpu) == paddle::CPUPlace());
  PD_CHECK(place(pinned) == paddle::GPUPinnedPlace());
}
PD_BUILD_OP(ask).Attrs({"device: int", "status: int"}).SetKernelFn(PD_KERNEL(Ask));
