// Array math inside kernels, with Paddle's signatures. The host computes it.
//
// Each function is a template whose body depends on its parameter, so that one which is never
// called costs the compiler next to nothing.
#pragma once

#include <tuple>

#include "customop/factories.h"

namespace customop {
namespace internals {

// It points at the argument, so it lasts for one full expression.
struct Operand : CustomopValue {
  Operand(const Tensor& tensor) : CustomopValue{CUSTOMOP_TENSOR, 1, &tensor} {}
  template <class T, std::enable_if_t<std::is_same_v<T, Tensor>, int> = 0>
  Operand(const std::vector<T>& tensors)
      : CustomopValue{CUSTOMOP_TENSOR | CUSTOMOP_LIST, static_cast<int64_t>(tensors.size()),
                      tensors.data()} {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, long> = 0>
  Operand(const T& number) : CustomopValue{static_cast<uint32_t>(kDtypeOf<T>), 1, &number} {}
  template <class T, std::enable_if_t<kHasAbiValue<T>, short> = 0>
  Operand(const T& value) : CustomopValue(value.abi_value()) {}
  Operand(const DataType& dtype) : CustomopValue(Piece(dtype)) {}
  Operand(const std::string& text) : CustomopValue(Piece(text)) {}
};

template <class T>
struct MathService {
  using Operands = std::initializer_list<Operand>;

