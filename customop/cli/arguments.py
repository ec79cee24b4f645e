"""The arguments that several commands share."""

import argparse
import shlex

from customop.builder.spec import BuildSpec, make_spec, source_files


def add_source_arguments(parser: argparse.ArgumentParser, sources: str = "+") -> None:
    """The arguments of `load`, which `spec_from` reads."""
    parser.add_argument(
        "name", help="the library's name" + " or, alone, its path" * (sources == "*")
    )
    parser.add_argument("sources", nargs=sources, metavar="source", help="a C, C++ or CUDA file")
    for option, user in [("cxx-cflags", "C++"), ("cuda-cflags", "nvcc"), ("ldflags", "link")]:
        parser.add_argument(
            f"--extra-{option}",
            action="extend",
            type=shlex.split,
            metavar="FLAGS",
            help=f"more {user} flags, written as --extra-{option}='-a -b'",
        )
    for short, kind in [("-I", "include"), ("-L", "library")]:
        parser.add_argument(short, f"--extra-{kind}-paths", action="append", metavar="FOLDER")
    add_cache_argument(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="say why and how it builds")


def spec_from(arguments: argparse.Namespace, level: int) -> BuildSpec:
    return make_spec(
        arguments.name,
        source_files(arguments.sources),
        cxx_flags=arguments.extra_cxx_cflags,
        cuda_flags=arguments.extra_cuda_cflags,
        link_flags=arguments.extra_ldflags,
        include_paths=arguments.extra_include_paths,
        library_paths=arguments.extra_library_paths,
        cpu_level=level,
    )


def add_cache_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build-directory", metavar="FOLDER", help="the cache folder to use")
