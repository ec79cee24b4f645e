// Ops with every form of argument and result. Each array library runs them all.
#include <stdexcept>

#include "elementwise.h"

using customop::DataType;
using customop::Grad;
using customop::New;
using customop::optional;
using customop::Optional;
using customop::Tensor;
using customop::Vec;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;
using Shapes = std::vector<Shape>;
using Dtypes = std::vector<DataType>;

Shapes FirstShape(const Shape& x) { return {x}; }
Dtypes FirstDtype(DataType x) { return {x}; }
Shapes FirstShapeTwice(const Shape& x) { return {x, x}; }
Dtypes FirstDtypeTwice(DataType x) { return {x, x}; }
#define LIKE_FIRST \
  SetInferShapeFn(PD_INFER_SHAPE(FirstShape)).SetInferDtypeFn(PD_INFER_DTYPE(FirstDtype))
#define TWO_LIKE_FIRST \
  SetInferShapeFn(PD_INFER_SHAPE(FirstShapeTwice)).SetInferDtypeFn(PD_INFER_DTYPE(FirstDtypeTwice))

// a * x, with no infer functions, and a grad op that does not see x.
Tensors Scale(const Tensor& x, double a) { return {Times(a, x)}; }
PD_BUILD_OP(scale)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"a: double"})
    .SetKernelFn(PD_KERNEL(Scale));
PD_BUILD_GRAD_OP(scale)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .Attrs({"a: double"})
    .SetKernelFn(PD_KERNEL(Scale));
PD_BUILD_DOUBLE_GRAD_OP(scale)
    .Inputs({Grad(Grad("X"))})
    .Outputs({Grad(Grad("Out"))})
    .Attrs({"a: double"})
    .SetKernelFn(PD_KERNEL(Scale));

// x^3, whose second derivative reaches both of the grad op's inputs.
Tensors Cube(const Tensor& x) { return {Times(1, x, Times(1, x, x))}; }
Tensors CubeGrad(const Tensor& dy, const Tensor& x) { return {Times(3, dy, Times(1, x, x))}; }
Tensors CubeDoubleGrad(const Tensor& x, const Tensor& ddx, const Tensor& dy) {
  return {Times(6, Times(1, x, dy), ddx), Times(3, Times(1, x, x), ddx)};
}
PD_BUILD_OP(cube).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Cube));
PD_BUILD_GRAD_OP(cube)
    .Inputs({Grad("Out"), "X"})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(CubeGrad));
PD_BUILD_DOUBLE_GRAD_OP(cube)
    .Inputs({"X", Grad(Grad("X")), Grad("Out")})
    .Outputs({New(Grad("X")), Grad(Grad("Out"))})
    .SetKernelFn(PD_KERNEL(CubeDoubleGrad));

// The same, but its double grad op leaves out the gradient of the cotangent.
Tensors HalfOfCubeDoubleGrad(const Tensor& x, const Tensor& ddx, const Tensor& dy) {
  return {CubeDoubleGrad(x, ddx, dy)[0]};
}
PD_BUILD_OP(hasty_cube).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Cube));
PD_BUILD_GRAD_OP(hasty_cube)
    .Inputs({Grad("Out"), "X"})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(CubeGrad));
PD_BUILD_DOUBLE_GRAD_OP(hasty_cube)
    .Inputs({"X", Grad(Grad("X")), Grad("Out")})
    .Outputs({New(Grad("X"))})
    .SetKernelFn(PD_KERNEL(HalfOfCubeDoubleGrad));

// x^2 and x^4. The gradients use the first output rather than recompute it.
Tensors Powers(const Tensor& x) {
  Tensor square = Times(1, x, x);
  return {square, Times(1, square, square)};
}
Tensors PowersGrad(const Tensor& x, const Tensor& square, const Tensor& d2, const Tensor& d4) {
  return {Times(1, x, Times(4, square, d4, 2, d2))};
}
Tensors PowersDoubleGrad(const Tensor& x, const Tensor& square, const Tensor& d2, const Tensor& d4,
                         const Tensor& ddx) {
  Tensor both = Times(1, x, ddx);
  return {Times(1, ddx, Times(4, square, d4, 2, d2)), Times(4, both, d4), Times(2, both),
          Times(4, both, square)};
}
PD_BUILD_OP(powers)
    .Inputs({"X"})
    .Outputs({"Square", "Fourth"})
    .SetKernelFn(PD_KERNEL(Powers))
    .TWO_LIKE_FIRST;
