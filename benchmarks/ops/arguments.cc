// Ops that do little but take each kind of argument.
#include "customop/extension.h"

using customop::Tensor;
using Tensors = std::vector<Tensor>;

Tensor Plus(const Tensor& x, float addend) {
  Tensor out = customop::empty_like(x);
  const float* in = x.data<float>();
  float* result = out.data<float>();
  for (int64_t i = 0, n = x.numel(); i < n; ++i) result[i] = in[i] + addend;
  return out;
}

Tensor Plain(const Tensor& x) { return Plus(x, 1); }
PD_BUILD_OP(plain).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Plain));

Tensor List(const Tensors& xs) { return Plus(xs.front(), xs.size()); }
PD_BUILD_OP(list).Inputs({customop::Vec("Xs")}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(List));

Tensor Maybe(const Tensor& x, const customop::optional<Tensor>& y) { return Plus(x, y ? 1 : 0); }
PD_BUILD_OP(optional)
    .Inputs({"X", customop::Optional("Y")})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(Maybe));

void InPlace(Tensor& x) { x.data<float>()[0] = 1; }
PD_BUILD_OP(in_place)
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(InPlace));

void InPlaceList(Tensors& xs) {
  for (Tensor& x : xs) InPlace(x);
}
PD_BUILD_OP(in_place_list)
    .Inputs({customop::Vec("Xs")})
    .Outputs({customop::Vec("Outs")})
    .SetInplaceMap({{customop::Vec("Xs"), customop::Vec("Outs")}})
    .SetKernelFn(PD_KERNEL(InPlaceList));

template <class Sized>
Tensor PlusSize(const Tensor& x, const Sized& sized) {
  return Plus(x, sized.size());
}
PD_BUILD_OP(string)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"s: std::string"})
    .SetKernelFn(PD_KERNEL(PlusSize<std::string>));
PD_BUILD_OP(vector)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"v: std::vector<int64_t>"})
    .SetKernelFn(PD_KERNEL(PlusSize<std::vector<int64_t>>));

template <size_t>
using Input = const Tensor&;

template <class Indices>
struct Wide;

template <size_t... kIndex>
struct Wide<std::index_sequence<kIndex...>> {
  static Tensors Run(Input<kIndex>... inputs) {
    const Tensor* all[] = {&inputs...};
    Tensors outputs;
    for (int i = 0; i < 18; ++i) outputs.push_back(Plus(*all[i], i));
    return outputs;
  }
};

#define NINE(p) p "1", p "2", p "3", p "4", p "5", p "6", p "7", p "8", p "9"
PD_BUILD_OP(wide)
    .Inputs({NINE("A"), NINE("B"), NINE("C"), NINE("D"), "E"})
    .Outputs({NINE("Y"), NINE("Z")})
    .SetKernelFn(PD_KERNEL(Wide<std::make_index_sequence<37>>::Run));
