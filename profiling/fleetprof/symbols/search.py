"""Looking for one binary's debug file and sources, in the places that the user has named."""

import contextlib
import importlib.util
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

from fleetprof.model.names import Described, Place, Sampled
from fleetprof.spec.symbols import is_server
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
        usual = filter(is_server, os.environ.get("DEBUGINFOD_URLS", "").split())
        self.places = list(dict.fromkeys([*places, *usual]))
        self._folders = [Folder(Path(one)) for one in self.places if not is_server(one)]
        self._servers = Servers(dict.fromkeys(p.rstrip("/") for p in self.places if is_server(p)))
        self._homes: dict[str, Path | None] = {}  # of the debug files that were read
        self._troubles: list[str] = []

    def troubles(self) -> list[str]:
        failed = (
            f"the debuginfod server {url} {why}, so names or source may be missing. "
            f"To ask again: `report --symbols {shlex.quote(url)}`."
            for url, why in self._servers.troubles.items()
        )
        return list(dict.fromkeys([*failed, *self._troubles]))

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
            self._homes[build_id] = found.home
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
            rows, places = chains_at(
                addresses, found.file, has_lines, shared.file if shared else None
            )
        chains = [tuple(map(Place._make, chain)) for chain in rows]
        return Described(
            dict(zip(addresses, map(chains.__getitem__, places), strict=True)),
            has_lines,
            is_whole=bool(shared or not wanted),
            built=os.fstat(found.file.fileno()).st_mtime if found.home else None,
        )

    def with_source(self, build_id: str, binary: Sampled, known: Described) -> Described | None:
        """None if no more of it was found."""
        lines = defaultdict[str, set[int]](set)
        for _, file, line in {place for chain in set(known.chains.values()) for place in chain}:
            if file and line and file not in known.source:
                lines[file].add(line)
        found, absent, changed = {}, [], []
        folders, home = [one.path for one in self._folders], self._homes.get(build_id)
        for file in sorted(lines, key=lambda file: (-len(lines[file]), file)):
            path = sources.on_disk(file, folders, home)
            if path and known.built and path.stat().st_mtime > known.built:
                changed += [] if path.is_relative_to("/usr") else [path]  # headers get updates
            elif path:
                found[file] = sources.excerpt(path.read_bytes(), lines[file])
            if not found.get(file) and file.startswith("/"):
                absent.append(file)
        if build_id in self._homes:  # or every `report` would ask again for what is not there
            found |= {
                f: sources.excerpt(data, lines[f]) for f, data in self._sent(build_id, absent)
            }
        if changed and not known.source | found:
            self._troubles.append(
                f"the source of {binary.module} is not shown, since {count(len(changed), 'file')} "
                f"changed after its debug file was made, such as {changed[0]}."
            )
        found = {file: text for file, text in found.items() if text}
        return replace(known, source=known.source | found) if found else None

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
