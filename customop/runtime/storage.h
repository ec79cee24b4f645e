// Reference-counted memory, and the caller that supplies it during a call.
#pragma once

#include <atomic>
#include <memory>

#include "customop/abi.h"

// A plain call is compiled as a few flat functions, which leave out what is marked as off its path.
#define CUSTOMOP_HOT_PATH __attribute__((flatten))
#define CUSTOMOP_OFF_PATH __attribute__((noinline))

namespace customop::runtime {

class Counted {
 public:
  void Retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  int References() const { return references_.load(std::memory_order_acquire); }
  bool Unique() const { return References() == 1; }
  // For one who holds them all.
  void SetReferences(int count) { references_.store(count, std::memory_order_relaxed); }
  // For one who holds another besides.
  void DropShared(int count) { references_.fetch_sub(count, std::memory_order_acq_rel); }

 protected:
  explicit Counted(int references = 1) : references_(references) {}
  // True when the last reference goes. A sole owner needs no locked instruction.
  bool Drop() { return Unique() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1; }

 private:
  std::atomic<int> references_;
};

struct Releaser {
  template <class T>
  void operator()(T* counted) const {
    counted->Release();
  }
};

template <class T>
using Ref = std::unique_ptr<T, Releaser>;

template <class T>
Ref<T> Share(T* counted) {
  counted->Retain();
  return Ref<T>(counted);
}

inline constexpr CustomopDevice kCpu{CUSTOMOP_CPU, 0};

inline bool operator==(CustomopDevice a, CustomopDevice b) {
  return a.type == b.type && a.id == b.id;
}

// Dense memory that belongs to a caller.
struct View {
  void* data;
  const int64_t* sizes;
  int64_t rank;
  int32_t dtype;
  CustomopDevice device;
};

// May be released on any thread, and after Python has shut down.
class Storage : public Counted {
 public:
  void Release() {
    if (Drop()) Destroy();
  }

  char* data;
  size_t bytes;
  CustomopDevice device;
  // Whether this is a Loan, whose memory is someone else's.
  const bool lent;
  // Whether a library supplied the memory, and so may still reach it.
  bool foreign = false;
  // How often the host's services have written to it.
  std::atomic<uint32_t> writes{0};

 protected:
  Storage(void* data, size_t bytes, CustomopDevice device, bool lent = false, int references = 1)
      : Counted(references),
        data(static_cast<char*>(data)),
        bytes(bytes),
        device(device),
        lent(lent) {}
  virtual ~Storage() = default;
  virtual void Destroy() { delete this; }
};

using StorageRef = Ref<Storage>;

// Fresh memory costs a fault per page, which is most of a simple kernel's time on a large array.
void PreferHugePages(void* block, size_t bytes);

// The host's own memory, aligned for any vector instruction.
StorageRef AllocateOwn(size_t bytes, CustomopDevice device);

// Whoever made the running call. It decides where new tensors live, and on which stream.
class Caller {
 public:
  virtual ~Caller() = default;
  // `wanted` has no data yet.
  virtual StorageRef Allocate(const View& wanted, size_t bytes) {
    return AllocateOwn(bytes, wanted.device);
  }
  // Never a Loan: it is for a tensor that has outlived one.
  virtual StorageRef AllocateLasting(size_t bytes, CustomopDevice device) {
    return AllocateOwn(bytes, device);
  }
  virtual void* Stream(CustomopDevice device) { return nullptr; }

  // Outside a call, and on threads that a kernel starts, this is a plain Caller.
  static Caller& Current();

  // Makes a caller current on this thread while it lives.
  class Scope {
   public:
    explicit Scope(Caller* caller);
    ~Scope() { *current_ = previous_; }
    Scope(const Scope&) = delete;

   private:
    Caller** current_;
    Caller* previous_;
  };
};

}  // namespace customop::runtime