PD_BUILD_GRAD_OP(powers)
    .Inputs({"X", "Square", Grad("Square"), Grad("Fourth")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(PowersGrad));
PD_BUILD_DOUBLE_GRAD_OP(powers)
    .Inputs({"X", "Square", Grad("Square"), Grad("Fourth"), Grad(Grad("X"))})
    .Outputs({New(Grad("X")), New(Grad("Square")), Grad(Grad("Square")), Grad(Grad("Fourth"))})
    .SetKernelFn(PD_KERNEL(PowersDoubleGrad));

// x^2 and 2x. The second is only there for the gradients, which take no cotangent for it.
Tensors SquareAndSlope(const Tensor& x) { return {Times(1, x, x), Times(2, x)}; }
Tensors SquareGrad(const Tensor&, const Tensor& slope, const Tensor& dy) {
  return {Times(1, slope, dy)};
}
Tensors SquareDoubleGrad(const Tensor& slope, const Tensor& dy, const Tensor& ddx) {
  return {Times(2, dy, ddx), Times(1, slope, ddx)};
}
PD_BUILD_OP(square)
    .Inputs({"X"})
    .Outputs({"Out", "Slope"})
    .SetKernelFn(PD_KERNEL(SquareAndSlope))
    .TWO_LIKE_FIRST;
PD_BUILD_GRAD_OP(square)
    .Inputs({"X", "Slope", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(SquareGrad));
PD_BUILD_DOUBLE_GRAD_OP(square)
    .Inputs({"Slope", Grad("Out"), Grad(Grad("X"))})
    .Outputs({New(Grad("X")), Grad(Grad("Out"))})
    .SetKernelFn(PD_KERNEL(SquareDoubleGrad));

// -x, with no gradient.
Tensors Negate(const Tensor& x) { return {Times(-1, x)}; }
PD_BUILD_OP(negate).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Negate));

// x * w + b, where b is optional. It has no second derivative.
Tensors Affine(const Tensor& x, const Tensor& w, const optional<Tensor>& b) {
  return {Times(1, x, w, 1, b.value_or({}))};
}
Tensors AffineGrad(const Tensor& x, const Tensor& w, const optional<Tensor>& b, const Tensor& dy) {
  return {Times(1, dy, x), Times(1, dy, w), b ? dy : Tensor()};
}
PD_BUILD_OP(affine)
    .Inputs({"X", "W", Optional("B")})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(Affine))
    .LIKE_FIRST;
PD_BUILD_GRAD_OP(affine)
    .Inputs({"X", "W", Optional("B"), Grad("Out")})
    .Outputs({Grad("W"), Grad("X"), Grad(Optional("B"))})
    .SetKernelFn(PD_KERNEL(AffineGrad));

// x * w. Its double grad op only covers a second derivative that goes through x's gradient.
Tensors Multiply(const Tensor& x, const Tensor& w) { return {Times(1, x, w)}; }
Tensors BothTimes(const Tensor& a, const Tensor& b, const Tensor& c) {
  return {Times(1, a, c), Times(1, b, c)};
}
PD_BUILD_OP(hasty_multiply)
    .Inputs({"X", "W"})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(Multiply))
    .LIKE_FIRST;
PD_BUILD_GRAD_OP(hasty_multiply)
    .Inputs({"W", "X", Grad("Out")})
    .Outputs({Grad("X"), Grad("W")})
    .SetKernelFn(PD_KERNEL(BothTimes));
PD_BUILD_DOUBLE_GRAD_OP(hasty_multiply)
    .Inputs({Grad("Out"), "W", Grad(Grad("X"))})
    .Outputs({New(Grad("W")), Grad(Grad("Out"))})
    .SetKernelFn(PD_KERNEL(BothTimes));

