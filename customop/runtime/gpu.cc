#include "gpu.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "failure.h"
#include "gpu_convert.h"
#include "gpu_driver.h"

namespace customop::runtime::gpu {
namespace {

constexpr char kConvertPtx[] =
#include "gpu_convert.ptx.h"
    ;

thread_local int32_t scope_device = -1;
thread_local uint64_t uses = 0;

// The context that the CUDA runtime and every framework use on a device. It is never released.
void* PrimaryContext(const Driver& cuda, int device) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, void*>;
  const std::lock_guard lock(mutex);
  void*& context = contexts[device];
  if (!context) cuda.Check(cuda.cuDevicePrimaryCtxRetain(&context, device), "open the GPU");
  return context;
}

// Allows, for this thread, calls that would otherwise spoil a graph capture going on anywhere.
class BesideCapture {
 public:
  BesideCapture() { Driver::Get().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCapture() { Driver::Get().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

class DriverStorage final : public Storage {
 public:
  DriverStorage(size_t bytes, CustomopDevice device)
      : Storage(nullptr, bytes, device), gpu_(Pinned() ? CurrentDevice() : device.id) {
    const Driver& cuda = Driver::Get();
    const Scope scope(gpu_);
    const BesideCapture beside_capture;
    constexpr unsigned kPortable = 1;
    void* memory = nullptr;
    bytes = std::max<size_t>(bytes, 1);
    cuda.Check(Pinned() ? cuda.cuMemHostAlloc(&memory, bytes, kPortable)
                        : cuda.cuMemAlloc_v2(&memory, bytes),
               "allocate memory");
    data = static_cast<char*>(memory);
  }

 private:
  ~DriverStorage() override {
    try {
      const Scope scope(gpu_);
      const BesideCapture beside_capture;
      (Pinned() ? Driver::Get().cuMemFreeHost : Driver::Get().cuMemFree_v2)(data);
    } catch (const Failure&) {
      // The process is exiting, or is a fork: the driver has gone, and its memory with it.
    }
  }

  bool Pinned() const { return device.type == CUSTOMOP_GPU_PINNED; }

  const int32_t gpu_;
};

void* Stream(CustomopDevice device) { return Caller::Current().Stream(device); }

void Launch(Conversion conversion, CustomopDevice device) {
  if (conversion.count == 0) return;
  const Driver& cuda = Driver::Get();
  const Scope scope(device.id);
  // A library, unlike a module, serves every context.
  static void* const kernel = [&] {
    const BesideCapture beside_capture;
    void *library, *found;
    cuda.Check(
        cuda.cuLibraryLoadData(&library, kConvertPtx, nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load the conversion kernel");
    cuda.Check(cuda.cuLibraryGetKernel(&found, library, "customop_convert"),
               "find the conversion kernel");
    return found;
  }();
  constexpr int64_t kThreads = 256;
  constexpr int64_t kMostBlocks = 1 << 16;
  const auto blocks = std::min((conversion.count + kThreads - 1) / kThreads, kMostBlocks);
  void* params[] = {&conversion};
  cuda.Check(
      cuda.cuLaunchKernel(kernel, blocks, 1, 1, kThreads, 1, 1, 0, Stream(device), params, nullptr),
      "launch the conversion kernel");
}

}  // namespace

Scope::Scope(int32_t device) : outer_device_(scope_device) {
  const Driver& cuda = Driver::Get();
  int wanted, current;
  cuda.Check(cuda.cuDeviceGet(&wanted, device), "find the GPU");
  // Any context on the right device will do: the caller's stream belongs to it.
  if (cuda.cuCtxGetDevice(&current) != 0 || current != wanted) {
    cuda.Check(cuda.cuCtxGetCurrent(&outer_context_), "get the current GPU");
    cuda.Check(cuda.cuCtxSetCurrent(PrimaryContext(cuda, wanted)), "switch GPUs");
    switched_ = true;
  }
  scope_device = device;
  ++uses;
}

Scope::~Scope() {
  scope_device = outer_device_;
  if (switched_) Driver::Get().cuCtxSetCurrent(outer_context_);
}

int32_t CurrentDevice() {
  if (scope_device >= 0) return scope_device;
  const Driver* cuda = Driver::IfLoaded();
  int device;
  return cuda && cuda->cuCtxGetDevice(&device) == 0 ? device : 0;
}

uint64_t Uses() { return uses; }

CUSTOMOP_OFF_PATH StorageRef Allocate(size_t bytes, CustomopDevice device) {
  return StorageRef(new DriverStorage(bytes, device));
}

void Synchronize(CustomopDevice device) {
  const Driver& cuda = Driver::Get();
  const Scope scope(device.id);
  cuda.Check(cuda.cuStreamSynchronize(Stream(device)), "wait for the GPU");
}

void Copy(void* target, CustomopDevice target_device, const void* source,
          CustomopDevice source_device, size_t bytes, bool blocking) {
  if (bytes == 0) return;
  const Driver& cuda = Driver::Get();
  const CustomopDevice device = source_device.type == CUSTOMOP_GPU ? source_device : target_device;
  // Each GPU has its own stream, and the copy must be in order on both.
  const bool between_gpus = target_device.type == CUSTOMOP_GPU && !(target_device == device);
  if (between_gpus) Synchronize(target_device);
  const Scope scope(device.id);
  cuda.Check(cuda.cuMemcpyAsync(target, source, bytes, Stream(device)), "copy a tensor");
  if (blocking || between_gpus) Synchronize(device);
}

void Convert(void* target, int32_t target_dtype, const void* source, int32_t source_dtype,
             int64_t count, CustomopDevice device) {
  Launch({target, source, count, target_dtype, source_dtype, {}}, device);
}

void Fill(void* target, int32_t dtype, const void* element, int64_t count, CustomopDevice device) {
  const auto* first = static_cast<const unsigned char*>(element);
  const size_t size = ItemSize(dtype);
  if (count && std::count(first, first + size, *first) == static_cast<ptrdiff_t>(size)) {
    const Driver& cuda = Driver::Get();
    const Scope scope(device.id);
    return cuda.Check(cuda.cuMemsetD8Async(target, *first, count * size, Stream(device)),
                      "fill a tensor");
  }
  Conversion conversion{target, nullptr, count, dtype, dtype, {}};
  std::memcpy(conversion.element, element, size);
  Launch(conversion, device);
}

}  // namespace customop::runtime::gpu
