"""Build a library again with a prelude, from exactly what it was first built from."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from customop.builder import entry_for, may_build
from customop.builder.cache import Cache, Record
from customop.builder.facts import ABSENT, CONTENT
from customop.builder.lookup import Lookup
from customop.builder.spec import BuildSpec
from customop.errors import BuildError


def variant_for(
    spec: BuildSpec, cache: Cache, first: Record, cxx: str, cuda: str, macros: list[str]
) -> str:
    """The path of the library for `spec` with these preludes. `first` is the record without them.

    Raises BuildError if anything that `first` rests on has changed, or if nothing uses a macro.
    """
    lookup = Lookup.begin(spec, cache, with_toolchain=may_build())
    if not (change := lookup.change_since(first)):
        entry = entry_for(replace(spec, cxx_prelude=cxx, cuda_prelude=cuda), cache)
        # A file may have changed just now, and even have changed back.
        if not (change := _disagreement(spec, first, entry.record)):
            _require_used(spec, entry.record, macros)
            return entry.path
    raise BuildError(f"since {spec.name} was loaded, {change}; load it again")


def _texts(spec: BuildSpec, record: Record) -> Iterator[bytes]:
    """What the compiler read, the user's own first."""
    inline = (source.text for source in spec.sources if source.text)
    yield " ".join([*inline, *spec.cxx_flags, *spec.cuda_flags]).encode(errors="replace")
    files = [source.path for source in spec.sources if source.text is None]
    facts = record.project | record.system
    for path in files + [spec.locate(name) for name in facts if facts[name].kind == CONTENT]:
        with suppress(OSError), open(path, "rb") as file:
            yield file.read()


def _require_used(spec: BuildSpec, record: Record, macros: list[str]) -> None:
    """With a misspelt name, the op would run on the default that the source gives."""
    for macro in macros:
        name = macro.encode()
        word = re.compile(rb"\b%b\b" % name)
        if not any(name in text and word.search(text) for text in _texts(spec, record)):
            raise BuildError(f"no source or header of {spec.name} mentions the macro {macro}")


def _disagreement(spec: BuildSpec, first: Record, second: Record) -> str | None:
    changed = [
        label
        for label, digest in first.request.items()
        if not label.startswith("the ") and second.request.get(label) != digest
    ]
    changed += [label for label, tool in first.tools.items() if second.tools.get(label) != tool]
    later = second.project | second.system
    for name, fact in (first.project | first.system).items():
        other = later.get(name, fact)
        edited = fact.kind == other.kind and fact.digest != other.digest
        if edited or (fact.kind == ABSENT) != (other.kind == ABSENT):
            changed.append(name)
    return f"{spec.locate(changed[0])} changed" if changed else None
