// float16, bfloat16 and the two float8 types. They compute in float and round to nearest even.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define CUSTOMOP_HOST_DEVICE __host__ __device__
#else
#define CUSTOMOP_HOST_DEVICE
#endif

struct __half;
struct __nv_bfloat16;

namespace customop {
namespace internals {

template <class To, class From>
CUSTOMOP_HOST_DEVICE inline To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

// A select without a branch, so that loops over these types vectorise.
CUSTOMOP_HOST_DEVICE constexpr uint32_t Pick(bool first, uint32_t a, uint32_t b) {
  return b ^ ((a ^ b) & -static_cast<uint32_t>(first));
}

// Rounds to odd, which makes the later rounding to a narrower type come out as if it were direct.
CUSTOMOP_HOST_DEVICE inline float NarrowToOdd(double value) {
  const float nearest = static_cast<float>(value);
  const double back = nearest;
  const bool inexact = (back < value) | (back > value);
  const bool grew = inexact & ((back > value) == (value > 0));
  return BitCast<float>((BitCast<uint32_t>(nearest) - grew) | inexact);
}

}  // namespace internals

template <int kExponentBits, int kFractionBits>
struct SmallFloat {
  static constexpr int kBits = 1 + kExponentBits + kFractionBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr uint32_t kSign = 1u << (kBits - 1);
  static constexpr uint32_t kNan = kSign - 1;
  // float8_e4m3fn spends the infinity's exponent on finite values.
  static constexpr bool kHasInfinity = kExponentBits != 4;
  static constexpr uint32_t kLargest = kHasInfinity ? kNan - (1u << kFractionBits) : kNan - 1;
  static constexpr uint32_t kInfinity = kLargest + kHasInfinity;

  std::conditional_t<kBits == 16, uint16_t, uint8_t> x;

  SmallFloat() = default;

  template <class T, class = decltype(static_cast<float>(std::declval<const T&>()))>
  CUSTOMOP_HOST_DEVICE explicit SmallFloat(const T& value) : x(Encode(ToFloat(value))) {}

  // Paddle converts float to the float8 types implicitly.
  template <int kSize = kBits, std::enable_if_t<kSize == 8, int> = 0>
  CUSTOMOP_HOST_DEVICE SmallFloat(float value) : x(Encode(value)) {}

  template <class T>
  CUSTOMOP_HOST_DEVICE SmallFloat& operator=(const T& value) {
    x = SmallFloat(value).x;
    return *this;
  }

  CUSTOMOP_HOST_DEVICE static constexpr SmallFloat FromBits(uint32_t bits) {
    SmallFloat value{};
    value.x = static_cast<decltype(x)>(bits);
    return value;
  }

  CUSTOMOP_HOST_DEVICE operator float() const {
    using internals::BitCast;
    using internals::Pick;
    const uint32_t bits = x;
    if constexpr (kExponentBits == 8) {
      return BitCast<float>(bits << 16);
    } else {
      const uint32_t magnitude = bits & kNan;
      const uint32_t normal = (magnitude << kDropped) + kRebias;
      const float subnormal = BitCast<float>(kAligner + magnitude) - BitCast<float>(+kAligner);
      const uint32_t finite =
          Pick(magnitude < (1u << kFractionBits), BitCast<uint32_t>(subnormal), normal);
      const uint32_t special = (magnitude << kDropped) | kFloatInfinity;
      return BitCast<float>(Pick(magnitude > kLargest, special, finite) |
                            ((bits & kSign) << (32 - kBits)));
    }
  }

  template <class Half = __half>
  CUSTOMOP_HOST_DEVICE Half to_half() const {
    static_assert(sizeof(Half) == sizeof x && kFractionBits == 10, "only float16 has to_half()");
    return internals::BitCast<Half>(x);
  }

  template <class Half = __nv_bfloat16>
  CUSTOMOP_HOST_DEVICE Half to_nv_bfloat16() const {
    static_assert(sizeof(Half) && kExponentBits == 8, "only bfloat16 has to_nv_bfloat16()");
    return internals::BitCast<Half>(x);
  }

  CUSTOMOP_HOST_DEVICE SmallFloat operator-() const { return FromBits(x ^ kSign); }

// Two of a kind give that kind. Mixed with a built-in type, they count as a float.
#define CUSTOMOP_ARITHMETIC_(op)                                                       \
  template <class T, std::enable_if_t<std::is_same_v<T, SmallFloat>, int> = 0>         \
  CUSTOMOP_HOST_DEVICE SmallFloat operator op(const T& other) const {                  \
    return SmallFloat(static_cast<float>(*this) op static_cast<float>(other));         \
  }                                                                                    \
  template <class T>                                                                   \
  CUSTOMOP_HOST_DEVICE SmallFloat& operator op## = (const T& other) {                  \
    return *this = SmallFloat(static_cast<float>(*this) op static_cast<float>(other)); \
  }
  CUSTOMOP_ARITHMETIC_(+)
  CUSTOMOP_ARITHMETIC_(-)
  CUSTOMOP_ARITHMETIC_(*)
  CUSTOMOP_ARITHMETIC_(/)
#undef CUSTOMOP_ARITHMETIC_

