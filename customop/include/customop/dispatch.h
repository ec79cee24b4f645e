// PD_DISPATCH_*_TYPES(dtype, name, body) calls `body` with `data_t` naming the element type.
#pragma once

#include "customop/error.h"

#define CUSTOMOP_CASE_(dtype, ...)                                                       \
  case dtype: {                                                                          \
    using data_t [[maybe_unused]] = typename ::customop::DataTypeToCppType<dtype>::type; \
    __VA_ARGS__();                                                                       \
    break;                                                                               \
  }

#define CUSTOMOP_FLOATING_(...)                              \
  CUSTOMOP_CASE_(::customop::DataType::FLOAT32, __VA_ARGS__) \
  CUSTOMOP_CASE_(::customop::DataType::FLOAT64, __VA_ARGS__)
#define CUSTOMOP_HALF_(...)                                  \
  CUSTOMOP_CASE_(::customop::DataType::FLOAT16, __VA_ARGS__) \
  CUSTOMOP_CASE_(::customop::DataType::BFLOAT16, __VA_ARGS__)
#define CUSTOMOP_COMPLEX_(...)                                 \
  CUSTOMOP_CASE_(::customop::DataType::COMPLEX64, __VA_ARGS__) \
  CUSTOMOP_CASE_(::customop::DataType::COMPLEX128, __VA_ARGS__)
#define CUSTOMOP_INTEGRAL_(...)                            \
  CUSTOMOP_CASE_(::customop::DataType::UINT8, __VA_ARGS__) \
  CUSTOMOP_CASE_(::customop::DataType::INT8, __VA_ARGS__)  \
  CUSTOMOP_CASE_(::customop::DataType::INT16, __VA_ARGS__) \
  CUSTOMOP_CASE_(::customop::DataType::INT32, __VA_ARGS__) \
  CUSTOMOP_CASE_(::customop::DataType::INT64, __VA_ARGS__)

#define CUSTOMOP_SWITCH_(dtype, name, ...)                          \
  [&] {                                                             \
    switch (const ::customop::DataType customop_dtype = (dtype)) {  \
      __VA_ARGS__                                                   \
      default:                                                      \
        PD_THROW(name, " is not implemented for ", customop_dtype); \
    }                                                               \
  }()

#define PD_DISPATCH_FLOATING_TYPES(dtype, name, ...) \
  CUSTOMOP_SWITCH_(dtype, #name, CUSTOMOP_FLOATING_(__VA_ARGS__))
#define PD_DISPATCH_INTEGRAL_TYPES(dtype, name, ...) \
  CUSTOMOP_SWITCH_(dtype, #name, CUSTOMOP_INTEGRAL_(__VA_ARGS__))
#define PD_DISPATCH_COMPLEX_TYPES(dtype, name, ...) \
  CUSTOMOP_SWITCH_(dtype, #name, CUSTOMOP_COMPLEX_(__VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_HALF_TYPES(dtype, name, ...) \
  CUSTOMOP_SWITCH_(dtype, #name, CUSTOMOP_FLOATING_(__VA_ARGS__) CUSTOMOP_HALF_(__VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES(dtype, name, ...) \
  CUSTOMOP_SWITCH_(dtype, #name, CUSTOMOP_FLOATING_(__VA_ARGS__) CUSTOMOP_INTEGRAL_(__VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES(dtype, name, ...) \
  CUSTOMOP_SWITCH_(dtype, #name, CUSTOMOP_FLOATING_(__VA_ARGS__) CUSTOMOP_COMPLEX_(__VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES(dtype, name, ...)      \
  CUSTOMOP_SWITCH_(dtype, #name,                                                   \
                   CUSTOMOP_FLOATING_(__VA_ARGS__) CUSTOMOP_INTEGRAL_(__VA_ARGS__) \
                       CUSTOMOP_COMPLEX_(__VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_COMPLEX_AND_1_TYPE(extra, dtype, name, ...)      \
  CUSTOMOP_SWITCH_(dtype, #name,                                                  \
                   CUSTOMOP_FLOATING_(__VA_ARGS__) CUSTOMOP_COMPLEX_(__VA_ARGS__) \
                       CUSTOMOP_CASE_(extra, __VA_ARGS__))
#define PD_DISPATCH_FLOATING_AND_COMPLEX_AND_2_TYPES(first, second, dtype, name, ...) \
  CUSTOMOP_SWITCH_(dtype, #name,                                                      \
                   CUSTOMOP_FLOATING_(__VA_ARGS__) CUSTOMOP_COMPLEX_(__VA_ARGS__)     \
                       CUSTOMOP_CASE_(first, __VA_ARGS__) CUSTOMOP_CASE_(second, __VA_ARGS__))
