// An optional with Paddle's spellings, which std::optional lacks.
#pragma once

#include "customop/error.h"

namespace customop {

struct none_t {
  constexpr explicit none_t(int) {}
};
inline constexpr none_t none{0};

template <class T>
class optional {
 public:
  using value_type = T;

  optional() = default;
  optional(none_t) {}
  optional(T value) : value_(std::move(value)), present_(true) {}
  optional(bool present, T value) : value_(present ? std::move(value) : T()), present_(present) {}

  // Converts to bool implicitly, as Paddle's does, but never to a number.
  using Flag = bool optional::*;
  operator Flag() const { return present_ ? &optional::present_ : nullptr; }
  bool has_value() const { return present_; }
  bool is_initialized() const { return present_; }
  void reset() { *this = optional(); }

  T* get_ptr() { return present_ ? &value_ : nullptr; }
  const T* get_ptr() const { return present_ ? &value_ : nullptr; }

  T& get() { return const_cast<T&>(static_cast<const optional&>(*this).get()); }
  const T& get() const {
    if (!present_) {
      internals::Raise(CUSTOMOP_ERROR_VALUE, "an optional argument was read, but it is None", {});
    }
    return value_;
  }
  T& value() { return get(); }
  const T& value() const { return get(); }
  T& operator*() { return get(); }
  const T& operator*() const { return get(); }
  T* operator->() { return &get(); }
  const T* operator->() const { return &get(); }
  T value_or(T fallback) const { return present_ ? value_ : fallback; }
  T get_value_or(T fallback) const { return value_or(std::move(fallback)); }

  friend bool operator==(const optional& a, none_t) { return !a.present_; }
  friend bool operator==(none_t, const optional& a) { return !a.present_; }
  friend bool operator!=(const optional& a, none_t) { return a.present_; }
  friend bool operator!=(none_t, const optional& a) { return a.present_; }
  // Without these, two optionals would compare by presence alone.
  friend bool operator==(const optional& a, const optional& b) {
    return a.present_ == b.present_ && (!a.present_ || a.value_ == b.value_);
  }
  friend bool operator!=(const optional& a, const optional& b) { return !(a == b); }

 private:
  T value_{};
  bool present_ = false;
};

template <class T>
optional<T> make_optional(const T& value) {
  return value;
}

template <class T>
optional<T> make_optional(bool present, const T& value) {
  return {present, value};
}

}  // namespace customop
