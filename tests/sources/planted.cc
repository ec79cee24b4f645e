// One sound op, out = x^3 + bias, in which an attr plants a bug; and sound ops that invite a false
// alarm.
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>

#include "customop/extension.h"

using customop::DataType;
using customop::Grad;
using customop::Tensor;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;

int drift = 0;
void SetDrift(int step) { drift = step; }
PD_BUILD_OP(set_drift).Attrs({"step: int"}).SetKernelFn(PD_KERNEL(SetDrift));

Tensors Cube(Tensor& x, const Tensor& bias, const std::string& bug) {
  static int calls = 0, drifted = 0;
  Tensor out = customop::empty_like(x);
  const int64_t n = x.numel();
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "cube", [&] {
    data_t *in = x.data<data_t>(), *result = out.data<data_t>();
    const data_t before = result[1];
    for (int64_t i = 0; i < n; ++i) {
      if (bug != "gap" || i != 5) result[i] = in[i] * in[i] * in[i] + bias.data<data_t>()[i];
    }
    if (bug == "accumulate") result[1] += before > 0;
    if (bug == "write past") result[n] = 0;
    if (bug == "write before") result[-1] = 0;
    if (bug == "write far") result[n + 5000] = 0;
    if (bug == "read past") result[0] += 0 * static_cast<volatile data_t*>(in)[n];
    if (bug == "read before") result[0] += 0 * static_cast<volatile data_t*>(in)[-2];
    if (bug == "scribble") in[6] = 0;
    if (bug == "static scribble") in[6] = ++calls;
    if (bug == "static") result[2] += ++calls;
    if (bug == "off") result[3] *= 1.01;
    result[0] += drifted += drift;
  });
  if (bug == "leak") new Tensor(customop::zeros({3}));
  if (bug == "leak input") new Tensor(x);
  if (bug == "null") *static_cast<volatile int*>(nullptr) = 0;  // NULL
  if (bug == "abort") std::abort();
  if (bug == "exit") std::exit(0);
  while (bug == "hang") sleep(1);
  assert(bug != "assert");                                                             // ASSERT
  if (bug == "heap") static_cast<volatile char*>(std::vector<char>(n).data())[n] = 0;  // HEAP
  PD_CHECK(bug != "throw", "refused");
  return {out};
}

Tensors CubeGrad(const Tensor& x, const Tensor& dy, const std::string& bug) {
  Tensor dx = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "cube_grad", [&] {
    const data_t* in = x.data<data_t>();
    for (int64_t i = 0; i < x.numel() - (bug == "grad gap"); ++i) {
      const data_t factor = bug == "factor" ? 3.03 : bug == "sign" && i == 6 ? -3 : 3;
      dx.data<data_t>()[i] =
          factor * in[i] * in[i] * (bug == "no chain" ? 1 : dy.data<data_t>()[i]);
    }
  });
  return {dx, bug == "bias" ? customop::zeros_like(dy) : bug == "grad shape" ? dy.slice(0, 1) : dy};
}

Tensors CubeDoubleGrad(const Tensor& x, const Tensor& dy, const Tensor& ddx, const Tensor& ddbias,
                       const std::string& bug) {
  Tensor dx = customop::empty_like(x), ddy = customop::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "cube_double_grad", [&] {
    for (int64_t i = 0; i < x.numel(); ++i) {
      const data_t in = x.data<data_t>()[i], along = ddx.data<data_t>()[i];
      dx.data<data_t>()[i] = (bug == "second" ? 3 : 6) * in * dy.data<data_t>()[i] * along;
      ddy.data<data_t>()[i] = 3 * in * in * along + ddbias.data<data_t>()[i];
    }
  });
  return {dx, ddy};
}

std::vector<Shape> CubeShape(const Shape& x, const Shape&, const std::string& bug) {
  if (bug == "shape crash") std::abort();
  return {bug == "shape" ? Shape{x[1], x[0]} : bug == "unknown size" ? Shape{-1, x[1]} : x};
}
std::vector<DataType> CubeDtype(DataType x, DataType, const std::string& bug) {
  return {bug == "dtype" ? DataType::INT32 : x};
}

