// The op author's API, in Paddle's spellings.
#include <atomic>
#include <chrono>
#include <complex>
#include <thread>

#include "paddle/extension.h"

using paddle::DataType;
using paddle::Tensor;
using Tensors = std::vector<Tensor>;

// Each line is a fact about the API, checked on x, a float32 [2, 3] holding 0 to 5.
void CheckApi(const Tensor& x) {
  PD_CHECK(x.numel() == 6 && x.size() == 6 && x.shape() == std::vector<int64_t>({2, 3}));
  PD_CHECK(x.dims() == common::make_ddim({2, 3}) && x.strides() == common::make_ddim({3, 1}));
  PD_CHECK(common::vectorize<int>(x.dims()) == std::vector<int>({2, 3}));
  PD_CHECK(x.type() == DataType::FLOAT32 && x.layout() == phi::DataLayout::NCHW);
  PD_CHECK(x.is_cpu() && !x.is_gpu() && !x.is_gpu_pinned() && x.is_contiguous());
  PD_CHECK(x.place() == paddle::PlaceType::kCPU && paddle::PlaceType::kGPU != x.place());
  PD_CHECK(x.place() == phi::CPUPlace() && x.place().GetType() == phi::AllocationType::CPU);
  PD_CHECK(paddle::GPUPlace(1).GetDeviceId() == 1 && paddle::DefaultGPUPlace() != x.place());
  PD_CHECK(x.defined() && x.initialized() && !Tensor().defined() && !Tensor().is_initialized());
  PD_CHECK(x.contiguous().data() == x.data<float>() && x.stream() == nullptr);
  PD_CHECK(phi::SizeOf(DataType::COMPLEX128) == 16 &&
           phi::DataTypeToString(x.dtype()) == "float32");
  static_assert(phi::CppTypeToDataType<long long>::Type() == DataType::INT64);
  static_assert(
      std::is_same_v<phi::DataTypeToCppType<DataType::FLOAT16>::type, phi::dtype::float16>);

  std::ostringstream text;
  text << x.dtype() << x.dims() << x.place() << paddle::float16(0.5);
  PD_CHECK(text.str() == "float32[2, 3]Place(cpu)0.5", text.str());

  Tensor copy = x.copy_to(x.place(), false);
  PD_CHECK(copy.data() != x.data() && copy.data<float>()[5] == 5);
  copy.slice(1, 2).data<float>()[0] = 30;
  paddle::reshape(copy, {0, -1, 1}).data<float>()[1] = 10;
  PD_CHECK(copy.data<float>()[3] == 30 && copy.data<float>()[1] == 10 && x.data<float>()[3] == 3);
  Tensor same = copy;
  same.reshape({6});
  PD_CHECK(copy.dims().size() == 1 && copy.data<float>()[1] == 10);
  same.reshape({7});
  PD_CHECK(!copy.initialized() && copy.mutable_data<double>() && same.dtype() == DataType::FLOAT64);

  Tensor old(paddle::PlaceType::kCPU, {2, 2});
  PD_CHECK(old.defined() && !old.initialized());
  old.mutable_data<int>(x.place())[3] = 1;
  PD_CHECK(old.dtype() == DataType::INT32 && old.numel() == 4);
  Tensor target;
  target.copy_(x, x.place(), true);
  PD_CHECK(target.dims() == x.dims() && target.data<float>()[4] == 4);

  const size_t rows = 2;
  const Tensor made = paddle::experimental::zeros({rows, 3, int64_t{4}});
  PD_CHECK(made.numel() == 24 && made.dtype() == DataType::FLOAT32 && made.data<float>()[23] == 0);
  PD_CHECK(reinterpret_cast<uintptr_t>(made.data()) % 64 == 0);
  PD_CHECK(paddle::empty({}).numel() == 1 && paddle::empty({0}).has_allocation());
  PD_CHECK(paddle::ones(std::vector<int>{2}, DataType::BOOL).data<bool>()[1]);
  PD_CHECK(paddle::full({1}, INT64_MAX - 1, DataType::INT64).data<int64_t>()[0] == INT64_MAX - 1);
  PD_CHECK(paddle::full_like(x, 0.1, DataType::FLOAT64).data<double>()[5] == 0.1);
  PD_CHECK(std::signbit(paddle::full({1}, -0.0).data<float>()[0]));

  paddle::optional<Tensor> absent = paddle::none, present = x;
  const bool flag = present;
  PD_CHECK(flag && !absent && absent == paddle::none && !absent.get_ptr());
  PD_CHECK(present.get().data() == x.data() && present->numel() == 6 && present.get_ptr());

  paddle::float16 half(1.5f);
  half += half * half;
  static_assert(std::is_same_v<decltype(half + half), paddle::float16>);
  PD_CHECK(half == 3.75 && half * 2.0f == 7.5f && -half < 0 && std::exp(half) > 42 &&
           half.x == 0x4380);
  paddle::float8_e4m3fn small = 448.0f;
  PD_CHECK(small == std::numeric_limits<paddle::float8_e4m3fn>::max());
  PD_CHECK(std::numeric_limits<paddle::bfloat16>::epsilon() == 0.0078125);
  PD_CHECK(isinf(std::numeric_limits<paddle::float16>::infinity()) && !isnan(half));

  paddle::complex64 z = std::complex<float>(3, 4);
  PD_CHECK(z.real == 3 && z.imag == 4 && abs(z) == 5 && z * conj(z) == 25 && (z * z) / z == z);
  PD_CHECK(std::complex<double>(z + 1) == std::complex<double>(4, 4));

  Tensor threaded;
  std::thread([&] { threaded = x.slice(1, 2).cast(DataType::INT8); }).join();
  PD_CHECK(threaded.data<int8_t>()[2] == 5);
}
PD_BUILD_OP(check_api).Inputs({"X"}).SetKernelFn(PD_KERNEL(CheckApi));

