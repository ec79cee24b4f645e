// The arithmetic for one element, which every device's kernels share.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define ON_ANY_DEVICE __host__ __device__
#else
#define ON_ANY_DEVICE
#endif

template <class T>
ON_ANY_DEVICE T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <class T>
ON_ANY_DEVICE T SwishOf(T x, T beta) {
  return x * Sigmoid(beta * x);
}

template <class T>
ON_ANY_DEVICE T SwishSlope(T x, T beta) {
  const T gate = Sigmoid(beta * x);
  return gate * (1 + beta * x * (1 - gate));
}
