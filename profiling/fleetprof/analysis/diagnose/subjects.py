"""Whom a finding is about, as it reads in a sentence."""

from collections.abc import Iterable

from fleetprof.text import fold_hosts


def named(app: str | None, hosts: Iterable[str], rank: int | None = None) -> str:
    """`db on node[1-2]`, `rank 3 of solver on node2`, or for whole hosts just their names."""
    where = fold_hosts(dict.fromkeys(hosts))
    return f"{'' if rank is None else f'rank {rank} of '}{app} on {where}" if app else where


def with_variant(variant: str | None) -> str:
    return f", with {variant}" if variant else ""