Tensor CastLike(const Tensor& x, const Tensor& model) { return x.cast(model.dtype()); }
PD_BUILD_OP(cast_like).SetKernelFn(PD_KERNEL(CastLike)).Outputs({"Out"}).Inputs({"X", "Model"});

// The size of data_t under each dispatch macro, or 0 where it refuses the dtype.
Tensor Dispatched(const Tensor& x) {
  Tensor sizes = paddle::zeros({9}, DataType::INT32);
  int* size = sizes.data<int>();
#define TRY(dispatch, ...)                                                               \
  try {                                                                                  \
    dispatch(__VA_ARGS__, "probe", ([&] { *size = sizeof(data_t), x.data<data_t>(); })); \
  } catch (const std::exception&) {                                                      \
  }                                                                                      \
  ++size
  TRY(PD_DISPATCH_FLOATING_TYPES, x.type());
  TRY(PD_DISPATCH_FLOATING_AND_HALF_TYPES, x.type());
  TRY(PD_DISPATCH_INTEGRAL_TYPES, x.type());
  TRY(PD_DISPATCH_COMPLEX_TYPES, x.type());
  TRY(PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES, x.type());
  TRY(PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES, x.type());
  TRY(PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES, x.type());
  TRY(PD_DISPATCH_FLOATING_AND_COMPLEX_AND_1_TYPE, DataType::BOOL, x.type());
  TRY(PD_DISPATCH_FLOATING_AND_COMPLEX_AND_2_TYPES, DataType::FLOAT8_E5M2, DataType::UINT64,
      x.type());
  return sizes;
}
PD_BUILD_OP(dispatched).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Dispatched));

// Where the kernel saw its input and its output, and the input's size.
Tensor Addresses(const Tensor& x) {
  Tensor out = paddle::empty({3}, DataType::INT64);
  out.data<int64_t>()[0] = reinterpret_cast<intptr_t>(x.data());
  out.data<int64_t>()[1] = reinterpret_cast<intptr_t>(out.data());
  out.data<int64_t>()[2] = x.numel();
  return out;
}
PD_BUILD_OP(addresses).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Addresses));

// Sets flags[0], and returns once another thread has set flags[1].
void Rendezvous(Tensor& flags) {
  auto* flag = reinterpret_cast<std::atomic<int>*>(flags.data<int>());
  flag[0] = 1;
  for (int waits = 0; !flag[1]; ++waits) {
    PD_CHECK(waits < 30000, "no other thread ran");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}
PD_BUILD_OP(rendezvous).Inputs({"Flags"}).SetKernelFn(PD_KERNEL(Rendezvous));

// No inputs, irregular spacing, and names that Python cannot spell as they are.
Tensor Ramp(int count, double step, const std::string& name) {
  Tensor out = paddle::empty({count}, DataType::FLOAT64);
  for (int i = 0; i < count; ++i) out.data<double>()[i] = i * step + name.size();
  return out;
}
#define PASTED_OP(name) PD_BUILD_OP(static_op_##name)
PASTED_OP(ramp)
    .Outputs({"Out"})
    .Attrs({"  Count :int", "lambda:double=0.5", "my-name : std::string = ab"})
    .SetKernelFn(PD_KERNEL(Ramp));

// Tensors and attrs interleave; the outputs are parameters, one of them a list.
void Spread(int a, const Tensors& xs, int b, const paddle::optional<Tensors>& more,
            std::vector<Tensor*> copies, Tensor* summary) {
  for (size_t i = 0; i < xs.size(); ++i) copies[i]->copy_(xs[i], xs[i].place(), true);
  summary->reshape({3});
  int* numbers = summary->mutable_data<int>();
  numbers[0] = a, numbers[1] = b, numbers[2] = more ? more->size() : -1;
}
PD_BUILD_OP(spread)
    .Inputs({paddle::Vec("Xs"), paddle::Optional(paddle::Vec("More"))})
    .Outputs({paddle::Grad(paddle::Vec("Xs")), "Summary"})
    .Attrs({"a: int", "b: int"})
    .SetKernelFn(PD_KERNEL(Spread));
