"""The copies of a run's files, without their secrets, and the checksums of all."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fleetprof.plan.request import Request
from fleetprof.plan.secrets import values_in
from fleetprof.protocol.transfer import checksum
from fleetprof.run.experiment.hiding import Hider
from fleetprof.run.experiment.signs import has_private_key, is_credentials, spans_in_file
from fleetprof.store.experiment import KEPT, Input, Role

_LEAST_COST = 4096  # what a file takes of a disk
MOST_SEARCHED = 1 << 20  # bytes of text in which secrets are told by their names
_MOST_SECRETS = 8  # nobody would type more for one file


class Source(NamedTuple):
    name: str
    role: Role
    path: Path  # where it is read
    content: bytes | None = None  # in place of the file's, with its secrets hidden already


def sources_of(request: Request) -> Iterator[Source]:
    """All but the cluster files."""
    cluster, apps, templates = request.cluster, request.cluster.apps, request.templates
    own = templates.overriding()
    read = {f"{a}/{name}": path for a, app in apps.items() for name, path in app.render.items()}
    read |= {name: one.template for name, one in cluster.collectors.items() if one.template}
    for name, path in read.items():
        yield Source(name, "template", path)
        parts = templates.with_parts(path.read_text(errors="replace"))
        own |= {name: path for name, path in parts.items() if templates.own(name)}
    yield from (Source(f"templates/{name}", "template", path) for name, path in own.items())
    options = [(app.collect, app.pool and app.pool.file) for app in apps.values()]
    named = (one for _, one in values_in([cluster.collect, options]) if isinstance(one, Path))
    for path in sorted(set(named)):
        yield from [Source(path.name, "read", path)] if path.is_file() else []
    mirror = cluster.origin.mirror
    for folder, found in request.shipped.items():
        for place, name, _ in found:
            if folder not in apps:  # a variant's: where it came from tells it from its namesakes
                origin = mirror.original(Path(place)) if mirror else place
                name = f"{folder.rpartition('@')[0]}/{os.path.relpath(origin, cluster.folder)}"
            yield Source(name, "shipped", Path(place))


class Keeper:
    def __init__(self, request: Request, hider: Hider, run: Path) -> None:
        self._hider, self._run, self._mirror = hider, run, request.cluster.origin.mirror
        self._room, self._not_secret = request.cluster.max_kept_bytes, request.cluster.not_secret
        self.masked: list[str] = []
        self._shortened: set[Path] = set()
        self.checksums: dict[str, str] = {}  # of the files as they were read, by path

    def original(self, path: Path) -> Path:
        path = Path(os.path.abspath(path))
        return self._mirror.original(path) if self._mirror else path

    def keep(self, sources: list[Source]) -> list[Input]:
        """Where room is short, shipped files yield to the others, and large ones to small ones."""
        folders = [self.original(one.path).parent for one in sources]
        top = Path(os.path.commonpath(folders or [Path("/")]))
        sizes = {
            one: len(one.content) if one.content else one.path.stat().st_size for one in sources
        }
        kept: dict[Path, Input] = {}
        for one in sorted(sources, key=lambda one: (one.role == "shipped", sizes[one])):
            if one.path not in kept:
                copy = f"{KEPT}/files/{self.original(one.path).relative_to(top)}"
                kept[one.path] = self._keep(one, sizes[one], copy)
        return [{**kept[one.path], "name": one.name, "role": one.role} for one in sources]

    def _keep(self, source: Source, size: int, copy: str) -> Input:
        mode = stat.S_IFREG | 0o644 if source.content else source.path.stat().st_mode
        about: Input = {
            "name": source.name, "role": source.role, "path": str(self.original(source.path)),
            "copy": copy, "state": "kept", "size": size, "mode": mode & 0o777, "sha256": None,
        }  # fmt: skip
        if stat.S_ISDIR(mode):
            return {**about, "state": "folder", "size": 0}
        is_searched = source.path.name not in self._not_secret
        if is_searched and source.role == "shipped" and is_credentials(source.path.name):
            return {**about, "state": "secret"}
        if source.role in ("shipped", "read") and max(size, _LEAST_COST) > self._room:
            self.checksums[str(source.path)] = digest = checksum(str(source.path))
            return {**about, "state": "large", "sha256": digest}
        if (content := source.content or self._content(source, is_searched)) is None:
            return {**about, "state": "secret"}
        self._room -= max(size, _LEAST_COST) if source.role in ("shipped", "read") else 0
        (self._run / copy).parent.mkdir(parents=True, exist_ok=True)
        (self._run / copy).write_bytes(content)
        if source.path in self._shortened:
            about["lines_moved"] = True
        return {**about, "sha256": hashlib.sha256(content).hexdigest()}

    def _content(self, source: Source, is_searched: bool) -> bytes | None:
        """Without its secrets; None if they cannot be taken out."""
        data, name = source.path.read_bytes(), source.path.name
        self.checksums[str(source.path)] = hashlib.sha256(data).hexdigest()
        if not is_searched:
            return data
        is_binary = b"\0" in data  # a name in a secret's place would break it
        if not is_binary and has_private_key(data):
            return None
        if is_binary or len(data) > MOST_SEARCHED:
            return None if self._hider.is_in(data) else data
        text = data.decode(errors="surrogateescape")
        spans = list(spans_in_file(text, name))
        if len({text[start:end] for start, end in spans}) > _MOST_SECRETS:
            return None
        if (hidden := self._hider.file(text, spans, name)) != text:
            self.masked.append(str(self.original(source.path)))
        if hidden.count("\n") != text.count("\n"):
            self._shortened.add(source.path)
        return hidden.encode(errors="surrogateescape")
