"""Uses of every array function, as C++, with the inputs to try each on.

A case is an expression, or statements that return, over the tensors `a`, `b` and `c`. An input is
a shape, to be filled at random in each dtype, or a fixed array.
"""

from string import Template

import ml_dtypes
import numpy as np

ODD = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 0.5, 1.5, 2.5, -2.5, 100, -100], "float32")
TIES = np.array([[2, 1, 2, 1, 3, 2], [5, 5, 5, 5, 5, 5]], "float32")
MASK = np.array([[True, False, True], [False, False, True]])
ALONG = np.array([[0, 2, 2, 1], [1, 1, 0, 1]])


def ints(*values, dtype="int64"):
    return np.array(values, dtype)


def each(templates, names, *inputs):
    return {text.format(name): inputs for name in names.split() for text in templates}


ONE = [(2, 3)], [()], [(0, 2)]
TWO = [(2, 3), (2, 3)], [(2, 1, 3), (4, 1)], [(3,), ()], [(), ()], [(0, 3), (3,)]
BAD_PAIRS = [(2, 3), (2,)], [ODD, ODD.astype("float64")], [ints(1, 2), ints(1, 2, dtype="int32")]
CUBE = [(2, 3, 4)]
IN_PLACE = "auto same = a; {}; return same;"

