"""One line of a call chain, as the frame names that FlameGraph's tools would give it."""

import re
from binascii import crc32

_FRAME = re.compile(r"[ \t]*[0-9a-fA-F]{1,16}[ \t]+(\S.*)")
_SOURCE_LINE = re.compile(r"[ \t]+(\S.*)(?::(\d+)|\[[0-9a-f]+\])(?: \(inlined\))?$")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_JAVA_CLASS = re.compile(r"L[\w$]+/")
_KERNEL = re.compile(r"\[(?!unknown|vdso|vsyscall|vectors|heap|stack|anon|JIT)|.*(vmlinux|\.ko\b)")
_JIT = re.compile(r"perf-\d+\.map$|jitted-")
_JIT_MAP = re.compile(r"/tmp/perf-\d+\.map$")
_BRACKET = re.compile(r"operator(?:\(\)|<<=?|>>=?|<=>|->|[<>]=?)|\(anonymous namespace\)|[<>{}(]")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"(?:^_)?\$(?:u([2-7][0-9a-f])|(SP|BP|RF|LT|GT|LP|RP|C))\$")
_RUST_SIGNS = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),"))
LONGEST_NAME = 4096
CUT = "[cut]"


def parse_frame(line: str) -> tuple[list[str], str, bool] | None:
    """(names from the innermost out, the binary's path, is it the kernel's), or None."""
    line = line.rstrip()
    match = _FRAME.match(line)
    if not match:
        return None
    symbol, path = _split_binary(match.group(1))
    if not path and not line.startswith("\t"):
        return None
    if path.endswith(" (deleted)"):
        path = path[: -len(" (deleted)")]
    if path in ("[unknown]", "inlined"):
        path = ""
    names = names_in(_OFFSET.sub("", symbol), path)
    return names, path[-LONGEST_NAME:], bool(_KERNEL.match(_module(path)))


def names_in(symbol: str, path: str) -> list[str]:
    """From the innermost out."""
    if symbol in ("[unknown]", ""):
        return ["[" + (_module(path) or "unknown").replace(";", ":") + "]"]
    if not _JIT.match(_module(path)):
        return [_tidy(symbol)]
    # Only a JIT's map writes inlined calls with arrows; elsewhere it is `operator->`.
    outer, *inlined = map(_tidy, symbol.split("->"))
    return [*(name + "_[i]" for name in inlined[::-1]), outer]


def is_jit_map(path: str) -> bool:
    return bool(_JIT_MAP.match(path))


def _module(path: str) -> str:
    return path.rpartition("/")[2][:255]


def parse_source_line(line: str) -> tuple[str | None, int | None] | None:
    """The file and line that `perf script -F +srcline` prints below a frame, or None."""
    match = _SOURCE_LINE.match(line.rstrip())
    if not match:
        return None
    if not match.group(2) or match.group(1) == "??":
        return None, None
    return match.group(1)[-LONGEST_NAME:], int(match.group(2)[:9]) or None


def _split_binary(text: str) -> tuple[str, str]:
    """`f(int) (/opt/a (1)/b)`: both halves can hold brackets, so balance them from the end."""
    if text.endswith(")"):
        start = len(text)
        for _ in range(8):
            start = text.rfind("(", 0, start)
            if start < 0:
                break
            inside = text[start + 1 : -1]
            if text[start - 1 : start] in ("", " ") and inside.count("(") >= inside.count(")"):
                return text[:start].rstrip(), inside
    return text, ""


def _tidy(symbol: str) -> str:
    name = symbol[: LONGEST_NAME + 1]
    name = _without_arguments(name) if "(" in name else name
    if len(name) > LONGEST_NAME:
        # Templates may differ only at their ends, and must not become one function.
        name = f"{name[:LONGEST_NAME]}...{crc32(symbol.encode()):08x}{CUT}"
    if _RUST_HASH.search(name):
        # perf takes Rust's legacy names for C++, and leaves these escapes in them. No
        # demangler accepts a name in that state.
        name = _RUST_ESCAPE.sub(_rust_sign, _RUST_HASH.sub("", name).replace("..", "::"))
    elif _JAVA_CLASS.match(name):
        name = name[1:]
    return name.replace(";", ":").replace('"', "").replace("'", "") or "[unknown]"


def _rust_sign(match: re.Match[str]) -> str:
    return chr(int(match.group(1), 16)) if match.group(1) else _RUST_SIGNS[match.group(2)]


def _without_arguments(symbol: str) -> str:
    depth = 0
    for match in _BRACKET.finditer(symbol):
        token, start = match.group(), match.start()
        if token in ("<", "{"):
            depth += 1
        elif token in (">", "}"):
            depth = max(0, depth - 1)
        elif token == "(" and start and not depth:
            is_go_receiver = symbol[start - 1] == "." and ")." in symbol[start:]
            if not is_go_receiver:
                return symbol[:start]
    return symbol
