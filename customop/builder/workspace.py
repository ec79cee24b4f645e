"""A build's private folder, and ninja, which runs commands in it in parallel.

Ninja judges freshness by mtime, so it is never asked to: it is given only the steps that must run.
"""

import os
import re
import select
import shlex
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import ninja

from customop.builder.jobs import job_count
from customop.builder.progress import Progress
from customop.builder.toolchain import Toolchain, inherited_variables, which
from customop.errors import BuildError

ENVIRONMENT = {
    "LC_ALL": "C",  # The compilers' messages are parsed.
    "NINJA_STATUS": "[] ",  # So are ninja's.
    "CCACHE_NODIRECT": "1",  # Its direct mode misses a new header that shadows an old one.
    "SCCACHE_DIRECT": "false",  # So does this one's.
    "CCACHE_BASEDIR": "",  # It would make the paths in depfiles relative.
}
SECONDS_TO_STOP = 5
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")


@dataclass(frozen=True)
class Step:
    """One command. Unless it is `optional`, its failure keeps further steps from starting."""

    name: str
    command: list[str]
    input: str = os.devnull
    optional: bool = False


@dataclass(frozen=True)
class Outcome:
    step: Step
    succeeded: bool
    output: str


class Workspace:
    def __init__(self, folder: Path, toolchain: Toolchain, progress: Progress) -> None:
        self.folder = folder
        self.jobs = job_count()
        self._environment = {**inherited_variables(), **toolchain.variables, **ENVIRONMENT}
        # sccache's server would keep this setting, in another folder, for all of its later clients.
        if not toolchain.uses_sccache:
            self._environment["TMPDIR"] = "."
        self._progress = progress

    def run(
        self, activity: str, steps: Sequence[Step], meanwhile: Callable[[], object] | None = None
    ) -> dict[str, Outcome]:
        """The outcome of each step that was started. This thread does `meanwhile` as they run."""
        for step in steps:
            for suffix in (".log", ".done"):
                (self.folder / (step.name + suffix)).unlink(missing_ok=True)
        (self.folder / "build.ninja").write_bytes(os.fsencode(ninja_file(steps)))
        said = self._run_ninja(activity, steps, meanwhile)
        if not self.folder.exists():
            raise FileNotFoundError(f"{self.folder} was deleted")
        outcomes = {}
        for step in steps:
            log = self.folder / f"{step.name}.log"
            if log.exists():
                done = (self.folder / f"{step.name}.done").exists()
                outcomes[step.name] = Outcome(
                    step, done, os.fsdecode(_COLOUR.sub(b"", log.read_bytes()))
                )
        if len(outcomes) < len(steps) and all(each.succeeded for each in outcomes.values()):
            raise BuildError(f"ninja stopped before it had run every step:\n{said}")
        return outcomes

    def run_one(self, activity: str, step: Step) -> Outcome:
        return self.run(activity, [step])[step.name]

    def _run_ninja(
        self, activity: str, steps: Sequence[Step], meanwhile: Callable[[], object] | None
    ) -> str:
        said = b""
        with subprocess.Popen(
            [find_ninja(), "-j", str(self.jobs)],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout
            try:
                if meanwhile:
                    meanwhile()
                waiter = select.poll()
                waiter.register(process.stdout, select.POLLIN)
                while True:
                    if waiter.poll(200):
                        if not (more := os.read(process.stdout.fileno(), 1 << 16)):
                            break
                        said += more
                    elif process.poll() is not None:
                        break
                    done = said.count(b"] step\n")
                    self._progress.status(f"{activity}, {done} of {len(steps)} steps done")
            except BaseException:
                _stop(process)
                raise
        return said.decode(errors="replace")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Ninja passes the signal on to each step's process group, and waits for them."""
    process.terminate()
    try:
        process.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def find_ninja() -> str:
    if found := (ninja.BIN_DIR and which(os.path.join(ninja.BIN_DIR, "ninja"))) or which("ninja"):
        return found
    raise BuildError("the ninja program is missing. Run `pip install --force-reinstall ninja`.")


def ninja_file(steps: Sequence[Step]) -> str:
    lines = ["rule run", "  command = $line", "  description = step"]
    for step in steps:
        line = f"{shlex.join(step.command)} <{step.input} >{step.name}.log 2>&1"
        line += f" && : >{step.name}.done" + " || true" * step.optional
        lines += [f"build {step.name}.done: run", f"  line = {line.replace('$', '$$')}"]
    return "\n".join(lines) + "\n"
