"""Users' names. A child looks them up, since a directory server may never answer."""

import os
import pwd
import signal
from collections.abc import Collection
from contextlib import suppress

_SECONDS = 2


def names_of(uids: Collection[int]) -> dict[int, str]:
    """One that has none, or none in time, goes by its number."""
    names = {uid: str(uid) for uid in uids}
    if not names:
        return names
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_SECONDS)
            for uid in sorted(names):  # the host's own come first
                with suppress(KeyError):
                    os.write(writer, os.fsencode(f"{uid}:{pwd.getpwuid(uid).pw_name}\n"))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as lines:
        for number, _, name in (os.fsdecode(line).rstrip("\n").partition(":") for line in lines):
            names[int(number)] = name
    os.waitpid(child, 0)
    return names
