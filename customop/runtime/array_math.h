// CustomopHost::compute: runs a function of customop.array_math on a kernel's tensors.
#pragma once

#include <functional>

#include "tensor.h"

namespace customop::runtime {

void Compute(const char* function, const CustomopValue* args, int64_t num_args,
             CustomopTensor** results, int64_t num_results);

// Tensors are dense, so a view that is not, such as a transpose, is a copy that knows its origin.
struct Origin {
  TensorRef base;
  TensorRef copy;
  int64_t offset;         // in elements
  CustomopShape strides;  // in bytes
};

void WriteThroughOrigin(const Origin& origin, const std::function<void()>& write);

// Runs `write`, which changes `target`, and passes the change on to what `target` is a view of.
template <class Write>
void WriteThrough(const Tensor& target, Write&& write) {
  if (target.origin) return WriteThroughOrigin(*target.origin, write);
  write();
}

}  // namespace customop::runtime