  static void Run(const char* name, Operands operands, T* results, size_t count) {
    if (!customop_host) return void(T::TooEarly());
    Require(customop_host->compute(name, operands.begin(), static_cast<int64_t>(operands.size()),
                                   reinterpret_cast<CustomopTensor**>(results),
                                   static_cast<int64_t>(count)));
  }
  static T One(const char* name, Operands operands) {
    T result;
    Run(name, operands, &result, 1);
    return result;
  }
  static std::tuple<T, T> Two(const char* name, Operands operands) {
    T results[2];
    Run(name, operands, results, 2);
    return {results[0], results[1]};
  }
  static std::vector<T> Many(int64_t count, const char* name, Operands operands) {
    std::vector<T> results(static_cast<size_t>(count > 0 ? count : 0));
    Run(name, operands, results.data(), results.size());
    return results;
  }
  static T& InPlace(T& target, const char* name, Operands operands) {
    Run(name, operands, nullptr, 0);
    return target;
  }
};

// Sources written for Paddle 2.4 name the dtype of argmax() by a number.
inline DataType IndexDtype(int code) {
  if (code == 2) return DataType::INT32;
  if (code == 3 || code == -1) return DataType::INT64;
  Raise(CUSTOMOP_ERROR_VALUE, "an index's dtype must be 2 (int32) or 3 (int64), got %d", {code});
}

}  // namespace internals

namespace math {

#define CUSTOMOP_LAZY_ template <class M = internals::MathService<Tensor>>
#define CUSTOMOP_OPEN_(...) __VA_ARGS__
#define CUSTOMOP_FUNCTION_(name, parameters, ...) \
  CUSTOMOP_LAZY_ Tensor name parameters { return M::One(#name, {__VA_ARGS__}); }
#define CUSTOMOP_IN_PLACE_(name, parameters, ...) \
  CUSTOMOP_LAZY_ Tensor& name##_ parameters { return M::InPlace(x, #name "_", {__VA_ARGS__}); }
// These declare name(x, ...) and name_(x, ...).
#define CUSTOMOP_BOTH_(name, rest, ...)                                            \
  CUSTOMOP_FUNCTION_(name, (const Tensor& x, CUSTOMOP_OPEN_ rest), x, __VA_ARGS__) \
  CUSTOMOP_IN_PLACE_(name, (Tensor & x, CUSTOMOP_OPEN_ rest), x, __VA_ARGS__)
#define CUSTOMOP_UNARY_(name) \
  CUSTOMOP_FUNCTION_(name, (const Tensor& x), x) CUSTOMOP_IN_PLACE_(name, (Tensor & x), x)
#define CUSTOMOP_BINARY_(name) CUSTOMOP_BOTH_(name, (const Tensor& y), y)
#define CUSTOMOP_PAIRWISE_(name) CUSTOMOP_FUNCTION_(name, (const Tensor& x, const Tensor& y), x, y)
#define CUSTOMOP_RESHAPING_(name, rest, ...)                                       \
  CUSTOMOP_FUNCTION_(name, (const Tensor& x, CUSTOMOP_OPEN_ rest), x, __VA_ARGS__) \
  CUSTOMOP_LAZY_ Tensor& name##_(Tensor& x, CUSTOMOP_OPEN_ rest) {                 \
    x.reshape(M::One(#name, {x, __VA_ARGS__}).dims());                             \
    return x;                                                                      \
  }
#define CUSTOMOP_REDUCTION_(name)                                                                 \
  CUSTOMOP_FUNCTION_(name, (const Tensor& x, const IntArray& axes = {}, bool keepdim = false), x, \
                     axes, keepdim)
#define CUSTOMOP_POSITION_(name)                                                                   \
  CUSTOMOP_FUNCTION_(name,                                                                         \
                     (const Tensor& x, const Scalar& axis, bool keepdim = false,                   \
                      bool flatten = false, DataType dtype = DataType::INT64),                     \
                     x, axis, keepdim, flatten, dtype)                                             \
  CUSTOMOP_FUNCTION_(name,                                                                         \
                     (const Tensor& x, const Scalar& axis, bool keepdim, bool flatten, int dtype), \
                     x, axis, keepdim, flatten, internals::IndexDtype(dtype))

// clang-format off
CUSTOMOP_UNARY_(abs) CUSTOMOP_UNARY_(ceil) CUSTOMOP_UNARY_(floor) CUSTOMOP_UNARY_(square)
CUSTOMOP_UNARY_(sqrt) CUSTOMOP_UNARY_(rsqrt) CUSTOMOP_UNARY_(reciprocal)
CUSTOMOP_UNARY_(exp) CUSTOMOP_UNARY_(expm1) CUSTOMOP_UNARY_(log) CUSTOMOP_UNARY_(log1p)
CUSTOMOP_UNARY_(log2) CUSTOMOP_UNARY_(log10) CUSTOMOP_UNARY_(trunc)
CUSTOMOP_UNARY_(sin) CUSTOMOP_UNARY_(cos) CUSTOMOP_UNARY_(tan)
CUSTOMOP_UNARY_(sinh) CUSTOMOP_UNARY_(cosh) CUSTOMOP_UNARY_(tanh)
CUSTOMOP_UNARY_(asin) CUSTOMOP_UNARY_(acos) CUSTOMOP_UNARY_(atan)
CUSTOMOP_UNARY_(asinh) CUSTOMOP_UNARY_(acosh) CUSTOMOP_UNARY_(atanh)
CUSTOMOP_UNARY_(relu) CUSTOMOP_UNARY_(sigmoid) CUSTOMOP_UNARY_(silu) CUSTOMOP_UNARY_(bitwise_not)
CUSTOMOP_FUNCTION_(sign, (const Tensor& x), x)
CUSTOMOP_FUNCTION_(isfinite, (const Tensor& x), x)
CUSTOMOP_FUNCTION_(isinf, (const Tensor& x), x)
CUSTOMOP_FUNCTION_(isnan, (const Tensor& x), x)
CUSTOMOP_FUNCTION_(logical_not, (const Tensor& x), x)

CUSTOMOP_BINARY_(add) CUSTOMOP_BINARY_(subtract) CUSTOMOP_BINARY_(multiply) CUSTOMOP_BINARY_(divide)
CUSTOMOP_BINARY_(floor_divide) CUSTOMOP_BINARY_(remainder) CUSTOMOP_BINARY_(copysign)
CUSTOMOP_BINARY_(bitwise_and) CUSTOMOP_BINARY_(bitwise_or) CUSTOMOP_BINARY_(bitwise_xor)
CUSTOMOP_PAIRWISE_(maximum) CUSTOMOP_PAIRWISE_(minimum) CUSTOMOP_PAIRWISE_(elementwise_pow)
CUSTOMOP_PAIRWISE_(fmax) CUSTOMOP_PAIRWISE_(fmin) CUSTOMOP_PAIRWISE_(atan2)
CUSTOMOP_PAIRWISE_(equal) CUSTOMOP_PAIRWISE_(not_equal)
CUSTOMOP_PAIRWISE_(less_than) CUSTOMOP_PAIRWISE_(less_equal)
CUSTOMOP_PAIRWISE_(greater_than) CUSTOMOP_PAIRWISE_(greater_equal)
CUSTOMOP_PAIRWISE_(logical_and) CUSTOMOP_PAIRWISE_(logical_or) CUSTOMOP_PAIRWISE_(logical_xor)

CUSTOMOP_BOTH_(clip, (const Scalar& low, const Scalar& high), low, high)
CUSTOMOP_BOTH_(pow, (const Scalar& exponent = 1), exponent)
CUSTOMOP_BOTH_(round, (int decimals = 0), decimals)
CUSTOMOP_BOTH_(scale, (const Scalar& by = 1.0, const Scalar& bias = 0.0, bool bias_after = true),
               by, bias, bias_after)
CUSTOMOP_FUNCTION_(where, (const Tensor& mask, const Tensor& x, const Tensor& y), mask, x, y)

CUSTOMOP_REDUCTION_(all) CUSTOMOP_REDUCTION_(any)
CUSTOMOP_REDUCTION_(max) CUSTOMOP_REDUCTION_(min) CUSTOMOP_REDUCTION_(mean)
CUSTOMOP_POSITION_(argmax) CUSTOMOP_POSITION_(argmin)
CUSTOMOP_FUNCTION_(sum, (const Tensor& x, const IntArray& axes = {}, DataType dtype = {},
                         bool keepdim = false), x, axes, dtype, keepdim)
CUSTOMOP_FUNCTION_(prod, (const Tensor& x, const IntArray& axes, bool keepdim, bool reduce_all),
                   x, axes, keepdim, reduce_all)
CUSTOMOP_BOTH_(cumsum, (const Scalar& axis = -1, bool flatten = false, bool exclusive = false,
                        bool reverse = false), axis, flatten, exclusive, reverse)
CUSTOMOP_BOTH_(softmax, (int axis), axis)
CUSTOMOP_FUNCTION_(matmul, (const Tensor& x, const Tensor& y, bool transpose_x = false,
                            bool transpose_y = false), x, y, transpose_x, transpose_y)

CUSTOMOP_FUNCTION_(gather, (const Tensor& x, const Tensor& index, const Scalar& axis = 0),
                   x, index, axis)
CUSTOMOP_FUNCTION_(index_select, (const Tensor& x, const Tensor& index, int axis = 0),
                   x, index, axis)
CUSTOMOP_FUNCTION_(take_along_axis, (const Tensor& x, const Tensor& index, int axis),
                   x, index, axis)
CUSTOMOP_PAIRWISE_(gather_nd) CUSTOMOP_PAIRWISE_(masked_select)
CUSTOMOP_FUNCTION_(nonzero, (const Tensor& x), x)
CUSTOMOP_BOTH_(put_along_axis, (const Tensor& index, const Tensor& values, int axis,
                                const std::string& reduce = "assign", bool include_self = true),
               index, values, axis, reduce, include_self)
CUSTOMOP_BOTH_(index_add, (const Tensor& index, const Tensor& values, int axis = 0),
               index, values, axis)
CUSTOMOP_BOTH_(scatter, (const Tensor& index, const Tensor& updates, bool overwrite = true),
               index, updates, overwrite)
CUSTOMOP_FUNCTION_(scatter_nd_add, (const Tensor& x, const Tensor& index, const Tensor& updates),
                   x, index, updates)

CUSTOMOP_RESHAPING_(squeeze, (const IntArray& axes = {}), axes)
CUSTOMOP_RESHAPING_(unsqueeze, (const IntArray& axes = {}), axes)
CUSTOMOP_RESHAPING_(flatten, (int first = 1, int last = 1), first, last)
CUSTOMOP_FUNCTION_(transpose, (const Tensor& x, const IntArray& order), x, order)
CUSTOMOP_FUNCTION_(slice, (const Tensor& x, const IntArray& axes, const IntArray& starts,
                           const IntArray& ends, const IntArray& /*infer_flags*/,
                           const IntArray& dropped_axes), x, axes, starts, ends, dropped_axes)
CUSTOMOP_FUNCTION_(concat, (const std::vector<Tensor>& xs, const Scalar& axis = 0), xs, axis)
CUSTOMOP_FUNCTION_(stack, (const std::vector<Tensor>& xs, int axis = 0), xs, axis)
CUSTOMOP_FUNCTION_(expand, (const Tensor& x, const IntArray& shape = {}), x, shape)
CUSTOMOP_FUNCTION_(tile, (const Tensor& x, const IntArray& repeats = {}), x, repeats)
CUSTOMOP_FUNCTION_(flip, (const Tensor& x, const IntArray& axes), x, axes)
CUSTOMOP_FUNCTION_(roll, (const Tensor& x, const IntArray& shifts = {}, const IntArray& axes = {}),
                   x, shifts, axes)
CUSTOMOP_BOTH_(tril, (int diagonal = 0), diagonal)
CUSTOMOP_BOTH_(triu, (int diagonal = 0), diagonal)

CUSTOMOP_FUNCTION_(arange, (const Tensor& start, const Tensor& end, const Tensor& step,
                            DataType dtype, const Place& place = {}),
                   Scalar(start), Scalar(end), Scalar(step), dtype,
                   place == Place() ? start.place() : place)
CUSTOMOP_FUNCTION_(randint, (int low, int high, const IntArray& shape,
                             DataType dtype = DataType::INT64, const Place& place = {}),
                   low, high, shape, dtype, place)
CUSTOMOP_FUNCTION_(randperm, (int count, DataType dtype, const Place& place = {}),
                   count, dtype, place)
CUSTOMOP_FUNCTION_(uniform, (const IntArray& shape, DataType dtype, const Scalar& low,
                             const Scalar& high, int seed, const Place& place = {}),
                   shape, dtype, low, high, seed, place)
CUSTOMOP_FUNCTION_(gaussian, (const IntArray& shape, float mean, float deviation, int seed,
                              DataType dtype, const Place& place = {}),
                   shape, mean, deviation, seed, dtype, place)
    // clang-format on

    CUSTOMOP_LAZY_
    auto argsort(const Tensor& x, int axis = -1, bool descending = false, bool /*stable*/ = false) {
  return M::Two("argsort", {x, axis, descending});
}
CUSTOMOP_LAZY_ auto topk(const Tensor& x, const Scalar& k = 1, int axis = -1, bool largest = true,
                         bool /*sorted*/ = true) {
  return M::Two("topk", {x, k, axis, largest});
}
CUSTOMOP_LAZY_ auto split(const Tensor& x, const IntArray& sections, const Scalar& axis) {
  return M::Many(sections.size(), "split", {x, sections, axis});
}
CUSTOMOP_LAZY_ auto split_with_num(const Tensor& x, int count, const Scalar& axis) {
  return M::Many(count, "split_with_num", {x, count, axis});
}
CUSTOMOP_LAZY_ auto unbind(const Tensor& x, int axis = 0) {
  return M::Many(x.dims()[axis < 0 ? axis + x.dims().size() : axis], "unbind", {x, axis});
}
CUSTOMOP_LAZY_ Tensor& transpose_(Tensor& x, const IntArray& order) {
  return x = M::One("transpose", {x, order});
}

// The rest need no array library.
inline Tensor cast(const Tensor& x, DataType dtype) { return x.cast(dtype); }
inline Tensor& cast_(Tensor& x, DataType dtype) {
  return x.dtype() == dtype ? x : x = x.cast(dtype);
}
inline Tensor copy_to(const Tensor& x, const Place& place, bool blocking) {
  return x.copy_to(place, blocking);
}
inline Tensor assign(const Tensor& x) { return x.assign(); }
inline Tensor& assign_out_(const Tensor& x, Tensor& out) {
  out.copy_(x, out.has_allocation() ? out.place() : x.place(), false);
  return out;
}
inline Tensor fill(const Tensor& x, const Scalar& value = 0) { return full_like(x, value); }
inline Tensor& fill_(Tensor& x, const Scalar& value = 0) {
  internals::Filled(x, value);
  return x;
}
inline Tensor& reshape_(Tensor& x, const IntArray& shape) {
  x.reshape(reshape(x, shape).dims());
  return x;
}

}  // namespace math

// Only these are found by a tensor argument, as in Paddle. Any more could capture calls that are
// meant for a source's own functions.
using math::abs, math::acos, math::acosh, math::add, math::argsort, math::asin, math::asinh,
    math::atan, math::atan2, math::atanh, math::ceil, math::clip, math::concat, math::cos,
    math::cosh, math::divide, math::equal, math::exp, math::expand, math::expm1, math::flatten,
    math::flip, math::floor, math::floor_divide, math::fmax, math::fmin, math::gather,
    math::gather_nd, math::greater_equal, math::greater_than, math::isfinite, math::isinf,
    math::isnan, math::less_equal, math::less_than, math::log, math::log10, math::log1p, math::log2,
    math::masked_select, math::matmul, math::maximum, math::minimum, math::multiply,
    math::not_equal, math::put_along_axis, math::reciprocal, math::relu, math::remainder,
    math::roll, math::round, math::rsqrt, math::scatter, math::scatter_nd_add, math::sigmoid,
    math::sign, math::silu, math::sin, math::sinh, math::split, math::sqrt, math::square,
    math::stack, math::subtract, math::tanh, math::tile, math::tril, math::unbind, math::unsqueeze,
    math::where;

// Tensor's base class is in this namespace, so only a tensor operand finds these operators.
namespace arithmetic {

struct DefinedInCustomopMathH {
  template <class T = Tensor>
  static T One(const char* name, std::initializer_list<internals::Operand> operands) {
    return internals::MathService<T>::One(name, operands);
  }
};

#define CUSTOMOP_OPERATOR_FOR_(symbol, name, Left, Right)                \
  CUSTOMOP_LAZY_ Tensor operator symbol(const Left& x, const Right& y) { \
    return M::One(#name, {x, y});                                        \
  }
#define CUSTOMOP_OPERATOR_(symbol, name)               \
  CUSTOMOP_OPERATOR_FOR_(symbol, name, Tensor, Tensor) \
  CUSTOMOP_OPERATOR_FOR_(symbol, name, Tensor, Scalar) \
  CUSTOMOP_OPERATOR_FOR_(symbol, name, Scalar, Tensor)
// clang-format off
CUSTOMOP_OPERATOR_(+, add) CUSTOMOP_OPERATOR_(-, subtract)
CUSTOMOP_OPERATOR_(*, multiply) CUSTOMOP_OPERATOR_(/, divide)
CUSTOMOP_OPERATOR_(==, equal) CUSTOMOP_OPERATOR_(!=, not_equal)
CUSTOMOP_OPERATOR_(<, less_than) CUSTOMOP_OPERATOR_(<=, less_equal)
CUSTOMOP_OPERATOR_(>, greater_than) CUSTOMOP_OPERATOR_(>=, greater_equal)
CUSTOMOP_OPERATOR_(&, bitwise_and) CUSTOMOP_OPERATOR_(|, bitwise_or)
CUSTOMOP_OPERATOR_(^, bitwise_xor)
CUSTOMOP_LAZY_ Tensor operator-(const Tensor& x) { return M::One("subtract", {0, x}); }
CUSTOMOP_LAZY_ Tensor operator~(const Tensor& x) { return M::One("bitwise_not", {x}); }
// clang-format on

}  // namespace arithmetic

#undef CUSTOMOP_OPERATOR_
#undef CUSTOMOP_OPERATOR_FOR_
#undef CUSTOMOP_POSITION_
#undef CUSTOMOP_REDUCTION_
#undef CUSTOMOP_RESHAPING_
#undef CUSTOMOP_PAIRWISE_
#undef CUSTOMOP_BINARY_
#undef CUSTOMOP_UNARY_
#undef CUSTOMOP_BOTH_
#undef CUSTOMOP_IN_PLACE_
#undef CUSTOMOP_FUNCTION_
#undef CUSTOMOP_OPEN_
#undef CUSTOMOP_LAZY_

}  // namespace customop
