// A shape held by value, which any list of integers converts to.
#pragma once

#include "customop/error.h"
#include "customop/place.h"

namespace customop {

class Tensor;

class DDim {
 public:
  // Lets one braced list mix integer types.
  struct Size {
    template <class T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int> = 0>
    Size(T size) : value(static_cast<int64_t>(size)) {}
    explicit operator int64_t() const { return value; }
    int64_t value;
  };

  DDim() { shape_.rank = 0; }
  DDim(const DDim& other) { Assign(other.Get(), static_cast<size_t>(other.size())); }
  DDim(std::initializer_list<Size> sizes) { Assign(sizes.begin(), sizes.size()); }
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  DDim(const std::vector<T>& sizes) {
    Assign(sizes.data(), sizes.size());
  }
  template <class T>
  DDim(const T* sizes, size_t rank) {
    Assign(sizes, rank);
  }
  // Sizes that a kernel has computed. Reading a GPU tensor waits for its stream.
  template <class T, std::enable_if_t<std::is_same_v<T, Tensor>, int> = 0>
  DDim(const T& sizes) {
    const T known = sizes.cast(DataType::INT64).copy_to(CPUPlace(), true);
    Assign(known.template data<int64_t>(), static_cast<size_t>(known.numel()));
  }
  DDim& operator=(const DDim&) = default;

  int size() const { return static_cast<int>(shape_.rank); }
  int64_t operator[](int64_t axis) const { return shape_.sizes[Checked(axis)]; }
  int64_t& operator[](int64_t axis) { return shape_.sizes[Checked(axis)]; }
  int64_t at(int64_t axis) const { return (*this)[axis]; }
  int64_t& at(int64_t axis) { return (*this)[axis]; }
  const int64_t* Get() const { return shape_.sizes; }
  int64_t* GetMutable() { return shape_.sizes; }
  const int64_t* begin() const { return shape_.sizes; }
  const int64_t* end() const { return shape_.sizes + shape_.rank; }
  std::vector<int64_t> GetData() const { return {begin(), end()}; }

  std::string to_str() const { return internals::Format(nullptr, {*this}); }
  CustomopValue abi_value() const { return {CUSTOMOP_SHAPE, shape_.rank, shape_.sizes}; }

  friend bool operator==(const DDim& a, const DDim& b) {
    return a.size() == b.size() &&
           !__builtin_memcmp(a.Get(), b.Get(), static_cast<size_t>(a.size()) * sizeof(int64_t));
  }
  friend bool operator!=(const DDim& a, const DDim& b) { return !(a == b); }

 private:
  template <class T>
  void Assign(const T* sizes, size_t rank) {
    if (rank > CUSTOMOP_MAX_RANK) {
      internals::Raise(CUSTOMOP_ERROR_VALUE, "a shape has %d axes; the limit is %d",
                       {+rank, CUSTOMOP_MAX_RANK});
    }
    shape_.rank = static_cast<int64_t>(rank);
    for (size_t i = 0; i < rank; ++i) shape_.sizes[i] = static_cast<int64_t>(sizes[i]);
  }

  int64_t Checked(int64_t axis) const {
    if (static_cast<uint64_t>(axis) >= static_cast<uint64_t>(shape_.rank)) {
      internals::Raise(CUSTOMOP_ERROR_INDEX, "axis %d is outside the shape %s", {+axis, *this});
    }
    return axis;
  }

  CustomopShape shape_;
};

using IntArray = DDim;

inline DDim make_ddim(const DDim& sizes) { return sizes; }

template <class T = int64_t>
std::vector<T> vectorize(const DDim& dims) {
  return std::vector<T>(dims.begin(), dims.end());
}

inline int64_t product(const DDim& dims) {
  int64_t total = 1;
  for (int64_t size : dims) total *= size;
  return total;
}

inline DDim slice_ddim(const DDim& dims, int begin, int end) {
  if (begin < 0 || begin > end || end > dims.size()) {
    internals::Raise(CUSTOMOP_ERROR_VALUE, "axes %d to %d are outside %s", {begin, end, dims});
  }
  return DDim(dims.Get() + begin, static_cast<size_t>(end - begin));
}

inline DDim flatten_to_2d(const DDim& dims, int leading) {
  return {product(slice_ddim(dims, 0, leading)), product(slice_ddim(dims, leading, dims.size()))};
}

}  // namespace customop
