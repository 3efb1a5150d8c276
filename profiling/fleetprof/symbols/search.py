"""Looking for one binary's debug file and sources, in the places that the user has named."""

import contextlib
import importlib.util
import os
import shlex
import sys
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

from fleetprof.model.names import Described, Sampled
from fleetprof.spec.symbols import is_address, is_server
from fleetprof.symbols import sources
from fleetprof.symbols.debug_files import Contents, Folder, contents_of
from fleetprof.symbols.debuginfod import Servers
from fleetprof.symbols.dwarf import Unreadable, chains_at
from fleetprof.text import count

_MOST_SOURCES_ASKED = 100  # of a server, for one binary
_MOST_MISSES = 10  # in a row, from which it is taken to have no sources


class _Found(NamedTuple):
    name: str  # for people
    file: BinaryIO
    contents: Contents
    home: Path | None  # the place that has it, unless that is a server


class Search:
    def __init__(self, places: Iterable[str]) -> None:
        # Besides addresses, the variable may hold options such as `ima:enforcing`.
        usual = filter(is_address, os.environ.get("DEBUGINFOD_URLS", "").split())
        self.places = list(dict.fromkeys([*places, *usual]))
        self._folders = [Folder(Path(one)) for one in self.places if not is_server(one)]
        self._servers = Servers(dict.fromkeys(p.rstrip("/") for p in self.places if is_server(p)))
        # Of each debug file that was read: the place on this machine that has it, and its time.
        self._homes: dict[str, tuple[Path | None, float]] = {}
        self._changed: list[Path] = []
        self._troubles: list[str] = []

    def troubles(self) -> list[str]:
        told = list(self._servers.warnings())
        if self._changed:
            told.append(
                f"{count(len(self._changed), 'source file')}, such as {self._changed[0]}, may have "
                "changed since the build. For their text, give `report --symbols` a copy as it was."
            )
        return list(dict.fromkeys([*told, *self._troubles]))

    def described(
        self, build_id: str, binary: Sampled, known: Described | None
    ) -> Described | None:
        """None unless it is better than what is `known`."""
        addresses, best = binary.addresses(), None
        if known and not known.chains.keys() >= set(addresses):  # a late host has brought more
            known = None
        if known and known.has_lines and known.is_whole:
            return None
        for found in self._files(build_id):
            if not (found.contents.has_lines or found.contents.has_symbols):
                continue
            if not found.contents.has_lines and (known or best):
                continue
            try:
                best = self._read(found, addresses, binary.module)
            except Unreadable as error:
                self._troubles.append(f"{found.name} is damaged ({error}), and gave no names.")
                continue
            self._homes[build_id] = found.home, os.fstat(found.file.fileno()).st_mtime
            if found.contents.has_lines:
                break
        return best if best and (not known or best.has_lines) else None

    def _files(self, build_id: str) -> Generator[_Found, None, None]:
        for folder in self._folders:
            for path, contents in folder.files(build_id):
                with contextlib.suppress(OSError), path.open("rb") as opened:
                    yield _Found(str(path), opened, contents, folder.path)
        for server, file in self._servers.answers(build_id, "debuginfo"):
            if (sent := contents_of(file)) and sent.build_id == build_id:
                yield _Found(f"{server}'s file for {build_id}", file, sent, None)
            else:
                self._servers.troubles[server] = f"sent what is no debug file of {build_id}"

    def _read(self, found: _Found, addresses: list[int], module: str) -> Described:
        has_lines, wanted, shared = found.contents.has_lines, found.contents.supplement, None
        if has_lines and not importlib.util.find_spec("symbolic"):
            has_lines, python = False, shlex.quote(sys.executable)
            self._troubles.append(
                "lines and inlined functions need the extra `symbols`. "
                f"Run `{python} -m pip install symbolic drgn`, and then `report --symbols` again."
            )
        with contextlib.closing(self._files(wanted or "")) as files:
            if wanted and has_lines and not (shared := next(files, None)):
                self._troubles.append(
                    f"some inlined functions of {module} are left out, since dwz moved their names "
                    f"to a file with the build id {wanted}. Give that to `report --symbols` too."
                )
            chains = chains_at(addresses, found.file, has_lines, shared.file if shared else None)
        return Described(
            dict(zip(addresses, chains, strict=True)),
            has_lines,
            is_whole=bool(shared or not wanted),
        )

    def source(
        self, build_id: str | None, lines: dict[str, set[int]], kept: set[str], ran: float
    ) -> dict[str, dict[int, str]]:
        """By file, the text around its `lines`. Some files' is `kept`, from a run at `ran`."""
        found, absent = {}, []
        home, built = self._homes.get(build_id or "", (None, ran))
        for file in sorted(lines, key=lambda file: (-len(lines[file]), file)):
            path = sources.on_disk(file, [one.path for one in self._folders], home)
            # Elsewhere it is a copy, whose age says nothing.
            is_original = path and (str(path) == file or (home and path.is_relative_to(home)))
            if path and is_original and path.stat().st_mtime > min(built, ran):
                is_news = file not in kept and not path.is_relative_to("/usr")
                self._changed += [path] if is_news else []
            elif path:
                found[file] = sources.excerpt(path.read_bytes(), lines[file])
            if not found.get(file) and file not in kept and file.startswith("/"):
                absent.append(file)
        if build_id in self._homes:  # or every `report` would ask again for what is not there
            sent = self._sent(build_id, absent)
            found |= {file: sources.excerpt(data, lines[file]) for file, data in sent}
        return {file: text for file, text in found.items() if text}

    def _sent(self, build_id: str, files: list[str]) -> Iterator[tuple[str, bytes]]:
        misses = 0
        for file in files[:_MOST_SOURCES_ASKED]:
            misses += 1
            for _, answer in self._servers.answers(
                build_id, f"source{quote(file)}", sources.LARGEST
            ):
                misses = 0
                yield file, answer.read()
                break
            if misses >= _MOST_MISSES:
                return
