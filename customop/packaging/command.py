"""setuptools' build_ext, with the JIT's builder behind it for extensions of ops."""

import contextlib
import keyword
import logging
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, SetupError

from customop.builder import library_for
from customop.builder.cache import Cache
from customop.builder.python import python_sources
from customop.builder.spec import LANGUAGES, BuildSpec, Source, source_files
from customop.builder.words import absolute
from customop.errors import BuildError, LibraryError
from customop.loader import with_own_runtime_if_needed
from customop.ops.library import open_binary, ops_of
from customop.ops.op import BrokenOp
from customop.packaging.extension import CppExtension, for_other_gpus, libraries_of, spec_of
from customop.packaging.generated import MARK, loader_text, stub_text
from customop.packaging.manifest import project_files

_TEXTS = ("py.typed", "__init__.pyi", "__init__.py")
# What the machine that builds a library may lack, though those that run it do not.
_ONLY_HERE = re.compile("cannot open shared object file|Library not loaded|this CPU lacks")


class BuildExtension(build_ext):
    """Builds `CppExtension` and `CUDAExtension`, and leaves other extensions to setuptools."""

    build_lib: str
    extensions: list[Any]
    include_dirs: str | list[str] | None
    output_dir: str | None = None

    @classmethod
    def with_options(
        cls,
        output_dir: str | None = None,
        no_python_abi_suffix: bool = True,
        use_ninja: bool = True,
    ) -> type["BuildExtension"]:
        """`output_dir` gets a copy of what is built. The others are always true here."""
        return type(cls.__name__, (cls,), {"output_dir": output_dir})

    def finalize_options(self) -> None:
        # setuptools is about to add Python's own folders, of which an op needs none.
        includes = _folders(self.include_dirs or self.distribution.include_dirs)
        libraries = _folders(self.library_dirs)
        self.include_dirs = list(includes)
        name_extensions(self.distribution)
        super().finalize_options()
        self._shared = Extension(
            "shared",
            [],
            include_dirs=includes,
            define_macros=list(self.define or ()),
            undef_macros=list(self.undef or ()),
            library_dirs=libraries,
            libraries=list(self.libraries),
            runtime_library_dirs=list(self.rpath),
            extra_objects=list(self.link_objects or ()),
            extra_compile_args=["-g"] if self.debug else [],
        )

    def run(self) -> None:
        # While it builds, setuptools hides that it will copy the result into the project.
        self._for_this_machine = self.inplace
        for extension in self._ours():
            self._require_vacant(extension)
        super().run()

    def build_extension(self, ext: Extension) -> None:
        if not isinstance(ext, CppExtension):
            super().build_extension(ext)
            return
        try:
            spec = self._spec(ext, source_files(ext.sources))
            spec = spec if self._for_this_machine else for_other_gpus(spec)
            files = with_own_runtime_if_needed(spec, lambda spec: self._build(ext, spec))
        except (BuildError, LibraryError, OSError, ValueError) as error:
            # Or an optional extension's last good build would be installed.
            _erase(self._built(ext))
            raise CompileError(str(error)) from None
        _write(built := self._built(ext), files)
        # In place of the build folder, it would leave a wheel empty.
        if self.output_dir:
            _write(self.output_dir / built.relative_to(self.build_lib), files)

    def copy_extensions_to_source(self) -> None:
        with self._others_only():
            super().copy_extensions_to_source()
        for extension in self._ours():
            built = self._built(extension)
            if extension.optional and not _is_generated(built / "__init__.py"):
                _erase(self._in_place(extension))
            else:
                files = {name: (built / name).read_bytes() for name in self._files(extension)}
                _write(self._in_place(extension), files)

    def get_source_files(self) -> list[str]:
        with self._others_only():
            files: list[str] = super().get_source_files()
        root = Path.cwd()
        for extension in self._ours():
            files += project_files(self._outline(extension), root)
            listed = (Path(os.path.abspath(path)) for path in extension.sources + extension.depends)
            inside = (path for path in listed if path.is_relative_to(root) and path.is_file())
            files += (str(path.relative_to(root)) for path in inside)
        return files

    def get_outputs(self) -> list[str]:
        with self._others_only():
            others = super().get_outputs()
        return sorted({*others, *self._output_pairs()})

    def get_output_mapping(self) -> dict[str, str]:
        with self._others_only():
            others: dict[str, str] = super().get_output_mapping()
        return others | (self._output_pairs() if self.inplace else {})

    def serves_every_python(self) -> bool:
        """Whether all the extensions are ours, and none has a source that uses Python."""
        return all(
            isinstance(each, CppExtension) and not python_sources(self._outline(each))
            for each in self.extensions or ()
        )

    def _build(self, extension: CppExtension, spec: BuildSpec) -> dict[str, bytes]:
        """The package's files."""
        libraries = libraries_of(extension, spec)
        files, ops = {}, None
        for level, name in libraries.items():
            self.announce(f"building {extension.name}: {name}", logging.INFO)
            verbose = extension.verbose or self.verbose > 1
            path = Path(library_for(replace(spec, cpu_level=level), Cache.at(), verbose, True))
            files[name] = path.read_bytes()
            if level == min(libraries):
                ops = self._ops_in(path, extension.name)
        texts = ("", stub_text(ops, bool(python_sources(spec))), loader_text(libraries))
        return files | {name: text.encode() for name, text in zip(_TEXTS, texts, strict=True)}

    def _ops_in(self, library: Path, name: str) -> dict[str, Any] | None:
        try:
            ops = ops_of(open_binary(str(library)), name)
        except LibraryError as error:
            if not _ONLY_HERE.search(str(error)):
                raise
            self.warn(f"the type stubs of {name} will not list its ops: {error}")
            return None
        for op in ops.values():
            if isinstance(op, BrokenOp):
                self.warn(f"{name} has an op that cannot be called: {op.__doc__}")
        return ops

    def _spec(self, extension: CppExtension, sources: list[Source]) -> BuildSpec:
        try:
            *packages, _ = parts = extension.name.split(".")
            if any(map(keyword.iskeyword, parts)) or not all(map(str.isidentifier, packages)):
                raise ValueError("an import statement cannot spell this; give it another name=")
            return spec_of(extension.name, sources, [extension, self._shared])
        except (TypeError, ValueError) as error:
            raise SetupError(f"extension {extension.name}: {error}") from None

    def _outline(self, extension: CppExtension) -> BuildSpec:
        """The spec before the build, which may yet generate some of the sources."""
        paths = (absolute(path) for path in extension.sources)
        known = [Source(path) for path in paths if Path(path).suffix.lower() in LANGUAGES]
        return self._spec(extension, known or [Source("none.cc", "")])

    def _files(self, extension: CppExtension) -> list[str]:
        return [*libraries_of(extension, self._outline(extension)).values(), *_TEXTS]

    def _ours(self) -> list[CppExtension]:
        return [each for each in self.extensions if isinstance(each, CppExtension)]

    @contextlib.contextmanager
    def _others_only(self) -> Iterator[None]:
        """setuptools takes every extension for a single file."""
        extensions = self.extensions
        self.extensions = [each for each in extensions if not isinstance(each, CppExtension)]
        try:
            yield
        finally:
            self.extensions = extensions

    def _built(self, extension: CppExtension) -> Path:
        return Path(self.build_lib, *self.get_ext_fullname(extension.name).split("."))

    def _in_place(self, extension: CppExtension) -> Path:
        build_py = self.get_finalized_command("build_py")
        return Path(build_py.get_package_dir(self.get_ext_fullname(extension.name)))

    def _output_pairs(self) -> dict[str, str]:
        return {
            str(self._built(extension) / name): str(self._in_place(extension) / name)
            for extension in self._ours()
            for name in self._files(extension)
        }

    def _require_vacant(self, extension: CppExtension) -> None:
        """The package must neither overwrite nor hide a module that the user wrote."""
        name, folder = self.get_ext_fullname(extension.name), self._in_place(extension)
        packages, modules = self.distribution.packages or (), self.distribution.py_modules or ()
        shipped_beside = name in modules or name.rpartition(".")[0] in packages
        for path, at_risk in [
            (folder / "__init__.py", name in packages),
            (folder / "__init__.pyi", name in packages),
            (folder.with_name(f"{folder.name}.py"), shipped_beside),
        ]:
            is_users = path.is_file() and not _is_generated(path)
            if is_users and (at_risk or self.inplace):
                raise SetupError(
                    f"the extension {name} would take the place of {path}. Give it another name, "
                    f"such as name='{name}{'._' if path.parent == folder else '_'}ops'"
                )


