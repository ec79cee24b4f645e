// Stands in for libcuda.so.1 with two GPUs whose memory is the CPU's, and records what it is asked.
// It is compiled against NVIDIA's header, so the runtime's own declarations meet the real ones
// here.
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

#include "gpu_convert.h"

namespace {

struct Context {
  int device;
} contexts[] = {{0}, {1}};

thread_local Context* current = nullptr;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
bool initialized = false;
bool capturing = false;
CUstream captured = nullptr;
uintptr_t streams = 0;
std::mutex mutex;
std::string events;

// One line: what, on which device, and on which stream.
CUresult Record(const std::string& what, CUstream stream = nullptr) {
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  const std::lock_guard lock(mutex);
  events += what + " " + std::to_string(current->device) + " " +
            std::to_string(reinterpret_cast<uintptr_t>(stream)) + "\n";
  return CUDA_SUCCESS;
}

// What the real driver forbids while any stream is being captured.
CUresult RecordUnsafe(const std::string& what) {
  if (capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return Record(what);
}

void* Address(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }

}  // namespace

extern "C" {

const char* double_take_events() {
  static std::string taken;
  const std::lock_guard lock(mutex);
  taken = events;
  events.clear();
  return taken.c_str();
}
int double_initialized() { return initialized; }
int double_device() { return current ? current->device : -1; }
void double_set_device(int device) { current = device < 0 ? nullptr : &contexts[device]; }
void double_set_capturing(int on) { capturing = on; }

CUresult cuInit(unsigned) {
  initialized = true;
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_INVALID_DEVICE ? "invalid device ordinal" : "refused by the double";
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  if (!initialized) return CUDA_ERROR_NOT_INITIALIZED;
  return ordinal == 0 || ordinal == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = reinterpret_cast<CUcontext>(&contexts[device]);
  return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice* device) {
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  *device = current->device;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(current);
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) {
  current = reinterpret_cast<Context*>(context);
  return CUDA_SUCCESS;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream stream) {
  return capturing || (captured && stream == captured) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                       : Record("wait", stream);
}
CUresult cuCtxSynchronize() { return Record("wait"); }
CUresult cuStreamCreate(CUstream* stream, unsigned) {
  *stream = reinterpret_cast<CUstream>(++streams);
  return CUDA_SUCCESS;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  captured = stream;
  return CUDA_SUCCESS;
}
CUresult cuStreamEndCapture(CUstream, CUgraph*) {
  captured = nullptr;
  return CUDA_SUCCESS;
}
CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) {
  *memory = reinterpret_cast<CUdeviceptr>(std::malloc(bytes));
  return *memory ? RecordUnsafe("allocate") : CUDA_ERROR_OUT_OF_MEMORY;
}
CUresult cuMemFree(CUdeviceptr memory) {
  std::free(Address(memory));
  return RecordUnsafe("free");
}
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  *memory = std::malloc(bytes);
  return RecordUnsafe("pin");
}
CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  return RecordUnsafe("unpin");
}
CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  if (!captured || stream != captured) std::memcpy(Address(target), Address(source), bytes);
  return Record("copy", stream);
}
CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes, CUstream stream) {
  if (!captured || stream != captured) std::memset(Address(target), value, bytes);
  return Record("set", stream);
}
CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  *library = static_cast<CUlibrary>(const_cast<void*>(code));
  return CUDA_SUCCESS;
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  const std::string entry = std::string(".entry ") + name + "(";
  *kernel =
      reinterpret_cast<CUkernel>(std::strstr(reinterpret_cast<char*>(library), entry.c_str()));
  return *kernel ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
// Runs the source of the runtime's one kernel on the CPU.
CUresult cuLaunchKernel(CUfunction, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned, CUstream stream, void** params, void**) {
  if (blocks == 0 || threads == 0 || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  const auto& conversion = *static_cast<customop::runtime::gpu::Conversion*>(params[0]);
  for (int64_t i = 0; i < conversion.count; ++i) ConvertOne(conversion, i);
  return Record("convert", stream);
}

}  // extern "C"
