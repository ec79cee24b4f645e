"""What a kernel's array math computes: one row for each function of customop/math.h.

The runtime imports this on first use. A function takes NumPy or CuPy, and then the header's
arguments in their order. Built libraries depend on those names and orders, so they never change.
"""

from functools import cache, partial

import numpy as np

from customop.array_math import creation, elementwise, indexing, reductions, shapes
from customop.array_math.elementwise import binary, comparison, predicate, ufunc, unary
from customop.array_math.operands import Array, Function, Module

floating = partial(unary, integers="float32")

# These take `out`, so their in-place forms need no temporary.
ELEMENTWISE: dict[str, Function] = {
    "abs": unary(elementwise.absolute),
    "acos": floating(ufunc("arccos")),
    "acosh": floating(ufunc("arccosh")),
    "asin": floating(ufunc("arcsin")),
    "asinh": floating(ufunc("arcsinh")),
    "atan": floating(ufunc("arctan")),
    "atanh": floating(ufunc("arctanh")),
    "bitwise_not": unary(ufunc("invert")),
    "ceil": unary(ufunc("ceil"), integers="unchanged"),
    "clip": unary(elementwise.clip),
    "cos": floating(ufunc("cos")),
    "cosh": floating(ufunc("cosh")),
    "exp": floating(ufunc("exp")),
    "expm1": floating(ufunc("expm1")),
    "floor": unary(ufunc("floor"), integers="unchanged"),
    "log": floating(ufunc("log")),
    "log10": floating(ufunc("log10")),
    "log1p": floating(ufunc("log1p")),
    "log2": floating(ufunc("log2")),
    "pow": unary(elementwise.power),
    "reciprocal": floating(ufunc("reciprocal")),
    "relu": unary(elementwise.relu),
    "round": unary(elementwise.round_to),
    "rsqrt": floating(elementwise.rsqrt),
    "scale": unary(elementwise.scale),
    "sigmoid": floating(elementwise.sigmoid),
    "sign": unary(ufunc("sign")),
    "silu": floating(elementwise.silu),
    "sin": floating(ufunc("sin")),
    "sinh": floating(ufunc("sinh")),
    "sqrt": floating(ufunc("sqrt")),
    "square": unary(ufunc("square")),
    "tan": floating(ufunc("tan")),
    "tanh": floating(ufunc("tanh")),
    "trunc": unary(ufunc("trunc"), integers="unchanged"),
    "add": binary(ufunc("add")),
    "atan2": binary(elementwise.atan2),
    "bitwise_and": binary(ufunc("bitwise_and")),
    "bitwise_or": binary(ufunc("bitwise_or")),
    "bitwise_xor": binary(ufunc("bitwise_xor")),
    "copysign": binary(elementwise.copysign),
    "divide": binary(elementwise.divide),
    "elementwise_pow": binary(ufunc("power")),
    "floor_divide": binary(elementwise.dividing("floor_divide")),
    "fmax": binary(ufunc("fmax")),
    "fmin": binary(ufunc("fmin")),
    "maximum": binary(ufunc("maximum")),
    "minimum": binary(ufunc("minimum")),
    "multiply": elementwise.multiply,
    "remainder": binary(elementwise.dividing("remainder")),
    "subtract": binary(ufunc("subtract")),
}

# Of `name` and `name_`, one is listed and the other follows from it.
FUNCTIONS: dict[str, Function] = ELEMENTWISE | {
    "equal": comparison("equal"),
    "greater_equal": comparison("greater_equal"),
    "greater_than": comparison("greater"),
    "isfinite": predicate("isfinite"),
    "isinf": predicate("isinf"),
    "isnan": predicate("isnan"),
    "less_equal": comparison("less_equal"),
    "less_than": comparison("less"),
    "logical_and": comparison("logical_and"),
    "logical_not": predicate("logical_not"),
    "logical_or": comparison("logical_or"),
    "logical_xor": comparison("logical_xor"),
    "not_equal": comparison("not_equal"),
    "where": elementwise.where,
    "all": reductions.reduction("all"),
    "any": reductions.reduction("any"),
    "argmax": reductions.position("argmax"),
    "argmin": reductions.position("argmin"),
    "argsort": reductions.argsort,
    "cumsum": reductions.cumsum,
    "matmul": reductions.matmul,
    "max": reductions.reduction("max"),
    "mean": reductions.mean,
    "min": reductions.reduction("min"),
    "prod": reductions.product,
    "softmax": reductions.softmax,
    "sum": reductions.total,
    "topk": reductions.topk,
    "gather": indexing.gather,
    "gather_nd": indexing.gather_nd,
    "index_add_": indexing.index_add_,
    "index_select": indexing.gather,
    "masked_select": indexing.masked_select,
    "nonzero": indexing.nonzero,
    "put_along_axis_": indexing.put_along_axis_,
    "scatter_": indexing.scatter_,
    "scatter_nd_add_": indexing.scatter_nd_add_,
    "take_along_axis": indexing.take_along_axis,
    "concat": shapes.joining("concatenate"),
    "expand": shapes.expand,
    "flatten": shapes.flatten,
    "flip": shapes.flip,
    "roll": shapes.roll,
    "slice": shapes.window,
    "split": shapes.split,
    "split_with_num": shapes.split_with_num,
    "squeeze": shapes.squeeze,
    "stack": shapes.joining("stack"),
    "tile": shapes.tile,
    "transpose": shapes.transpose,
    "tril": shapes.triangle("tril"),
    "triu": shapes.triangle("triu"),
    "unbind": shapes.unbind,
    "unsqueeze": shapes.unsqueeze,
    "arange": creation.arange,
    "gaussian": creation.gaussian,
    "randint": creation.randint,
    "randperm": creation.randperm,
    "uniform": creation.uniform,
    # The runtime's own, to keep a strided view and its base alike.
    "read_again": shapes.read_again,
    "require_unchanged": shapes.require_unchanged,
    "write_back": shapes.write_back,
}


@cache
def find(name: str, xp: Module = np) -> Function:
    stem = name.removesuffix("_")
    if name in FUNCTIONS:
        return partial(FUNCTIONS[name], xp)
    if stem in ELEMENTWISE:
        return partial(_into_first, find(stem, xp))
    if stem in FUNCTIONS:
        return partial(_then_stored, find(stem, xp))
    if f"{name}_" in FUNCTIONS:
        return partial(_on_a_copy, find(f"{name}_", xp))
    raise NotImplementedError("this customop does not have the function; upgrade it")


def _into_first(function: Function, x: Array, *others: object) -> None:
    function(x, *others, out=x)


def _then_stored(function: Function, x: Array, *others: object) -> None:
    elementwise.store(x, function(x, *others))


def _on_a_copy(function: Function, x: Array, *others: object) -> Array:
    function(copy := x.copy(), *others)
    return copy
