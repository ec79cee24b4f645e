// DataType, and the way between it and C++ types.
#pragma once

#include <iosfwd>
#include <string>

#include "customop/abi.h"
#include "customop/complex.h"
#include "customop/small_float.h"

namespace customop {

#define CUSTOMOP_ROW_(constant, code, name, bytes) constant = code,
enum class DataType : int32_t { CUSTOMOP_DTYPES(CUSTOMOP_ROW_) NUM_DATA_TYPES, ALL_DTYPE = 0 };
#undef CUSTOMOP_ROW_

constexpr size_t SizeOf(DataType dtype) {
#define CUSTOMOP_ROW_(constant, code, name, bytes) dtype == DataType::constant ? bytes:
  return CUSTOMOP_DTYPES(CUSTOMOP_ROW_) 0;
#undef CUSTOMOP_ROW_
}

constexpr const char* DataTypeName(DataType dtype) {
#define CUSTOMOP_ROW_(constant, code, name, bytes) dtype == DataType::constant ? name:
  return CUSTOMOP_DTYPES(CUSTOMOP_ROW_) "invalid";
#undef CUSTOMOP_ROW_
}

inline std::string DataTypeToString(DataType dtype) { return DataTypeName(dtype); }

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             DataType dtype) {
  return out << DataTypeName(dtype);
}

#define CUSTOMOP_NUMERIC_TYPES(X) \
  X(BOOL, bool)                   \
  X(UINT8, uint8_t)               \
  X(INT8, int8_t)                 \
  X(UINT16, uint16_t)             \
  X(INT16, int16_t)               \
  X(UINT32, uint32_t)             \
  X(INT32, int32_t)               \
  X(UINT64, uint64_t)             \
  X(INT64, int64_t)               \
  X(FLOAT32, float)               \
  X(FLOAT64, double)              \
  X(COMPLEX64, complex64)         \
  X(COMPLEX128, complex128)       \
  X(FLOAT16, float16)             \
  X(BFLOAT16, bfloat16)           \
  X(FLOAT8_E4M3FN, float8_e4m3fn) \
  X(FLOAT8_E5M2, float8_e5m2)

template <DataType kDtype>
struct DataTypeToCppType;

namespace internals {

// Integers go by size and sign, so `long long` is int64 whichever type int64_t names.
template <class T>
constexpr DataType IntegerDtype() {
  if constexpr (std::is_integral_v<T>) {
    constexpr int width = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    if (sizeof(T) <= 8) return DataType(CUSTOMOP_UINT8 + 2 * width + std::is_signed_v<T>);
  }
  return DataType::UNDEFINED;
}

template <class T>
inline constexpr DataType kDtypeOf = IntegerDtype<T>();

}  // namespace internals

#define CUSTOMOP_ROW_(constant, Type)            \
  template <>                                    \
  struct DataTypeToCppType<DataType::constant> { \
    using type = Type;                           \
  };                                             \
  template <>                                    \
  inline constexpr DataType internals::kDtypeOf<Type> = DataType::constant;
CUSTOMOP_NUMERIC_TYPES(CUSTOMOP_ROW_)
#undef CUSTOMOP_ROW_

template <class T>
struct CppTypeToDataType {
  static constexpr DataType Type() {
    constexpr DataType dtype = internals::kDtypeOf<std::remove_cv_t<T>>;
    static_assert(dtype != DataType::UNDEFINED, "this C++ type is not a tensor element type");
    return dtype;
  }
};

}  // namespace customop
