"""A program that demangles one symbol for each line, and dies of one that costs too much.

The library recurses without a limit, and 200 bytes of substitutions can stand for gigabytes. No
call of it can be interrupted, so this is a process of its own.
"""

import contextlib
import re
import resource
import signal
import sys

import pycxxfilt

SECONDS_A_SYMBOL = 0.25
MEMORY = 256 << 20
LONGEST_TEXT = 1 << 16
_CLONE = re.compile(r" \(\.[^()]*\)$")


def _demangled(symbol: str) -> str:
    try:
        text = pycxxfilt.demangle(symbol) or ""
    except ValueError:
        return ""
    if len(text) > LONGEST_TEXT:
        raise MemoryError
    return _CLONE.sub("", text)


def _name(symbol: str) -> str:
    """A C++ symbol is a name and then its types, and the name alone is a valid symbol too.

    So the library finds where it ends. In the demangled text, `<` and `(` have too many meanings.
    """
    ends_in_e = symbol.startswith(("_ZN", "_ZZ"))
    for end in range(3, len(symbol) + 1):
        if (symbol[end - 1] == "E" or not ends_in_e) and (name := _demangled(symbol[:end])):
            if not symbol.startswith(("I", "B"), end):  # template arguments, an ABI tag
                return name
            ends_in_e = symbol[end] == "I"
    return ""


def _name_and_text(symbol: str) -> tuple[str, str]:
    text = _demangled(symbol)
    # The library cannot read GCC's `enable_if<T::value>`, but that comes after the name.
    name = _name(symbol) if symbol.startswith("_Z") and (text or "Xsr" in symbol) else ""
    if name and symbol.startswith("_ZZ"):  # it begins with the type that its outer function returns
        name = name[max(0, name.find(_name("_Z" + symbol[2:].lstrip("Z")))) :]
    return name or text, text or name


def main() -> None:
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, MEMORY)):
        with contextlib.suppress(ValueError, OSError):  # it is lower already, or this is macOS
            resource.setrlimit(limit, (most, most))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_A_SYMBOL)
        name, text = _name_and_text(line.decode().rstrip("\n"))
        sys.stdout.buffer.write(f"{name}\t{text}\n".encode())
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
