"""The source of a frame, from the run's copies of what it shipped.

A frame's path comes from a host, so it is only ever matched against names, and never opened.
"""

import contextlib
import hashlib
import posixpath
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from fleetprof.errors import UsageError
from fleetprof.model.profiles import Frame
from fleetprof.model.run import StoredRun
from fleetprof.protocol import folder_name
from fleetprof.store.experiment import KEPT, Input, read_experiment

# A variant with files of its own has a folder `app@2`, and each task of a pool one below its app's.
_IN_RUN_FOLDER = r"[^/]+/work/(?P<app>[^/@]+)(?P<form>@\d+)?/(?:task-[\d.]+/)?(?P<name>.+)"
_LARGEST = 4 << 20
_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_DEEPEST_BRACKETS = 16


class Text(NamedTuple):
    name: str  # below the app's folder
    digest: str
    lines: list[str]
    words: frozenset[str]


class ShippedSource:
    def __init__(self, run: StoredRun) -> None:
        self._folder, self._texts = run.folder, dict[str, Text | None]()
        self._on_host = re.compile(f"/{re.escape(folder_name(run.id, ''))}{_IN_RUN_FOLDER}")
        self._by_base_name: dict[str, list[Input]] = defaultdict(list)
        with contextlib.suppress(UsageError):  # the page can do without
            experiment = read_experiment(run.folder)
            for one in experiment["files"] if experiment else ():
                if one["role"] == "shipped" and one["state"] != "folder":
                    self._by_base_name[posixpath.basename(one["name"])].append(one)

    def of(self, frame: Frame, app: str | None) -> Text | None:
        """The file that the frame of this app is in, unless that is in doubt."""
        path = posixpath.normpath((frame.file or "").removeprefix("file://"))
        if not (alike := self._by_base_name.get(posixpath.basename(path))):
            return None
        word = None
        if found := self._on_host.search(path):
            files = _ending(alike, found["app"], found["name"])
            if not found["form"]:
                files = [one for one in files if one["name"].partition("/")[2] == found["name"]]
        elif posixpath.isabs(path):  # as in a program that was built where its source lay
            files = [one for one in alike if one["path"] == path]
        else:
            # It may as well be a library's `utils.py`, so the function has to be in it.
            files, word = _ending(alike, app, path), _own_word(frame.plain_name)
        texts = list(map(self._text, files))
        fitting = {
            text and text.digest: text
            for text in texts
            if not text or not word or word in text.words
        }
        text = fitting.popitem()[1] if len(fitting) == 1 else None
        return text if text and (frame.known_line or 0) <= len(text.lines) else None

    def has_namesakes(self, file: str) -> bool:
        """Whether unlike files of this name were shipped, as for the variants of a sweep."""
        alike = self._by_base_name.get(posixpath.basename(file), ())
        return len({one["sha256"] for one in alike}) > 1

    def _text(self, file: Input) -> Text | None:
        if file["name"] not in self._texts:
            self._texts[file["name"]] = _read(self._folder, file)
        return self._texts[file["name"]]


def _ending(files: list[Input], app: str | None, name: str) -> list[Input]:
    """A profiler may leave out a path's first folders, and a variant's files have more of them."""
    return [f for f in files if f["name"].startswith(f"{app}/") and f["name"].endswith(f"/{name}")]


def _own_word(function: str) -> str | None:
    """`put` of `Map<int>::put(int)`. None for `<module>` and the like."""
    for _ in range(_DEEPEST_BRACKETS):
        function = _BRACKETS.sub("", function)
    return next(reversed(re.findall(r"\w+", function)), None)


def _read(run: Path, file: Input) -> Text | None:
    """Only a copy that is as the run left it, since the folder may have come from anyone."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        path = (run / file["copy"]).resolve()
        is_kept = file["state"] == "kept" and path.is_relative_to(run.resolve() / KEPT)
        if (
            is_kept
            and not file.get("lines_moved")
            and path.is_file()
            and path.stat().st_size <= _LARGEST
        ):
            data = path.read_bytes()
            if (digest := hashlib.sha256(data).hexdigest()) == file["sha256"]:
                text = data.decode("utf-8-sig", errors="replace")
                # Not `splitlines`, which also breaks at a form feed, as no compiler does.
                lines = re.split(r"\r\n?|\n", text.removesuffix("\n").removesuffix("\r"))
                name = file["name"].partition("/")[2]
                return Text(name, digest, lines, frozenset(re.findall(r"\w+", text)))
    return None
