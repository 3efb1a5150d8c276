"""`symbols/` in a run's folder: what debug files said of each binary, and the source."""

import json
import re
from pathlib import Path

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from fleetprof.model.names import Described, Place
from fleetprof.model.run import StoredRun
from fleetprof.store.manifest import write_json

SYMBOLS = "symbols"
PLACES = f"{SYMBOLS}/places.json"  # the cluster file's, until they have been searched
_SOURCE = "source.json"  # by build id, which may be empty; then by file; then by line
_FILE = re.compile(r"[0-9a-f]+\.json")
_Source = dict[str, dict[str, dict[int, str]]]


class _Stored(TypedDict):
    symbols: list[str]
    files: list[str | None]
    chains: list[list[tuple[int, int, int | None]]]  # places in those two lists, and a line
    addresses: list[int]
    chain: list[int]  # that of each address
    has_lines: bool
    is_whole: bool


def keep_places(folder: Path, places: list[str]) -> None:
    if places:
        (folder / SYMBOLS).mkdir(exist_ok=True)
        (folder / PLACES).touch(0o600)  # an address may hold a password
        (folder / PLACES).write_text(json.dumps(places))


def read_names(run: StoredRun) -> None:
    for path in sorted((run.folder / SYMBOLS).glob("*.json")):
        try:
            if _FILE.fullmatch(path.name):
                run.names.described[path.stem] = _described(path.read_bytes())
            elif path.name == _SOURCE:
                kept = TypeAdapter(_Source).validate_json(path.read_bytes(), strict=True)
                run.sources = {(id or None, f): kept[id][f] for id in kept for f in kept[id]}
        except (OSError, ValueError, IndexError):
            problem = f"{SYMBOLS}/{path.name} is damaged."
            run.warnings.append(f"{problem} `report --symbols` writes it anew.")


def _described(data: bytes) -> Described:
    stored = TypeAdapter(_Stored).validate_json(data, strict=True)
    symbols, files = stored["symbols"], stored["files"]
    chains = [tuple(Place(symbols[s], files[f], n) for s, f, n in one) for one in stored["chains"]]
    by_address = dict(
        zip(stored["addresses"], map(chains.__getitem__, stored["chain"]), strict=True)
    )
    return Described(by_address, stored["has_lines"], stored["is_whole"])


def write_names(folder: Path, build_id: str, described: Described) -> None:
    symbols: dict[str, int] = {}
    files: dict[str | None, int] = {}
    numbers = {chain: n for n, chain in enumerate(dict.fromkeys(described.chains.values()))}
    chains = [
        [
            (symbols.setdefault(s, len(symbols)), files.setdefault(f, len(files)), n)
            for s, f, n in one
        ]
        for one in numbers
    ]
    stored: _Stored = {
        "symbols": list(symbols),
        "files": list(files),
        "chains": chains,
        "addresses": list(described.chains),
        "chain": [numbers[chain] for chain in described.chains.values()],
        "has_lines": described.has_lines,
        "is_whole": described.is_whole,
    }
    _write(folder, f"{build_id}.json", stored)


def write_source(run: StoredRun) -> None:
    kept: _Source = {}
    for (build_id, file), lines in run.sources.items():
        kept.setdefault(build_id or "", {})[file] = lines
    _write(run.folder, _SOURCE, kept)


def _write(folder: Path, name: str, document: object) -> None:
    (folder / SYMBOLS).mkdir(exist_ok=True)
    write_json(folder / SYMBOLS / name, document, indent=None)
