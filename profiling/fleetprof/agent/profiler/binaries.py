"""The files that sampled processes have mapped, each held open from when it is first seen.

Whatever then happens to its path, a file keeps its own names and unwind rules.
"""

import os
import time
from binascii import crc32
from collections.abc import Iterator
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.roots import open_plain
from fleetprof.agent.stacks.jit_maps import JitMaps
from fleetprof.agent.stacks.table import frame_of
from fleetprof.agent.stacks.walk import UNSEEN, Site
from fleetprof.agent.unwind.eh_frame import EhFrame
from fleetprof.agent.unwind.elf import UNREADABLE, X86_64, Elf
from fleetprof.agent.unwind.go_module import find_module
from fleetprof.agent.unwind.go_rules import find_rule
from fleetprof.agent.unwind.go_table import GoTable
from fleetprof.agent.unwind.symbols import Symbols, plt_stub

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame
    from fleetprof.agent.unwind.cfi import Rule

VDSO = "[vdso]"
# Why a file gives no names.
GONE, DENIED, MALFORMED = "gone", "denied", "malformed"
_DEBUG_FILES = "/usr/lib/debug"
_MOST_BYTES = 24 << 20  # of all files' tables, beyond which those not in use are dropped
_MOST_SITE_BYTES = 32 << 20  # of one file, which then gives no more until it is tidied
_MOST_SITES = 60_000
_MOST_UNMAPPED = 256
_FIRST_PAGE = 4096  # it holds the headers and the build id


class _File:
    """It may be closed and opened again, but is never read once its content has changed."""

    def __init__(self, fd: int, base: int = 0) -> None:
        """`base` is where it begins, if `fd` is our own memory."""
        self.fd, self._base = fd, base
        try:
            self.status = os.fstat(fd)
            self.version = self._version(self.status)
        except OSError:
            self.close()
            raise

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset < 1 << 62:
            return b""
        data = os.pread(self.fd, size, self._base + offset)
        if not (self._base or self.is_unchanged()):
            raise FileNotFoundError
        return data

    def is_unchanged(self) -> bool:
        try:
            now, then = os.fstat(self.fd), self.status
            if now.st_ctime_ns == then.st_ctime_ns and now.st_size == then.st_size:
                return now.st_mtime_ns == then.st_mtime_ns
            if self._version(now) != self.version:
                return False
        except OSError:  # it is closed, or its server has lost it
            return False
        self.status = now  # it was only renamed, deleted or the like
        return True

    def _version(self, status: os.stat_result) -> tuple[int, int, int]:
        """Reproducible builds give all their files one time."""
        return status.st_size, status.st_mtime_ns, crc32(os.pread(self.fd, _FIRST_PAGE, self._base))

    def resume(self, opened: "_File") -> bool:
        """Once closed, go on with the descriptor of `opened`, if that has the same content."""
        is_same = self.fd < 0 and self.version == opened.version
        if is_same:
            self.fd, self.status = opened.fd, opened.status
        return is_same

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
        self.fd = -1


