"""Build a library again with a prelude, from exactly what it was first built from."""

from dataclasses import replace

from customop.builder import entry_for, may_build
from customop.builder.cache import Cache, Record
from customop.builder.facts import ABSENT
from customop.builder.lookup import Lookup
from customop.builder.spec import BuildSpec
from customop.errors import BuildError


def variant_for(spec: BuildSpec, cache: Cache, first: Record, cxx: str, cuda: str) -> str:
    """The path of the library for `spec` with these preludes. `first` is the record without them.

    Raises BuildError if anything that `first` rests on has changed.
    """
    lookup = Lookup.begin(spec, cache, with_toolchain=may_build())
    if not (change := lookup.change_since(first)):
        entry = entry_for(replace(spec, cxx_prelude=cxx, cuda_prelude=cuda), cache)
        # A file may have changed just now, and even have changed back.
        if not (change := _disagreement(spec, first, entry.record)):
            return entry.path
    raise BuildError(f"since {spec.name} was loaded, {change}; load it again")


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
