// Ops that tell which of their attrs the optimiser knew, and what values those had.
#include <cstring>

#include "customop/extension.h"

using customop::DataType;
using customop::Grad;
using customop::Tensor;
using Tensors = std::vector<Tensor>;

// A pair for each number: whether it was a constant, and its bits.
struct Report {
  int64_t rows[96][2];
  int64_t count = 0;

  template <class T>
  void Add(T number) {
    int64_t bits = 0;
    std::memcpy(&bits, &number, sizeof number);
    rows[count][0] = __builtin_constant_p(number);
    rows[count++][1] = bits;
  }
  void Add(const std::string& text) {
    Add(text.size());
    Add(text.empty() ? '\0' : text[text.size() - 1]);
    Add(text == "mean");
  }
  template <class T>
  void Add(const std::vector<T>& items) {
    Add(items.size());
    if (items.empty()) return;
    Add(items.front());
    Add(items.back());
  }

  Tensors Finish() const {
    Tensor out = customop::empty({count, 2}, DataType::INT64);
    std::memcpy(out.data<int64_t>(), rows, count * sizeof rows[0]);
    return {out};
  }
};

Tensors Every(const Tensor& x, bool b, int i, int64_t l, float f, const double& d,
              const std::string& s, const std::vector<bool>& bs, const std::vector<int>& ns,
              const std::vector<int64_t>& ls, const std::vector<float>& fs,
              const std::vector<double>& ds, const std::vector<std::string>& ss) {
  // A message must not hide a value from the optimiser, and nor must a call to the host.
  PD_CHECK(x.numel() > 0, "empty, with ", i, l, f, d, s, ls);
  const Tensor scratch = customop::empty_like(x);
  Report report;
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "every", [&] {
    const auto add = [&](const auto&... attrs) { (report.Add(attrs), ...); };
    add(b, i, l, f, d, s, bs, ns, ls, fs, ds, ss);
  });
  return report.Finish();
}

PD_BUILD_OP(every)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"b: bool", "i: int", "l: int64_t", "f: float", "d: double", "s: std::string",
            "bs: std::vector<bool>", "ns: std::vector<int>", "ls: std::vector<int64_t>",
            "fs: std::vector<float>", "ds: std::vector<double>", "ss: std::vector<std::string>"})
    .SetKernelFn(PD_KERNEL(Every));

// Large, and called from several kernels, so that no optimiser would choose to inline it.
template <int kDepth>
double Deep(const double* x, int64_t n, int first, int second) {
  if constexpr (kDepth == 0) {
    return 1000 * __builtin_constant_p(first) + 100 * __builtin_constant_p(second);
  } else {
    double busy = 0;
    for (int64_t i = 0; i < n; ++i) busy += __builtin_sin(x[i]) * __builtin_cos(x[i] + kDepth);
    PD_CHECK(busy == busy, "x has a NaN, with ", first, " and ", second);
    PD_CHECK(busy < 1e300 && busy > -1e300, "x is too large, with ", first, " and ", second);
    return Deep<kDepth - 1>(x, n, first, second);
  }
}

// Fills the output with four digits: whether each attr was a constant, and then each one's value.
Tensors Digits(int first, const Tensor& x, int second) {
  Tensor out = customop::empty_like(x);
  const double known = Deep<4>(x.data<double>(), x.numel(), first, second);
  for (int64_t i = 0; i < x.numel(); ++i) out.data<double>()[i] = known + 10 * first + second;
  return {out};
}
Tensors LastDigit(const Tensor& x, const Tensor&, int second) { return Digits(0, x, second); }

PD_BUILD_OP(digits)
    .SetInplaceMap({})
    .Attrs({"a: int", "b: int = 7"})
    .Inputs({"X"})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(Digits));
PD_BUILD_GRAD_OP(digits)
    .SetKernelFn(PD_KERNEL(Digits))
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .Attrs({"b: int", "a: int"});
PD_BUILD_DOUBLE_GRAD_OP(digits)
    .Inputs({Grad(Grad("X")), Grad("Out")})
    .Outputs({Grad(Grad("Out"))})
    .Attrs({"a: int"})
    .SetKernelFn(PD_KERNEL(LastDigit));

// The same function and the same attrs, in an op that is not being specialised.
PD_BUILD_OP(twin)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"a: int", "b: int"})
    .SetKernelFn(PD_KERNEL(Digits));

// It writes without declaring so.
void Stamp(Tensor& x, int a) { x.data<double>()[0] = 10 * __builtin_constant_p(a) + a; }
PD_BUILD_OP(stamp).Inputs({"X"}).Attrs({"a: int"}).SetKernelFn(PD_KERNEL(Stamp));
