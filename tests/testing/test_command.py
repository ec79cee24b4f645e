import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from customop.cli import main
from customop.testing.command import parse_call

PLANTED = Path(__file__).parents[1] / "sources/planted.cc"
FIRST_OP = Path(__file__).parents[2] / "examples/first_op/leaky_relu.cc"


def calls(*bugs):
    return [f"--call=cube(float32[3, 4], float32[3, 4], bug={bug!r})" for bug in bugs]


def test_check_builds_sources_and_tries_every_op(capsys):
    assert main(["check", "first_op", str(FIRST_OP), "--skip=frameworks"]) == 0
    assert capsys.readouterr().out == "ok: leaky_relu(float32[3, 4])\n"


def test_check_goes_on_after_a_crash_and_fails_at_the_end(library, capsys):
    assert (
        main(["check", library("planted.cc").__file__, "--skip=frameworks", *calls("null", "")])
        == 1
    )
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("FAILED: cube(")
    assert "died of SIGSEGV" in lines[1]
    assert lines[-1].startswith("ok: cube(")


def test_a_call_is_parsed_into_samples(tmp_path):
    np.save(tmp_path / "x.npy", [1.5])
    text = (
        f"op(bfloat16[2, 3], [int64([4]), load({str(tmp_path / 'x.npy')!r})], None, axes=[0, -1])"
    )
    name, (x, several, absent), kwargs = parse_call(text)
    assert (name, x.shape, x.dtype.name, absent) == ("op", (2, 3), "bfloat16", None)
    assert ([array.tolist() for array in several], kwargs) == ([[4], [1.5]], {"axes": [0, -1]})


@pytest.mark.parametrize(
    "text",
    ["op", "op(", "op(float[2])", "op(exit(3))", "op(float32[99999, 99999])", "op(int8[-1])"],
)
def test_a_call_that_is_not_samples_is_refused(text):
    with pytest.raises(ValueError, match="cannot read --call"):
        parse_call(text)


def test_a_debug_build_points_to_the_users_line():
    marks = {"null": "// NULL", "assert": "// ASSERT", "heap": "// HEAP"}
    customop = [sys.executable, "-m", "customop"]
    command = [*customop, "debug", *customop, "check", "planted", PLANTED, "--skip=frameworks"]
    result = subprocess.run([*command, *calls(*marks, "throw", "")], capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    *reports, thrown = result.stdout.split("FAILED: ")[1:]
    lines = PLANTED.read_text().splitlines()
    for mark, report in zip(marks.values(), reports, strict=True):
        number = next(n for n, line in enumerate(lines, start=1) if line.endswith(mark))
        assert f"planted.cc:{number}" in report
    assert "refused" in thrown
    assert "\nok: cube(" in thrown


def test_paddle_runs_under_the_sanitizer():
    script = "import paddle; x = paddle.ones([64, 64]); print(int((x @ x)[0, 0]))"
    command = [sys.executable, "-m", "customop", "debug", sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True) == "64\n"


def test_cuda_sources_build_under_the_sanitizer(tmp_path):
    (tmp_path / "idle.cu").write_text("__global__ void Idle() {}")
    customop = [sys.executable, "-m", "customop"]
    build = [*customop, "build", "idle", tmp_path / "idle.cu", "--extra-cuda-cflags=-arch=sm_80"]
    library = subprocess.check_output([*customop, "debug", *build], text=True).strip()
    assert b".debug_line" in Path(library).read_bytes()
