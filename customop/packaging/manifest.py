"""The files that a source distribution needs, found without a compiler.

The text is scanned, not preprocessed, so the headers of every `#if` branch are there: the sdist
will be built on other machines.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from customop.builder.dependencies import files_named_in, parse_mentions, possible_names
from customop.builder.spec import HEADER_SUFFIXES, BuildSpec


def project_files(spec: BuildSpec, root: Path) -> list[str]:
    """The sources, what they include and what the flags name, where these are under `root`."""
    compiling = (*spec.cxx_flags, *spec.cuda_flags)
    folders = [Path(os.path.normpath(folder)) for folder in spec.folders]
    waiting = [Path(source.path) for source in spec.sources if source.text is None]
    waiting += map(Path, files_named_in(compiling))
    forced = re.findall(r"(?m)^--?(?:include|imacros)[=\n]?(.+)", "\n".join(compiling))
    waiting += (folder / name for folder in folders for name in forced)
    found: set[Path] = set()
    while waiting:
        path = Path(os.path.normpath(waiting.pop()))
        if path not in found and path.is_relative_to(root) and os.path.isfile(path):
            found.add(path)
            waiting += _includes(path, [path.parent, *folders], root)
    libraries = [flag[2:] for flag in spec.link_flags if flag.startswith("-l")]
    linked = [
        *map(Path, (*files_named_in(spec.link_flags), *spec.response_files)),
        *(folder / f"lib{name}.a" for folder in folders for name in libraries),
    ]
    found.update(Path(os.path.normpath(path)) for path in linked if path.is_file())
    return sorted(str(path.relative_to(root)) for path in found if _is_projects(path, root))


def _includes(path: Path, folders: list[Path], root: Path) -> Iterator[Path]:
    mentions = parse_mentions(text := path.read_bytes())
    embedded = possible_names(text) if mentions.embeds else set()
    for folder in folders:
        yield from (folder / name for name in mentions.quoted | mentions.angled | embedded)
        # A macro may name any header. Below the root itself are environments and build folders.
        if mentions.computed and folder.is_relative_to(root):
            files = folder.iterdir() if folder == root else folder.rglob("*")
            yield from (file for file in files if file.suffix in HEADER_SUFFIXES)


def _is_projects(path: Path, root: Path) -> bool:
    """A virtual environment is often kept in the project, and customop's headers in that."""
    return path.is_relative_to(root) and "site-packages" not in path.relative_to(root).parts
