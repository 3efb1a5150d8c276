"""LLVM's demangled text, spelt as perf spells it, so that profiles from both can be compared."""

import re

_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"(?:(?<![^:])_)?\$(?:u([0-9a-f]{2,5})|(SP|BP|RF|LT|GT|LP|RP|C))\$")
_RUST_SIGNS = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))
_RUST_BRACKET = re.compile(r"""'(?:\\.|.)'|"(?:\\.|[^"\\])*"|->|::<|[<>]| as """)
_RUST_PATH_FIRST = re.compile(r"<\w+[:<>]")
_BEFORE_A_SPACE = re.compile(
    r"\boperator>>|(>(?=>)|\boperator<<(?=<)|\boperator<(?=<(?:\w|\(anonymous)))"
)
_UNNAMED = re.compile(r"'unnamed(\d{0,9})'")
_LAMBDA_OR_BRACKET = re.compile(r"'lambda(\d{0,9})'|[()]")
_BRACKET = re.compile(r"[()]")
_SIGNS = str.maketrans(";", ":", "\"'")


def spelt(symbol: str, name: str, text: str) -> tuple[str, str]:
    """The short name and the signature, from the function's `name` and the whole `text`."""
    if symbol.startswith("_R"):
        both = (_rust(name),) * 2
    elif name == text and _RUST_HASH.search(name):
        both = (_legacy_rust(name),) * 2
    else:
        both = _as_gnu(name), _as_gnu(_signature(name, text))
    return both[0].translate(_SIGNS), both[1].translate(_SIGNS)


def _rust(name: str) -> str:
    """`<Vec<u8>>::extend::<Chars>` becomes `Vec<u8>::extend`, which is near to the legacy scheme.

    A function's own arguments tell only its instances apart. A type's may tell two `impl`s apart.
    """
    unwanted: list[tuple[int, int]] = []
    opened: list[re.Match[str]] = []
    is_inherent = bool(_RUST_PATH_FIRST.match(name))
    for token in _RUST_BRACKET.finditer(name):
        if token[0] in ("<", "::<"):
            opened.append(token)
        elif token[0] == " as " and len(opened) == 1 and not opened[0].start():
            is_inherent = False
        elif token[0] == ">" and opened:
            first = opened.pop()
            if first[0] == "::<":
                unwanted.append((first.start(), token.end()))
            elif not first.start() and is_inherent:
                unwanted += [first.span(), token.span()]
    pieces, at = [], 0
    for start, end in sorted(unwanted):
        pieces.append(name[at:start])
        at = max(at, end)
    return "".join(pieces) + name[at:]


def _legacy_rust(name: str) -> str:
    def sign(match: re.Match[str]) -> str:
        letter = chr(int(match[1], 16)) if match[1] else _RUST_SIGNS[match[2]]
        return letter if letter.isprintable() else match[0]

    return _RUST_ESCAPE.sub(sign, _RUST_HASH.sub("", name).replace("..", "::"))


def _signature(name: str, text: str) -> str:
    """Without the return type, which may stand on both sides: `void (*f<int>(int))(char)`."""
    start, depth = max(0, text.find(f"{name}(")), 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "(" else -1
        if depth < 0:
            return text[start : bracket.start()]
    return text[start:]


def _as_gnu(text: str) -> str:
    text = _BEFORE_A_SPACE.sub(lambda match: f"{match[1]} " if match[1] else match[0], text)
    if "'" not in text:
        return text
    return _with_lambdas(_UNNAMED.sub(lambda match: f"{{unnamed type{_ordinal(match[1])}", text))


def _with_lambdas(text: str) -> str:
    """`'lambda0'(int)` becomes `{lambda(int)#2}`."""
    depth, endings = 0, dict[int, str]()

    def respelt(match: re.Match[str]) -> str:
        nonlocal depth
        if match[1] is not None:
            endings[depth] = _ordinal(match[1])
            return "{lambda"
        depth += 1 if match[0] == "(" else -1
        return match[0] + endings.pop(depth, "")

    return _LAMBDA_OR_BRACKET.sub(respelt, text)


def _ordinal(number: str) -> str:
    return f"#{int(number) + 2 if number else 1}}}"
