// What array math must do here, where Paddle is no guide.
#include <thread>

#include "paddle/extension.h"

using paddle::DataType;
using paddle::Tensor;
using namespace paddle::experimental;
using Tensors = std::vector<Tensor>;

#define UNARY_OP(name) PD_BUILD_OP(name).Inputs({"X"}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(name))

Tensors running_total(const Tensor& x) { return {cumsum(exp(x) * 2, -1)}; }
UNARY_OP(running_total);

Tensors transposed(const Tensor& x) { return {transpose(x, {1, 0})}; }
UNARY_OP(transposed);

Tensors first_row(const Tensor& x) { return {slice(x, {0}, {0}, {1}, {}, {0})}; }
UNARY_OP(first_row);

Tensors transposed_then_doubled(const Tensor& x) {
  Tensor own = assign(x);
  const Tensor view = transpose(own, {1, 0});
  scale_(own, 2);
  return {view};
}
UNARY_OP(transposed_then_doubled);

Tensors rows_on_threads(const Tensor& x) {
  Tensor y = assign(x);
  std::vector<std::thread> threads;
  for (Tensor row : unbind(y)) {
    threads.emplace_back([row]() mutable {
      for (int i = 0; i < 50; ++i) add_(row, ones_like(row) * 2);
    });
  }
  for (std::thread& thread : threads) thread.join();
  return {y};
}
UNARY_OP(rows_on_threads);

Tensors kept_transpose(const Tensor& x) {
  static Tensor kept;
  Tensor previous = kept.defined() ? scale_(kept, 2) : x;
  kept = transpose(x, {1, 0});
  return {previous};
}
UNARY_OP(kept_transpose);

Tensors scalar_tests(const Tensor& x) { return {stack({x<2.5, 2 == x, x> - 1, (x & 1) != 0})}; }
UNARY_OP(scalar_tests);

Tensors Largest(const Tensor& x, int dtype) { return {argmax(x, 1, true, false, dtype)}; }
PD_BUILD_OP(largest)
    .Inputs({"X"})
    .Outputs({"Y"})
    .Attrs({"dtype: int"})
    .SetKernelFn(PD_KERNEL(Largest));

Tensors forever(const Tensor& x) {
  for (;;) x + x;
}
UNARY_OP(forever);

void ZeroColumn(Tensor& x) {
  Tensor column = slice(x, {1}, {1}, {2}, {}, {1});
  fill_(column, 0);
}
PD_BUILD_OP(zero_column)
    .Inputs({"X"})
    .Outputs({"Y"})
    .SetInplaceMap({{"X", "Y"}})
    .SetKernelFn(PD_KERNEL(ZeroColumn));

Tensors Misuse(const Tensor& x, const std::string& how) {
  Tensor own = assign(x);
  if (how == "shapes") return {x + ones({7}, x.dtype())};
  if (how == "dtypes") return {x + ones({1}, DataType::INT8)};
  if (how == "index") return {gather(x, full({1}, 9, DataType::INT64))};
  if (how == "bits") return {~x};
  if (how == "undefined") return {x + Tensor()};
  if (how == "memory") return {expand(x, {1 << 25, 1 << 25, -1, -1})};
  if (how == "growth") return {add_(own, ones({5, 1, 1}, x.dtype()))};
  if (how == "scalar") return {fill(x, x)};
  if (how == "null") return {from_blob(nullptr, {2}, DataType::INT8)};
  if (how == "strides") return {from_blob(own.data(), {2, 2}, {1, 2}, x.dtype())};
  if (how == "newer") return {customop::internals::MathService<Tensor>::One("newer", {x})};
  Tensor view = transpose(own, {1, 0});
  own.data<float>()[0] = 5;
  return {exp_(view)};
}
PD_BUILD_OP(misuse)
    .Inputs({"X"})
    .Outputs({"Y"})
    .Attrs({"how: std::string"})
    .SetKernelFn(PD_KERNEL(Misuse));

Tensors Draw(int count, int seed) {
  const paddle::CPUPlace cpu;
  return {uniform({count}, DataType::FLOAT16, 1, 2, seed, cpu),
          gaussian({count}, 5, 2, seed, DataType::FLOAT64, cpu),
          randint(-1, 3, {count}, DataType::INT32), randperm(count, DataType::INT64)};
}
PD_BUILD_OP(draw)
    .Outputs({"Uniform", "Gaussian", "Integers", "Order"})
    .Attrs({"count: int", "seed: int"})
    .SetKernelFn(PD_KERNEL(Draw));

// Gives its own buffer, which counts the calls, and how often the deleter has run.
Tensors OwnBuffer() {
  static int calls = 0, deletions = 0;
  ++calls;
  return {from_blob(&calls, {}, DataType::INT32, phi::DataLayout::NCHW, {},
                    paddle::Deleter([](void*) { ++deletions; })),
          from_blob(&deletions, {}, DataType::INT32, phi::DataLayout::NCHW, {}, paddle::Deleter())};
}
PD_BUILD_OP(own_buffer).Outputs({"Calls", "Deletions"}).SetKernelFn(PD_KERNEL(OwnBuffer));
