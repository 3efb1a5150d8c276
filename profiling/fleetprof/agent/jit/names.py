"""What a runtime calls a piece of code, as the frame of the function that a programmer wrote."""

import re

from fleetprof.protocol import PREFIX

_V8_KINDS = "JS|LazyCompile|Function|InterpretedFunction|Script|Eval"
_V8_STUBS = "Builtin|BytecodeHandler|Handler|Stub|RegExp"
V8_LINE = re.compile(rf"(?m)^\w+ \w+ (?:{_V8_KINDS}|{_V8_STUBS}):")
# After its kind comes its tier, and for code that serves one closure or one loop, more marks.
_V8 = re.compile(rf"({_V8_KINDS}):(?:o?[*+][*+']*|[~^])?(.*)")
_V8_PLACE = re.compile(r"(.*?):(\d{1,9})(?::(\d{1,9}))?$")
_V8_PATH = re.compile(r" (?=/|[a-z-]+:\S)")
_IN_RUN = re.compile(rf".*/{PREFIX}[^/]+/work/[^/]+/(?:task-[\d.]+/)?")
_JAVA = re.compile(r"(?:[\w.$/\[\]]+ )?([^\s(:]+\.[^\s(:.]+)\([^()]*\)$")
# Hidden classes bear their address, and lambdas a count, which differ from run to run.
_HIDDEN = re.compile(r"(?<=\$\$Lambda)\$\d+|[/.+]0x[0-9a-f]+|/\d+(?=\.)")
_LONGEST = 1000


def function_of(symbol: str) -> tuple[str, str | None, int | None] | None:
    """Its name, file and first line, whatever its tier. None: it is neither V8's nor HotSpot's."""
    if len(symbol) > _LONGEST:
        return None
    script, method = _V8.match(symbol), _JAVA.match(symbol)
    if script:
        return _of_v8(script.group(1), script.group(2))
    return (_HIDDEN.sub("", method.group(1)), None, None) if method else None


def _of_v8(kind: str, text: str) -> tuple[str, str | None, int | None]:
    place = _V8_PLACE.match(text)
    if not place:  # WebAssembly, whose names end in their tier
        return re.sub(r"-\d+-(liftoff|turbofan)$", "", text) or "(anonymous)", None, None
    # Both may hold spaces: `get size /srv/my app/a.js`.
    text, line, column = place.groups()
    gap = _V8_PATH.search(text)
    name, path = (text[: gap.start()], text[gap.end() :]) if gap else text.rpartition(" ")[::2]
    path = _IN_RUN.sub("", re.sub(r"^file://", "", path))
    short = path.rpartition("node_modules/")[2]
    if short.startswith("/"):  # its folders may differ from one release to the next
        short = "/".join(short.split("/")[-2 if "/index." in short else -1 :])
    short = short or "eval"
    if not name:
        name = "(top level)" if kind in ("Script", "Eval") else "(anonymous)"
        short += f":{line}:{column}" if column else f":{line}"
    return f"{name} ({short})", path or None, int(line)
