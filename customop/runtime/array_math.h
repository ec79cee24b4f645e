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
  // The base's count of writes when the copy last agreed with it.
  std::atomic<uint32_t> writes;
};

// CustomopHost::view. Of a strided view in its own shape, which is contiguous(), it is a copy.
TensorRef ViewOf(const Tensor& base, int64_t offset, const int64_t* sizes, int64_t rank);

void CatchUpWithOrigin(Origin& origin);
void WriteThroughOrigin(Origin& origin, const std::function<void()>& write);

// Gives `tensor`, once it shows what the host has written to the tensor that it is a view of.
inline const Tensor& UpToDate(const Tensor& tensor) {
  if (tensor.origin) CatchUpWithOrigin(*tensor.origin);
  return tensor;
}

// Runs `write`, which changes `target`, and passes the change on to what `target` is a view of.
template <class Write>
void WriteThrough(const Tensor& target, Write&& write) {
  if (target.origin) {
    WriteThroughOrigin(*target.origin, write);
  } else {
    write();
  }
  target.storage()->writes.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace customop::runtime
