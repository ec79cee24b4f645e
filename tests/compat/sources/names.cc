// Builds with Paddle too, which must then give the same answers.
#include "paddle/common/exception.h"
#include "paddle/extension.h"
#include "paddle/phi/common/amp_type_traits.h"
#include "paddle/phi/common/data_type.h"
#include "paddle/phi/common/place.h"
#include "paddle/phi/core/enforce.h"

using paddle::DataType;
using Tensors = std::vector<paddle::Tensor>;

// A source's own functions keep their names, even where Paddle's would match better.
double softmax(const paddle::Tensor&, int64_t) { return 1; }
double sum(const paddle::Tensor&, double = 0) { return 2; }

namespace paddle {
namespace mine {
HOSTDEVICE inline float Smooth(float x) { return ::exp(x) + std::sqrt(x) + std::abs(-2); }
Tensor Twice(const Tensor& x) { return add(x, x); }
}  // namespace mine
}  // namespace paddle

namespace opened {
using namespace paddle;
Tensor Grown(const Tensor& x) { return exp(x) * std::exp(0.0) + full({1}, floor(1.5)); }
}  // namespace opened

template <class T>
void SmallFloatFacts(std::ostream& out) {
  using Limits = std::numeric_limits<T>;
  out << std::is_floating_point<T>::value << std::is_arithmetic_v<T> << std::is_signed<T>::value
      << std::is_same_v<typename phi::dtype::MPTypeTrait<T>::Type, float> << ' '
      << std::isnan(Limits::quiet_NaN()) << std::isinf(Limits::infinity()) << std::isinf(T(1))
      << ' ' << Limits::max() << ' ' << Limits::min() << ' ' << Limits::epsilon() << ' '
      << T(1.5) * T(3) + T(0.1) << ' ' << -T(2) / T(3) << ' ' << (T(1) < T(2)) << T(1.5).x;
}

template <class Body>
std::string Printed(Body body) {
  std::ostringstream out;
  body(out);
  return out.str();
}

#define FACT(...) text << #__VA_ARGS__ " = " << (__VA_ARGS__) << '\n'
#define DISPATCHED(macro)                                                         \
  for (int code = 1; code < static_cast<int>(DataType::NUM_DATA_TYPES); ++code) { \
    if (code == static_cast<int>(DataType::PSTRING)) continue;                    \
    try {                                                                         \
      macro(DataType(code), "f", ([&] { text << sizeof(data_t) << ' '; }));       \
    } catch (const std::exception&) {                                             \
      text << "- ";                                                               \
    }                                                                             \
  }                                                                               \
  text << #macro "\n"

Tensors Facts(const paddle::Tensor& x) {
  std::ostringstream text;
  FACT(paddle::empty({0}).initialized());
  FACT(paddle::empty({0}).has_allocation());
  FACT(paddle::empty({0}).defined());
  FACT(paddle::Tensor().initialized());
  FACT(x.initialized() && x.is_cpu() && !x.is_gpu() && !x.is_gpu_pinned() && x.is_contiguous());
  FACT(x.layout() == phi::DataLayout::NCHW && x.layout() == paddle::DataLayout::kNCHW);
  FACT(x.place());
  FACT(x.place() == paddle::PlaceType::kCPU);
  FACT(phi::is_cpu_place(x.place()) && !phi::is_gpu_place(x.place()));
  FACT(phi::is_gpu_place(paddle::GPUPlace(1)));
  FACT(x.place().GetType() == phi::AllocationType::CPU);
  FACT(x.dtype());
  FACT(phi::DataTypeToString(DataType::BFLOAT16));
  FACT(phi::SizeOf(DataType::COMPLEX128));
  FACT(phi::CppTypeToDataType<phi::dtype::float16>::Type());
  FACT(x.size() + 10 * x.strides()[0] + 100 * x.dims().size());
  FACT(common::vectorize<int>(x.dims())[1]);
  FACT(common::product(common::make_ddim({2, 3, 4})));
  FACT(common::make_ddim(x.shape()) == x.dims());
  FACT(common::slice_ddim(common::make_ddim({2, 3, 4}), 1, 3)[1]);
  FACT(common::flatten_to_2d(common::make_ddim({2, 3, 4}), 2)[0]);
  FACT(paddle::Scalar(2.75).to<int>());
  FACT(paddle::Scalar(paddle::full({1}, 2.5)).to<double>());
  FACT(paddle::IntArray({3, 4}).GetData()[1]);
  FACT(Printed(SmallFloatFacts<paddle::float16>));
  FACT(Printed(SmallFloatFacts<paddle::bfloat16>));
  FACT(std::is_same_v<decltype(std::abs(paddle::float16(-2))), paddle::float16>);
  FACT(paddle::complex64(1, 2) * paddle::complex64(3, -1) / paddle::complex64(2, 0));
  FACT(std::isnan(paddle::complex64(1, NAN)) && std::isinf(paddle::complex128(INFINITY, 0)));
  FACT(softmax(x, 1) + sum(x));
  FACT(paddle::mine::Smooth(1));
  FACT(paddle::mine::Twice(x).data<float>()[0]);
  FACT(opened::Grown(x * 0).data<float>()[0]);
  DISPATCHED(PD_DISPATCH_FLOATING_TYPES);
  DISPATCHED(PD_DISPATCH_INTEGRAL_TYPES);
  DISPATCHED(PD_DISPATCH_COMPLEX_TYPES);
  DISPATCHED(PD_DISPATCH_FLOATING_AND_HALF_TYPES);
  DISPATCHED(PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES);
  DISPATCHED(PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES);
  DISPATCHED(PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES);

  float numbers[] = {1, 2, 3, 4};
  int deleted = 0;
  {
    auto blob = paddle::from_blob(numbers, {2, 2}, DataType::FLOAT32, phi::DataLayout::NCHW,
                                  phi::CPUPlace(), [&](void* data) { deleted += data == numbers; });
    paddle::Tensor row = blob.slice(1, 2);
    blob.reset();
    FACT(deleted);
    paddle::experimental::scale_(row, 10);
  }
  FACT(deleted + numbers[3]);
  FACT(paddle::from_blob(numbers, {2, 2}, {2, 1}, DataType::FLOAT32).sum().data<float>()[0]);

  std::string all = text.str();
  const auto bytes = paddle::from_blob(all.data(), {int64_t(all.size())}, DataType::UINT8);
  return {bytes.copy_to(paddle::CPUPlace(), true)};
}
PD_BUILD_OP(facts).Inputs({"X"}).Outputs({"Text"}).SetKernelFn(PD_KERNEL(Facts));

