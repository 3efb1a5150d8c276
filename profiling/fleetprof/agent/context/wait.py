"""What a blocked thread waits on: the fields of the model's `Activity`, but for its state."""

from collections import namedtuple

# `holder` is (name, pid), and `peer` is (address, port).
Wait = namedtuple("Wait", "cause call target holder peer is_idle")


def waiting(
    cause: str,
    target: str | None = None,
    holder: tuple[str, int] | None = None,
    peer: tuple[str, int] | None = None,
    is_idle: bool = False,
) -> Wait:
    return Wait(cause, None, target, holder, peer, is_idle)


UNKNOWN = waiting("unknown")
IDLE = waiting("unknown", is_idle=True)