PD_BUILD_OP(cube)
    .Inputs({"X", "Bias"})
    .Outputs({"Out"})
    .Attrs({"bug: std::string = none"})
    .SetKernelFn(PD_KERNEL(Cube))
    .SetInferShapeFn(PD_INFER_SHAPE(CubeShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(CubeDtype));
PD_BUILD_GRAD_OP(cube)
    .Inputs({"X", Grad("Out")})
    .Outputs({Grad("X"), Grad("Bias")})
    .Attrs({"bug: std::string"})
    .SetKernelFn(PD_KERNEL(CubeGrad));
PD_BUILD_DOUBLE_GRAD_OP(cube)
    .Inputs({"X", Grad("Out"), Grad(Grad("X")), Grad(Grad("Bias"))})
    .Outputs({customop::New(Grad("X")), Grad(Grad("Out"))})
    .Attrs({"bug: std::string"})
    .SetKernelFn(PD_KERNEL(CubeDoubleGrad));

// A function's value and slope, computed in float whatever the dtype.
std::pair<float, float> Curve(const std::string& name, float x) {
  if (name == "relu") return {x > 0 ? x : 0, x > 0};
  if (name == "abs") return {std::abs(x), (x > 0) - (x < 0)};
  if (name == "floor") return {std::floor(x), 0};
  if (name == "sqrt") return {std::sqrt(x), 0.5f / std::sqrt(x)};
  if (name == "wave") return {std::sin(20 * x), 20 * std::cos(20 * x)};
  if (name == "offset") return {1000 + x * x, 2 * x};
  if (name == "inverse") return {1 / x, -1 / (x * x)};
  if (name == "faint") return {x / 1024, 1.f / 1024};
  if (name == "flat") return {x * std::abs(x), 2 * std::abs(x)};
  return {std::tanh(x), 1 - std::tanh(x) * std::tanh(x)};
}
Tensor Map(const Tensor& x, const Tensor& dy, const std::string& name, const std::string& only,
           float error) {
  PD_CHECK(only.empty() || only == customop::DataTypeToString(x.dtype()), "it takes only ", only);
  Tensor out = x.cast(DataType::FLOAT32);
  const Tensor along = dy.defined() ? dy.cast(DataType::FLOAT32) : dy;
  for (int64_t i = 0; i < x.numel(); ++i) {
    const auto [value, slope] = Curve(name, out.data<float>()[i]);
    out.data<float>()[i] = dy.defined() ? error * slope * along.data<float>()[i] : value;
  }
  return out.cast(x.dtype());
}
Tensor Apply(const Tensor& x, const std::string& name, const std::string& only, float error) {
  return Map(x, {}, name, only, error);
}
#define CURVE_ATTRS Attrs({"name: std::string", "only: std::string = \"\"", "error: float = 1"})
PD_BUILD_OP(curve).Inputs({"X"}).Outputs({"Out"}).CURVE_ATTRS.SetKernelFn(PD_KERNEL(Apply));
PD_BUILD_GRAD_OP(curve)
    .Inputs({"X", Grad("Out")})
    .Outputs({Grad("X")})
    .CURVE_ATTRS.SetKernelFn(PD_KERNEL(Map));

// The `count` largest elements in order or, if that is 0, the sum of them all.
Tensor Rank(const Tensor& x, const Tensor& dy, int count, const std::string& only, float error) {
  PD_CHECK(only == customop::DataTypeToString(x.dtype()), "it takes only ", only);
  const Tensor in = x.cast(DataType::FLOAT32), along = dy.defined() ? dy.cast(in.dtype()) : dy;
  const float* values = in.data<float>();
  Shape order(x.numel());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto i, auto j) { return values[i] > values[j]; });
  Tensor out = customop::zeros({std::max(count, 1)}), dx = customop::zeros_like(in);
  for (int64_t i = 0; i < (count ? count : x.numel()); ++i) {
    out.data<float>()[count ? i : 0] += values[order[i]];
    if (dy.defined()) dx.data<float>()[order[i]] = error * along.data<float>()[count ? i : 0];
  }
  return (dy.defined() ? dx : out).cast(x.dtype());
}
Tensor Top(const Tensor& x, int count, const std::string& only, float error) {
  return Rank(x, {}, count, only, error);
}
#define TOP_ATTRS Attrs({"count: int", "only: std::string", "error: float"})
PD_BUILD_OP(top).Inputs({"X"}).Outputs({"Out"}).TOP_ATTRS.SetKernelFn(PD_KERNEL(Top));
PD_BUILD_GRAD_OP(top)
    .Inputs({"X", Grad("Out")})
    .Outputs({Grad("X")})
    .TOP_ATTRS.SetKernelFn(PD_KERNEL(Rank));