class Binary:
    """Nothing of it is read before a sample needs that."""

    def __init__(self, store: "Binaries", path: str, file: _File | None, trouble: str = "") -> None:
        self.path, self.file, self.trouble, self._store = path, file, trouble, store
        self.root = ""  # that of a process which maps it
        self.is_used = False
        self._debug_file: _File | None = None
        self._debug_path = ""
        self.forget()

    def forget(self) -> None:
        if self._debug_file:
            self._debug_file.close()
            self._debug_file = None
        self._elf: Elf | None = None
        self._unwinding: EhFrame | None = None
        self._go: GoTable | None = None
        self._symbols: Symbols | None = None
        self._build_id: str | None = None
        self._is_read = self._needs_symbols = False
        self._unnamed: list[tuple[Site, str, int, int | None]] | None = None  # while symbols load
        self.forget_sites()

    def forget_sites(self) -> None:
        self.sites: dict[tuple[str, int], Site] = {}
        self._site_bytes = 0  # of the names and rules that they brought
        if self._go:
            self._go.forget()

    def weight(self) -> int:
        tables = self._unwinding, self._go, self._symbols
        return self._site_bytes + sum(one.weight() for one in tables if one)

    def close(self) -> None:
        """Its tables are kept, or each of a pool's tasks would wait for libc's to be read."""
        for file in filter(None, (self.file, self._debug_file)):
            file.close()

    def resume(self, opened: _File, root: str) -> bool:
        """False: `opened` is not the file that it closed."""
        if not (self.file and self.file.resume(opened)):
            return False
        self.root = root
        if self._debug_file:
            for place in self._debug_roots(self._debug_path):
                with suppress(*UNREADABLE):
                    again = _File(open_plain(place, self._debug_path))
                    if self._debug_file.resume(again):
                        return True
                    again.close()
            self.forget()
        return True

    def site(self, name: str, offset: int) -> Site:
        """`name` is the path by which it was run. The site's frame may come only with `work`."""
        self.is_used = True
        site = self.sites.get((name, offset))
        if site is None:
            if not self._is_read:
                self._read()
            site = self.sites[name, offset] = self._go_site(name, offset) or self._site(
                name, offset
            )
        return site

    def depth_in_function(self, offset: int) -> int | None:
        """How far a place that has a site lies from the start of its function."""
        with suppress(*UNREADABLE):
            address = self._elf.address_of(offset) if self._elf else -1
            found = self._unwinding and self._unwinding.find(address)
            return address - found[0] if found else None
        return None

    def _site(self, name: str, offset: int) -> Site:
        address, start, rule = -1, None, None
        try:
            address = self._elf.address_of(offset) if self._elf else -1
            start, rule = (self._unwinding and self._unwinding.find(address)) or (None, None)
        except UNREADABLE as error:
            self._note(error)
        site = self._by_rule(rule if self._site_bytes <= _MOST_SITE_BYTES else None)
        if self._elf and not self._needs_symbols:  # a program that is all Go never does
            self._needs_symbols, self._unnamed = True, []
            self._store.loading.append(self._load_symbols(self._elf))
        if self._unnamed is None:
            self._name(site, name, address, start)
        else:
            self._unnamed.append((site, name, address, start))
        return site

    def _go_site(self, path: str, offset: int) -> Site | None:
        """Its frames have their lines, so it needs no address."""
        if not (self._elf and self._go) or self._site_bytes > _MOST_SITE_BYTES:
            return None
        try:
            found = find_rule(self._elf, self._go, self._elf.address_of(offset))
            if not found:
                return None
            function, address, rule, skips_caller = found
            calls = function.calls(address)
        except UNREADABLE as error:
            self._note(error)
            return None
        frames = [UNSEEN.frame] if skips_caller else []
        for depth, (name, file, line) in enumerate(calls):
            start = None if depth else function.start
            frame = frame_of(name, path, False, file, line, self._build_id, start, depth > 0)
            frames.append(self._store.frames.setdefault(frame, frame))
            # Its texts are the table's, for as long as that keeps them.
            self._site_bytes += 100 + len(name) + len(file or "") if frames[-1] is frame else 8
        site = self._by_rule(rule, is_go=True)
        site.frame, site.inlined = frames[0], tuple(frames[1:])
        return site

    def _by_rule(self, rule: "Rule | None", is_go: bool = False) -> Site:
        site = Site(rule and self._store.rules.setdefault(rule, rule), is_go)
        if site.rule is rule:
            self._site_bytes += 128 * len(site.rule[1]) + site.size
        return site

    def _note(self, error: Exception) -> None:
        self.trouble = self.trouble or (GONE if isinstance(error, OSError) else MALFORMED)

    def _read(self) -> None:
        self._is_read = True
        try:
            if self.file:
                elf = Elf(self.file.read)
                if elf.machine != X86_64:
                    raise ValueError("no x86-64 code")
                self._elf = elf
                self._build_id = elf.build_id()
                self._unwinding = EhFrame(elf)
        except UNREADABLE as error:
            self._note(error)
        try:
            module = self._elf and find_module(self._elf)
            self._go = GoTable(self._elf, module) if self._elf and module else None
        except UNREADABLE as error:
            self._note(error)

    def _load_symbols(self, elf: Elf) -> Iterator[None]:
        whole = elf if elf.section(b".symtab") else self._find_debug_file(elf)
        for source, kind in ((whole, b".symtab"), (elf, b".dynsym")):
            table = source and source.section(kind)
            try:
                if source and table and not self._symbols:
                    symbols = Symbols(source, table)
                    yield from symbols.load()
                    self._symbols = symbols
            except UNREADABLE as error:
                self._note(error)
        waiting, self._unnamed = self._unnamed, None
        for one in waiting or ():
            self._name(*one)

    def _find_debug_file(self, elf: Elf) -> Elf | None:
        """Where gdb and perf look. Only the build id says that a file is the right one."""
        wanted, folder = self._build_id, os.path.dirname(self.path)
        if not wanted:
            return None
        paths = [f"{_DEBUG_FILES}/.build-id/{wanted[:2]}/{wanted[2:]}.debug"]
        link = elf.section(b".gnu_debuglink")
        with suppress(*UNREADABLE):
            name = os.path.basename(os.fsdecode(elf.text(link, 0))) if link else None
            places = folder, f"{folder}/.debug", _DEBUG_FILES + folder
            paths += [f"{place}/{name}" for place in places if name]
        for root, path in ((root, one) for one in paths for root in self._debug_roots(one)):
            with suppress(*UNREADABLE):
                self._debug_file, self._debug_path = _File(open_plain(root, path)), path
                found = Elf(self._debug_file.read)
                if found.build_id() == wanted and found.section(b".symtab"):
                    return found
            if self._debug_file:
                self._debug_file.close()
                self._debug_file = None
        return None

    def _debug_roots(self, path: str) -> list[str]:
        """The host may have a container's debug files, but is not searched where that says."""
        is_by_id = path.startswith(f"{_DEBUG_FILES}/.build-id/")
        return [self.root, ""] if is_by_id or self._is_on_host() else [self.root]

    def _is_on_host(self) -> bool:
        with suppress(OSError):
            return bool(self.file and os.path.samestat(os.stat(self.path), self.file.status))
        return False

    def _name(self, site: Site, path: str, address: int, start: int | None) -> None:
        found, module = None, os.path.basename(path).replace(";", ":")
        try:
            if self._elf and address >= 0 and self._site_bytes <= _MOST_SITE_BYTES:
                found = plt_stub(self._elf, address, self._symbols)
                if self._symbols and not found:
                    found = self._symbols.find(address, start)
        except UNREADABLE as error:
            self._note(error)
        if found:
            start, function = found[0], found[1].decode("utf-8", "replace")
        else:
            function = f"[{module}]" if start is None else f"{module}+{start:#x}"
        frame = frame_of(function, path, build_id=self._build_id, offset=start)
        # With these two, the controller can find its line in a debug file.
        site.address = address if self._build_id and address >= 0 else None
        site.frame = self._store.frames.setdefault(frame, frame)
        if site.frame is frame:
            self._site_bytes += function.__sizeof__()


