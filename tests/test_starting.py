"""`customop new`. That its projects build and pass their tests is shown in test_installs.py."""

import json
import re
from pathlib import Path

import pytest

from customop.cli import main, new

URL = "git+https://example.com/customop@v1"


@pytest.mark.parametrize("cuda", [False, True])
@pytest.mark.parametrize("url", [URL, None])
def test_every_blank_is_filled_and_customop_is_never_fetched_by_name(cuda, url):
    files = new.project_files("my-ops", cuda, url)
    assert {".gitignore", ".github/workflows/ci.yml", "MANIFEST.in", "setup.py"} <= set(files)
    assert not re.search(r"\$[a-z]", "".join(files.values()))
    assert ("csrc/swish.cu" in files) == ("OnGpu" in files["csrc/swish.cc"]) == cuda
    required = json.loads(re.search(r"(?m)^requires = (.*)", files["pyproject.toml"])[1])
    assert required[1:] == ([f"customop{'[cuda]' * cuda} @ {URL}"] if url else [])
    assert ("--no-isolation" in files["README.md"]) == (not url)


@pytest.mark.parametrize("name", ["9ops", "a b", "ops_", "é", 'a"b', "x" * 65, "json", "class"])
def test_a_name_that_would_not_work_is_refused(name, tmp_path, capsys):
    assert main(["new", str(tmp_path / name)]) == 1
    assert re.search("name must be|already uses", capsys.readouterr().err)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("url", ["customop", "https://a/'b", 'https://a/"', "https://a\nb"])
def test_a_url_that_would_not_stay_text_is_refused(url):
    with pytest.raises(ValueError, match="expected a URL"):
        new.project_files("mine", False, url)


def test_nothing_is_overwritten(tmp_path, capsys):
    project = tmp_path / "mine"
    project.mkdir()
    (project / "setup.py").write_text("precious")
    assert main(["new", str(project)]) == 1
    assert "setup.py exists, so nothing was written" in capsys.readouterr().err
    assert [path.read_text() for path in project.iterdir()] == ["precious"]


def test_the_user_is_told_when_other_machines_cannot_reach_customop(tmp_path, capsys):
    assert main(["new", str(tmp_path / "local")]) == 0
    assert Path(new.__file__).parents[2].as_uri() in capsys.readouterr().out
    assert main(["new", str(tmp_path / "remote"), "--customop-url", URL]) == 0
    assert "another machine" not in capsys.readouterr().out
