// atomicAdd, in device code, for the element types that CUDA's own does not know.
#pragma once

#ifdef __CUDACC__

#include "customop/complex.h"

namespace customop {

template <int E, int F, std::enable_if_t<E + F == 15, int> = 0>
__device__ SmallFloat<E, F> atomicAdd(SmallFloat<E, F>* address, SmallFloat<E, F> value) {
  SmallFloat<E, F> old;
  if constexpr (E == 5) {
    asm volatile("atom.add.noftz.f16 %0, [%1], %2;"
                 : "=h"(old.x)
                 : "l"(address), "h"(value.x)
                 : "memory");
  } else {
#if __CUDA_ARCH__ >= 900
    asm volatile("atom.add.noftz.bf16 %0, [%1], %2;"
                 : "=h"(old.x)
                 : "l"(address), "h"(value.x)
                 : "memory");
#else
    uint16_t seen = address->x;
    do {
      old.x = seen;
      seen = ::atomicCAS(&address->x, old.x, (old + value).x);
    } while (seen != old.x);
#endif
  }
  return old;
}

// Each part is added atomically, but not both at once.
template <class T>
__device__ complex<T> atomicAdd(complex<T>* address, complex<T> value) {
  return {::atomicAdd(&address->real, value.real), ::atomicAdd(&address->imag, value.imag)};
}

// Paddle's name for it, for any element type.
template <class T>
__device__ T CudaAtomicAdd(T* address, std::remove_cv_t<T> value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    using Bits = unsigned long long;
    return ::atomicAdd(reinterpret_cast<Bits*>(address), static_cast<Bits>(value));
  } else {
    using ::atomicAdd;
    return atomicAdd(address, value);
  }
}

}  // namespace customop

#endif  // __CUDACC__
