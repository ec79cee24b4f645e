// from_blob: a tensor on memory that the kernel supplies.
#pragma once

#include "customop/devices.h"
#include "customop/tensor.h"

namespace customop {

// `deleter(data)` runs once the last tensor on the memory is gone. Nothing says who else can reach
// that memory, so an op's output on it is copied.
template <class Deleter = std::nullptr_t>
Tensor from_blob(void* data, const IntArray& shape, DataType dtype, DataLayout = DataLayout::NCHW,
                 const Place& place = {}, Deleter deleter = nullptr) {
  if (!customop_host) return Tensor::TooEarly();
  struct Owner {
    void* data;
    Deleter deleter;

    static void Release(void* context) {
      auto* owner = static_cast<Owner*>(context);
      if constexpr (std::is_assignable_v<Deleter&, std::nullptr_t>) {
        if constexpr (!std::is_null_pointer_v<Deleter>) {
          if (owner->deleter) owner->deleter(owner->data);
        }
      } else {
        owner->deleter(owner->data);
      }
      delete owner;
    }
  };
  const Place actual = place == Place() ? internals::PlaceOfPointer(data) : place;
  return Tensor::Adopt(customop_host->wrap(data, shape.Get(), shape.size(),
                                           static_cast<int32_t>(dtype), actual.abi_device(),
                                           &Owner::Release, new Owner{data, std::move(deleter)}));
}

template <class Deleter = std::nullptr_t>
Tensor from_blob(void* data, const IntArray& shape, const IntArray& strides, DataType dtype,
                 DataLayout layout = DataLayout::NCHW, const Place& place = {},
                 Deleter deleter = nullptr) {
  auto tensor = from_blob(data, shape, dtype, layout, place, std::move(deleter));
  bool dense = strides.size() == shape.size();
  for (int axis = 0; dense && tensor.numel() && axis < shape.size(); ++axis) {
    dense = shape[axis] == 1 || strides[axis] == tensor.strides()[axis];
  }
  if (!dense) {
    internals::Raise(CUSTOMOP_ERROR_UNIMPLEMENTED,
                     "from_blob: tensors are dense, so the shape %s needs the strides %s, got %s",
                     {shape, tensor.strides(), strides});
  }
  return tensor;
}

}  // namespace customop
