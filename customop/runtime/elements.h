// Elements of any numeric dtype, and loops over them in CPU memory.
#pragma once

#include "customop/dtype.h"

namespace customop::runtime {

inline size_t ItemSize(int32_t dtype) {
#define CUSTOMOP_ROW_(constant, code, name, bytes) bytes,
  static constexpr uint8_t kSizes[] = {CUSTOMOP_DTYPES(CUSTOMOP_ROW_)};
#undef CUSTOMOP_ROW_
  return kSizes[dtype];
}

// Calls `visit` with a zero of the dtype's C++ type. False if the dtype is not numeric.
template <class Visitor>
CUSTOMOP_HOST_DEVICE bool VisitNumeric(int32_t dtype, Visitor&& visit) {
  switch (dtype) {
#define CUSTOMOP_ROW_(constant, Type) \
  case CUSTOMOP_##constant:           \
    visit(Type{});                    \
    return true;
    CUSTOMOP_NUMERIC_TYPES(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_
    default:
      return false;
  }
}

template <class T>
constexpr bool kIsComplex = std::is_same_v<T, complex64> || std::is_same_v<T, complex128>;

template <class To, class From>
CUSTOMOP_HOST_DEVICE To ConvertElement(From value) {
  if constexpr (kIsComplex<From> && !kIsComplex<To> && !std::is_same_v<To, bool>) {
    return ConvertElement<To>(value.real);
  } else if constexpr (std::is_integral_v<To> && sizeof(To) < 4 && !std::is_same_v<To, bool>) {
    // Through int, so that a negative float wraps as an integer would.
    return static_cast<To>(static_cast<int>(value));
  } else {
    return static_cast<To>(value);
  }
}

// The ranges may overlap only if the dtypes are the same.
void ConvertElements(void* target, int32_t target_dtype, const void* source, int32_t source_dtype,
                     int64_t count);

// `element` has the target's dtype.
void FillElements(void* target, int32_t dtype, const void* element, int64_t count);

}  // namespace customop::runtime
