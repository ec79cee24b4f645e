// The runtime's one GPU kernel, which serves cast() and full().
#pragma once

#include "elements.h"

namespace customop::runtime::gpu {

struct Conversion {
  void* target;
  // If null, every element of the target becomes `element`.
  const void* source;
  int64_t count;
  int32_t target_dtype;
  int32_t source_dtype;
  uint64_t element[2];
};

// Goes through the widest type of its kind, so that the code grows with the number of dtypes and
// not with its square.
CUSTOMOP_HOST_DEVICE inline void ConvertOne(const Conversion& conversion, int64_t index) {
  complex128 number;
  int64_t integer = 0;
  bool is_integer = false;
  VisitNumeric(conversion.source_dtype, [&](auto zero) {
    using From = decltype(zero);
    From value;
    if (conversion.source) {
      value = static_cast<const From*>(conversion.source)[index];
    } else {
      __builtin_memcpy(static_cast<void*>(&value), conversion.element, sizeof value);
    }
    number = ConvertElement<complex128>(value);
    if constexpr (std::is_integral_v<From>) integer = value, is_integer = true;
  });
  VisitNumeric(conversion.target_dtype, [&](auto zero) {
    using To = decltype(zero);
    To& element = static_cast<To*>(conversion.target)[index];
    element = ConvertElement<To>(number);
    if constexpr (std::is_integral_v<To>) {
      if (is_integer) element = static_cast<To>(integer);
    }
  });
}

}  // namespace customop::runtime::gpu
