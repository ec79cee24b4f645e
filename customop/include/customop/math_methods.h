// The array math that Paddle offers as methods of Tensor. Using one needs customop/math.h.
#pragma once

#include "customop/scalar.h"

namespace customop::arithmetic {

// The name is for the compiler's message when that header is missing.
struct DefinedInCustomopMathH;

template <class T, class Service = DefinedInCustomopMathH>
class MathMethods {
 public:
#define CUSTOMOP_METHOD_(name, function, parameters, ...)                        \
  T name parameters const {                                                      \
    return Service::One(#function, {static_cast<const T&>(*this), __VA_ARGS__}); \
  }
#define CUSTOMOP_NAMESAKE_(name, parameters, ...) \
  CUSTOMOP_METHOD_(name, name, parameters, __VA_ARGS__)
#define CUSTOMOP_BINARY_(name) CUSTOMOP_NAMESAKE_(name, (const T& y), y)
#define CUSTOMOP_ARITHMETIC_(name) \
  CUSTOMOP_BINARY_(name) CUSTOMOP_NAMESAKE_(name, (const Scalar& y), y)
  // clang-format off
  CUSTOMOP_NAMESAKE_(abs, (), )
  CUSTOMOP_NAMESAKE_(bitwise_not, (), )
  CUSTOMOP_NAMESAKE_(exp, (), )
  CUSTOMOP_NAMESAKE_(floor, (), )
  CUSTOMOP_NAMESAKE_(log, (), )
  CUSTOMOP_ARITHMETIC_(add)
  CUSTOMOP_ARITHMETIC_(subtract)
  CUSTOMOP_ARITHMETIC_(multiply)
  CUSTOMOP_ARITHMETIC_(divide)
  CUSTOMOP_BINARY_(bitwise_and)
  CUSTOMOP_BINARY_(bitwise_or)
  CUSTOMOP_BINARY_(bitwise_xor)
  CUSTOMOP_BINARY_(elementwise_pow)
  CUSTOMOP_BINARY_(equal)
  CUSTOMOP_BINARY_(not_equal)
  CUSTOMOP_BINARY_(greater_equal)
  CUSTOMOP_BINARY_(greater_than)
  CUSTOMOP_BINARY_(less_equal)
  CUSTOMOP_BINARY_(less_than)
  CUSTOMOP_BINARY_(maximum)
  CUSTOMOP_BINARY_(minimum)
  CUSTOMOP_BINARY_(gather_nd)
  CUSTOMOP_METHOD_(pow, elementwise_pow, (const T& y), y)
  CUSTOMOP_NAMESAKE_(pow, (const Scalar& y), y)
  CUSTOMOP_NAMESAKE_(scale, (const Scalar& by = 1.0, const Scalar& bias = 0.0, bool after = true),
                     by, bias, after)
  CUSTOMOP_NAMESAKE_(matmul, (const T& y, bool transpose_x = false, bool transpose_y = false),
                     y, transpose_x, transpose_y)
  CUSTOMOP_NAMESAKE_(max, (const IntArray& axes = {}, bool keepdim = false), axes, keepdim)
  CUSTOMOP_NAMESAKE_(sum, (const IntArray& axes = {}, DataType dtype = {}, bool keepdim = false),
                     axes, dtype, keepdim)
  CUSTOMOP_NAMESAKE_(expand, (const IntArray& shape), shape)
  CUSTOMOP_NAMESAKE_(tile, (const IntArray& repeats = {}), repeats)
  CUSTOMOP_NAMESAKE_(roll, (const IntArray& shifts = {}, const IntArray& axes = {}), shifts, axes)
  CUSTOMOP_NAMESAKE_(scatter, (const T& index, const T& updates, bool overwrite = true),
                     index, updates, overwrite)
  CUSTOMOP_NAMESAKE_(scatter_nd_add, (const T& index, const T& updates), index, updates)
  // clang-format on
#undef CUSTOMOP_ARITHMETIC_
#undef CUSTOMOP_BINARY_
#undef CUSTOMOP_NAMESAKE_
#undef CUSTOMOP_METHOD_
};

}  // namespace customop::arithmetic
