// Loops over elements in CPU memory, for any numeric dtype.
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
bool VisitNumeric(int32_t dtype, Visitor&& visit) {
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

// The ranges may overlap only if the dtypes are the same.
void ConvertElements(void* target, int32_t target_dtype, const void* source, int32_t source_dtype,
                     int64_t count);

// `element` has the target's dtype.
void FillElements(void* target, int32_t dtype, const void* element, int64_t count);

}  // namespace customop::runtime
