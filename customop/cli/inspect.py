"""`customop inspect`: lists a built library's ops."""

import argparse
import inspect

from customop.errors import DeclarationError
from customop.loader import load_library
from customop.ops.op import BrokenOp, Op


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", help="the path of a built library")


def run(arguments: argparse.Namespace) -> int:
    ops = load_library(arguments.library)
    for name in ops.__all__:
        op = getattr(ops, name)
        if isinstance(op, Op):
            print(f"{name}{inspect.signature(op)}")
        else:
            print(f"broken: {op.__doc__}" if isinstance(op, BrokenOp) else f"pybind11: {name}")
        try:
            while isinstance(op, Op):
                op = op.grad
        except DeclarationError as error:
            print(f"broken: {error}")
    return 0