// The sum of (i + 1) * xs[i]^2.
Tensors SumSquares(const Tensors& xs) {
  Tensor total = customop::zeros_like(xs.at(0));
  for (size_t i = 0; i < xs.size(); ++i) Combine(total, i + 1, xs[i], xs[i], 1, total);
  return {total};
}
Tensors SumSquaresGrad(const Tensors& xs, const Tensor& dy) {
  Tensors dxs;
  for (const Tensor& x : xs) dxs.push_back(Times(2 * (dxs.size() + 1), x, dy));
  return dxs;
}
Shapes SumSquaresShape(const Shapes& xs) { return {xs.at(0)}; }
Dtypes SumSquaresDtype(const Dtypes& xs) { return {xs.at(0)}; }
PD_BUILD_OP(sum_squares)
    .Inputs({Vec("Xs")})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(SumSquares))
    .SetInferShapeFn(PD_INFER_SHAPE(SumSquaresShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(SumSquaresDtype));
PD_BUILD_GRAD_OP(sum_squares)
    .Inputs({Vec("Xs"), Grad("Out")})
    .Outputs({Grad(Vec("Xs"))})
    .SetKernelFn(PD_KERNEL(SumSquaresGrad));

// [x, 2x, ..., count * x] as one list output.
Tensors Multiples(const Tensor& x, int count) {
  Tensors multiples;
  for (int i = 1; i <= count; ++i) multiples.push_back(Times(i, x));
  return multiples;
}
Tensors MultiplesGrad(const Tensors& dys) {
  Tensor dx = customop::zeros_like(dys.at(0));
  for (size_t i = 0; i < dys.size(); ++i) Combine(dx, i + 1, dys[i], {}, 1, dx);
  return {dx};
}
Shapes MultiplesShape(const Shape& x, int count) { return Shapes(count, x); }
Dtypes MultiplesDtype(DataType x, int count) { return Dtypes(count, x); }
PD_BUILD_OP(multiples)
    .Inputs({"X"})
    .Outputs({Vec("Out")})
    .Attrs({"count: int"})
    .SetKernelFn(PD_KERNEL(Multiples))
    .SetInferShapeFn(PD_INFER_SHAPE(MultiplesShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(MultiplesDtype));
PD_BUILD_GRAD_OP(multiples)
    .Inputs({Grad(Vec("Out"))})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(MultiplesGrad));

// x + y and x - y. A temporary of the same size comes first, and then the outputs, swapped.
Tensors Butterfly(const Tensor& x, const Tensor& y) {
  Tensor minus_y = Times(-1, y);
  Tensor difference = Times(1, x, {}, 1, minus_y);
  Tensor sum = Times(1, x, {}, -1, minus_y);
  return {sum, difference};
}
PD_BUILD_OP(butterfly)
    .Inputs({"X", "Y"})
    .Outputs({"Sum", "Difference"})
    .SetKernelFn(PD_KERNEL(Butterfly))
    .TWO_LIKE_FIRST;
PD_BUILD_GRAD_OP(butterfly)
    .Inputs({Grad("Sum"), Grad("Difference")})
    .Outputs({Grad("X"), Grad("Y")})
    .SetKernelFn(PD_KERNEL(Butterfly));

// x * counts, and counts again: integers go in and come out.
Tensors Weigh(const Tensor& x, const Tensor& counts) {
  return {Times(1, x, counts.cast(x.dtype())), counts};
}
Tensors WeighGrad(const Tensor& counts, const Tensor& dy) { return {Weigh(dy, counts)[0]}; }
Dtypes WeighDtype(DataType x, DataType counts) { return {x, counts}; }
PD_BUILD_OP(weigh)
    .Inputs({"X", "Counts"})
    .Outputs({"Out", "CountsOut"})
    .SetKernelFn(PD_KERNEL(Weigh))
    .SetInferShapeFn(PD_INFER_SHAPE(FirstShapeTwice))
    .SetInferDtypeFn(PD_INFER_DTYPE(WeighDtype));
PD_BUILD_GRAD_OP(weigh)
    .Inputs({"CountsOut", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(WeighGrad));

// Returns its input, for any dtype.
Tensors Identity(const Tensor& x) { return {x}; }
PD_BUILD_OP(identity).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Identity));
PD_BUILD_GRAD_OP(identity)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(Identity));

// Returns one tensor, 2x, twice. Its grad op overwrites a cotangent.
Tensors Twice(const Tensor& x) { return Tensors(2, Times(2, x)); }
void TwiceGrad(Tensor& first, const Tensor& second) { Combine(first, 2, first, {}, 2, second); }
PD_BUILD_OP(twice)
    .Inputs({"X"})
    .Outputs({"First", "Second"})
    .SetKernelFn(PD_KERNEL(Twice))
    .TWO_LIKE_FIRST;
PD_BUILD_GRAD_OP(twice)
    .Inputs({Grad("First"), Grad("Second")})
    .Outputs({Grad("X")})
    .SetInplaceMap({{Grad("First"), Grad("X")}})
    .SetKernelFn(PD_KERNEL(TwiceGrad));

