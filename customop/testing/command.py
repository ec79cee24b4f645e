"""The calls that `customop check` makes, and its report."""

import argparse
import ast
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np

from customop.ops.library import op_names
from customop.ops.op import Op
from customop.runtime import native
from customop.testing import CHECKS, check_op

_DEFAULT_SHAPE = (3, 4)
_TEXTS = ("", "a", "naïve 東京", "A longer text, with  spaces and punctuation.")
_MOST_ELEMENTS = 1 << 28


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--call",
        action="append",
        help="an op and sample arguments, as in 'rms_norm(float32[4, 8], float32[8], eps=1e-5)';"
        " repeat for more (default: every op, on float32[3, 4] inputs)",
    )
    parser.add_argument("--skip", action="append", default=[], choices=CHECKS, metavar="CHECK")
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS")


def _dtype(node: ast.expr) -> Any:
    if not isinstance(node, ast.Name) or not native.DTYPES.get(node.id):
        raise ValueError(f"{ast.unparse(node)} is not a dtype")
    if node.id == "pstring":
        return np.dtypes.StringDType()
    return np.dtype(getattr(ml_dtypes, node.id, node.id))


def _random(shape: tuple[int, ...], dtype: Any, random: np.random.Generator) -> Any:
    if np.prod(shape, dtype=float) > _MOST_ELEMENTS:
        raise ValueError(f"a sample has at most {_MOST_ELEMENTS} elements, got {list(shape)}")
    if dtype.kind == "T":
        return np.array(random.choice(_TEXTS, shape), dtype)
    if dtype.kind in "biu":
        return random.integers(0, 2, shape).astype(dtype)
    real, imaginary = random.standard_normal((2, *shape))
    return np.array(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def _value(node: ast.expr, random: np.random.Generator) -> Any:
    match node:
        case ast.Subscript(value=dtype, slice=sizes):
            shape = ast.literal_eval(sizes)
            return _random(shape if isinstance(shape, tuple) else (shape,), _dtype(dtype), random)
        case ast.Call(func=ast.Name(id="load"), args=[ast.Constant(value=str(path))], keywords=[]):
            return np.load(path)
        case ast.Call(func=dtype, args=[values], keywords=[]):
            return np.array(ast.literal_eval(values), _dtype(dtype))
        case ast.List(elts=items):
            return [_value(item, random) for item in items]
    return ast.literal_eval(node)


def parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """The text is parsed, never run."""
    random = np.random.default_rng(0)
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                values = [_value(node, random) for node in args]
                return name, values, {str(k.arg): _value(k.value, random) for k in keywords}
        raise ValueError("it is not a call")
    except (SyntaxError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"cannot read --call {text!r}: {error}") from None


def _default_call(ops: ModuleType, name: str) -> str:
    op = getattr(ops, name)
    if not isinstance(op, Op):
        return f"{name}()"
    tensor = f"float32{list(_DEFAULT_SHAPE)}"
    ports = op._operator.schema.inputs
    return f"{name}({', '.join(f'[{tensor}, {tensor}]' if p.is_list else tensor for p in ports)})"


def check(ops: ModuleType, arguments: argparse.Namespace) -> int:
    failed, names = False, op_names(ops)
    for text in arguments.call or [_default_call(ops, name) for name in names]:
        name, args, kwargs = parse_call(text)
        if name not in names:
            raise ValueError(f"the library has no op {name!r}; it has {', '.join(names)}")
        try:
            check_op(
                getattr(ops, name), *args, skip=arguments.skip, timeout=arguments.timeout, **kwargs
            )
            print(f"ok: {text}", flush=True)
        except (AssertionError, TypeError, OverflowError) as error:
            failed = True
            advice = (
                "" if isinstance(error, AssertionError) else "\nGive its arguments with --call."
            )
            print(f"FAILED: {text}\n{error}{advice}\n", flush=True)
    return int(failed)