 private:
  static constexpr int kDropped = 23 - kFractionBits;
  static constexpr uint32_t kFloatInfinity = 0x7f800000;
  static constexpr uint32_t kRebias = uint32_t{127 - kBias} << 23;
  // The float whose last place is worth one of our subnormal steps.
  static constexpr uint32_t kAligner = kRebias + (uint32_t{kDropped + 1} << 23);

  template <class T>
  CUSTOMOP_HOST_DEVICE static float ToFloat(const T& value) {
    if constexpr (std::is_same_v<T, double> || (std::is_integral_v<T> && sizeof(T) > 2)) {
      return internals::NarrowToOdd(static_cast<double>(value));
    } else {
      return static_cast<float>(value);
    }
  }

  CUSTOMOP_HOST_DEVICE static decltype(x) Encode(float value) {
    using internals::BitCast;
    using internals::Pick;
    const uint32_t bits = BitCast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7fffffff;
    const uint32_t half_step = (1u << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1);
    // Signed, because AVX2 compares only those in one instruction.
    const bool nan = static_cast<int32_t>(magnitude) > static_cast<int32_t>(kFloatInfinity);
    if constexpr (kExponentBits == 8) {
      return static_cast<decltype(x)>(Pick(nan, bits | ~0u >> 1, bits + half_step) >> kDropped);
    } else {
      uint32_t result = (magnitude - kRebias + half_step) >> kDropped;
      const float aligned = BitCast<float>(magnitude) + BitCast<float>(+kAligner);
      result =
          Pick(magnitude < kRebias + (1u << 23), BitCast<uint32_t>(aligned) - kAligner, result);
      // The float8 types saturate, as they do in Paddle and CUDA.
      const bool overflows = kBits == 16 || magnitude == kFloatInfinity;
      result = Pick(result > kLargest, Pick(overflows, kInfinity, kLargest), result);
      return static_cast<decltype(x)>(Pick(nan, kNan, result) | ((bits >> (32 - kBits)) & kSign));
    }
  }
};

using float16 = SmallFloat<5, 10>;
using bfloat16 = SmallFloat<8, 7>;
using float8_e4m3fn = SmallFloat<4, 3>;
using float8_e5m2 = SmallFloat<5, 2>;

template <int E, int F>
CUSTOMOP_HOST_DEVICE SmallFloat<E, F> abs(SmallFloat<E, F> value) {
  return value.FromBits(value.x & value.kNan);
}
template <int E, int F>
CUSTOMOP_HOST_DEVICE bool(isnan)(SmallFloat<E, F> value) {
  return abs(value).x > value.kInfinity;
}
template <int E, int F>
CUSTOMOP_HOST_DEVICE bool(isfinite)(SmallFloat<E, F> value) {
  return abs(value).x <= value.kLargest;
}
template <int E, int F>
CUSTOMOP_HOST_DEVICE bool(isinf)(SmallFloat<E, F> value) {
  return !(isnan)(value) && !(isfinite)(value);
}

}  // namespace customop

template <int E, int F>
struct std::numeric_limits<customop::SmallFloat<E, F>> {
  using Type = customop::SmallFloat<E, F>;
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool has_infinity = Type::kHasInfinity;
  static constexpr bool has_quiet_NaN = true;
  static constexpr int radix = 2;
  static constexpr int digits = F + 1;
  static constexpr int min_exponent = 2 - Type::kBias;
  static constexpr int max_exponent = (Type::kLargest >> F) - Type::kBias + 1;

  CUSTOMOP_HOST_DEVICE static constexpr Type(min)() { return Type::FromBits(1u << F); }
  CUSTOMOP_HOST_DEVICE static constexpr Type(max)() { return Type::FromBits(Type::kLargest); }
  CUSTOMOP_HOST_DEVICE static constexpr Type lowest() {
    return Type::FromBits(Type::kLargest | Type::kSign);
  }
  CUSTOMOP_HOST_DEVICE static constexpr Type epsilon() {
    return Type::FromBits((Type::kBias - F) << F);
  }
  CUSTOMOP_HOST_DEVICE static constexpr Type denorm_min() { return Type::FromBits(1); }
  CUSTOMOP_HOST_DEVICE static constexpr Type infinity() { return Type::FromBits(Type::kInfinity); }
  CUSTOMOP_HOST_DEVICE static constexpr Type quiet_NaN() { return Type::FromBits(Type::kNan); }
};
