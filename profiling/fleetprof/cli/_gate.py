"""The gate's flags, which `compare` and `run` share, and the files that they ask for."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetprof import debug
from fleetprof.errors import FleetprofError, UsageError

if TYPE_CHECKING:
    from fleetprof.model.run import GateSettings
    from fleetprof.report.comparison.result import Result

GATE_HELP: dict[str, Any] = {
    "fail_above": "PERCENT: Be a gate: exit 6 if the candidate is surely worse by more than this, "
    "such as 5%, or lacks a metric of the base.",
    "fail_inconclusive": "Also exit 6 if the rounds cannot tell.",
    "markdown": "FILE: Write a comment for a pull request; - is standard output.",
    "junit": "FILE: Write JUnit XML; - is standard output.",
}
_STDOUT = "-"
_UNFINISHED = "fleetprof did not finish: it was stopped, or is still going. See the job's log."


@dataclass(frozen=True)
class GateFlags:
    fail_above: str | None
    fail_inconclusive: bool
    markdown: str
    junit: str
    json: bool

    @property
    def given(self) -> list[str]:
        gating = ["--fail-above"] * (self.fail_above is not None)
        return [*gating, *["--fail-inconclusive"] * self.fail_inconclusive, *self._files]

    @property
    def is_gate(self) -> bool:
        return self.fail_above is not None or self.fail_inconclusive

    @property
    def stdout_is_free(self) -> bool:
        """For people to read."""
        return not self.json and _STDOUT not in self._files.values()

    @property
    def _files(self) -> dict[str, str]:
        named = {"--markdown": self.markdown, "--junit": self.junit}
        return {flag: name for flag, name in named.items() if name}

    def check(self) -> None:
        self._limit()
        places = [*self._files.items(), *[("--json", _STDOUT)] * self.json]
        taken: dict[str, str] = {}
        for flag, name in places:
            place = "standard output" if name == _STDOUT else os.path.abspath(name)
            if (first := taken.setdefault(place, flag)) != flag:
                raise UsageError(f"{first} and {flag} both write to {place}. Give {first} its own.")

    def refuse_files_in(self, latest: Path) -> None:
        """Until a run has begun, this link leads to the one before it, or is not there."""
        for flag, name in self._files.items():
            if Path(os.path.abspath(name)).is_relative_to(os.path.abspath(latest)):
                raise UsageError(
                    f"{flag}: {latest} is not yet this run's folder when the file is first "
                    f"written. Name one elsewhere, such as {Path(name).name}."
                )

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """However the command ends, even by SIGKILL, no file holds an earlier job's result."""
        checked = False
        try:
            self._write_errors([_UNFINISHED], streams=False)
            self.check()
            checked = True
            yield
        except FleetprofError as error:
            with contextlib.suppress(UsageError):  # the first error is the one to tell
                self._write_errors([*map(debug.masked, error.problems)], streams=checked)
            raise

    def settings(self) -> "GateSettings | None":
        from fleetprof.model.run import GateSettings

        return GateSettings(self._limit(), self.fail_inconclusive) if self.is_gate else None

    def write(self, result: "Result", streams: bool = True) -> None:
        """`streams`: also to what cannot be written over, such as standard output or a pipe."""
        from fleetprof.report.comparison.junit import junit
        from fleetprof.report.comparison.markdown import markdown

        problems: list[str] = []
        for flag, name in self._files.items():
            text = (junit if flag == "--junit" else markdown)(result)
            if _is_stream(name) and not streams:
                continue
            try:
                sys.stdout.write(text) if name == _STDOUT else write_file(flag, Path(name), text)
            except UsageError as error:
                problems += error.problems
        if problems:
            raise UsageError(*problems)

    def _write_errors(self, errors: list[str], streams: bool) -> None:
        if self._files:  # or a plain `run` would load the analysis before it starts
            from fleetprof.report.comparison.result import Result

            self.write(Result(errors=errors), streams)

    def _limit(self) -> float | None:
        if self.fail_above is None:
            return None
        from fleetprof.spec.metrics import parse_limit
        from fleetprof.spec.problems import Mistake

        if "=" in self.fail_above:
            raise UsageError(
                "--fail-above: takes one limit, like 5%. For a metric's own, write "
                "`fail_above: 5%` beside its pattern in the cluster file."
            )
        try:
            return parse_limit(self.fail_above)
        except Mistake as error:
            raise UsageError(f"--fail-above: {error}") from None


def _is_stream(name: str) -> bool:
    is_special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
    return is_special or name in (_STDOUT, "/dev/stdout", "/dev/stderr")


def write_file(flag: str, path: Path, content: str | Callable[[Path], object]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8") if isinstance(content, str) else content(path)
    except OSError as error:
        problem = f"{path}: cannot be written: {error.strerror}. Give {flag} another file."
        raise UsageError(problem) from error