// Random, and with a table that it keeps: neither is a bug.
Tensor Noise(const Tensor& x) {
  static const Tensor table = customop::ones({4});
  Tensor out = customop::empty_like(x);
  for (int64_t i = 0; i < x.numel(); ++i)
    out.data<float>()[i] = std::random_device()() * table.data<float>()[0];
  return out;
}
PD_BUILD_OP(noise).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Noise));
PD_BUILD_GRAD_OP(noise).Inputs({Grad("Out")}).Outputs({Grad("X")}).SetKernelFn(PD_KERNEL(Noise));

// Out = X[Rows] * Mean. Few elements of X matter, and Mean is saved but is a constant.
struct Rows {
  Rows(const Tensor& rows) : at(rows.data<int64_t>()), n(rows.numel()) {}
  double Dot(const Tensor& x, const Tensor* along = nullptr) const {
    double sum = 0;
    for (int64_t i = 0; i < n; ++i) {
      sum += x.data<double>()[at[i]] * (along ? along->data<double>()[i] : 1);
    }
    return sum;
  }
  // X[Rows] * a + Y[Rows] * b
  Tensor Gather(const Tensor& x, double a, const Tensor& y, double b) const {
    Tensor out = customop::empty({n}, x.dtype());
    for (int64_t i = 0; i < n; ++i) {
      out.data<double>()[i] = x.data<double>()[at[i]] * a + y.data<double>()[at[i]] * b;
    }
    return out;
  }
  Tensor Scatter(const Tensor& like, const Tensor& dy, double a, double b, bool adds = true) const {
    Tensor dx = customop::zeros_like(like);
    for (int64_t i = 0; i < n; ++i) {
      double& sum = dx.data<double>()[at[i]];
      sum = adds * sum + dy.data<double>()[i] * a + b;
    }
    return dx;
  }
  const int64_t* at;
  int64_t n;
};
Tensors Pick(const Tensor& x, const Tensor& indices, const std::string&) {
  const Rows rows(indices);
  const double mean = rows.Dot(x) / rows.n;
  return {rows.Gather(x, mean, x, 0), customop::full({}, mean, x.dtype())};
}
Tensor PickGrad(const Tensor& x, const Tensor& indices, const Tensor& mean, const Tensor& dy,
                const std::string& bug) {
  const Rows rows(indices);
  return rows.Scatter(x, dy, *mean.data<double>(), rows.Dot(x, &dy) / rows.n, bug != "overwrite");
}
Tensors PickDoubleGrad(const Tensor& x, const Tensor& indices, const Tensor& mean, const Tensor& dy,
                       const Tensor& ddx, const std::string& bug) {
  const Rows rows(indices);
  const double along = rows.Dot(ddx) / rows.n, through_mean = rows.Dot(ddx, &dy) / rows.n;
  return {rows.Scatter(x, dy, along, bug == "fixed mean" ? 0 : through_mean),
          rows.Gather(ddx, *mean.data<double>(), x, along)};
}
PD_BUILD_OP(pick)
    .Inputs({"X", "Rows"})
    .Outputs({"Out", "Mean"})
    .Attrs({"bug: std::string = none"})
    .SetKernelFn(PD_KERNEL(Pick));
PD_BUILD_GRAD_OP(pick)
    .Inputs({"X", "Rows", "Mean", Grad("Out")})
    .Outputs({Grad("X")})
    .Attrs({"bug: std::string"})
    .SetKernelFn(PD_KERNEL(PickGrad));
PD_BUILD_DOUBLE_GRAD_OP(pick)
    .Inputs({"X", "Rows", "Mean", Grad("Out"), Grad(Grad("X"))})
    .Outputs({Grad("X"), Grad(Grad("Out"))})
    .Attrs({"bug: std::string"})
    .SetKernelFn(PD_KERNEL(PickDoubleGrad));

Tensor RandomBytes(int count) {
  static std::mt19937 random;
  Tensor out = customop::empty({count}, DataType::UINT8);
  for (int i = 0; i < count; ++i) out.data<uint8_t>()[i] = random();
  return out;
}
PD_BUILD_OP(random_bytes)
    .Outputs({"Out"})
    .Attrs({"count: int"})
    .SetKernelFn(PD_KERNEL(RandomBytes));
