"""The text of a built package's `__init__.py` and type stubs."""

import ast
import keyword
from collections.abc import Collection, Iterator, Mapping

from customop.ops.op import Op
from customop.ops.schema import Schema
from customop.shipped import FORMAT

MARK = "# Written by customop when this package was built. Edits will be lost.\n"
_STUB_HEAD = f"""{MARK}import builtins as _builtins
import typing as _typing
from collections.abc import Sequence as _Sequence

from customop import Op as _Op

_Array: _typing.TypeAlias = _typing.Any
__library__: _builtins.str
"""


def loader_text(libraries: Mapping[int, str]) -> str:
    return (
        f"{MARK}from customop.shipped import open_package as __open_package\n\n"
        f"__open_package({FORMAT}, globals(), {dict(libraries)!r})\n"
    )


def stub_text(ops: Mapping[str, object] | None, has_bindings: bool = False) -> str:
    """`ops` is None if the machine that builds the library cannot load it."""
    others = f"def __getattr__(name: str) -> {'_typing.Any' if has_bindings else '_Op'}: ...\n"
    if ops is None:
        return f"{_STUB_HEAD}\n{others}"
    names = [name for name in ops if name.isidentifier() and not keyword.iskeyword(name)]
    parts = [f"{_STUB_HEAD}__all__ = {names!r}\n"]
    parts += [others] * has_bindings
    for name in names:
        op = ops[name]
        if not isinstance(op, Op):
            parts.append(f"{name}: _typing.Callable[..., _typing.NoReturn]\n")
            continue
        schema = op._operator.schema
        forms = list(_forms(schema, names))
        method = "    @_typing.overload\n" * (len(forms) > 1) + "    def __call__({}) -> {}:\n"
        result = _result(schema, names)
        calls = (f"{method.format(form, result)}        {op.__doc__!r}\n" for form in forms)
        parts.append(f"class _op_{name}(_Op):\n{''.join(calls)}\n{name}: _op_{name}\n")
    return "\n".join(parts)


def _builtin(kind: type, ops: Collection[str]) -> str:
    """An op may be named `list` or `float`."""
    return "_builtins." * (kind.__name__ in ops) + kind.__name__


def _result(schema: Schema, ops: Collection[str]) -> str:
    if not schema.outputs:
        return "None"
    is_list = len(schema.outputs) > 1 or schema.outputs[0].is_list
    optional = len(schema.outputs) == 1 and schema.outputs[0].optional
    return (f"{_builtin(list, ops)}[_Array]" if is_list else "_Array") + " | None" * optional


def _forms(schema: Schema, ops: Collection[str]) -> Iterator[str]:
    """The parameter lists. `def` allows no required parameter after a default, but an op does."""
    types = [
        ("_Sequence[_Array]" if port.is_list else "_Array") + " | None" * port.optional
        for port in schema.inputs
    ]
    for attr in schema.attrs:
        element = _builtin(attr.type.element, ops)
        types.append(f"_Sequence[{element}] | {element} | None" if attr.type.is_list else element)
    bare = [f"{name}: {kind}" for name, kind in zip(schema.names, types, strict=True)]
    full = [
        f"{text} = {_literal(schema.defaults[name])}" if name in schema.defaults else text
        for name, text in zip(schema.names, bare, strict=True)
    ]
    required = [index for index, name in enumerate(schema.names) if name not in schema.defaults]
    end = max(required, default=-1) + 1
    receiver = ["Self" if "self" in schema.names else "self", "/"]
    yield ", ".join([*receiver, *bare[:end], *full[end:]])
    for omitted in reversed(range(end)):
        if omitted not in required:
            yield ", ".join([*receiver, *bare[:omitted], "*", *full[omitted:]])


def _literal(value: object) -> str:
    try:
        ast.literal_eval(repr(value))
    except ValueError:
        return "..."
    return repr(value)
