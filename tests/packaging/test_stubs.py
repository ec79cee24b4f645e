import inspect
import itertools
import subprocess
import sys
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from customop.ops.schema import Declaration, parse
from customop.packaging import generated

# What a type checker needs of customop, so that it need not read all of NumPy.
OP = """
from typing import Any
class Op:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def mutating(self, *names: str) -> Op: ...
"""
USES = """
from mine import affine, float, list, pad, poke, powers, scale
x = object()
scale(x, a=2)
affine(x, x)
powers(x).pop()
pad.mutating("x")(x)
float(x, self=1.5)
list(x, x, 1.5)
scale(x, "two")  # wrong
scale(x)  # wrong
pad(x, rows=1.5)  # wrong
pad(x, columns=1)  # wrong
poke(x).shape  # wrong
float(x)  # wrong
from mine import absent  # wrong
"""


def schema_of(inputs, attrs):
    return parse(Declaration("op", 0, inputs, ("Out",), attrs, (), None, None, None, False))


def test_a_type_checker_accepts_right_calls_and_finds_wrong_ones(ops, tmp_path):
    odd = ops.scale.mutating()
    schema = schema_of(("X", "B@OPTIONAL"), ("self: double", "top: double = inf"))
    odd._operator = SimpleNamespace(schema=schema)
    every = {name: getattr(ops, name) for name in ops.__all__}
    every |= {"float": odd, "list": odd, "lambda": odd, "broken": None}
    (tmp_path / "mine.pyi").write_text(generated.stub_text(every))
    (tmp_path / "customop.pyi").write_text(OP)
    (tmp_path / "uses.py").write_text(USES)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-site-packages", "uses.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = {line.partition(": error")[0] for line in said.splitlines() if ": error" in line}
    lines = enumerate(USES.splitlines(), 1)
    assert found == {f"uses.py:{number}" for number, line in lines if "wrong" in line}, said


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), max_size=2), st.lists(st.booleans(), max_size=3))
def test_the_overloads_admit_exactly_the_calls_that_the_op_does(optional, defaulted):
    schema = schema_of(
        tuple(f"X{i}" + "@OPTIONAL" * flag for i, flag in enumerate(optional)),
        tuple(f"a{i}: int" + " = 1" * flag for i, flag in enumerate(defaulted)),
    )
    signatures = []
    for form in generated._forms(schema, ()):
        scope = {}
        exec(f"from __future__ import annotations\ndef f({form}): ...", scope)
        signatures.append(inspect.signature(scope["f"]))

    def binds(signature, count, keywords):
        try:
            return bool(signature.bind(*range(count + 1), **dict.fromkeys(keywords)))
        except TypeError:
            return False

    for count in range(len(schema.names) + 1):
        rest = schema.names[count:]
        for given_ in itertools.product((False, True), repeat=len(rest)):
            keywords = list(itertools.compress(rest, given_))
            valid = all(name in keywords or name in schema.defaults for name in rest)
            assert any(binds(each, count, keywords) for each in signatures) == valid
