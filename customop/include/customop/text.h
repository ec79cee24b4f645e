// Turns the arguments of a check into a message. The host does the formatting, which keeps
// <sstream> out of every build.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "customop/dtype.h"

// Error paths are compiled once per source, for size.
#define CUSTOMOP_COLD __attribute__((cold, noinline))

namespace customop::internals {

template <class T, class = void>
inline constexpr bool kHasAbiValue = false;
template <class T>
inline constexpr bool kHasAbiValue<T, decltype(void(&T::abi_value))> = true;

template <class T, class = void>
inline constexpr bool kStreams = false;
template <class T>
inline constexpr bool kStreams<T, decltype(void(operator<<(std::declval<std::ostream&>(),
                                                           std::declval<const T&>())))> = true;

// Instantiated only for a type with its own operator<<, whose author has included <ostream>.
template <class T, class Char = char>
void StreamInto(std::string& text, const T& value) {
  struct Sink : std::basic_streambuf<Char> {
    std::string* text;
    int overflow(int character) override {
      text->push_back(static_cast<char>(character));
      return character;
    }
  } sink;
  sink.text = &text;
  std::basic_ostream<Char> out(&sink);
  out << value;
}

// One argument of a message. It points into temporaries, so it lasts for one full expression.
struct Piece : CustomopValue {
  Piece(const char* text) : Piece(text ? text : "(null)", text ? __builtin_strlen(text) : 6, 0) {}
  Piece(char* text) : Piece(static_cast<const char*>(text)) {}
  Piece(const char& character) : Piece(&character, 1, 0) {}
  Piece(const std::string& text) : Piece(text.data(), text.size(), 0) {}
  Piece(const DataType& dtype) : CustomopValue{CUSTOMOP_DTYPE, 1, &dtype} {}
  Piece(const std::vector<int64_t>& sizes)
      : CustomopValue{CUSTOMOP_SHAPE, static_cast<int64_t>(sizes.size()), sizes.data()} {}

  // A copy: once a variable's own address is out, the optimiser no longer knows its value.
  template <class T, std::enable_if_t<kDtypeOf<T> != DataType::UNDEFINED, int> = 0>
  Piece(const T& number, std::remove_cv_t<T>&& copy = {})
      : CustomopValue{static_cast<uint32_t>(kDtypeOf<T>), 1, &(copy = number)} {}

  template <class T, std::enable_if_t<kHasAbiValue<T>, long> = 0>
  Piece(const T& value) : CustomopValue(value.abi_value()) {}

  template <class T,
            std::enable_if_t<kDtypeOf<T> == DataType::UNDEFINED && !kHasAbiValue<T>, short> = 0>
  Piece(const T& value, std::string&& scratch = {}) : Piece(Spell(value, scratch)) {}

 private:
  Piece(const char* text, size_t length, int)
      : CustomopValue{CUSTOMOP_STRING, static_cast<int64_t>(length), text} {}

  template <class T>
  static const std::string& Spell(const T& value, std::string& text) {
    if constexpr (std::is_enum_v<T> && (std::is_convertible_v<T, int> || !kStreams<T>)) {
      text = std::to_string(static_cast<int64_t>(value));
    } else if constexpr (std::is_pointer_v<T>) {
      text = std::to_string(reinterpret_cast<uintptr_t>(value));
    } else if constexpr (std::is_assignable_v<std::string&, const T&> && std::is_class_v<T> &&
                         !std::is_convertible_v<const T&, char>) {
      text = value;
    } else if constexpr (std::is_convertible_v<const T&, double>) {
      text = std::to_string(static_cast<double>(value));
    } else if constexpr (kStreams<T>) {
      StreamInto(text, value);
    } else {
      text = "<unprintable>";
    }
    return text;
  }
};

using Pieces = std::initializer_list<Piece>;

// Fills a printf-style pattern, or joins the pieces if there is none.
CUSTOMOP_COLD inline std::string Format(const char* pattern, Pieces pieces) {
  if (!customop_host) return pattern ? pattern : "";
  return customop_host->format(pattern, pieces.begin(), static_cast<int64_t>(pieces.size()));
}

}  // namespace customop::internals

namespace customop {

template <class Traits, class T, std::enable_if_t<internals::kHasAbiValue<T>, int> = 0>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const T& value) {
  return out << internals::Format(nullptr, {value});
}

}  // namespace customop
