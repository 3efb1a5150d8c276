"""Getting the agent to run on a host, with nothing installed there."""

import functools
import importlib.machinery
import importlib.util
import marshal
import re
import threading
import time
import zlib
from pathlib import Path

from fleetprof import agent, protocol
from fleetprof.transports.stream import LinkError, Stream

_PYTHONS = ("python3", "/usr/bin/python3", "/usr/libexec/platform-python", "python")
_TRY = 'for p in "$@"; do command -v "$p" >/dev/null && exec "$p" -I -S -c "$s" $w; done; '
_FIND_PYTHON = (
    f"s=$1; shift; {_TRY}"
    'PATH=$(echo /usr/bin/env | "${SHELL:-sh}" -l 2>/dev/null | sed -n "s/^PATH=//p"); '
    f'{_TRY}echo "fleetprof-agent" none 0.0'
)
BUNDLE_SECONDS = 30  # of silence. A link that is cut brings no end of input.
# It greets after whatever the login printed, then reads exactly the bundle and no more. That
# follows a zero byte, since a password that sudo did not ask for may come first.
STAGE = "exec({!r})".format(
    "import sys,os,marshal,select\n"
    "from importlib.util import MAGIC_NUMBER as g,find_spec\n"
    "v=''.join('%02x'%c for c in g),sys.version_info[0],sys.version_info[1],"
    "' zlib'*bool(find_spec('zlib'))\n"
    "os.write(1,('fleetprof-agent %s %d.%d%s'%v).encode()+bytes([10]))\n"
    "def r(n):\n"
    " b=bytearray()\n"
    " while len(b)<n:\n"
    f"  b+=select.select([0],[],[],{BUNDLE_SECONDS})[0] and "
    "os.read(0,min(65536,n-len(b))) or sys.exit()\n"
    " return b\n"
    "while r(1)[0]:pass\n"
    "m=r(int(r(8)))\n"
    "m=marshal.loads(__import__('zlib').decompress(m) if m[:1]==b'x' else m)\n"
    "c=m['fleetprof.agent.loader']\n"
    "exec(marshal.loads(c) if type(c) is bytes else c)\n"
    "start(m)"
)
_GREETING = re.compile(rb"fleetprof-agent ([0-9a-f]+|none) (\d+)\.(\d+)( zlib)?\r?\n")
# Over half of the agent. Only collectors lead to these, so a run with none does without them.
_FOR_COLLECTORS = re.compile(
    r"fleetprof\.agent\.(context|jit|profiler|samplers|stacks|unwind|waits|supervise\.flagged"
    r"|tools\.(aiming|control|intervals|interpreters|pipeline|process|spying|threads|traces|windows)"
    r")\b"
)
_MOST_CHATTER = 1 << 20
_bundling = threading.Lock()


def command(python: str | None, is_login: bool = False) -> list[str]:
    script = f"w={'login' if is_login else ''}; {_FIND_PYTHON}"
    return ["/bin/sh", "-c", script, "sh", STAGE, *([python] if python else _PYTHONS)]


def handshake(
    stream: Stream, seconds: float, python: str | None, seen: bytes = b"", is_bare: bool = False
) -> None:
    """`seen`: what has been read from the stream already. `is_bare`: no collector will be used."""
    deadline = time.monotonic() + seconds
    while not (greeting := _GREETING.search(seen)):
        try:
            data = stream.read(max(0.0, deadline - time.monotonic()))
        except TimeoutError:
            data = None
        if data == b"":
            failure = stream.failure()
            # Python 2 does not know -I, and prints its usage.
            raise _too_old("2") if "[-c cmd" in str(failure) else failure
        if data is None or len(seen) > _MOST_CHATTER:
            raise LinkError("the login never got to run a command. Check the shell's rc files.")
        seen += data
    if greeting[1] == b"none":
        raise LinkError(
            f"{python or 'python3'} was not found. Install Python 3.6+, or set tools.python.",
            final=True,
        )
    if (version := (int(greeting[2]), int(greeting[3]))) < (3, 6):
        raise _too_old(f"{version[0]}.{version[1]}")
    with _bundling:  # or every host's thread would compile it
        is_alike = greeting[1].decode() == importlib.util.MAGIC_NUMBER.hex()
        bundle = _bundle(is_alike, is_bare, is_packed=bool(greeting[4]))
    stream.write(bundle)


def _too_old(version: str) -> LinkError:
    return LinkError(f"Python {version} is too old. Set tools.python to 3.6 or later.", final=True)


@functools.cache
def _bundle(compiled: bool, is_bare: bool = False, is_packed: bool = False) -> bytes:
    """Packed, it is half the size, which every host gets, and under sudo gets twice."""
    root = Path(agent.__file__).parents[1]
    modules: dict[str, bytes | str | None] = {"fleetprof": ""}
    for path in [*(root / "agent").rglob("*.py"), *(root / "protocol").glob("*.py")]:
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        name = name.removesuffix(".__init__")
        if is_bare and _FOR_COLLECTORS.match(name):
            continue
        if path.parent.name == "protocol" and path.stem not in protocol.SHIPPED:
            modules[name] = None
        elif compiled:
            loader = importlib.machinery.SourceFileLoader(name, str(path))
            modules[name] = marshal.dumps(loader.get_code(name))
        else:
            modules[name] = path.read_text(encoding="utf-8")
    data = marshal.dumps(modules, 2)  # a version that every Python reads
    data = zlib.compress(data, 1) if is_packed else data
    return b"\0%08d%s" % (len(data), data)
