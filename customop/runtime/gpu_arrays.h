// GPU memory from an array library's own allocator, which reuses it in stream order.
#pragma once

#include "family.h"

namespace customop::runtime {

// Calls `empty(shape, dtype name, device id)`, taking the GIL to do so.
StorageRef AllocateArray(Family& family, PyObject* empty, const View& wanted);

// The very array that was allocated for this tensor, so that the library can go on tracking its
// streams. A tensor that is not exactly such an array is first copied into one.
Owned AllocatedArray(Family& family, TensorRef tensor);

}  // namespace customop::runtime
