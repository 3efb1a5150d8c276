"""Whose samples they are: a process's name, its pid, and a thread's name.

Owners are kept beside the stacks and not in them, so that all processes share their stacks.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    Owner = tuple[str, int | None, str | None]

NOBODY: Owner = ("[unknown]", None, None)
OTHERS: Owner = ("[others]", None, None)  # where even the names of processes were too many
# A row's key is `owner << STACK_BITS | stack`.
STACK_BITS = 32
STACK_MASK = (1 << STACK_BITS) - 1
_LATELY_ONE_IN = 32


class Owners(dict):  # type: ignore[type-arg]  # Python 3.6 cannot subscript it
    """Each one's part of a row's key, given as it is first asked for. That of NOBODY is 0."""

    def __init__(self, known: Iterable[Owner] = ()) -> None:
        super().__init__({NOBODY: 0})
        for owner in known:
            self.setdefault(owner, len(self) << STACK_BITS)

    def __missing__(self, owner: Owner) -> int:
        key = self[owner] = len(self) << STACK_BITS
        return key

    def become(self, new: list[Owner]) -> list[int]:
        """Put `new` in their places. Returns what each one's part of a key then is."""
        self.clear()
        self[NOBODY] = 0
        return [self[owner] for owner in new]


def fewer(
    weights: Mapping[Owner, float], lately: Mapping[Owner, float], most_pids: int, most_names: int
) -> list[Owner]:
    """What stands for each of `weights`. The smallest give up their pids, and then their names."""

    def kept(some: Mapping[Owner, float], part: Callable[[Owner], Owner], most: int) -> set[Owner]:
        return {one for one, _ in _summed(some, part).most_common(most)}

    whole = {one: weight for one, weight in weights.items() if one[1]}
    with_pid = kept(whole, _process, most_pids)
    # One that began late could never catch up, if it lost its pid each time.
    recent, least = _summed(lately, _process), sum(lately.values()) / _LATELY_ONE_IN
    with_pid.update(one for one, used in recent.most_common(most_pids) if one[1] and used > least)
    with_thread, with_name = (kept(weights, part, most_names) for part in (_thread, _program))
    exact = kept({one: whole[one] for one in whole if _process(one) in with_pid}, _same, most_names)

    def stand_in(owner: Owner) -> Owner:
        if owner in exact or owner == NOBODY:
            return owner
        if _process(owner) in with_pid:
            return _process(owner)
        if _thread(owner) in with_thread:
            return _thread(owner)
        return _program(owner) if _program(owner) in with_name else OTHERS

    return list(map(stand_in, weights))


def _summed(weights: Mapping[Owner, float], part: Callable[[Owner], Owner]) -> Counter[Owner]:
    sums: Counter[Owner] = Counter()
    for owner, weight in weights.items():
        sums[part(owner)] += round(weight)
    return sums


def _same(owner: Owner) -> Owner:
    return owner


def _process(owner: Owner) -> Owner:
    return owner[0], owner[1], None


def _thread(owner: Owner) -> Owner:
    return owner[0], None, owner[2]


def _program(owner: Owner) -> Owner:
    return owner[0], None, None