CASES = {
    **each(
        ["{}(a)", IN_PLACE.format("{}_(a)")],
        """abs ceil floor round square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh
        sigmoid silu bitwise_not log2 log10 trunc tan sinh cosh asin acos atan asinh acosh atanh""",
        *ONE,
        [ODD],
    ),
    **each(["{}(a)"], "sign isfinite isinf isnan logical_not nonzero assign - ~", *ONE, [ODD]),
    **each(["{}(a)", IN_PLACE.format("{}_(a)")], "relu", *ONE),
    **each(["a.{}()"], "abs bitwise_not exp floor log assign sum max", [(2, 3)]),
    **each(
        ["{}(a, b)"],
        """add subtract multiply divide floor_divide remainder copysign bitwise_and bitwise_or
        bitwise_xor maximum minimum fmax fmin atan2 equal not_equal less_than less_equal
        greater_than greater_equal logical_and logical_or logical_xor""",
        *TWO,
        *BAD_PAIRS,
        [ODD, ODD[::-1]],
    ),
    **each(
        [IN_PLACE.format("{}_(a, b)")],
        """add subtract multiply divide floor_divide remainder copysign bitwise_and bitwise_or
        bitwise_xor""",
        [(2, 3), (2, 3)],
        [(2, 3), (3,)],
    ),
    **each(["{}(a, b)"], "divide floor_divide", [ints(4, 5), ints(2, 0)]),
    **each(["a {} b"], "+ - * / == != < <= > >= & | ^", [(2, 3), (3,)]),
    **each(["a {} 3", "a {} 2.7", "7 {} a", "0.1f {} a"], "+ - * /", [(2, 3)]),
    **each(["a.{}(b)", "a.{}(2)"], "add subtract multiply divide", [(2, 3), (3,)]),
    **each(
        ["a.{}(b)"],
        """bitwise_and bitwise_or bitwise_xor equal not_equal greater_equal greater_than less_equal
        less_than maximum minimum matmul""",
        [(2, 3), (3,)],
    ),
    "a + b * a - 1": ([ODD[5:].astype("complex64") * 1j, ODD[5:]],),
    "elementwise_pow(abs(a), abs(b))": TWO,
    "abs(a).pow(abs(b)) + abs(a).elementwise_pow(abs(b))": TWO[:1],
    **each(["{}"], "pow(a,2) pow(a,3) a.pow(2) pow(abs(a),0.5) pow_(a,3) round(a,1)", *ONE),
    **each(["{}"], "clip(a,1,2.5) clip_(a,1,4) clip(a,2,1)", *ONE),
    **each(["{}"], "scale(a,2.5) scale(a,2,3) scale(a,2,3,false) scale_(a,3,1) a.scale(2)", *ONE),
    **each(["{}"], "fill(a,3) fill_(a,2.5) fill(a,b)", [(2, 3), ints(4)]),
    **each(["cast(a, DataType::{})"], "BOOL INT32 FLOAT16 BFLOAT16 FLOAT64 COMPLEX64", *ONE),
    "cast_(a, DataType::FLOAT64)": ONE,
    "copy_to(a, paddle::CPUPlace(), true)": ONE,
    "assign_out_(b, a); return a;": ([(2, 3), (2, 3)], [(2, 3), (4,)]),
    "a.copy_(b, a.place(), true); return a;": ([(2, 3), (6,)], [(2, 3), (1,)], [(1,), (2, 3)]),
    "where(a, b, c)": ([MASK, (2, 3), (2, 3)],),
    # Reductions.
    **each(
        ["{}(a)", "{}(a, {{1}})", "{}(a, {{0, -1}}, true)", "{}(a, {{}}, true)", "{}(a, {{3}})"],
        "max min mean all any",
        CUBE,
    ),
    **each(["{}(a)", "{}(a, {{-1}})"], "max min mean sum all any", [()], [ODD]),
    **each(
        ["sum(a{})"],
        ",{} ,{1} ,{0,-1},DataType::UNDEFINED,true ,{2},DataType::FLOAT64 ,{},DataType::INT32",
        CUBE,
        [(2, 0, 3)],
    ),
    **each(["prod(a, {})"], "{1},false,false {1},true,true {},false,false", [(2, 2)]),
    **each(
        [
            "{}(a, 1)",
            "{}(a, -1, true)",
            "{}(a, 0, false, true)",
            "{}(a, 0, true, true)",
            "{}(a, 0, false, false, DataType::INT32)",
        ],
        "argmax argmin",
        CUBE,
        [TIES],
        [()],
    ),
    **each(
        ["cumsum(a{})"],
        ",-1 ,0 ,0,true ,1,false,true ,1,false,false,true ,-1,false,true,true",
        CUBE,
        [()],
    ),
    IN_PLACE.format("cumsum_(a, 1)"): (CUBE,),
    "cumsum_(a, 0, true)": (CUBE,),
    **each(["{}(a, 1)", "{}(a, -1)"], "softmax softmax_", CUBE, [()]),
    **each(
        [
            "std::get<{}>(argsort(a))",
            "std::get<{}>(argsort(a, 0, true))",
            "std::get<{}>(argsort(a, -1, true, true))",
            "std::get<{}>(topk(a, 1, 0, false))",
        ],
        "0 1",
        CUBE,
        [TIES],
        [ODD],
        [()],
    ),
    "std::get<0>(topk(a, 3))": (CUBE, [(2, 2)], [ODD]),
    "matmul(a, b)": (
        [(2, 3), (3, 4)],
        [(5, 1, 2, 3), (4, 3, 2)],
        [(3,), (3,)],
        [(3,), (2, 3, 4)],
        [(2, 3), (2, 3)],
    ),
    "matmul(a, b, true, true)": ([(3, 2), (4, 3)], [(3,), (4, 3)], [(2, 3, 2), (3,)]),
    # Indexing.
    **each(
        ["gather(a, b{})"],
        ",0 ,1 ,-1 ,3",
        [(3, 4, 3), ints(2, 0, 2)],
        [(3, 4, 3), ints(1, dtype="int32")],
        [(3, 4, 3), np.array(1)],
        [(3, 4, 3), ints(-1, 0)],
        [(3, 4, 3), ints()],
        [(3, 4, 3), ints(4)],
    ),
    "gather(a, b)": ([(3, 2), ints([2], [0])], [(3,), ODD]),
    "index_select(a, b, 1)": ([(3, 4), ints(3, 3, 0)], [(3, 4), ints(-1)], [(3, 4), ints(4)]),
    **each(
        ["{}"],
        "gather_nd(a,b) a.gather_nd(b)",
        [(3, 4, 2), ints([2, 3], [0, 1])],
        [(3, 4), ints(2, 3)],
        [(3, 4), ints([1], [-1])],
        [(3, 4), ints([3, 0])],
    ),
    "take_along_axis(a, b, 1)": ([(2, 3), ALONG], [(3, 3), ALONG], [(2, 2), ALONG]),
    "masked_select(a, b)": (
        [(2, 3), MASK],
        [(2, 3), MASK[0]],
        [(3,), MASK],
        [(2, 3), MASK & False],
    ),
    **each(
        ['put_along_axis(a, b, c, 1, "{}")', 'put_along_axis(a, b, c, 1, "{}", false)'],
        "assign add mul multiply mean amax amin other",
        [(2, 3), ALONG, (2, 4)],
        [(3, 3), ALONG.astype("int32"), (3, 5)],
    ),
    IN_PLACE.format("put_along_axis_(a, b, c, 0)"): ([(3, 4), ALONG, (2, 4)],),
    **each(["{}(a, b, c, 1)"], "index_add index_add_", [(2, 3), ints(2, 0, 2), (2, 3)]),
    **each(
        ["{}"],
        "scatter(a,b,c) scatter(a,b,c,false) scatter_(a,b,c) a.scatter(b,c)",
        [(4, 2), ints(3, 0, 3), (3, 2)],
    ),
    **each(["{}"], "scatter_nd_add(a,b,c) a.scatter_nd_add(b,c)", [(3, 2), ints([2], [2]), (2, 2)]),
    # Shapes.
    **each(
        ["reshape(a, {})", "reshape_(a, {})"], "{-1} {0,-1} {4,3,2} {5,-1} b", [*CUBE, ints(6, 4)]
    ),
    **each(["squeeze(a, {})", "squeeze_(a, {})"], "{} {0} {1} {-1,0}", [(1, 3, 1)]),
    **each(["unsqueeze(a, {})", "unsqueeze_(a, {})"], "{0} {-1} {0,2} {2,0} {-1,-2} {4}", *ONE[:2]),
    **each(["flatten(a, {})", "flatten_(a, {})"], "0,-1 1,2 1,1 2,1", CUBE),
    **each(["transpose(a, {})", "transpose_(a, {})"], "{2,0,1} {0,1,2} {-1,1,0} {0,1}", CUBE),
    **each(
        ["slice(a, {})"],
        """{0},{1},{2},{1},{} {1,2},{1,-3},{100,-1},{1,1},{} {1},{1},{2},{1},{1} {2},{3},{1},{1},{}
        {0,1,2},{1,1,1},{2,2,2},{1,1,1},{0,1,2} {-1},{0},{2},{1},{}""",
        CUBE,
    ),
    **each(
        ["{}({{a, b}})", "{}({{a, b, a}}, -1)"],
        "concat stack",
        [(2, 3), (2, 3)],
        [(2, 3), (1, 3)],
        [(2, 3), (0, 3)],
    ),
    **each(["split(a, {})[1]"], "{1,2},1 {1,-1,1},-1 {1,1},2", CUBE),
    **each(["{}[1]"], "split_with_num(a,2,-1) split_with_num(a,2,1) unbind(a,1) unbind(a)", CUBE),
    **each(["{}"], "expand(a,{2,-1,4}) a.expand({3,5}) expand(a,{2,2})", [(3, 1)]),
    **each(["{}"], "tile(a,{2}) a.tile({2,1,2}) flip(a,{0,-1}) tril(a) triu_(a,1)", [(2, 3)]),
    **each(["{}"], "roll(a,{1}) a.roll({1,-1},{0,1}) tril_(a,-1) triu(a)", [(2, 3)]),
    "full(b, 2, a.dtype())": ([(), ints(2, 3)],),
    "arange(a, b, c, a.dtype(), a.place())": (
        [ints(0), ints(5), ints(1)],
        [ints(5, dtype="int32"), ints(-4, dtype="int32"), ints(-2, dtype="int32")],
        [np.float32([0.5]), np.float32([2]), np.float32([0.25])],
        [np.float64([0]), np.float64([1]), np.float64([0.1])],
        [ints(0), ints(0), ints(1)],
        [ints(0), ints(5), ints(0)],
    ),
    "arange(a, b, c, DataType::INT32, a.place())": ([*np.float64([[0], [4], [1]])],),
    # Which results are views: a write to one shows in `a` and the reverse, or does not.
    **each(
        [
            "auto v = {}; fill_(v, 1); return a;",
            "auto v = {}; add_(v, v); return a;",
            "auto v = {}; fill_(a, 1); return v;",
            "auto v = {}; add_(a, a); add_(v, v); return v + v;",
        ],
        """reshape(a,{-1}) squeeze(a,{}) unsqueeze(a,{0}) flatten(a,0,1) a.slice(1,2)
        slice(a,{0},{1},{2},{1},{}) slice(a,{2},{1},{3},{1},{}) slice(a,{1},{1},{2},{1},{1})
        transpose(a,{2,1,0}) transpose(a,{2,1,0}).contiguous() unbind(a,0)[1] unbind(a,2)[1]
        slice(transpose(a,{2,1,0}),{0},{1},{3},{1},{})
        slice(transpose(a,{2,1,0}),{1},{1},{2},{1},{})
        unsqueeze(slice(a,{2},{1},{3},{1},{}),{0}) split(a,{1,1},0)[0] expand(a,{2,3,4})
        reshape(slice(a,{2},{1},{3},{1},{}),{6,2}) reshape(slice(a,{2},{1},{3},{1},{}),{2,6})
        reshape(slice(a,{2},{1},{2},{1},{}),{-1}) flatten(slice(a,{2},{1},{3},{1},{}),0,1)
        reshape(transpose(a,{2,1,0}),{2,2,3,2}) slice(a,{2},{1},{2},{1},{}).contiguous()
        flip(a,{0}) tile(a,{1}) cast(a,a.dtype()) assign(a) concat({a}) sum(a,{1})""",
        CUBE,
    ),
    **each(
        [
            "auto v = transpose(a,{{2,1,0}}), w = {}; add_(w, w); return v;",
            "auto v = transpose(a,{{2,1,0}}), w = {}; add_(v, v); return w;",
        ],
        "v.contiguous() reshape(v,{-1}) unsqueeze(v,{0}) flatten(v,0,2)",
        CUBE,
    ),
    "auto v = slice(a, {1}, {1}, {2}, {1}, {}); assign_out_(b, v); return a;": ([(2, 3), (2, 1)],),
}

