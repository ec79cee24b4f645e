// A growable array of plain values that stays off the heap for ordinary calls.
#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>

namespace customop::runtime {

template <class T, size_t kInline = 16>
class InlineVector {
  static_assert(std::is_trivial_v<T>);

 public:
  InlineVector() {}
  // The elements are left uninitialised.
  explicit InlineVector(size_t size) {
    if (size > kInline) Grow(size);
    size_ = size;
  }
  InlineVector(const InlineVector&) = delete;
  InlineVector& operator=(const InlineVector&) = delete;

  void push_back(T value) {
    if (size_ == capacity_) Grow(2 * capacity_);
    data_[size_++] = value;
  }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  __attribute__((noinline)) void Grow(size_t capacity) {
    std::unique_ptr<T[]> larger(new T[capacity]);
    std::copy_n(data_, size_, larger.get());
    heap_ = std::move(larger);
    data_ = heap_.get();
    capacity_ = capacity;
  }

  T* data_ = inline_;
  size_t size_ = 0;
  size_t capacity_ = kInline;
  std::unique_ptr<T[]> heap_;
  T inline_[kInline];
};

}  // namespace customop::runtime
