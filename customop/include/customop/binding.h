// Presents a C++ function as a CustomopFunction: its parameter types, and a way to call it.
#pragma once

#include <utility>

#include "customop/optional.h"
#include "customop/tensor.h"

namespace customop::internals {

// An absent value has a negative size.
inline size_t Count(const CustomopValue& raw) {
  return static_cast<size_t>(raw.size > 0 ? raw.size : 0);
}

// Argument<T> reads one CustomopValue as a T and lives until the function returns. A type without
// a specialisation still compiles, so that the host can say which op and attr it belongs to.
template <class T, class = void>
struct Argument {
  static constexpr uint32_t kType = CUSTOMOP_UNDEFINED;
};

template <class T>
inline constexpr uint32_t kElementType = std::is_arithmetic_v<T> ? uint32_t(kDtypeOf<T>) : 0;
template <>
inline constexpr uint32_t kElementType<DataType> = CUSTOMOP_DTYPE;

template <class T>
struct Argument<T, std::enable_if_t<kElementType<T> != 0>> {
  static constexpr uint32_t kType = kElementType<T>;
  explicit Argument(const CustomopValue& raw) : value(*static_cast<const T*>(raw.data)) {}
  T value;
};

template <class T>
struct Argument<std::vector<T>, std::enable_if_t<kElementType<T> != 0>> {
  static constexpr uint32_t kType = kElementType<T> | CUSTOMOP_LIST;
  explicit Argument(const CustomopValue& raw)
      : value(static_cast<const T*>(raw.data), static_cast<const T*>(raw.data) + Count(raw)) {}
  std::vector<T> value;
};

template <>
struct Argument<std::string> {
  static constexpr uint32_t kType = CUSTOMOP_STRING;
  explicit Argument(const CustomopValue& raw)
      : value(static_cast<const char*>(raw.data), Count(raw)) {}
  std::string value;
};

template <class T>
struct Argument<std::vector<T>, std::enable_if_t<std::is_same_v<T, std::string> ||
                                                 std::is_same_v<T, std::vector<int64_t>>>> {
  static constexpr uint32_t kType =
      (std::is_same_v<T, std::string> ? CUSTOMOP_STRING : CUSTOMOP_SHAPE) | CUSTOMOP_LIST;
  explicit Argument(const CustomopValue& raw) : value(Count(raw)) {
    const auto* item = static_cast<const CustomopValue*>(raw.data);
    for (T& element : value) element = std::move(Argument<T>(*item++).value);
  }
  std::vector<T> value;
};

// A Tensor is one pointer, so a slot is one. The host sees what the kernel assigns to it.
inline Tensor* Slots(const CustomopValue& raw) {
  return static_cast<Tensor*>(const_cast<void*>(raw.data));
}

template <>
struct Argument<Tensor> {
  static constexpr uint32_t kType = CUSTOMOP_TENSOR;
  explicit Argument(const CustomopValue& raw) : value(*Slots(raw)) {}
  Tensor& value;
};

template <>
struct Argument<Tensor*> {
  static constexpr uint32_t kType = CUSTOMOP_OUTPUT;
  explicit Argument(const CustomopValue& raw) : value(Slots(raw)) {}
  Tensor* value;
};

template <class T>
struct Argument<std::vector<T>, std::enable_if_t<std::is_same_v<T, Tensor*>>> {
  static constexpr uint32_t kType = CUSTOMOP_OUTPUT | CUSTOMOP_LIST;
  explicit Argument(const CustomopValue& raw) : value(Count(raw)) {
    Tensor* slot = Slots(raw);
    for (T& element : value) element = slot++;
  }
  std::vector<T> value;
};

template <class T>
struct Argument<std::vector<T>, std::enable_if_t<std::is_same_v<T, Tensor>>> {
  static constexpr uint32_t kType = CUSTOMOP_TENSOR | CUSTOMOP_LIST;
  explicit Argument(const CustomopValue& raw)
      : list(raw), value(Slots(raw), Slots(raw) + Count(raw)) {}
  ~Argument() {
    for (size_t i = 0; i < Count(list); ++i) {
      Slots(list)[i] = i < value.size() ? std::move(value[i]) : T();
    }
  }
  const CustomopValue& list;
  std::vector<T> value;
};

template <class T>
struct Argument<optional<T>, std::enable_if_t<Argument<T>::kType != CUSTOMOP_UNDEFINED>> {
  static constexpr uint32_t kType = Argument<T>::kType | CUSTOMOP_OPTIONAL;
  explicit Argument(const CustomopValue& raw)
      : inner(raw), value(raw.size >= 0, std::move(inner.value)) {}
  ~Argument() {
    if (value) inner.value = std::move(*value);
  }
  Argument<T> inner;
  optional<T> value;
};

inline void Return(CustomopCall* call, Tensor& tensor) {
  Require(customop_host->return_tensor(call, tensor.release_handle()));
}
inline void Return(CustomopCall* call, const std::vector<int64_t>& shape) {
  Require(customop_host->return_shape(call, shape.data(), static_cast<int64_t>(shape.size())));
}
inline void Return(CustomopCall* call, DataType dtype) {
  Require(customop_host->return_dtype(call, static_cast<int32_t>(dtype)));
}
template <class T, std::enable_if_t<!std::is_integral_v<T>, int> = 0>
void Return(CustomopCall* call, std::vector<T>& results) {
  for (T& result : results) Return(call, result);
}

// One instance serves every function with this signature; the function itself is the context.
template <class Indices, class Result, class... Params>
struct Binding;

template <size_t... kIndex, class Result, class... Params>
struct Binding<std::index_sequence<kIndex...>, Result, Params...> {
  static constexpr uint32_t kTypes[] = {Argument<std::decay_t<Params>>::kType..., 0};

  template <class Param>
  static auto& Lvalue(Argument<std::decay_t<Param>>&& argument) {
    return argument.value;
  }

  static Result Call(CustomopCall* call) {
    return reinterpret_cast<Result (*)(Params...)>(call->context)(
        Lvalue<Params>(Argument<std::decay_t<Params>>(call->args[kIndex]))...);
  }

  static int Run([[maybe_unused]] CustomopCall* call) noexcept {
    try {
      if constexpr (((kTypes[kIndex] == CUSTOMOP_UNDEFINED) || ...)) {
        return 1;  // The host refuses the op, so this never runs.
      } else if constexpr (std::is_void_v<Result>) {
        Call(call);
      } else {
        std::decay_t<Result> results = Call(call);
        Return(call, results);
      }
      return 0;
    } catch (...) {
      return ReportException();
    }
  }
};

template <class Result, class... Params>
CustomopFunction Bind(Result (*function)(Params...)) {
  using Bound = Binding<std::index_sequence_for<Params...>, Result, Params...>;
  return {&Bound::Run, reinterpret_cast<void*>(function), Bound::kTypes, sizeof...(Params)};
}

}  // namespace customop::internals

#define PD_KERNEL(...) ::customop::internals::Bind(&__VA_ARGS__)
#define PD_INFER_SHAPE(...) ::customop::internals::Bind(&__VA_ARGS__)
#define PD_INFER_DTYPE(...) ::customop::internals::Bind(&__VA_ARGS__)
