// CustomopHost::wrap: a tensor on a library's own memory.
#pragma once

#include "tensor.h"

namespace customop::runtime {

TensorRef WrapBlob(const View& view, void (*release)(void*), void* context);

}  // namespace customop::runtime