// The bits of each element as float16, bfloat16 and the two float8 types.
Tensors Rounded(const paddle::Tensor& x) {
  auto bits = paddle::empty({x.numel(), 4}, DataType::INT32);
  int* next = bits.data<int>();
  for (int64_t i = 0; i < x.numel(); ++i) {
    const float value = x.data<float>()[i];
    *next++ = paddle::float16(value).x;
    *next++ = paddle::bfloat16(value).x;
    *next++ = paddle::float8_e4m3fn(value).x;
    *next++ = paddle::float8_e5m2(value).x;
  }
  return {bits};
}
PD_BUILD_OP(rounded).Inputs({"X"}).Outputs({"Bits"}).SetKernelFn(PD_KERNEL(Rounded));

Tensors Fails(const paddle::Tensor& x, int how) {
  PD_CHECK(how != 0, "checked ", how);
  if (how == 1) PD_THROW("thrown");
  PADDLE_ENFORCE_NE(how, 2, common::errors::InvalidArgument("bad %d", how));
  PADDLE_ENFORCE_NE(how, 3, phi::errors::OutOfRange("far %d", how));
  PADDLE_ENFORCE_NE(how, 4, common::errors::InvalidType("kind %s", "x"));
  PADDLE_ENFORCE_NE(how, 5, common::errors::ResourceExhausted("full"));
  PADDLE_ENFORCE_NE(how, 6, common::errors::PreconditionNotMet("early"));
  if (how == 7) PADDLE_THROW(common::errors::Unimplemented("never"));
  if (how == 8) x.data<int>();
  return {x + paddle::ones({7})};
}
PD_BUILD_OP(fails).Inputs({"X"}).Outputs({"Y"}).Attrs({"how: int"}).SetKernelFn(PD_KERNEL(Fails));

// The kernel leaves out an input and an attr that it has no use for.
Tensors Fewer(const paddle::Tensor& x, float by) { return {x * by}; }
PD_BUILD_OP(fewer)
    .Inputs({"X", "Unused"})
    .Outputs({"Y"})
    .Attrs({"by: float", "unused_too: int"})
    .SetKernelFn(PD_KERNEL(Fewer));

Tensors Counted(const paddle::Tensor& x, const paddle::optional<Tensors>& more) {
  return {paddle::full({1}, more ? int(more->size()) : -1)};
}
PD_BUILD_OP(counted)
    .Inputs({"X", paddle::Optional(paddle::Vec("More"))})
    .Outputs({"Count"})
    .SetKernelFn(PD_KERNEL(Counted));

// sigmoid(x[rows] @ w), and its gradient, in array math alone.
Tensors Layer(const paddle::Tensor& x, const paddle::Tensor& w, const paddle::Tensor& rows) {
  return {paddle::sigmoid(paddle::matmul(paddle::gather(x, rows), w))};
}
Tensors LayerGrad(const paddle::Tensor& x, const paddle::Tensor& w, const paddle::Tensor& rows,
                  const paddle::Tensor& y, const paddle::Tensor& y_grad) {
  const auto inner = y_grad * y * (1 - y);
  auto x_grad = paddle::experimental::zeros_like(x);
  paddle::experimental::index_add_(x_grad, rows, paddle::matmul(inner, w, false, true));
  return {x_grad, paddle::matmul(paddle::gather(x, rows), inner, true)};
}
using Shape = std::vector<int64_t>;
std::vector<Shape> LayerShape(const Shape&, const Shape& w, const Shape& rows) {
  return {{rows[0], w[1]}};
}
std::vector<DataType> LayerDtype(DataType x, DataType, DataType) { return {x}; }
PD_BUILD_OP(layer)
    .Inputs({"X", "W", "Rows"})
    .Outputs({"Y"})
    .SetKernelFn(PD_KERNEL(Layer))
    .SetInferShapeFn(PD_INFER_SHAPE(LayerShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(LayerDtype));
PD_BUILD_GRAD_OP(layer)
    .Inputs({"X", "W", "Rows", "Y", paddle::Grad("Y")})
    .Outputs({paddle::Grad("X"), paddle::Grad("W")})
    .SetKernelFn(PD_KERNEL(LayerGrad));
