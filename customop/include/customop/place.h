// Where a tensor's memory is.
#pragma once

#include "customop/text.h"

namespace customop {

enum class AllocationType : int8_t {
  UNDEFINED = 0,
  CPU = CUSTOMOP_CPU,
  GPU = CUSTOMOP_GPU,
  CUDA = CUSTOMOP_GPU,
  GPUPINNED = CUSTOMOP_GPU_PINNED,
  // No tensor is ever on these, but portable sources test for them.
  XPU = 4,
  CUSTOM = 9,
};

enum class PlaceType { kUNK = 0, kCPU = CUSTOMOP_CPU, kGPU = CUSTOMOP_GPU };

namespace internals {

inline int CurrentGpu() { return customop_host ? customop_host->current_gpu() : 0; }

}  // namespace internals

class Place {
 public:
  Place() = default;
  explicit Place(CustomopDevice device) : device_(device) {}
  explicit Place(AllocationType type, int id) : device_{static_cast<int32_t>(type), id} {}
  // A GPU without a number is the one that the op's inputs are on.
  explicit Place(AllocationType type)
      : Place(type, type == AllocationType::GPU ? internals::CurrentGpu() : 0) {}
  Place(PlaceType type) : Place(static_cast<AllocationType>(type)) {}

  AllocationType GetType() const { return static_cast<AllocationType>(device_.type); }
  int GetDeviceId() const { return device_.id; }
  std::string DebugString() const { return internals::Format(nullptr, {*this}); }

  CustomopDevice abi_device() const { return device_; }
  CustomopValue abi_value() const { return {CUSTOMOP_DEVICE, 1, &device_}; }

  friend bool operator==(const Place& a, const Place& b) {
    return a.device_.type == b.device_.type && a.device_.id == b.device_.id;
  }
  friend bool operator==(const Place& a, PlaceType b) { return a.device_.type == int32_t(b); }
  friend bool operator==(PlaceType a, const Place& b) { return b == a; }
  friend bool operator!=(const Place& a, const Place& b) { return !(a == b); }
  friend bool operator!=(const Place& a, PlaceType b) { return !(a == b); }
  friend bool operator!=(PlaceType a, const Place& b) { return !(a == b); }

 private:
  CustomopDevice device_{};
};

struct CPUPlace : Place {
  CPUPlace() : Place(AllocationType::CPU, 0) {}
  CPUPlace(const Place&) : CPUPlace() {}
};

struct GPUPlace : Place {
  GPUPlace() : Place(AllocationType::GPU) {}
  explicit GPUPlace(int id) : Place(AllocationType::GPU, id) {}
  GPUPlace(const Place& place) : GPUPlace(place.GetDeviceId()) {}
};

struct GPUPinnedPlace : Place {
  GPUPinnedPlace() : Place(AllocationType::GPUPINNED, 0) {}
};

inline GPUPlace DefaultGPUPlace() { return GPUPlace(); }

inline bool is_cpu_place(const Place& place) { return place.GetType() == AllocationType::CPU; }
inline bool is_gpu_place(const Place& place) { return place.GetType() == AllocationType::GPU; }

}  // namespace customop