class Binaries:
    def __init__(self) -> None:
        self._pinned: dict[tuple[int, int], Binary] = {}  # by device and inode
        self._others: list[Binary] = []  # those that cannot be read, or whose inode has moved on
        self._vdso: Binary | None = None
        self.jit_maps = JitMaps()
        self.loading: list[Iterator[None]] = []
        # Equal ones are held once.
        self.rules: dict[Rule, Rule] = {}
        self.frames: dict[Frame, Frame] = {}

    def pin(
        self, path: str, file: tuple[int, int], live: list[str], roots: list[str], at: float | None
    ) -> Binary:
        """The file, by device and inode, that was mapped at the Unix time `at`, or is mapped now.

        `live` are links in /proc that may lead to it; `roots`, where its path may begin.
        """
        known = self._pinned.get(file)
        if known and known.file and known.file.is_unchanged():
            return known
        trouble = GONE
        for root, place in (*(("", link) for link in live), *((root, path) for root in roots)):
            try:
                opened = _File(open_plain(root, place, file[1]))
            except UNREADABLE as error:
                is_denied = isinstance(error, PermissionError) and place not in live
                trouble = DENIED if is_denied else trouble
                continue
            status = opened.status
            # A new file may get an old one's inode.
            is_newer = at is not None and place not in live and at < status.st_ctime <= time.time()
            if is_newer:
                opened.close()
                continue
            if not (known and known.resume(opened, roots[0])):
                self._others += [known] if known else []
                known = self._pinned[file] = Binary(self, path, opened)
                known.root = roots[0]
            return known
        self._others.append(Binary(self, path, None, trouble))
        return self._others[-1]

    def vdso(self) -> Binary:
        """Every 64-bit process has the same, so ours will do."""
        if self._vdso is None:
            file = None
            for line in files.peek_text("/proc/self/maps").splitlines():
                with suppress(OSError):
                    if line.endswith(VDSO):
                        start = int(line.partition("-")[0], 16)
                        file = _File(os.open("/proc/self/mem", os.O_RDONLY), start)
            self._vdso = Binary(self, VDSO, file)
        return self._vdso

    def work(self, seconds: float) -> None:
        """Load symbols. Once nothing is `loading`, every site has its frame."""
        deadline = time.monotonic() + seconds
        while self.loading and time.monotonic() < deadline:
            if next(self.loading[0], True):
                del self.loading[0]

    def troubles(self) -> dict[str, str]:
        everything = (*self._pinned.values(), *self._others)
        return {one.path: one.trouble for one in everything if one.trouble and one.is_used}

    def tidy(self, mapped: set[Binary], sites: int) -> bool:
        """Let go of what is not `mapped`, and bound memory. True: all sites are to be forgotten.

        An open file would keep a teardown from unmounting its disk.
        """
        self.work(float("inf"))  # sites may be waiting for a file that is about to be closed
        everything = [*self._pinned.values(), *self._others]
        is_heavy = sum(one.weight() for one in everything) > _MOST_BYTES
        is_crowded = max(sites, sum(len(one.sites) for one in everything)) > _MOST_SITES
        for one in everything:
            if one not in mapped:
                one.close()
            if is_heavy and not one.is_used:
                one.forget()
            if is_heavy or is_crowded:
                one.is_used = False
                one.forget_sites()
        self._others = [one for one in self._others if one in mapped]
        if len(self._pinned) > len(mapped) + _MOST_UNMAPPED:
            self._pinned = {file: one for file, one in self._pinned.items() if one in mapped}
        if is_heavy or is_crowded:
            self.rules, self.frames = {}, {}
        return is_heavy or is_crowded
