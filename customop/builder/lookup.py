"""Decide whether the cache holds a build, and say why not. This writes and starts nothing."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from customop.builder import gpus
from customop.builder.cache import Cache, Entry, Record, entries, newest_first
from customop.builder.facts import ABSENT, Disk, Facts, digest_of, presence
from customop.builder.spec import BuildSpec, Source
from customop.builder.toolchain import Toolchain, cpu_model, find_toolchain
from customop.interpreter import PYTHON

# The modules that write commands. A release that changes them builds afresh.
RECIPES = [os.path.join(os.path.dirname(__file__), name) for name in ("commands.py", "linking.py")]


class Lookup:
    """A spec, with the sources and toolchain as they were when it was looked for."""

    def __init__(self, spec: BuildSpec, cache: Cache, toolchain: Toolchain | None, disk: Disk):
        self.spec = spec
        self.cache = cache
        self.toolchain = toolchain
        self.disk = disk

    @classmethod
    def begin(cls, spec: BuildSpec, cache: Cache, with_toolchain: bool) -> "Lookup":
        cache.check_trust()
        return cls(spec, cache, find_toolchain(spec.uses_cuda) if with_toolchain else None, Disk())

    def afresh(self, spec: BuildSpec | None = None) -> "Lookup":
        """One that will look at the sources and the compiler again."""
        return Lookup(spec or self.spec, self.cache, self.toolchain, self.disk)

    @cached_property
    def tools(self) -> dict[str, str]:
        return self.toolchain.identity(self.disk) if self.toolchain else {}

    @cached_property
    def setting(self) -> dict[str, str]:
        """The part of a request that all of a library's files share."""
        spec = self.spec
        setting = {
            "customop": " ".join(self.disk.observe(path).digest for path in RECIPES),
            "the platform": f"{sys.platform} {os.uname().machine}",
            "the CPU level": str(spec.cpu_level),
        }
        flags = (os.environ.get("CXX", ""), *spec.cxx_flags, *spec.cuda_flags)
        if any("native" in flag for flag in flags if not flag.startswith(("/", "-D"))):
            setting["the CPU model"] = digest_of(cpu_model().encode())
            setting["the GPU model"] = str(gpus.visible_gpus() if spec.uses_cuda else [])
        return setting

    def describe(self, source: Source) -> dict[str, str]:
        if source.text is not None:
            return {source.path: digest_of(source.text.encode(errors="surrogateescape"))}
        return {self.spec.portable([source.path])[0]: self.disk.observe(source.path).digest}

    @cached_property
    def request(self) -> dict[str, str]:
        """All that is known of a library before it is compiled. Its hash names the slot."""
        spec = self.spec
        request = {
            **self.setting,
            "the C++ flags": json.dumps(spec.portable(spec.cxx_flags)),
            "the CUDA flags": json.dumps(spec.portable(spec.cuda_flags if spec.uses_cuda else ())),
            "the link flags": json.dumps(spec.portable(spec.link_flags)),
            "the list of sources": json.dumps(spec.portable(each.path for each in spec.sources)),
        }
        if spec.cxx_prelude or spec.cuda_prelude:
            request["the prelude"] = digest_of(f"{spec.cxx_prelude}\0{spec.cuda_prelude}".encode())
        for source in spec.sources:
            request |= self.describe(source)
        return request

    @cached_property
    def slot(self) -> str:
        return self.cache.slot("libraries", self.spec.name, request=self.request)

    def find_library(self) -> Entry | None:
        return next((entry for entry in entries(self.slot) if not self._unfit(entry)), None)

    def find_part(self, slot: str) -> Entry | None:
        """An object or precompiled header, whose request names its toolchain."""
        return next((entry for entry in entries(slot) if not self._outdated(entry)), None)

    def explain_miss(self) -> str:
        """What sets this request apart from the build that is most like it."""
        slots = [self.slot, *newest_first(os.path.dirname(self.slot))[:32]]
        builds = [entry for slot in slots if (entry := next(entries(slot), None))]
        if not builds:
            return "it has not been built there, or the record of it is damaged"
        nearest = min(builds, key=lambda entry: len(_differing(entry.record.request, self.request)))
        if labels := _differing(nearest.record.request, self.request):
            label = labels[0]
            then, now = nearest.record.request.get(label), self.request.get(label)
            if label.startswith("the "):
                return f"{label} changed from {then} to {now}"
            return f"{self.spec.locate(label)} changed"
        return self._unfit(nearest) or "it was being built"

    def change_since(self, record: Record) -> str | None:
        """What is no longer as it was when `record` was made for this spec's sources."""
        for source in self.spec.sources:
            if not self.describe(source).items() <= record.request.items():
                return f"{source.path} {'changed' if os.path.exists(source.path) else 'is gone'}"
        return self._other_tools(record) or self._changed_files(record)

    def _unfit(self, entry: Entry) -> str | None:
        record = entry.record
        if record.python not in ("", PYTHON):
            return f"it has a module for {record.python}, and this is {PYTHON}"
        return self._other_tools(record) or self._wrong_gpus(record) or self._outdated(entry)

    def _other_tools(self, record: Record) -> str | None:
        labels = _differing(record.tools, self.tools) if self.toolchain else []
        return f"{labels[0]} changed" if labels else None

    def _wrong_gpus(self, record: Record) -> str | None:
        if not record.gpu_code:
            return None
        built = f"it was built for {', '.join(record.gpu_code)}"
        if code := gpus.requested_code():
            return None if code == record.gpu_code else f"{built}, not {', '.join(code)}"
        for gpu in gpus.visible_gpus():
            if gpu not in record.gpus and not gpus.runs_on(record.gpu_code, gpu):
                return f"{built}, and the GPU is sm_{gpu}"
        return None

    def _outdated(self, entry: Entry) -> str | None:
        return self._changed_files(entry.record) or (
            None if self.disk.holds(entry.path, entry.content) else f"{entry.path} is damaged"
        )

    def _changed_files(self, record: Record) -> str | None:
        return self._broken(record.project) or self._broken(record.system if self.toolchain else {})

    def _broken(self, facts: Facts) -> str | None:
        for name, fact in facts.items():
            path = self.spec.locate(name)
            if not self.disk.holds(path, fact):
                if fact.kind == ABSENT:
                    return f"{path} is new"
                return f"{path} is gone" if presence(path).kind == ABSENT else f"{path} changed"
        return None


def find_for_older_cpu(lookup: Lookup) -> Entry | None:
    """Such a library may be slower, but its results are the same."""
    for level in range(lookup.spec.cpu_level - 1, 0, -1):
        if entry := lookup.afresh(replace(lookup.spec, cpu_level=level)).find_library():
            return entry
    return None


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [label for label in {**new, **old} if old.get(label) != new.get(label)]
