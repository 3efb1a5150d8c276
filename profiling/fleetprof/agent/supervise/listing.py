"""What in a folder is to go home: all that has changed, or what some patterns match."""

import os
import stat
from collections.abc import Iterator

from fleetprof.agent import files
from fleetprof.protocol.claims import Item, ItemKind
from fleetprof.protocol.transfer import is_too_deep


def version(status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    if stat.S_ISLNK(status.st_mode):
        return f"{status.st_ino} {status.st_mtime_ns} link"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


class Listing:
    """Folders come before their contents. None is a step that found nothing, for those who pause.

    Only patterns follow links: to any file, to a folder that they match themselves, and to a
    folder below `work`. Other links stay links. A state is how far a pattern has got: its number,
    and that of its next part. `whole` has the patterns that matched an entry or a folder above it.
    """

    def __init__(
        self, root: str, known: dict[str, str], patterns: list[str] | None = None, work: str = ""
    ) -> None:
        self._root, self._known, self._patterns = root, known, patterns or []
        self._work = work and os.path.realpath(work) + "/"
        named = (os.path.relpath(os.path.join(root, one), root) for one in self._patterns)
        self._parts = [[] if one == "." else one.split("/") for one in named]
        self._matched: set[int] = set()
        self._unlisted: list[Item] = []  # the folders above, until something in them is listed
        self._above: set[tuple[int, int]] = set()
        self._linked: set[tuple[int, int]] = set()
        self.skipped: set[str] = set()  # names at the top

    def unmatched(self) -> list[str]:
        return [one for index, one in enumerate(self._patterns) if index not in self._matched]

    def __iter__(self) -> Iterator[Item | None]:
        states = self._widened({(index, 0) for index in range(len(self._parts))})
        whole = self._ended(states) if self._parts else {-1}
        try:
            status = os.lstat(self._root)
        except (FileNotFoundError, NotADirectoryError):
            return iter(())
        # The folder itself does not go home, so what it hid from others must hide itself.
        mask = 0o700 | (status.st_mode & 0o010) * 7 | (status.st_mode & 0o001) * 7
        if stat.S_ISLNK(status.st_mode):
            return iter([_item(".", "outside", status, 0, os.readlink(self._root))])
        return self._inside(self._root, "", status, states, whole, mask)

    def _inside(
        self,
        path: str,
        name: str,
        status: os.stat_result,
        states: set[tuple[int, int]],
        whole: set[int],
        mask: int,
    ) -> Iterator[Item | None]:
        try:
            names = sorted(os.listdir(path))
        except OSError:
            yield from self._list(_item(name or ".", "unreadable", status, 0, path), whole)
            return
        self._above.add((status.st_dev, status.st_ino))
        for entry in names:
            following = self._advance(states, entry)
            matched = whole | self._ended(following)
            if (following or matched) and (name or entry not in self.skipped):
                inner = f"{name}/{entry}" if name else entry
                yield from self._entry(f"{path}/{entry}", inner, following, matched, mask)
            yield None
        self._above.discard((status.st_dev, status.st_ino))

    def _entry(
        self, path: str, name: str, states: set[tuple[int, int]], whole: set[int], mask: int
    ) -> Iterator[Item | None]:
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            return
        except OSError:
            yield from self._list(_item(name, "unreadable", os.lstat("/"), 0, path), whole)
            return
        if stat.S_ISLNK(status.st_mode) and self._parts:
            status, is_outside = self._follow(path, status, states)
            if is_outside:
                mask &= 0o700  # the folders that guarded it there do not come along
        if is_too_deep(name):
            yield from self._too_deep(path, name, status, whole)
        elif stat.S_ISDIR(status.st_mode):
            self._unlisted.append(_item(name, "folder", status, mask, path))
            if whole and name not in self._known:
                yield from self._list(self._unlisted.pop(), whole)
            yield from self._inside(path, name, status, states, whole, mask)
            del self._unlisted[-1:]
        elif whole and self._known.get(name) != version(status):
            yield from self._list(self._leaf(path, name, status, mask), whole)

    def _follow(
        self, path: str, link: os.stat_result, states: set[tuple[int, int]]
    ) -> tuple[os.stat_result, bool]:
        """What stands for a link, and whether that is outside the run's folders."""
        try:
            status = os.stat(path)
        except OSError:
            return link, False
        is_outside = not os.path.realpath(path).startswith(self._work)
        if stat.S_ISREG(status.st_mode):
            return status, is_outside
        key = status.st_dev, status.st_ino
        is_named = any(self._parts[index][at - 1] != "**" for index, at in states if at)
        is_endless = key in self._above or (key in self._linked and not is_named)
        if not stat.S_ISDIR(status.st_mode) or is_endless or (is_outside and not is_named):
            return link, False
        self._linked.add(key)
        return status, is_outside

    def _leaf(self, path: str, name: str, status: os.stat_result, mask: int) -> Item:
        if stat.S_ISREG(status.st_mode):
            return _item(
                name, "file" if os.access(path, os.R_OK) else "unreadable", status, mask, path
            )
        if not stat.S_ISLNK(status.st_mode):
            return _item(name, "special", status, mask, path)
        folder, text = os.path.dirname(path), os.readlink(path)
        target = os.path.normpath(os.path.join(folder, text))
        if not (target + "/").startswith(self._root + "/"):
            return _item(name, "outside", status, mask, text)
        return _item(name, "link", status, mask, os.path.relpath(target, folder))

    def _too_deep(
        self, path: str, name: str, status: os.stat_result, whole: set[int]
    ) -> Iterator[Item | None]:
        is_hollow = stat.S_ISDIR(status.st_mode) and os.access(path, os.R_OK | os.X_OK)
        for fd, entry, inner in files.below(path) if is_hollow else ():
            if not stat.S_ISDIR(inner.st_mode) or not os.access(
                entry, os.R_OK | os.X_OK, dir_fd=fd
            ):
                is_hollow = False
                break
            yield None
        yield from self._list(
            _item(name, "hollow" if is_hollow else "deep", status, 0, path), whole
        )

    def _list(self, item: Item, whole: set[int]) -> list[Item]:
        self._matched |= whole
        items, self._unlisted = [*self._unlisted, item], []
        return items

    def _advance(self, states: set[tuple[int, int]], entry: str) -> set[tuple[int, int]]:
        """As in the shell, only a pattern with a leading dot matches a hidden name."""
        following = set()
        for index, at in states:
            for part in self._parts[index][at : at + 1]:
                if (part[0] == "." or entry[0] != ".") and _matches(entry, part):
                    following.add((index, at if part == "**" else at + 1))
        return self._widened(following)

    def _widened(self, states: set[tuple[int, int]]) -> set[tuple[int, int]]:
        """`**` may stand for nothing."""
        waiting = list(states)
        for index, at in waiting:
            if self._parts[index][at : at + 1] == ["**"] and (index, at + 1) not in states:
                states.add((index, at + 1))
                waiting.append((index, at + 1))
        return states

    def _ended(self, states: set[tuple[int, int]]) -> set[int]:
        return {index for index, at in states if at == len(self._parts[index])}


def _matches(name: str, pattern: str) -> bool:
    from fnmatch import fnmatchcase

    return name == pattern or fnmatchcase(name, pattern)


def _item(name: str, kind: ItemKind, status: os.stat_result, mask: int, source: str) -> Item:
    return {
        "name": name,
        "kind": kind,
        "mode": status.st_mode & mask,
        "size": status.st_size if kind == "file" else 0,
        "source": source,
        "version": version(status),
    }
