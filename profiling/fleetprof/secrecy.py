"""Telling a secret by its name, in a variable or in a command line."""

import re
from collections.abc import Iterable, Iterator

MASK = "***"
_PASSWORD = re.compile(r"passw|passphrase|secret|credential|(^|_)(pass|pwd?|pin)(_|\d|$)")
_KEY = re.compile(r"(key|token|auth|authorization|cookie)$")
_SUSPECT = re.compile(r"pass|token|key|auth")
_QUANTITY = re.compile(
    r"[-+]?\d{1,9}(\.\d+)?(e\d+|[kmgt]i?b?|[nmu]?s|%)?|true|false|yes|no|on|off|none", re.IGNORECASE
)
_VALUE = r"""(?:'(?P<single>[^'\n]*)'|"(?P<double>[^"\n]*)"|(?P<bare>[^\s'"&;|<>)]+))"""
# Each begins only where a word does, so that a long line takes linear time.
_NAMED = [
    re.compile(r"(?<![\w.-])(?=(?P<name>[\w.-]++)=" + _VALUE + ")"),
    re.compile(r"(?<![\w.-])(?=--(?P<name>[\w.-]++) +(?!-)" + _VALUE + ")"),
    re.compile(
        r"(?i)(?<![\w-])(?P<name>authorization|[\w-]{0,40}-(key|token)): *(?:bearer |basic )?"
        + _VALUE
    ),
]
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*+:([^/\s]*)@")
# A template or a shell variable only stands for the secret.
_REFERENCE = re.compile(r"\$[\w{(]|\{[{%]")


def is_suspect(name: str) -> bool:
    """Whether a variable of this name is left out of the manifest."""
    return bool(_PASSWORD.search(_spelled(name)) or _SUSPECT.search(_spelled(name)))


def is_quantity(value: str) -> bool:
    return bool(_QUANTITY.fullmatch(value))


def is_secret(name: str, value: str) -> bool:
    """`api_key=zipf` is; `keys=1000` and `key_order=zipf` are a benchmark's settings."""
    name = _spelled(name)
    if _PASSWORD.search(name):
        return True
    is_word = value.isalpha() and value.islower()
    is_key = _KEY.search(name) or (_SUSPECT.search(name) and not is_word)
    return bool(is_key) and not all(map(is_quantity, value.split(",")))


def _spelled(name: str) -> str:
    """`dbPass` and `--db-pass` as `db_pass`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def spans_of_named(text: str) -> Iterator[tuple[int, int]]:
    """Where `--password=X`, `TOKEN=X`, `Authorization: X` or a URL gives a secret away."""
    for pattern in _NAMED:
        covered = 0
        for match in pattern.finditer(text):
            start, end = max(match.span(form) for form in ("single", "double", "bare"))
            if start >= covered and _is_given(match["name"], text[start : min(end, start + 200)]):
                covered = end
                yield start, end
    for match in _URL_PASSWORD.finditer(text):
        if _is_given("password", match[1]):
            yield match.span(1)


def _is_given(name: str, value: str) -> bool:
    return bool(value) and not _REFERENCE.match(value) and is_secret(name, value)


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Spans that overlap become one mask."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def without_named(text: str) -> str:
    return blanked(text, spans_of_named(text))
