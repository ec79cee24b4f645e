// Complex elements, laid out as two numbers. Unlike std::complex, the parts are data members.
#pragma once

#include "customop/small_float.h"

namespace customop {

template <class T>
struct complex {
  using value_type = T;

  T real;
  T imag;

  complex() = default;
  CUSTOMOP_HOST_DEVICE constexpr complex(T re, T im) : real(re), imag(im) {}

  template <class U, std::enable_if_t<std::is_convertible_v<U, T>, int> = 0>
  CUSTOMOP_HOST_DEVICE constexpr complex(const U& value) : real(static_cast<T>(value)), imag(0) {}

  template <class U>
  CUSTOMOP_HOST_DEVICE constexpr explicit complex(const complex<U>& other)
      : real(static_cast<T>(other.real)), imag(static_cast<T>(other.imag)) {}

  // From and to std::complex and its CUDA counterparts, whose headers are slow to compile.
  template <class Other, class = decltype(std::declval<const Other&>().imag())>
  CUSTOMOP_HOST_DEVICE complex(const Other& other) : real(other.real()), imag(other.imag()) {}

  template <class Other, class = decltype(std::declval<const Other&>().imag())>
  CUSTOMOP_HOST_DEVICE explicit operator Other() const {
    return Other(real, imag);
  }

  template <class U, std::enable_if_t<std::is_arithmetic_v<U>, int> = 0>
  CUSTOMOP_HOST_DEVICE explicit operator U() const {
    if constexpr (std::is_same_v<U, bool>) return real != 0 || imag != 0;
    return static_cast<U>(real);
  }

  CUSTOMOP_HOST_DEVICE complex operator-() const { return {-real, -imag}; }

  CUSTOMOP_HOST_DEVICE friend complex operator+(complex a, complex b) {
    return {a.real + b.real, a.imag + b.imag};
  }
  CUSTOMOP_HOST_DEVICE friend complex operator-(complex a, complex b) {
    return {a.real - b.real, a.imag - b.imag};
  }
  CUSTOMOP_HOST_DEVICE friend complex operator*(complex a, complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  // Smith's method: dividing by the larger part first avoids overflow.
  CUSTOMOP_HOST_DEVICE friend complex operator/(complex a, complex b) {
    if (b.imag == 0) return {a.real / b.real, a.imag / b.real};
    if ((b.real < 0 ? -b.real : b.real) < (b.imag < 0 ? -b.imag : b.imag)) {
      a = {a.imag, -a.real};
      b = {b.imag, -b.real};
    }
    const T ratio = b.imag / b.real;
    const T scale = b.real + b.imag * ratio;
    return {(a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale};
  }

  CUSTOMOP_HOST_DEVICE complex& operator+=(complex other) { return *this = *this + other; }
  CUSTOMOP_HOST_DEVICE complex& operator-=(complex other) { return *this = *this - other; }
  CUSTOMOP_HOST_DEVICE complex& operator*=(complex other) { return *this = *this * other; }
  CUSTOMOP_HOST_DEVICE complex& operator/=(complex other) { return *this = *this / other; }

  CUSTOMOP_HOST_DEVICE friend bool operator==(complex a, complex b) {
    return a.real == b.real && a.imag == b.imag;
  }
  CUSTOMOP_HOST_DEVICE friend bool operator!=(complex a, complex b) { return !(a == b); }
};

using complex64 = complex<float>;
using complex128 = complex<double>;

template <class T>
CUSTOMOP_HOST_DEVICE complex<T> conj(complex<T> value) {
  return {value.real, -value.imag};
}

template <class T>
CUSTOMOP_HOST_DEVICE T abs(complex<T> value) {
#ifdef __CUDACC__
  return ::hypot(value.real, value.imag);
#else
  return static_cast<T>(__builtin_hypot(value.real, value.imag));
#endif
}

template <class T>
CUSTOMOP_HOST_DEVICE bool(isnan)(complex<T> value) {
  return value != value;
}
template <class T>
CUSTOMOP_HOST_DEVICE bool(isinf)(complex<T> value) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  return value.real == kInfinity || value.real == -kInfinity || value.imag == kInfinity ||
         value.imag == -kInfinity;
}
template <class T>
CUSTOMOP_HOST_DEVICE bool(isfinite)(complex<T> value) {
  return !(isnan)(value) && !(isinf)(value);
}

}  // namespace customop
