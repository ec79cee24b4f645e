// A few spare blocks of one size for each thread. A small call would spend a fifth of its time in
// malloc without them.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <new>

namespace customop::runtime {

template <size_t kBytes, size_t kAlignment = alignof(std::max_align_t)>
class BlockCache {
 public:
  static void* Take() {
    Spare* spare = spares_.first;
    if (!spare) return TakeNew();
    spares_.first = spare->next;
    ++spares_.room;
    return spare;
  }

  // Any thread may give a block back, even while it exits.
  static void Give(void* block) {
    if (spares_.room == 0) return std::free(block);
    --spares_.room;
    spares_.first = new (block) Spare{spares_.first};
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr int kRoom = 0;
#else
  static constexpr int kRoom = 64;
#endif

  struct Spare {
    Spare* next;
  };

  struct Spares {
    Spare* first;
    int room;
  };

  // A thread has room for spares only while it has one of these to free them.
  struct Keeper {
    Keeper() { spares_.room = kRoom; }
    ~Keeper() {
      while (spares_.first) std::free(Take());
      spares_.room = 0;
    }
  };

  __attribute__((noinline)) static void* TakeNew() {
    thread_local Keeper keeper;
    void* block;
    if (posix_memalign(&block, kAlignment, kBytes) != 0) throw std::bad_alloc();
    return block;
  }

  static inline thread_local Spares spares_{};
};

}  // namespace customop::runtime
