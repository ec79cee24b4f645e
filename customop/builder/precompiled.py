"""Which of a source's opening lines can be precompiled without changing what it means."""

import codecs
import os
import re

from customop.builder.spec import INLINE_HEADER, Source

_OURS = r"(?:customop|paddle)/extension\.h"
_STANDARD = (
    r"[a-z_]+|pybind11/\w+\.h"
    r"|(?:assert|float|limits|math|stddef|stdint|stdio|stdlib|string|time)\.h"
)
_OPENING = re.compile(
    rf"""\s+ | //[^\r\n\\]*(?=[\r\n]) | /\*[^\\]*?\*/
       | \#[ \t]*include[ \t]*(?: <(?P<angled>{_OURS}|{_STANDARD})> | "(?P<quoted>{_OURS})" )""",
    re.VERBOSE | re.ASCII,
)
# These put other text before the source's first line, or might.
_FORCING_FLAGS = ("-include", "--include", "-imacros", "-iquote", "-Wp,", "-X")


def opening_includes(source: Source, flags: tuple[str, ...]) -> str | None:
    """A header that includes the standard headers, and ours, with which the source opens.

    The source includes them again, to no effect, since they are guarded.
    """
    if source.language != "c++" or any(flag.startswith(_FORCING_FLAGS) for flag in flags):
        return None
    if source.text is None:
        with open(source.path, "rb") as file:
            text = file.read(1 << 16).removeprefix(codecs.BOM_UTF8).decode("latin-1")
        names = []
    else:
        text, names = source.text, [INLINE_HEADER]
    position = 0
    while match := _OPENING.match(text, position):
        position = match.end()
        quoted = match["quoted"]
        if quoted and os.path.exists(os.path.join(os.path.dirname(source.path) or "/", quoted)):
            break
        if name := match["angled"] or quoted:
            names.append(name)
    if not any(re.fullmatch(_OURS, name) for name in names):
        return None
    return "".join(f"#include <{name}>\n" for name in names)
