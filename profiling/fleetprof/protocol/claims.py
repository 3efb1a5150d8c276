"""What a host notes about the files that apps wrote, for the relay that will send them."""

from typing import Literal

from typing_extensions import TypedDict

from fleetprof.protocol.replies import Obstacle

ItemKind = Literal["file", "folder", "link"] | Obstacle


class Item(TypedDict):
    name: str  # below the app's folder
    kind: ItemKind
    mode: int
    size: int
    source: str  # its path; of a link, where it leads
    version: str  # changes when it is written


class Claim(TypedDict):
    """The files in the folder `cwd` are results of the unit `id`."""

    id: str
    cwd: str
    patterns: list[str] | None  # None: all of them
    known: dict[str, str]  # but for these versions, by name
    has_tasks: bool  # and for the folders of a pool's tasks, which have claims of their own
    kept: list[Item]  # what the patterns had matched when the unit ended
    items: list[Item] | None  # what it came to, once the folder has passed to another unit
    unmatched: list[str]
