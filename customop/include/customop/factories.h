// Functions that make tensors. The `_like` forms default to their argument's dtype and place.
#pragma once

#include "customop/tensor.h"

namespace customop {

inline Tensor empty(const IntArray& shape, DataType dtype = DataType::FLOAT32,
                    const Place& place = CPUPlace()) {
  return Tensor::Create(shape, dtype, place);
}

inline Tensor empty_like(const Tensor& x, DataType dtype = DataType::UNDEFINED,
                         const Place& place = {}) {
  const CustomopTensor& model = *x.Handle();
  return empty(x.dims(), dtype == DataType::UNDEFINED ? DataType(model.dtype) : dtype,
               place == Place() ? Place(model.device) : place);
}

namespace internals {

inline Tensor Filled(Tensor tensor, const Scalar& value) {
  const CustomopValue element = value.abi_value();
  if (tensor.defined()) Require(customop_host->fill(tensor.Handle(), &element));
  return tensor;
}

}  // namespace internals

inline Tensor full(const IntArray& shape, const Scalar& value, DataType dtype = DataType::FLOAT32,
                   const Place& place = CPUPlace()) {
  return internals::Filled(empty(shape, dtype, place), value);
}

inline Tensor full_like(const Tensor& x, const Scalar& value, DataType dtype = DataType::UNDEFINED,
                        const Place& place = {}) {
  return internals::Filled(empty_like(x, dtype, place), value);
}

inline Tensor zeros(const IntArray& shape, DataType dtype = DataType::FLOAT32,
                    const Place& place = CPUPlace()) {
  return full(shape, 0, dtype, place);
}

inline Tensor zeros_like(const Tensor& x, DataType dtype = DataType::UNDEFINED,
                         const Place& place = {}) {
  return full_like(x, 0, dtype, place);
}

inline Tensor ones(const IntArray& shape, DataType dtype = DataType::FLOAT32,
                   const Place& place = CPUPlace()) {
  return full(shape, 1, dtype, place);
}

inline Tensor ones_like(const Tensor& x, DataType dtype = DataType::UNDEFINED,
                        const Place& place = {}) {
  return full_like(x, 1, dtype, place);
}

// A view with another shape. One size may be -1, to be worked out; 0 keeps that axis of `x`.
inline Tensor reshape(const Tensor& x, IntArray shape) {
  int64_t known = 1;
  int64_t* open = nullptr;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && x.numel() != 0 && axis < x.dims().size()) shape[axis] = x.dims()[axis];
    if (shape[axis] == -1 && !open) {
      open = &shape[axis];
    } else {
      known *= shape[axis];
    }
  }
  if (open && known > 0 && x.numel() % known == 0) *open = x.numel() / known;
  if (product(shape) != x.numel()) {
    internals::Raise(CUSTOMOP_ERROR_VALUE, "cannot reshape %s to %s", {x.dims(), shape});
  }
  return x.View(0, shape);
}

}  // namespace customop
