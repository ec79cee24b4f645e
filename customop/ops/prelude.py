"""The text that is compiled before each source of a variant. In it, a value is only a literal."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from customop.errors import DeclarationError
from customop.ops.attrs import AttrType
from customop.ops.binding import KERNEL, Source, bind
from customop.ops.operator import Binary

#: In a library, variant.h leaves this if any kernel took its constants.
FOLDED_MARK = b"customop: attrs are constant"
_INT64_MIN = -(2**63)


def _string(text: str) -> str:
    escaped = re.sub(rb"[^\w .,-]", lambda byte: b"\\%03o" % ord(byte[0]), text.encode())
    return f'"{escaped.decode()}"'


def _magnitude(value: float, single: bool) -> str:
    suffix = "f" * single
    if math.isinf(value):
        return f"__builtin_inf{suffix}()"
    if not math.isnan(value):
        return abs(value).hex() + suffix
    number, bits = (np.float32(value), np.uint32) if single else (np.float64(value), np.uint64)
    quiet, payload = divmod(int(number.view(bits)), 1 << (np.finfo(number).nmant - 1))
    return f'__builtin_nan{"" if quiet & 1 else "s"}{suffix}("{payload:#x}")'


def _element(attr_type: AttrType, value: Any) -> str:
    if attr_type.element is str:
        return _string(value)
    if attr_type.element is float:
        magnitude = _magnitude(value, single="float" in attr_type.spelling)
        return f"(-{magnitude})" if math.copysign(1, value) < 0 else magnitude
    if value == _INT64_MIN:
        return f"({value + 1} - 1)"
    # A bool is 1 or 0, which `#if` understands in C too.
    return f"({value:d})" if value < 0 else f"{value:d}"


def literal(attr_type: AttrType | None, value: Any) -> str:
    """Source text for a value of this type, or for a dtype's name. It keeps every bit."""
    if attr_type is None:
        return f"::customop::DataType::{value.upper()}"
    if attr_type.is_list:
        return "{" + ", ".join(_element(attr_type, item) for item in value) + "}"
    return _element(attr_type, value)


def _constant(attr_type: AttrType, value: Any) -> str:
    items = value if attr_type.is_list else [value]
    texts = [_element(attr_type, item) for item in items]
    if attr_type.element is str:
        texts = [f"{{{text}, {len(s.encode())}}}" for text, s in zip(texts, items, strict=True)]
    return f"{attr_type.spelling}, {len(items)}, {', '.join(texts)}"


def _uses(binary: Binary, name: str, attrs: Sequence[str]) -> Iterator[str]:
    """The op and its grad ops each list their attrs, and their kernels take them, in any order."""
    for order in range(3):
        # A malformed grad op is reported if a gradient is asked for.
        with suppress(DeclarationError):
            operator = binary.operator(name, order)
            if operator is None or operator.declaration.kernel is None:
                continue
            schema = operator.schema
            params = bind(schema, KERNEL, operator.declaration.kernel)
            for parameter, (source, position) in enumerate(params):
                if source is Source.ATTR and (attr := schema.attrs[position].name) in attrs:
                    yield f"{order}, {parameter}, {attrs.index(attr)}"


def _table(name: str, rows: Iterable[str]) -> str:
    calls = "".join(f" CUSTOMOP_ROW({row})" for row in rows)
    return f"#define CUSTOMOP_VARIANT_{name}(CUSTOMOP_ROW){calls}"


def prelude(
    binary: Binary, name: str, attrs: Mapping[str, tuple[AttrType, Any]], macros: Mapping[str, str]
) -> str:
    """For the op `name`, with these attrs constant and these literals defined. See variant.h."""
    lines = [
        f"#define CUSTOMOP_VARIANT_OP {_string(name)}",
        _table("MACROS", (f"{macro}, {text}" for macro, text in macros.items())),
    ]
    if attrs:
        constants = (f"{i}, {_constant(*attr)}" for i, attr in enumerate(attrs.values()))
        lines += [_table("CONSTANTS", constants), _table("USES", _uses(binary, name, [*attrs]))]
    # If our headers are still to come, they include it.
    lines += ["#ifdef PD_BUILD_OP", '#include "customop/variant.h"', "#endif"]
    lines += (f"#undef {macro}\n#define {macro} {text}" for macro, text in macros.items())
    return "\n".join(lines) + "\n"