def name_extensions(distribution: Any) -> None:
    """An extension without a name takes the project's."""
    extensions = distribution.ext_modules or []
    for extension in extensions:
        if isinstance(extension, CppExtension) and not extension.name:
            if not distribution.metadata.name:
                raise SetupError("give setup() or the extension a name, for users to import")
            extension.name = distribution.metadata.name.replace("-", "_")
    names = [extension.name for extension in extensions if isinstance(extension, Extension)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SetupError(f"two extensions are named {twice}; give each its own name=")


def _folders(option: str | list[str] | None) -> list[str]:
    return option.split(os.pathsep) if isinstance(option, str) else list(option or ())


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """By rename: writing into a library would crash a process that has it loaded."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        new = folder / f".{name}.{os.getpid()}"
        new.write_bytes(content)
        new.chmod(0o755 if name.endswith(".so") else 0o644)
        new.replace(folder / name)
    for library in _libraries_in(folder):
        if library.name not in files:
            library.unlink()


def _erase(folder: Path) -> None:
    """Undoes `_write`. An empty folder would still import."""
    if _is_generated(folder / "__init__.py"):
        for path in (*_libraries_in(folder), *(folder / name for name in _TEXTS)):
            path.unlink(missing_ok=True)
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.rmdir()


def _libraries_in(folder: Path) -> list[Path]:
    return [*folder.glob("lib-x86-64-v?.so"), *folder.glob("lib-default.so")]


def _is_generated(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(MARK.encode())