// x *= y. The gradient needs x as it was before.
void MultiplyInPlace(Tensor& x, const Tensor& y) { Combine(x, 1, x, y, 0, {}); }
Tensors MultiplyGrad(const Tensor& x, const Tensor& y, const Tensor& dy) {
  return {Times(1, dy, y), Times(1, dy, x)};
}
PD_BUILD_OP(multiply_)
    .Inputs({"X", "Y"})
    .Outputs({"Out"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(MultiplyInPlace));
PD_BUILD_GRAD_OP(multiply_)
    .Inputs({"X", "Y", Grad("Out")})
    .Outputs({Grad("X"), Grad("Y")})
    .SetKernelFn(PD_KERNEL(MultiplyGrad));

// Adds y to each of xs, in place.
void AddToEach(Tensors& xs, const Tensor& y) {
  for (Tensor& x : xs) Combine(x, 1, x, {}, 1, y);
}
Tensors AddToEachGrad(const Tensors& xs, const Tensors& dys) {
  Tensors grads = dys;
  grads.push_back(customop::zeros_like(xs.at(0)));
  for (const Tensor& dy : dys) Combine(grads.back(), 1, dy, {}, 1, grads.back());
  return grads;
}
PD_BUILD_OP(add_to_each_)
    .Inputs({Vec("Xs"), "Y"})
    .Outputs({Vec("Out")})
    .SetInplaceMap({{Vec("Xs"), Vec("Out")}})
    .SetKernelFn(PD_KERNEL(AddToEach));
PD_BUILD_GRAD_OP(add_to_each_)
    .Inputs({Vec("Xs"), Grad(Vec("Out"))})
    .Outputs({Grad(Vec("Xs")), Grad("Y")})
    .SetKernelFn(PD_KERNEL(AddToEachGrad));

// Returns 3x, and adds x to the optional total in place.
Tensors Tally(const Tensor& x, optional<Tensor>& total) {
  if (total) Combine(*total, 1, x, {}, 1, *total);
  return {Times(3, x)};
}
Tensors TallyGrad(const Tensor& dy, const optional<Tensor>& dtotal) {
  return {Times(3, dy, {}, 1, dtotal.value_or({})), dtotal.value_or({})};
}
PD_BUILD_OP(tally_)
    .Inputs({"X", Optional("Total")})
    .Outputs({"Out", Optional("NewTotal")})
    .SetInplaceMap({{Optional("Total"), Optional("NewTotal")}})
    .SetKernelFn(PD_KERNEL(Tally))
    .LIKE_FIRST;
PD_BUILD_GRAD_OP(tally_)
    .Inputs({Grad("Out"), Grad(Optional("NewTotal"))})
    .Outputs({Grad("X"), Grad(Optional("Total"))})
    .SetKernelFn(PD_KERNEL(TallyGrad));

// Appends rows of zeros, so its shape function does arithmetic. The gradient is a view.
Shapes PadShape(Shape x, int64_t rows) {
  x.at(0) += rows;
  return {x};
}
Tensors Pad(const Tensor& x, int64_t rows) {
  Tensor out = customop::zeros(PadShape(x.shape(), rows)[0], x.dtype(), x.place());
  out.slice(0, x.dims()[0]).copy_(x, x.place(), false);
  return {out};
}
Tensors PadGrad(const Tensor& dy, int64_t rows) { return {dy.slice(0, dy.dims()[0] - rows)}; }
PD_BUILD_OP(pad)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"rows: int64_t = 2"})
    .SetKernelFn(PD_KERNEL(Pad))
    .SetInferShapeFn(PD_INFER_SHAPE(PadShape));
PD_BUILD_GRAD_OP(pad)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .Attrs({"rows: int64_t"})
    .SetKernelFn(PD_KERNEL(PadGrad));

