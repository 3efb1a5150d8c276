"""Functions, inlined calls and lines from a debug file, by libraries in a process of their own.

A damaged file may crash them, or cost any amount of memory, and no call can be interrupted.
"""

import contextlib
import gc
import json
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, BinaryIO

from fleetprof.agent.unwind.elf import PT_LOAD, UNREADABLE, Elf
from fleetprof.agent.unwind.symbols import Symbols
from fleetprof.model.names import Chain, Place
from fleetprof.model.native_names import without_clone
from fleetprof.symbols.debug_files import elf_of

SECONDS = 300
_DEEPEST = 256
_MOST_WORKERS, _FEWEST_ADDRESSES, _SHARED_BYTES = 4, 20_000, 256 << 20
Row = tuple[str, str | None, int | None]
_plain = cache(without_clone)


class Unreadable(Exception):
    pass


def chains_at(
    addresses: Sequence[int], file: BinaryIO, has_lines: bool, supplement: BinaryIO | None = None
) -> list[Chain]:
    """One for each address."""
    fds = [one.fileno() for one in (file, supplement) if one]
    # Each worker reads the whole file, and takes many times its size in memory.
    most = min(os.cpu_count() or 1, _MOST_WORKERS, _SHARED_BYTES // (os.fstat(fds[0]).st_size or 1))
    size = max(_FEWEST_ADDRESSES, -(-len(addresses) // max(most, 1)))
    parts = [addresses[first : first + size] for first in range(0, len(addresses), size)]
    with ThreadPoolExecutor(_MOST_WORKERS) as pool:
        return [one for part in pool.map(partial(_ask, fds, has_lines), parts) for one in part]


def _ask(fds: list[int], has_lines: bool, addresses: Sequence[int]) -> list[Chain]:
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, *map(str, fds)],
        input=json.dumps([addresses, has_lines]).encode(),
        capture_output=True,
        pass_fds=fds,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if done.returncode == -signal.SIGALRM:
        raise Unreadable(f"it took over {SECONDS} s")
    if done.returncode:
        words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise Unreadable(words or f"its reader ended with {done.returncode}")
    rows, places = json.loads(done.stdout)
    chains = [tuple(map(Place._make, chain)) for chain in rows]
    return [chains[place] for place in places]


def _by_symbolic(path: str, elf: Elf) -> Callable[[int], list[Row]]:
    from symbolic.debuginfo import Archive

    index: Any = next(Archive.open(path).iter_objects()).make_symcache()
    base = next(one.address for one in elf.segments if one.kind == PT_LOAD)

    def chain(address: int) -> list[Row]:
        found = index.lookup(address - base)[::-1] if address >= base else []
        return [(one.symbol, one.full_path, one.line or None) for one in found]

    return chain


def _by_drgn(path: str, supplement: str) -> Callable[[int], list[str]]:
    """For the names that dwz has moved to another file, which symbolic leaves blank."""
    import drgn

    program = drgn.Program(drgn.host_platform)
    program.set_enabled_debug_info_finders([])  # it would ask servers by itself
    module = program.extra_module("debug", create=True)
    module.address_range = 0, 1 << 63
    module.try_file(path, force=True)
    module.try_file(supplement)

    def names(address: int) -> list[str]:
        with contextlib.suppress(LookupError):
            found = program.source_location((address + (module.debug_file_bias or 0)) % (1 << 64))
            return [one.name() or "" for one in found][::-1]
        return []

    return names


def _by_table(elf: Elf) -> Callable[[int], str]:
    """Of a function's several names, the one that a host with this file would have chosen."""
    table = elf.section(b".symtab")
    if not table:
        return lambda _: ""
    symbols = Symbols(elf, table)
    list(symbols.load())

    def name(address: int) -> str:
        with contextlib.suppress(*UNREADABLE):
            return (symbols.find(address, None) or (0, b""))[1].decode(errors="replace")
        return ""

    return name


def _named(chain: list[Row], outer: str, moved: Callable[[], list[str]]) -> tuple[Row, ...]:
    """An inlined function whose name is not to be had counts as the line that calls it."""
    if not (chain and chain[0][1]):  # symbolic would guess at the nearest symbol
        return ((_plain(outer), None, None),) if outer else ()
    names = [outer or chain[0][0], *(row[0] for row in chain[1:])]
    if not all(names) and len(others := moved()) == len(names):
        names = [name or other for name, other in zip(names, others, strict=True)]
    rows = [(_plain(name), *row[1:]) for name, row in zip(names, chain, strict=True) if name]
    return tuple(rows[:_DEEPEST]) if names[0] else ()


def _nothing(address: int) -> list[Any]:
    return []


def main() -> None:
    gc.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(SECONDS)
    (addresses, has_lines), paths = json.load(sys.stdin), [f"/dev/fd/{fd}" for fd in sys.argv[1:]]
    elf = elf_of(os.fdopen(int(sys.argv[1]), "rb"))
    chain_at, outer_at = _by_symbolic(paths[0], elf) if has_lines else _nothing, _by_table(elf)
    moved_at = _by_drgn(*paths) if paths[1:] and sys.platform == "linux" else _nothing
    chains: list[tuple[Row, ...]] = []
    known: dict[object, int] = {}
    places = []
    function, outer = None, ""
    for address in addresses:
        chain = chain_at(address)
        # Without a line, or with blank names, two functions may have one chain.
        key = tuple(chain) if chain and all(map(all, chain)) else address
        if key not in known:
            known[key] = len(chains)
            if key is address or chain[0][0] != function:
                function, outer = None if key is address else chain[0][0], outer_at(address)
            chains.append(_named(chain, outer, partial(moved_at, address)))
        places.append(known[key])
    sys.stdout.write(json.dumps([chains, places]))


if __name__ == "__main__":
    main()