_TEMPLATE = """#include "paddle/extension.h"

using paddle::DataType;
using paddle::Tensor;
using namespace paddle::experimental;

$functions

std::vector<Tensor> Evaluate(const std::vector<Tensor>& inputs, int which) {
  Tensor (*cases[])(Tensor&, Tensor&, Tensor&) = {$names};
  Tensor own[3];
  for (size_t i = 0; i < inputs.size(); ++i) own[i] = inputs[i].copy_to(inputs[i].place(), false);
  return {cases[which](own[0], own[1], own[2]).contiguous()};
}

PD_BUILD_OP(evaluate)
    .Inputs({paddle::Vec("X")})
    .Outputs({"Out"})
    .Attrs({"which: int"})
    .SetKernelFn(PD_KERNEL(Evaluate));
"""
SOURCE = Template(_TEMPLATE).substitute(
    functions="\n".join(
        f"Tensor Case{number}(Tensor& a, Tensor& b, Tensor& c) "
        f"{{ {text if 'return' in text else f'return {text};'} }}"
        for number, text in enumerate(CASES)
    ),
    names=", ".join(f"Case{number}" for number in range(len(CASES))),
)


NUMBERS = {text: number for number, text in enumerate(CASES)}
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


def trials(text, dtypes=DTYPES):
    """The lists of inputs for one case, the same on every run."""
    random = np.random.default_rng(0)
    for inputs in CASES[text]:
        is_fixed = all(isinstance(item, np.ndarray) for item in inputs)
        for dtype in ["fixed"] if is_fixed else dtypes.split():
            yield [_filled(item, dtype, random) if type(item) is tuple else item for item in inputs]


def _filled(shape, name, random):
    """Small values, none of which is 0 unless it is a bool."""
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    if name == "bool":
        return np.asarray(random.random(shape) < 0.6)
    sizes = random.integers(1, 6, shape) if dtype.kind in "iu" else random.uniform(0.25, 3, shape)
    values = sizes * (1 if name == "uint8" else random.choice([-1, 1], shape))
    if dtype.kind == "c":
        values = values + 1j * random.uniform(-2, 2, shape)
    return np.asarray(values).astype(dtype)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return error


def difference(got, expected):
    """How two arrays differ beyond rounding, or None."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{got.shape} is not {expected.dtype}{expected.shape}"
    if got.dtype.kind in "biu":
        same = np.array_equal(got, expected)
    else:
        tolerance = 8 * float(ml_dtypes.finfo(got.dtype).eps)
        wide = (x if x.dtype.kind == "c" else x.astype("float64") for x in (got, expected))
        same = np.allclose(*wide, tolerance, tolerance, equal_nan=True)
    return None if same else f"{got.ravel()[:12].tolist()} is not {expected.ravel()[:12].tolist()}"
