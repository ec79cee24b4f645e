#include "storage.h"

#include <sys/mman.h>

#include <cstdlib>

#include "block_cache.h"
#include "failure.h"
#include "gpu.h"

namespace customop::runtime {
namespace {

constexpr uintptr_t kAlignment = 64;

thread_local Caller* current_caller = nullptr;
// Never destroyed: a library's static destructors may still make tensors.
Caller* const plain_caller = new Caller;

uintptr_t RoundUp(uintptr_t address, uintptr_t step) { return (address + step - 1) & ~(step - 1); }

// The header and the elements share one block.
class HeapStorage final : public Storage {
 public:
  explicit HeapStorage(size_t bytes)
      : Storage(reinterpret_cast<void*>(RoundUp(reinterpret_cast<uintptr_t>(this + 1), kAlignment)),
                bytes, kCpu) {}

 private:
  void Destroy() override { std::free(this); }
};

class SmallStorage final : public Storage {
 public:
  static constexpr size_t kMostBytes = 128;

  explicit SmallStorage(size_t bytes) : Storage(elements_, bytes, kCpu) {}

  static void* operator new(size_t) { return Blocks::Take(); }
  static void operator delete(void* block) { Blocks::Give(block); }

 private:
  using Blocks = BlockCache<kAlignment + kMostBytes, kAlignment>;

  void Destroy() override { delete this; }

  alignas(kAlignment) char elements_[kMostBytes];
};

static_assert(sizeof(SmallStorage) == kAlignment + SmallStorage::kMostBytes);

}  // namespace

void PreferHugePages([[maybe_unused]] void* block, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const auto first = reinterpret_cast<uintptr_t>(block);
  const uintptr_t start = RoundUp(first, kHugePage);
  madvise(reinterpret_cast<void*>(start), first + bytes - start, MADV_HUGEPAGE);
#endif
}

StorageRef AllocateOwn(size_t bytes, CustomopDevice device) {
  if (device.type != CUSTOMOP_CPU) {
    if (device.type == CUSTOMOP_GPU || device.type == CUSTOMOP_GPU_PINNED)
      return gpu::Allocate(bytes, device);
    Fail(CUSTOMOP_ERROR_KERNEL, [&] { return "cannot allocate a tensor on " + Spell(device); });
  }
  if (bytes <= SmallStorage::kMostBytes) return StorageRef(new SmallStorage(bytes));
  const size_t total = sizeof(HeapStorage) + kAlignment + bytes;
  void* block = std::malloc(total);
  if (!block)
    Fail(CUSTOMOP_ERROR_MEMORY,
         [&] { return "cannot allocate " + std::to_string(bytes) + " bytes"; });
  PreferHugePages(block, total);
  return StorageRef(new (block) HeapStorage(bytes));
}

Caller& Caller::Current() { return current_caller ? *current_caller : *plain_caller; }

Caller::Scope::Scope(Caller* caller) : current_(&current_caller), previous_(*current_) {
  *current_ = caller;
}

}  // namespace customop::runtime
