// The threads behind parallel_for. There are none until a loop needs them.
#pragma once

#include <cstdint>

namespace customop::runtime {

using RangeBody = int (*)(void* context, int64_t first, int64_t last);

// CustomopHost::parallel_for. False if a range failed.
bool ParallelFor(int64_t begin, int64_t end, int64_t grain, RangeBody body, void* context);

}  // namespace customop::runtime
