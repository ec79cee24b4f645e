"""`setup`: a project that builds ops, depends on customop, and has one wheel for every Python."""

import re
from typing import Any

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel

from customop import __version__
from customop.packaging.command import BuildExtension, name_extensions
from customop.packaging.extension import CppExtension, Flags, flags_for


class Wheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        python, abi, platform = super().get_tag()
        if self.get_finalized_command("build_ext").serves_every_python():
            return "py3", "none", platform
        return python, abi, platform


_COMMANDS: dict[str, type] = {"build_ext": BuildExtension, "bdist_wheel": Wheel}


class Distribution(setuptools.Distribution):
    """Adds to the project after setup.cfg and pyproject.toml are read, so as to lose nothing."""

    install_requires: list[str]

    def parse_config_files(self, *args: Any, **kwargs: Any) -> None:
        super().parse_config_files(*args, **kwargs)
        for name, ours in _COMMANDS.items():
            theirs = self.get_command_class(name)
            if issubclass(ours, theirs):
                self.cmdclass[name] = ours
            elif not issubclass(theirs, ours):
                self.cmdclass[name] = type(theirs.__name__, (theirs, ours), {})
        required = list(self.install_requires or ())
        # An earlier release may not know the ABI version that this one's headers declare.
        ours_required = f"customop>={__version__}"
        others = [line for line in required if not re.fullmatch(r"(?i)customop", line)]
        self.install_requires = list(dict.fromkeys([*others, ours_required]))
        self.metadata.install_requires = self.install_requires

    def run_commands(self) -> None:
        name_extensions(self)
        super().run_commands()


def setup(*, extra_compile_args: Flags | None = None, **options: Any) -> Any:
    """`setuptools.setup`, for a project with ops.

        setup(name="my_ops", ext_modules=CppExtension(sources=["relu.cc"]))

    `ext_modules` may be one extension or a list. `include_dirs` and `extra_compile_args` apply to
    every extension of ops.
    """
    given = options.get("ext_modules") or []
    extensions = [given] if isinstance(given, setuptools.Extension) else list(given)
    for extension in extensions:
        if extra_compile_args and isinstance(extension, CppExtension):
            own = extension.extra_compile_args
            extension.extra_compile_args = {
                compiler: flags_for(compiler, extra_compile_args) + flags_for(compiler, own)
                for compiler in ("cxx", "nvcc")
            }
    theirs = options.get("distclass")
    distclass = type(theirs.__name__, (Distribution, theirs), {}) if theirs else Distribution
    return setuptools.setup(**options | {"ext_modules": extensions, "distclass": distclass})
