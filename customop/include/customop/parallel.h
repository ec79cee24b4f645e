// A loop on every core, from the host's one pool of threads.
#pragma once

#include "customop/error.h"

namespace customop {

// Calls body(first, last) on ranges that together cover [begin, end), each at least `grain` long,
// and returns when all are done. The first exception stops new ranges and is rethrown here.
template <class Body>
void parallel_for(int64_t begin, int64_t end, int64_t grain, Body&& body) {
  if (end <= begin) return;
  if ((end - begin) / 2 < grain || !customop_host) return static_cast<void>(body(begin, end));

  struct Loop {
    Body& body;
    std::exception_ptr error;
    bool failed;
  } shared{body, nullptr, false};
  const auto run = [](void* context, int64_t first, int64_t last) noexcept {
    Loop& loop = *static_cast<Loop*>(context);
    try {
      loop.body(first, last);
      return 0;
    } catch (...) {
      if (!__atomic_test_and_set(&loop.failed, __ATOMIC_RELAXED)) {
        loop.error = std::current_exception();
      }
      return 1;
    }
  };
  const int status = customop_host->parallel_for(begin, end, grain, run, &shared);
  if (shared.error) std::rethrow_exception(shared.error);
  internals::Require(status);
}

}  // namespace customop
