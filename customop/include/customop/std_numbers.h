// Makes the small floats and the complex types at home in the standard library, as Paddle's are.
#pragma once

#include <cmath>
#include <iosfwd>

#include "customop/complex.h"

namespace std {

// Generic kernels branch on these.
template <int E, int F>
struct is_floating_point<customop::SmallFloat<E, F>> : true_type {};
template <int E, int F>
struct is_signed<customop::SmallFloat<E, F>> : true_type {};

using customop::abs, customop::isfinite, customop::isinf, customop::isnan;

}  // namespace std

namespace customop {

// The type to accumulate in.
template <class T>
struct MPTypeTrait {
  using Type = T;
};
template <int E, int F>
struct MPTypeTrait<SmallFloat<E, F>> {
  using Type = float;
};

template <class Traits, class T>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const complex<T>& value) {
  return out << "real:" << value.real << " imag:" << value.imag;
}

}  // namespace customop
