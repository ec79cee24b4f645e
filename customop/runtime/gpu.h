// CUDA, through the driver's API. The driver is loaded by the first call that needs a GPU.
// Work goes on the current Caller's stream, and only what says so waits for it.
#pragma once

#include "storage.h"

namespace customop::runtime::gpu {

// Makes a device current on this thread while it lives.
class Scope {
 public:
  explicit Scope(int32_t device);
  ~Scope();
  Scope(const Scope&) = delete;

 private:
  int32_t outer_device_;
  bool switched_ = false;
  void* outer_context_ = nullptr;
};

// The innermost Scope's device, or else the driver's current one, or else 0. Loads no driver.
int32_t CurrentDevice();

// How many Scopes this thread has made: if it has not changed, nothing was asked of a GPU.
uint64_t Uses();

// GPU or pinned memory from the driver. Freeing it waits for the device.
StorageRef Allocate(size_t bytes, CustomopDevice device);

// Waits for the current Caller's stream.
void Synchronize(CustomopDevice device);

// At least one side is on a GPU.
void Copy(void* target, CustomopDevice target_device, const void* source,
          CustomopDevice source_device, size_t bytes, bool blocking);

void Convert(void* target, int32_t target_dtype, const void* source, int32_t source_dtype,
             int64_t count, CustomopDevice device);

// `element` is in CPU memory, and has the target's dtype.
void Fill(void* target, int32_t dtype, const void* element, int64_t count, CustomopDevice device);

}  // namespace customop::runtime::gpu
