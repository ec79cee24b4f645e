#include "elements.h"

#include <algorithm>
#include <cstring>

#include "failure.h"

namespace customop::runtime {
namespace {

[[noreturn]] void RefuseDtype(int32_t dtype) {
  throw Failure(CUSTOMOP_ERROR_TYPE,
                std::string("expected numbers, got ") + DataTypeName(DataType(dtype)));
}

}  // namespace

void ConvertElements(void* target, int32_t target_dtype, const void* source, int32_t source_dtype,
                     int64_t count) {
  const bool numeric = VisitNumeric(target_dtype, [&](auto to) {
    using To = decltype(to);
    const bool numeric = VisitNumeric(source_dtype, [&](auto from) {
      using From = decltype(from);
      if constexpr (std::is_same_v<To, From>) {
        std::memmove(target, source, count * sizeof(To));
      } else {
        const From* first = static_cast<const From*>(source);
        std::transform(first, first + count, static_cast<To*>(target),
                       [](From value) { return ConvertElement<To>(value); });
      }
    });
    if (!numeric) RefuseDtype(source_dtype);
  });
  if (!numeric) RefuseDtype(target_dtype);
}

void FillElements(void* target, int32_t dtype, const void* element, int64_t count) {
  VisitNumeric(dtype, [&](auto zero) {
    using T = decltype(zero);
    const T value = *static_cast<const T*>(element);
    if (std::memcmp(&value, &zero, sizeof value) == 0) {
      std::memset(target, 0, count * sizeof value);
    } else {
      std::fill_n(static_cast<T*>(target), count, value);
    }
  });
}

}  // namespace customop::runtime