// Lists its attrs as float64 numbers; a string counts as the sum of its bytes.
std::vector<double> Numbers(bool b, int i, int64_t l, float f, double d, const std::string& s,
                            const std::vector<bool>& bs, const std::vector<int>& is,
                            const std::vector<int64_t>& ls, const std::vector<float>& fs,
                            const std::vector<double>& ds, std::vector<std::string> ss) {
  std::vector<double> numbers{double(b), double(i), double(l), f, d};
  numbers.insert(numbers.end(), bs.begin(), bs.end());
  numbers.insert(numbers.end(), is.begin(), is.end());
  numbers.insert(numbers.end(), ls.begin(), ls.end());
  numbers.insert(numbers.end(), fs.begin(), fs.end());
  numbers.insert(numbers.end(), ds.begin(), ds.end());
  ss.insert(ss.begin(), s);
  for (const std::string& text : ss) {
    numbers.push_back(0);
    for (unsigned char byte : text) numbers.back() += byte;
  }
  return numbers;
}
template <class... Attrs>
struct WithAttrs {
  static Tensors Kernel(const Tensor& x, Attrs... attrs) {
    const std::vector<double> numbers = Numbers(attrs...);
    Tensor out = customop::empty({numbers.size()}, DataType::FLOAT64);
    for (size_t i = 0; i < numbers.size(); ++i) out.data<double>()[i] = numbers[i];
    return {out.copy_to(x.place(), true)};
  }
  static Shapes InferShape(const Shape&, Attrs... attrs) {
    return {{static_cast<int64_t>(Numbers(attrs...).size())}};
  }
  static Dtypes InferDtype(DataType, Attrs...) { return {DataType::FLOAT64}; }
};
using EveryAttr = WithAttrs<bool, int, int64_t, float, const double&, const std::string&,
                            const std::vector<bool>&, std::vector<int>, const std::vector<int64_t>&,
                            const std::vector<float>&, const std::vector<double>&,
                            const std::vector<std::string>&>;
const std::vector<std::string> kEveryAttr = {"b: bool = false",
                                             "i: int = 0",
                                             "l: int64_t = 0",
                                             "f: float = 0",
                                             "d: double = 0",
                                             "s: std::string = \"\"",
                                             "bs: std::vector<bool> = {}",
                                             "ns: std::vector<int> = {}",
                                             "ls: std::vector<int64_t> = {}",
                                             "fs: std::vector<float> = {}",
                                             "ds: std::vector<double> = {}",
                                             "ss: std::vector<std::string> = {}"};
PD_BUILD_OP(echo)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs(kEveryAttr)
    .SetKernelFn(PD_KERNEL(EveryAttr::Kernel))
    .SetInferShapeFn(PD_INFER_SHAPE(EveryAttr::InferShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(EveryAttr::InferDtype));
// Not a true gradient: it shows what the grad kernel received, so x must have the output's shape.
PD_BUILD_GRAD_OP(echo)
    .Inputs({"X"})
    .Outputs({Grad("X")})
    .Attrs(kEveryAttr)
    .SetKernelFn(PD_KERNEL(EveryAttr::Kernel));

// The rows before the first negative element. No rule can give that shape, and the default is
// wrong.
Tensors Prefix(const Tensor& x) {
  const Tensor values = x.copy_to(customop::CPUPlace(), true).cast(DataType::FLOAT64);
  int64_t count = 0;
  while (count < x.numel() && values.data<double>()[count] >= 0) ++count;
  return {x.slice(0, count)};
}
Tensors PrefixGrad(const Tensor& x, const Tensor& dy) { return Pad(dy, x.numel() - dy.numel()); }
PD_BUILD_OP(prefix).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Prefix));
PD_BUILD_GRAD_OP(prefix)
    .Inputs({"X", Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(PrefixGrad));

// x * y through an output parameter, with no rule for its shape. Its gradient has the wrong shape.
void Product(const Tensor& x, const Tensor& y, Tensor* out) { *out = Times(1, x, y); }
Tensors ProductGrad(const Tensor& dy) { return Pad(dy, 1); }
PD_BUILD_OP(product).Inputs({"X", "Y"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Product));
PD_BUILD_GRAD_OP(product)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X")})
    .SetKernelFn(PD_KERNEL(ProductGrad));

// Doubles x without saying so.
void Poke(Tensor& x) { Combine(x, 2, x, {}, 0, {}); }
PD_BUILD_OP(poke).Inputs({"X"}).SetKernelFn(PD_KERNEL(Poke));

// Returns the previous call's x + 1 and x, which it kept; the first call returns its own.
Tensors Recall(const Tensor& x, bool forget) {
  static Tensors kept;
  Tensors now = {Times(1, x, {}, 1, customop::ones_like(x)), x};
  if (forget) kept = now;
  kept.swap(now);
  return now;
}
PD_BUILD_OP(recall)
    .Inputs({"X"})
    .Outputs({"Made", "Given"})
    .Attrs({"forget: bool = false"})
    .SetKernelFn(PD_KERNEL(Recall))
    .TWO_LIKE_FIRST;

Tensors Fail(const Tensor& x) { throw std::runtime_error("deliberate failure"); }
PD_BUILD_OP(fail).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Fail));
