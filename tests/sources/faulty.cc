// Kernels that misbehave, and declarations that are wrong.
#include <stdexcept>

#include "paddle/extension.h"

using paddle::Tensor;
using Tensors = std::vector<Tensor>;
namespace errors = common::errors;

Tensors GpuOnly(const Tensor& x);

struct Point {
  int x, y;
};
std::ostream& operator<<(std::ostream& out, const Point& p) { return out << p.x << '/' << p.y; }

// Holds a large temporary, so that a leak on the way out would show.
Tensors Misbehave(const Tensor& x, const std::string& how) {
  Tensor temporary = paddle::ones({1 << 18});
  PD_CHECK(how != "bare check");
  PD_CHECK(how != "check", "got ", x.dims(), ' ', x.dtype(), " on ", x.place(), ", ", 1.5, " ",
           Point{1, 2}, " ", true);
  PADDLE_ENFORCE_NE(
      how, "enforce",
      errors::InvalidArgument("%s %05d %.2f %x%% %lu", "a", 42, 0.125, 255, x.numel()));
  if (how == "compare") PADDLE_ENFORCE_EQ(x.shape()[0], 99);
  if (how == "throw") PD_THROW("plain ", 7);
  if (how == "bytes") PD_THROW("caf\xe9");
  if (how == "type") PADDLE_THROW(phi::errors::InvalidType("of kind"));
  if (how == "index") PADDLE_THROW(errors::OutOfRange("of kind"));
  if (how == "unimplemented") PADDLE_THROW(errors::Unimplemented("of kind"));
  if (how == "memory") PADDLE_THROW(errors::ResourceExhausted("of kind"));
  if (how == "fatal") PADDLE_THROW(errors::Fatal("of kind"));
  if (how == "std") throw std::runtime_error("from the standard library");
  if (how == "int") throw 3;
  if (how == "bad_alloc") throw std::bad_alloc();
  if (how == "dispatch") PD_DISPATCH_INTEGRAL_TYPES(x.dtype(), "integers_only", ([&] {}));
  if (how == "data") x.data<float>();
  if (how == "mutable_data") Tensor(x).mutable_data<float>();
  if (how == "undefined data") Tensor().data<float>();
  if (how == "axis") x.dims()[5];
  if (how == "slice") x.slice(1, 100);
  if (how == "reshape") paddle::reshape(x, {7, -1});
  if (how == "none") paddle::optional<Tensor>().get();
  if (how == "negative") paddle::empty({2, -3});
  if (how == "overflow") paddle::empty({1LL << 40, 1LL << 40});
  if (how == "huge") paddle::empty({1LL << 55});
  if (how == "rank") paddle::empty(std::vector<int>(65, 1));
  if (how == "missing") return GpuOnly(x);
  if (how == "too few") return {};
  if (how == "too many") return {temporary, x};
  if (how == "undefined") return {Tensor()};
  if (how == "unallocated") return {Tensor(paddle::CPUPlace(), {3})};
  return {x};
}
PD_BUILD_OP(misbehave)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"how: std::string"})
    .SetKernelFn(PD_KERNEL(Misbehave));

// Ways to produce an in-place result other than by writing into the input.
Tensors Rebind(Tensor& a, Tensor& b, const std::string& how) {
  Tensor old = a;
  if (how == "assign") a = paddle::full_like(a, 5);
  if (how == "swap") std::swap(a, b);
  if (how == "return") return {paddle::full_like(a, 5), b, old};
  if (how == "resize") a = paddle::zeros({99}, a.dtype());
  if (how == "retype") a = a.cast(paddle::DataType::INT64);
  return {old};
}
PD_BUILD_OP(rebind)
    .Inputs({"A", "B"})
    .Outputs({"NewA", "NewB", "OldA"})
    .Attrs({"how: std::string"})
    .SetInplaceMap({{"A", "NewA"}, {"B", "NewB"}})
    .SetKernelFn(PD_KERNEL(Rebind));

template <class Attr>
Tensors Takes(const Tensor& x, Attr) {
  return {x};
}
Tensors Pass(const Tensor& x) { return {x}; }
std::vector<std::vector<int64_t>> FloatShape(const std::vector<int64_t>& x, float) { return {x}; }

#define UNARY(name) PD_BUILD_OP(name).Inputs({"X"}).Outputs({"Out"})
UNARY(unknown_type).Attrs({"n: size_t"}).SetKernelFn(PD_KERNEL(Takes<size_t>));
UNARY(narrowed).Attrs({"eps: float"}).SetKernelFn(PD_KERNEL(Takes<double>));
UNARY(foreign_param).Attrs({"p: int"}).SetKernelFn(PD_KERNEL(Takes<Point>));
UNARY(undeclared).SetKernelFn(PD_KERNEL(Takes<int>));
UNARY(untaken).Attrs({"axis: int"}).SetKernelFn(PD_KERNEL(Pass));
UNARY(extra_input).SetKernelFn(PD_KERNEL(Takes<const Tensor&>));
UNARY(no_colon).Attrs({"axis int"}).SetKernelFn(PD_KERNEL(Takes<int>));
UNARY(bad_default).Attrs({"axis: int = 1.5"}).SetKernelFn(PD_KERNEL(Takes<int>));
UNARY(clash).Attrs({"x: int"}).SetKernelFn(PD_KERNEL(Takes<int>));
UNARY(bad_map).SetInplaceMap({{"Y", "Out"}}).SetKernelFn(PD_KERNEL(Pass));
UNARY(no_kernel);
PD_BUILD_OP(not_a_list).Inputs({paddle::Vec("X")}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Pass));
PD_BUILD_GRAD_OP(orphan).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Pass));
UNARY(doubled).SetKernelFn(PD_KERNEL(Pass));
namespace again {
UNARY(doubled).SetKernelFn(PD_KERNEL(Pass));
}

// These run, and fail only when the faulty part is needed.
UNARY(bad_infer)
    .Attrs({"eps: double"})
    .SetKernelFn(PD_KERNEL(Takes<double>))
    .SetInferShapeFn(PD_INFER_SHAPE(FloatShape));
UNARY(bad_grad).Attrs({"eps: double"}).SetKernelFn(PD_KERNEL(Takes<double>));
PD_BUILD_GRAD_OP(bad_grad)
    .Inputs({paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .Attrs({"eps: float"})
    .SetKernelFn(PD_KERNEL(Takes<float>));
