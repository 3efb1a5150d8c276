"""A run's addresses, and what debug files have said of them. Binaries go by their build ids."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fleetprof.model.arrays import IntArray, np


class Place(NamedTuple):
    symbol: str
    file: str | None
    line: int | None


# The function that holds an address, and then those inlined there. Each line calls the next.
Chain = tuple[Place, ...]


@dataclass(slots=True)
class Described:
    """One binary, by its debug file."""

    chains: dict[int, Chain] = field(default_factory=dict)  # empty where the file knows nothing
    has_lines: bool = False  # if not, it had only a symbol table
    is_whole: bool = True  # if not, the file that dwz split from it was not found


@dataclass(slots=True)
class Sampled:
    """One binary, by the profiles."""

    module: str
    samples: int = 0  # of which it has the leaf
    parts: list[IntArray] = field(default_factory=list)  # of its addresses

    def addresses(self) -> list[int]:
        return np.unique(np.concatenate(self.parts)).tolist()  # type: ignore[no-any-return]


@dataclass(slots=True)
class Names:
    described: dict[str, Described] = field(default_factory=dict)
    sampled: dict[str, Sampled] = field(default_factory=dict)  # it grows as profiles are read
