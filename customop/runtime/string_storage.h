// The memory of string tensors, whose elements own more memory and so cannot be copied as bytes.
#pragma once

#include "storage.h"

namespace customop::runtime {

// All the strings are empty.
StorageRef AllocateStrings(size_t bytes, CustomopDevice device);

// The ranges may overlap.
void CopyStrings(void* target, const void* source, size_t bytes);

}  // namespace customop::runtime
