"""Seconds by any key: a `Counter` for numbers that are not whole."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)


class Sums(dict[_Key, float]):
    def __missing__(self, key: _Key) -> float:
        return 0.0

    @staticmethod
    def of(parts: Iterable["Sums[_Key]"]) -> "Sums[_Key]":
        whole = Sums[_Key]()
        for key, seconds in (pair for part in parts for pair in part.items()):
            whole[key] += seconds
        return whole

    def total(self) -> float:
        return sum(self.values())

    def largest(self, most: int | None = None) -> list[tuple[_Key, float]]:
        return sorted(self.items(), key=lambda pair: -pair[1])[:most]
