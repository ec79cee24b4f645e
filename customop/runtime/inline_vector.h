// A growable array of plain values that stays off the heap for ordinary calls.
#pragma once

#include <algorithm>
#include <type_traits>

namespace customop::runtime {

template <class T, size_t kInline = 16>
class InlineVector {
  static_assert(std::is_trivial_v<T>);

 public:
  InlineVector() {}
  // The elements are left uninitialised.
  explicit InlineVector(size_t size) {
    if (size > kInline) Move(size);
    size_ = size;
  }
  ~InlineVector() {
    if (data_ != inline_) delete[] data_;
  }
  InlineVector(const InlineVector&) = delete;
  InlineVector& operator=(const InlineVector&) = delete;

  // Not for one that was made with a size. The capacity is implied: a power of two.
  void push_back(T value) {
    if (size_ >= kInline && (size_ & (size_ - 1)) == 0) Move(2 * size_);
    data_[size_++] = value;
  }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  static_assert((kInline & (kInline - 1)) == 0);

  __attribute__((cold, noinline)) void Move(size_t capacity) {
    T* larger = new T[capacity];
    std::copy_n(data_, size_, larger);
    if (data_ != inline_) delete[] data_;
    data_ = larger;
  }

  T* data_ = inline_;
  size_t size_ = 0;
  T inline_[kInline];
};

}  // namespace customop::runtime
