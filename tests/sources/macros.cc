// Ops whose meaning depends on macros.
#include "customop/extension.h"

#ifndef WIDTH
#define WIDTH 0
#endif

using customop::DataType;
using customop::Grad;
using customop::Tensor;
using Tensors = std::vector<Tensor>;

template <int kFactor>
Tensors Times(const Tensor& x) {
  Tensor out = customop::empty_like(x);
  for (int64_t i = 0; i < x.numel(); ++i) out.data<float>()[i] = kFactor * x.data<float>()[i];
  return {out};
}

PD_BUILD_OP(widen).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Times<WIDTH>));
PD_BUILD_GRAD_OP(widen)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(Times<WIDTH>));

// The bytes of each macro that is defined, one after another.
Tensors Spell(const Tensors&, const customop::optional<Tensor>&, bool, int64_t, float, double,
              std::string, std::vector<int>) {
  std::string bytes;
  [[maybe_unused]] const auto add = [&](const auto& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
#ifdef T
#if FLAG
  constexpr double kReal = REAL;
  constexpr int64_t kShape[] = SHAPE;
  constexpr int kTaps[] = TAPS;
  add(LONG), add(SINGLE), add(kReal), add(TEXT), add(kTaps), add(LAST), add(kShape), add(RANK);
  add(customop::DataTypeToCppType<T>::type(1));
#endif
#endif
  Tensor out = customop::empty({bytes.size()}, DataType::UINT8);
  bytes.copy(static_cast<char*>(out.data()), bytes.size());
  return {out};
}

PD_BUILD_OP(spell)
    .Inputs({customop::Vec("Xs"), customop::Optional("Bias")})
    .Outputs({"Out"})
    .Attrs({"b: bool = true", "l: int64_t = 0", "f: float = 0", "d: double = 0",
            "s: std::string = a", "taps: std::vector<int> = {1}"})
    .SetKernelFn(PD_KERNEL(Spell));
