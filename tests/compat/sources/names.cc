// Builds with Paddle too, which must then give the same answers.
#include "paddle/common/exception.h"
#include "paddle/extension.h"
#include "paddle/phi/common/amp_type_traits.h"
#include "paddle/phi/common/data_type.h"
#include "paddle/phi/common/place.h"
#include "paddle/phi/core/enforce.h"

// Paddle gets these through its Python bindings, which its build here leaves out.
#ifdef PADDLE_NO_PYTHON
#include <cfloat>
#include <map>
#endif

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

template <DataType kDtype>
constexpr size_t kBytes = sizeof(typename phi::DataTypeToCppType<kDtype>::type);

std::string Described(const paddle::Tensor& x, bool with_value = true) {
  const double first = x.cast(DataType::FLOAT64).data<double>()[0];
  return Printed([&](std::ostream& out) {
    out << x.dtype() << ' ' << x.place() << ' ' << x.dims().size() << ' ' << x.numel() << ' '
        << (with_value ? first : 0);
  });
}

// Nothing here includes the standard headers that these need.
double UsesTheStandardLibrary() {
  std::map<int, std::string> ordered{{1, "one"}};
  std::unordered_map<int, std::optional<int>> hashed{{2, 3}};
  std::unordered_set<int> seen{4, 5};
  const std::function<int(int)> negate = std::negate<int>();
  const auto shared = std::make_shared<std::tuple<int, float>>(6, FLT_EPSILON);
  char text[8];
  std::snprintf(text, sizeof text, "%d", std::accumulate(seen.begin(), seen.end(), 0));
  assert(std::cout.good());
  return std::strlen(ordered[1].c_str()) + *hashed[2] + negate(std::get<0>(*shared)) +
         std::atoi(text) + *std::max_element(seen.begin(), seen.end());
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
  FACT(paddle::complex64(1, 2).real + phi::dtype::complex<double>(3, 4).imag);
  FACT(kBytes<DataType::INT16> + 10 * kBytes<DataType::COMPLEX64>);
  FACT(UsesTheStandardLibrary());
  FACT(paddle::GPUPlace(3).GetDeviceId() + 0);
  FACT(paddle::Place(paddle::PlaceType::kCPU) == phi::CPUPlace());
  FACT(x.place() == paddle::PlaceType::kGPU);
  FACT(x.is_initialized() && !paddle::Tensor().is_initialized());
  FACT(bool(paddle::optional<paddle::Tensor>(paddle::none)));
  FACT(paddle::optional<int>(4).get() + *paddle::make_optional(5).get_ptr());
  FACT(x.data() == x.data<float>() && x.contiguous().data() == x.data());
  FACT(x.copy_to<float>(x.place()).data() != x.data());
  FACT(Described(x.slice(1, 2)));
  FACT(Described(paddle::empty({2, x.numel()}), false));
  FACT(Described(paddle::empty_like(x, DataType::INT32), false));
  FACT(Described(paddle::full({2}, 2.5)));
  FACT(Described(paddle::zeros(x.shape(), DataType::BOOL)));
  FACT(Described(paddle::ones({}, DataType::INT8, paddle::CPUPlace())));
  FACT(Described(paddle::experimental::full_like(x, 7.9, DataType::INT64)));
  FACT(Described(paddle::experimental::ones_like(x)));
  FACT(Described(paddle::experimental::randint(4, 5, {2, 3}, DataType::INT64, x.place())));
  FACT(Described(paddle::experimental::randperm(1, DataType::INT32, x.place())));
  FACT(Described(paddle::experimental::uniform({3}, DataType::FLOAT64, 2, 2 + 1e-9, 0, x.place())));
  FACT(Described(paddle::experimental::gaussian({3}, 2, 1e-9, 1, DataType::FLOAT32, x.place())));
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
  const auto bad = common::errors::InvalidArgument("bad");
  PADDLE_ENFORCE_EQ(how == 9, false, bad);
  PADDLE_ENFORCE_GT(int(how != 10), 0, bad);
  PADDLE_ENFORCE_GE(int(how != 11), 1, bad);
  PADDLE_ENFORCE_LT(int(how == 12), 1, bad);
  PADDLE_ENFORCE_LE(int(how == 13), 0, bad);
  PADDLE_ENFORCE_NOT_NULL(how == 14 ? nullptr : &x, bad);
  PADDLE_ENFORCE(how != 15, bad);
  if (how == 16) PD_DISPATCH_INTEGRAL_TYPES(x.dtype(), "fails", [] {});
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

// x^3, through older spellings, with both orders of gradient.
Tensors Cube(const paddle::Tensor& x) {
  auto y = paddle::empty(x.shape(), x.type(), paddle::PlaceType::kCPU);
  PD_DISPATCH_FLOATING_TYPES(x.type(), "cube", ([&] {
                               data_t* out = y.mutable_data<data_t>(x.place());
                               for (int i = 0; i < x.size(); ++i) {
                                 out[i] = std::pow(x.data<data_t>()[i], 3);
                               }
                             }));
  return {y};
}
Tensors CubeGrad(const paddle::Tensor& x, const paddle::Tensor& dy) { return {3 * x * x * dy}; }
Tensors CubeDoubleGrad(const paddle::Tensor& x, const paddle::Tensor& dy,
                       const paddle::Tensor& ddx) {
  return {3 * x * x * ddx, 6 * x * dy * ddx};
}
PD_BUILD_OP(cube).Inputs({"X"}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(Cube));
PD_BUILD_GRAD_OP(cube)
    .Inputs({"X", paddle::Grad("Y")})
    .Outputs({paddle::Grad("X")})
    .SetKernelFn(PD_KERNEL(CubeGrad));
PD_BUILD_DOUBLE_GRAD_OP(cube)
    .Inputs({"X", paddle::Grad("Y"), paddle::Grad(paddle::Grad("X"))})
    .Outputs({paddle::Grad(paddle::Grad("Y")), paddle::New(paddle::Grad("X"))})
    .SetKernelFn(PD_KERNEL(CubeDoubleGrad));

// Adds to `x` in place, and fills an output that comes as a pointer.
void Accumulate(paddle::Tensor& x, const paddle::optional<paddle::Tensor>& y, paddle::Tensor* same,
                paddle::Tensor* count) {
  PD_CHECK(same != nullptr && bool(y) == (y.get_ptr() != nullptr));
  if (y) paddle::experimental::add_(x, y.get());
  count->reshape({1});
  *count->mutable_data<int64_t>(x.place()) = y ? y->numel() : 0;
}
PD_BUILD_OP(accumulate)
    .Inputs({"X", paddle::Optional("Y")})
    .Outputs({"Same", "Count"})
    .SetInplaceMap({{"X", "Same"}})
    .SetKernelFn(PD_KERNEL(Accumulate));

Tensors Attributes(const paddle::Tensor& x, bool flag, int small, float single, double wide,
                   int64_t large, const std::string& word, const std::vector<int>& smalls,
                   const std::vector<float>& singles, const std::vector<int64_t>& larges,
                   const std::vector<std::string>& words) {
  const std::vector<double> all = {double(flag),
                                   double(small),
                                   single,
                                   wide,
                                   double(large),
                                   double(word.size()),
                                   double(smalls[1]),
                                   double(singles[0]),
                                   double(larges[0]),
                                   double(words[1][0])};
  auto out = paddle::empty({int(all.size())}, DataType::FLOAT64, x.place());
  std::copy(all.begin(), all.end(), out.data<double>());
  return {out};
}
PD_BUILD_OP(attributes)
    .SetKernelFn(PD_KERNEL(Attributes))
    .Attrs({"flag: bool", "small:int", "single : float", "wide: double", "large: int64_t",
            "word: std::string", "smalls: std::vector<int>", "singles: std::vector<float>",
            "larges: std::vector<int64_t>", "words: std::vector<std::string>"})
    .Outputs({"Out"})
    .Inputs({"X"});

// Each tensor of a list times its position, summed.
Tensors Weighted(const Tensors& xs) {
  paddle::Tensor total = paddle::experimental::zeros_like(xs[0]);
  for (size_t i = 0; i < xs.size(); ++i) total = total + xs[i] * int(i + 1);
  return {total};
}
Tensors WeightedGrad(const Tensors& xs, const paddle::Tensor& dy) {
  Tensors gradients;
  for (size_t i = 0; i < xs.size(); ++i) gradients.push_back(dy * int(i + 1));
  return gradients;
}
PD_BUILD_OP(weighted).Inputs({paddle::Vec("X")}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(Weighted));
PD_BUILD_GRAD_OP(weighted)
    .Inputs({paddle::Vec("X"), paddle::Grad("Y")})
    .Outputs({paddle::Grad(paddle::Vec("X"))})
    .SetKernelFn(PD_KERNEL(WeightedGrad));
