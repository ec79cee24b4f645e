#include "gpu_driver.h"

#include <dlfcn.h>

#include <atomic>

#include "failure.h"

namespace customop::runtime::gpu {
namespace {

constexpr char kLibrary[] = "libcuda.so.1";
constexpr int kOutOfMemory = 2;
constexpr int kNotInitialized = 3;

std::atomic<const Driver*> opened{nullptr};

// Threads may race here, and then one table is wasted.
const Driver* Open(int flags) {
  if (const Driver* driver = opened.load()) return driver;
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL | flags);
  if (!library) return nullptr;
  Driver driver;
#define CUSTOMOP_ROW_(name, ...)                                                          \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(library, #name));           \
  if (!driver.name) {                                                                     \
    throw Failure(CUSTOMOP_ERROR_KERNEL,                                                  \
                  "the NVIDIA driver lacks " #name "; CUDA 12 is the oldest that works"); \
  }
  CUSTOMOP_DRIVER_FUNCTIONS(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_
  return opened = new Driver(driver);
}

}  // namespace

const Driver& Driver::Get() {
  static const Driver* const initialized = [] {
    const Driver* driver = Open(0);
    if (!driver) {
      throw Failure(CUSTOMOP_ERROR_KERNEL,
                    std::string("a GPU is needed, but there is no NVIDIA driver: ") + dlerror());
    }
    driver->Check(driver->cuInit(0), "start CUDA");
    return driver;
  }();
  return *initialized;
}

const Driver* Driver::IfLoaded() { return Open(RTLD_NOLOAD); }

void Driver::Check(int result, const char* doing) const {
  if (result == 0) return;
  Fail(result == kOutOfMemory ? CUSTOMOP_ERROR_MEMORY : CUSTOMOP_ERROR_KERNEL, [&] {
    const char* text = nullptr;
    cuGetErrorString(result, &text);
    return std::string("cannot ") + doing + ": " + (text ? text : "unknown error") +
           " (CUDA driver error " + std::to_string(result) + ")" +
           (result == kNotInitialized ? "; CUDA does not survive a fork, so spawn workers" : "");
  });
}

}  // namespace customop::runtime::gpu
