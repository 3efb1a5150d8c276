"""What a JVM's asker has yet to tell each recording."""

from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.jit.map_file import Change


class Feeds:
    def __init__(self, so_far: "Callable[[], Change]") -> None:
        """`so_far` gives all that is known, for a recording that comes later."""
        self._so_far = so_far
        self._changes: dict[str, list[Change]] = {}  # by a recording's folder

    def __bool__(self) -> bool:
        return bool(self._changes)

    def set_readers(self, folders: list[str]) -> None:
        for folder in set(folders) - set(self._changes):
            known = self._so_far()
            self._changes[folder] = [known] if known[3] else []
        self._changes = {folder: self._changes[folder] for folder in folders}

    def tell(self, change: "Change") -> None:
        for changes in self._changes.values() if change[2] or change[3] else ():
            changes.append(change)

    def take(self) -> "dict[str, list[Change]]":
        taken, self._changes = self._changes, {folder: [] for folder in self._changes}
        return {folder: changes for folder, changes in taken.items() if changes}
