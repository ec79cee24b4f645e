"""What the stages of one attempt at a build share."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from customop.builder.commands import Commands
from customop.builder.diagnostics import describe_failure, printable
from customop.builder.lookup import Lookup
from customop.builder.progress import Progress
from customop.builder.spec import is_within
from customop.builder.watch import Watch
from customop.builder.workspace import Outcome, Workspace
from customop.errors import BuildError


@dataclass(frozen=True)
class Attempt:
    lookup: Lookup
    commands: Commands
    workspace: Workspace
    watch: Watch
    progress: Progress

    def report(self, outcome: Outcome, with_output: bool = True) -> None:
        if self.progress.verbose:
            output = outcome.output if with_output else ""
            self.progress.note(self._readable(f"{shlex.join(outcome.step.command)}\n{output}"))

    def failure(self, what: str, outcome: Outcome) -> BuildError:
        """The error for a failed step, whose whole output is kept in the library's slot."""
        output = self._readable(outcome.output)
        message = describe_failure(printable(what), output, self._is_users)
        log = Path(self.lookup.slot, "build.log")
        draft = self.workspace.folder / "failure.txt"
        try:
            draft.write_text(
                f"{self._readable(shlex.join(outcome.step.command))}\n{output}", "utf-8"
            )
            log.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(log)
        except OSError as error:
            return BuildError(f"{message}\nThe full log could not be kept: {error.strerror}")
        return BuildError(f"{message}\nFull log: {printable(str(log))}")

    def _readable(self, text: str) -> str:
        return printable(self.commands.real_text(text))

    def _is_users(self, path: str) -> bool:
        spec = self.lookup.spec
        ours, *theirs = map(printable, spec.folders)
        if not os.path.isabs(path):
            return any(source.path == path for source in spec.sources)
        return not is_within(path, ours) and any(is_within(path, folder) for folder in theirs)
