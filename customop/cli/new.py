"""`customop new`: writes a starter project from the files in templates/."""

import argparse
import json
import keyword
import re
import shlex
import sys
from pathlib import Path
from string import Template
from urllib.parse import unquote, urlsplit

TEMPLATES = Path(__file__).parents[1] / "templates"
# A project of one of these names would hide a package that its own tests import.
_TAKEN = {*sys.stdlib_module_names, "customop", "numpy", "pytest", "setuptools", "csrc", "tests"}
_CUDA_ONLY = re.compile(r"(?ms)^#ifdef PADDLE_WITH_CUDA\n.*?^#endif\n(?:\n(?=\S))?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the folder to make, whose name is also the package's")
    parser.add_argument("--cuda", action="store_true", help="give the op CUDA kernels too")
    parser.add_argument(
        "--customop-url",
        metavar="URL",
        help="where its builds get customop, such as git+https://... (default: as this one came)",
    )


def run(arguments: argparse.Namespace) -> int:
    print(write_project(arguments.name, arguments.cuda, arguments.customop_url or installed_from()))
    return 0


def installed_from() -> str | None:
    """The URL of this customop. Its bare name would not do: on an index, that is not ours."""
    from importlib.metadata import distributions

    root = Path(__file__).resolve().parents[2]
    for installed in distributions(name="customop", path=[str(root)]):
        if record := installed.read_text("direct_url.json"):
            origin = json.loads(record)
            url, vcs = origin["url"], origin.get("vcs_info")
            if url.startswith("file:") and not Path(unquote(urlsplit(url).path)).exists():
                return None
            return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return root.as_uri() if (root / "customop" / "runtime" / "module.cc").exists() else None


def project_files(name: str, cuda: bool, url: str | None) -> dict[str, str]:
    """The text of each file, by its path in the project."""
    module = name.replace("-", "_")
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]{0,62}[A-Za-z0-9])?", name):
        raise ValueError(
            "a project's name must be at most 64 ASCII letters, digits, - and _, such as my_ops, "
            f"that start with a letter and do not end in - or _; got {name!r}"
        )
    if keyword.iskeyword(module) or module in _TAKEN:
        raise ValueError(f"Python already uses the name {module!r}; try {module}_ops")
    if url and not re.fullmatch(r"[a-z+]+://[!#-&(-\[\]-~]+", url):
        raise ValueError(f"expected a URL such as git+https://host/customop@v1, got {url!r}")
    requirement = f"customop{'[cuda]' * cuda} @ {url}" if url else ""
    values = {
        "name": name,
        "module": module,
        "extension": "CUDAExtension" if cuda else "CppExtension",
        "requirement": requirement,
        "build_requirements": json.dumps(["setuptools>=77", *filter(None, [requirement])]),
        "build_command": "python -m build" + " --no-isolation" * (not url),
        "install_command": "pip install" + " --no-build-isolation" * (not url),
    }
    files = {}
    for folder in [TEMPLATES / "project", *[TEMPLATES / "cuda"] * cuda]:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            text = Template(file.read_text("utf-8")).safe_substitute(values)
            # Packaging would skip a hidden file, and linters would read an unfilled one.
            path = file.relative_to(folder).as_posix().removesuffix(".in").replace("dot-", ".")
            files[path] = text if cuda else _CUDA_ONLY.sub("", text)
    return files


def write_project(folder: str, cuda: bool, url: str | None) -> str:
    """Returns what to tell the user."""
    root = Path(folder)
    files = project_files(root.resolve().name, cuda, url)
    if taken := [path for path in files if (root / path).exists()]:
        raise FileExistsError(f"{root / taken[0]} exists, so nothing was written")
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, "utf-8")
    command = f"cd {shlex.quote(folder)} && python -m pytest"
    said = f"Wrote {root.resolve()}. To test its op:\n\n    {command}"
    if url and "file:" not in url:
        return said
    problem = f"takes customop from {url}" if url else "does not know where to get customop"
    return (
        f"{said}\n\nIt {problem}. Before you build it on another machine, put a URL that the "
        "machine can reach in pyproject.toml and .github/workflows/ci.yml."
    )
