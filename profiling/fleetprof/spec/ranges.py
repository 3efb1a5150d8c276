"""Host ranges in ClusterShell's syntax, in the order they are written."""

import fnmatch
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fleetprof.spec.problems import Mistake, closest, quote, suggest
from fleetprof.text import fold_hosts

MAX_HOSTS = 65_536
TOO_MANY = f"more than {MAX_HOSTS:,} hosts. Check the range for a slip, or split the run."

# An atomic group, since Debian 12's Python 3.11.2 keeps a failed try of a group with `++`.
_NAMES = re.compile(r"(?>(?:[^,\s!&^\[\]]++|\[[^\[\]]*\])+)")
_TERM = re.compile(rf"([,\s!&^]*+)({_NAMES.pattern})")
# Brackets that hold two colons are an IPv6 address, not a range.
_BRACKETS = re.compile(r"\[([^\]:]*(?::[^\]:]*)?)\]")
_PIECE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?:/([1-9][0-9]{0,17}))?)?")
_LONGEST_TERM = 100_000
_MOST_STEPS = 16 * MAX_HOSTS


def expand(text: str, resolve: Callable[[str], Iterable[str]] | None = None) -> list[str]:
    """The names in `a,node[1-3]!node2`, each once. `&` intersects; `^` keeps what is in one."""
    names: dict[str, None] = {}
    position = steps = 0
    text = text.rstrip(", \t\n")
    while position < len(text):
        match = _TERM.match(text, position)
        operator = "".join(match[1].replace(",", " ").split()) if match else ""
        if not match or len(operator) > 1 or (operator and not position):
            raise Mistake(f"{quote(text)} is not a range. Write it like node[1-3],big!node2.")
        position = match.end()
        term = dict.fromkeys((resolve or _product)(match[2]))
        steps += len(term) + (len(names) if operator in ("&", "^") else 0)
        if operator == "&":
            names = {name: None for name in names if name in term}
        elif operator == "^":
            names = {name: None for name in names | term if (name in names) != (name in term)}
        elif operator == "!":
            for name in term:
                names.pop(name, None)
        else:
            names |= term
        if len(names) > MAX_HOSTS or steps > _MOST_STEPS:
            raise Mistake(TOO_MANY)
    return list(names)


def first_too_many(texts: Iterable[str]) -> int | None:
    """The index of the text at which the hosts are plainly too many, without spelling them out."""
    sizes: dict[str, int] = {}
    total = 0
    for index, text in enumerate(texts):
        if re.search("[!&^]", text):
            continue
        for term in _NAMES.findall(text):
            parts = _BRACKETS.split(term.rpartition("@")[2].partition(":")[0])
            stem, size = "[]".join(parts[::2]), math.prod(map(_least_size, parts[1:40:2]))
            # Ranges of one stem may overlap, so only the greatest counts.
            if size > (before := sizes.get(stem, 0)):
                sizes[stem], total = size, total + size - before
            if total > MAX_HOSTS:
                return index
    return None


def _least_size(inside: str) -> int:
    found = (_PIECE.fullmatch(piece) for piece in inside.split(","))
    return max([1, *((int(m[2] or 0) - int(m[1])) // int(m[3] or 1) + 1 for m in found if m)])


def select(written: Any, hosts: Sequence[str], groups: Mapping[str, Sequence[str]]) -> list[str]:
    """The hosts that ranges of host names, group names and wildcards pick, in declared order."""
    parts = written if isinstance(written, list) else [written]
    if not all(isinstance(part, str) for part in parts):
        raise Mistake('expected hosts or groups. Write it like "node[1-3]" or [a, b].')
    if not "".join(parts).strip():
        raise Mistake("selects no host. Name hosts or groups, or write all.")
    text = ",".join(parts)
    known = set(hosts)
    unknown: list[str] = []

    def resolve(term: str) -> Iterable[str]:
        if term.removeprefix("@") in groups:
            return [*groups[term.removeprefix("@")], *known & {term}]
        found = []
        for name in _product(term):
            if "*" in name or "?" in name:
                matches = fnmatch.filter(hosts, name)
            else:
                matches = list(known & {name, name.replace(":", "_")}) or [*groups.get(name, ())]
            found += matches
            if not matches:
                unknown.append(name)
            if len(found) > _MOST_STEPS:
                raise Mistake(TOO_MANY)
        return found

    chosen = set(expand(text, resolve))
    if unknown:
        raise Mistake(_unknown(unknown, hosts, groups))
    if not chosen:
        raise Mistake(f"{quote(text)} selects no host. Name one of {_folded(hosts)}.")
    return [name for name in hosts if name in chosen]


def _unknown(names: list[str], hosts: Sequence[str], groups: Mapping[str, Sequence[str]]) -> str:
    choices = [*groups, *hosts[:2000]]
    close = closest(names[0], choices)
    # Names that differ only in their number are different hosts, not misspellings.
    if close and close.rstrip("0123456789") != names[0].rstrip("0123456789"):
        fix = suggest(names[0], choices)
    else:
        fix = f"Choose from: {', '.join([_folded(hosts), *list(groups)[:20]])}."
    return f'no host or group is named "{_folded(names)}". {fix}'


def _folded(names: Sequence[str]) -> str:
    folded = fold_hosts(names[:1000])
    return folded if len(names) <= 1000 and len(folded) <= 200 else f"{folded[:200]},..."


def _product(term: str) -> list[str]:
    if len(term) > _LONGEST_TERM:
        raise Mistake(f"{quote(term)} is too long for a host. Put commas between hosts.")
    parts = _BRACKETS.split(term)
    if len(parts) == 3 and not parts[0] and not parts[2]:
        raise Mistake(f"{quote(term)} has no name before it. Write it like node{term[:40]}.")
    choices: list[list[str]] = []
    for index, part in enumerate(parts):
        choices.append(_numbers(part) if index % 2 else [part])
        if math.prod(map(len, choices)) > MAX_HOSTS:
            raise Mistake(TOO_MANY)
        if sum(len(choice[-1]) for choice in choices) > 1000:
            raise Mistake(f"{quote(term)} is too long for a host. Put commas between hosts.")
    return ["".join(pieces) for pieces in itertools.product(*choices)]


def _numbers(inside: str) -> list[str]:
    from ClusterShell.RangeSet import RangeSet, RangeSetException

    numbers: list[str] = []
    # One piece at a time, since a RangeSet sorts, and expands before it can be asked its size.
    for piece in inside.replace(" ", "").split(","):
        wrong = (
            f"{quote(f'[{inside}]')} is not a range of numbers. Write it like [1-3,7] or [01-16]."
        )
        match = _PIECE.fullmatch(piece)
        if not match:
            raise Mistake(wrong)
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if len(numbers) + (last - first) // step >= MAX_HOSTS:
            raise Mistake(TOO_MANY)
        try:
            numbers += RangeSet(piece).striter()
        except RangeSetException:
            raise Mistake(wrong) from None
    return numbers
