// One number of any element type, kept exactly.
#pragma once

#include "customop/dims.h"

namespace customop {

class Scalar {
 public:
  Scalar() : Scalar(0) {}

  // No `!=` here: GCC would try Tensor's, whose operand converts through this very constructor.
  template <class T, std::enable_if_t<static_cast<bool>(internals::kDtypeOf<T>), int> = 0>
  Scalar(T value) : dtype_(internals::kDtypeOf<T>) {
    __builtin_memcpy(bytes_, &value, sizeof value);
  }

  // Reading a GPU tensor waits for its stream.
  template <class T, std::enable_if_t<std::is_same_v<T, Tensor>, long> = 0>
  Scalar(const T& tensor) : dtype_(tensor.dtype()) {
    if (tensor.numel() != 1) {
      internals::Raise(CUSTOMOP_ERROR_VALUE, "a Scalar needs a tensor of one element, got shape %s",
                       {tensor.dims()});
    }
    __builtin_memcpy(bytes_, tensor.copy_to(CPUPlace(), true).data(), SizeOf(dtype_));
  }

  template <class T, class Holder = std::conditional_t<true, Tensor, T>>
  T to() const {
    const Holder holder = Holder::Create({}, CppTypeToDataType<T>::Type(), CPUPlace());
    const CustomopValue value = abi_value();
    internals::Require(customop_host->fill(holder.Handle(), &value));
    return *holder.template data<T>();
  }

  DataType dtype() const { return dtype_; }
  CustomopValue abi_value() const { return {static_cast<uint32_t>(dtype_), 1, bytes_}; }

 private:
  DataType dtype_;
  alignas(complex128) unsigned char bytes_[sizeof(complex128)];
};

}  // namespace customop
