"""The examples, and the snippets in the README and the guides."""

import re
import runpy
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import customop

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PAGES = [
    ROOT / "README.md",
    *(
        ROOT / f"docs/{name}.md"
        for name in (
            "writing-an-op",
            "calling",
            "gradients",
            "cuda",
            "tensor",
            "extensions",
            "porting",
        )
    ),
]

X = np.random.default_rng(0).standard_normal((3, 40), np.float32)
BOXES = np.array([[0, 0, 4, 4], [0, 1, 4, 4], [5, 5, 9, 9]], np.float32)
WORDS = np.array(["two words", "", "é"])
# Sets of arguments for check_op. An op that is not here gets X alone.
SAMPLES = {
    "decay": [(X, 0.5)],
    "encode": [(WORDS, WORDS[1:])],
    "nms": [(BOXES, X[:, 0])],
    "rms_norm": [(X.astype(dtype), X[0].astype(dtype)) for dtype in ("f4", ml_dtypes.bfloat16)],
    "smooth": [(X, 2)],
    "snake": [(X, 1 + X[0] ** 2)],
    "tokenize": [(WORDS,)],
}
# What an example prints, if it does not check that itself.
PRINTS = {
    "first_op": "[-1.  -0.5  0.   3. ]",
    "stencil": "built for {'radius': 4}: radius == 2 failed: got 4",
    "tokenizer": "ids: [-1, 2, 1, 0, -1, -1, -1, -1, 0, -1, -1, 3, 1, -1, -1]",
}


def check_ops(*holders):
    ops = [value for holder in holders for value in holder.values() if type(value) is customop.Op]
    for op in ops:
        for arguments in SAMPLES.get(op.__name__, [(X,)]):
            customop.testing.check_op(op, *arguments)
    return ops


@pytest.fixture(autouse=True)
def one_architecture(monkeypatch):
    monkeypatch.setenv("CUSTOMOP_CUDA_ARCH_LIST", "8.0+PTX")


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*/run.py")), ids=lambda s: s.parent.name)
def test_an_example_runs_and_its_ops_pass_check_op(script, monkeypatch, capsys):
    libraries = []

    def load(*args, **kwargs):
        libraries.append(customop.loader.load(*args, **kwargs))
        return libraries[-1]

    monkeypatch.setattr(customop, "load", load)
    names = runpy.run_path(str(script), run_name="__main__")
    assert PRINTS.get(script.parent.name, "\n") in capsys.readouterr().out
    assert check_ops(names, *map(vars, libraries))


@pytest.mark.parametrize(
    "folder",
    sorted(f for f in EXAMPLES.iterdir() if any(f.rglob("*.cc")) and not (f / "run.py").exists()),
    ids=lambda folder: folder.name,
)
def test_the_ops_of_an_example_with_no_script_pass_check_op(folder):
    sources = sorted(folder.rglob("*.cc"))
    includes = sorted(folder.rglob("include"))
    ops = customop.load(sources[0].stem, sources, extra_include_paths=includes)
    assert check_ops(vars(ops))


def test_the_rms_norm_example_builds_with_its_cuda_kernels():
    load = runpy.run_path(str(EXAMPLES / "rms_norm/run.py"))["load"]
    np.testing.assert_array_equal(load(cuda=True)(X, X[0]), load()(X, X[0]))


def snippets(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text())


@pytest.fixture(scope="module")
def snippet_folder(tmp_path_factory):
    """A snippet of C or C++ opens with a comment that names the file that it is a part of."""
    folder = tmp_path_factory.mktemp("snippets")
    for page in PAGES:
        for source in snippets(page, "c(?:pp)?"):
            with (folder / re.match(r"// (\S+)\n", source)[1]).open("a") as file:
                file.write(source)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_snippets_print_what_their_comments_say(page, snippet_folder, monkeypatch, capsys):
    monkeypatch.chdir(snippet_folder)
    script = "".join(snippets(page, "python"))
    exec(compile(script, f"<{page.name}>", "exec"), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"(?m)^print\(.*  # (.*)", script)


def test_the_readmes_commands_exist():
    """Running them here would install everything again, and start these tests again."""
    (commands,) = snippets(ROOT / "README.md", "sh")
    dry_run = commands.replace("make ", "make --dry-run ")
    plan = subprocess.check_output(["sh", "-ec", dry_run], cwd=ROOT, text=True)
    assert "examples/first_op/run.py" in plan
    assert "pytest" in plan
