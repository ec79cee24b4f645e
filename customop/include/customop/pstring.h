// The element of a string tensor.
#pragma once

#include <new>
#include <string>
#include <string_view>

#include "customop/dtype.h"

namespace customop {

// UTF-8 text of any length, which may hold NULs. It owns its bytes, and is used like a std::string.
class pstring {
 public:
  pstring() = default;
  pstring(const char* text, size_t size) { assign(text, size); }
  pstring(const char* text) { *this = text; }
  pstring(const std::string& text) { *this = text; }
  pstring(std::string_view text) { *this = text; }
  pstring(size_t size, char character) { resize(size, character); }
  pstring(const pstring& other) { *this = other; }
  pstring(pstring&& other) noexcept { swap(other); }
  ~pstring() { clear(); }

  pstring& operator=(const pstring& other) { return assign(other.data(), other.size()); }
  pstring& operator=(pstring&& other) noexcept { return swap(other), *this; }
  pstring& operator=(const char* text) { return assign(text, __builtin_strlen(text)); }
  pstring& operator=(const std::string& text) { return assign(text.data(), text.size()); }
  pstring& operator=(std::string_view text) { return assign(text.data(), text.size()); }

  size_t size() const { return IsLong() ? raw_.block->size : raw_.brief.size; }
  size_t length() const { return size(); }
  bool empty() const { return size() == 0; }
  const char* data() const { return const_cast<pstring*>(this)->mdata(); }
  const char* c_str() const { return data(); }
  char* mdata() { return IsLong() ? reinterpret_cast<char*>(raw_.block + 1) : raw_.brief.text; }
  const char* begin() const { return data(); }
  const char* end() const { return data() + size(); }
  const char& operator[](size_t index) const { return data()[index]; }
  char& operator[](size_t index) { return mdata()[index]; }

  std::string_view view() const { return {data(), size()}; }
  operator std::string_view() const { return view(); }
  operator std::string() const { return {data(), size()}; }
  CustomopValue abi_value() const { return {CUSTOMOP_STRING, int64_t(size()), data()}; }

  // `text` may lie within this string, here and in append().
  pstring& assign(const char* text, size_t size) {
    pstring result;
    result.resize_uninitialized(size);
    if (size) __builtin_memcpy(result.mdata(), text, size);
    return swap(result), *this;
  }
  pstring& append(const char* text, size_t count) {
    const size_t before = size();
    const size_t offset = reinterpret_cast<uintptr_t>(text) - reinterpret_cast<uintptr_t>(data());
    resize_uninitialized(before + count);
    if (count) __builtin_memcpy(mdata() + before, offset < before ? data() + offset : text, count);
    return *this;
  }
  pstring& append(std::string_view text) { return append(text.data(), text.size()); }
  pstring& operator+=(std::string_view text) { return append(text); }
  pstring& operator+=(char character) { return append(&character, 1); }
  void push_back(char character) { append(&character, 1); }

  void resize(size_t size, char character = 0) {
    const size_t before = this->size();
    resize_uninitialized(size);
    if (size > before) __builtin_memset(mdata() + before, character, size - before);
  }
  void resize_uninitialized(size_t size) {
    if (IsLong() || size >= sizeof raw_.brief.text) {
      Grow(size);
    } else {
      raw_.brief.size = static_cast<uint8_t>(size);
    }
    mdata()[size] = 0;
  }
  void clear() noexcept {
    if (IsLong()) __builtin_free(raw_.block);
    raw_ = {};
  }
  void swap(pstring& other) noexcept {
    const CustomopString mine = raw_;
    raw_ = other.raw_;
    other.raw_ = mine;
  }

  friend bool operator==(const pstring& a, const pstring& b) { return a.view() == b.view(); }
  friend bool operator!=(const pstring& a, const pstring& b) { return !(a == b); }
  friend bool operator<(const pstring& a, const pstring& b) { return a.view() < b.view(); }
  friend bool operator>(const pstring& a, const pstring& b) { return b < a; }

 private:
  bool IsLong() const { return raw_.brief.size == CUSTOMOP_LONG_STRING; }

  void Grow(size_t size) {
    if (!IsLong() || size > raw_.block->room) {
      if (size > PTRDIFF_MAX / 4) throw std::bad_alloc();
      const size_t room = IsLong() ? size + size / 2 : size;
      auto* block = static_cast<CustomopText*>(
          __builtin_realloc(IsLong() ? raw_.block : nullptr, sizeof(CustomopText) + room + 1));
      if (!block) throw std::bad_alloc();
      if (!IsLong()) __builtin_memcpy(block + 1, raw_.brief.text, sizeof raw_.brief.text);
      block->room = room;
      raw_.block = block;
      raw_.brief.size = CUSTOMOP_LONG_STRING;
    }
    raw_.block->size = size;
  }

  CustomopString raw_{};
};

template <>
struct DataTypeToCppType<DataType::PSTRING> {
  using type = pstring;
};

template <>
struct CppTypeToDataType<pstring> {
  static constexpr DataType Type() { return DataType::PSTRING; }
};

template <>
struct CppTypeToDataType<const pstring> : CppTypeToDataType<pstring> {};

}  // namespace customop
