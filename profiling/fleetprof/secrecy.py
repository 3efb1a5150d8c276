"""Telling a secret by its name, in a variable or in a command line."""

import functools
import re
from collections.abc import Iterable, Iterator

MASK = "***"
_PASSWORD = re.compile(r"passw|passphrase|secret|credential|(^|_)(pass|pwd?)(_|\d|$)")
_KEY = re.compile(r"(key|token|auth|authorization|cookie)$")
_SUSPECT = re.compile(r"((?<!by)pass|tokens?|keys?|auth)(_|\d|$)")
# The last word says what the value is: `key_size` is a size.
_ABOUT_ONE = re.compile(
    r"_(size|len|length|bits|count|min|minimum|max|maximum|range|rate|ratio|sec|second|type|dist"
    r"|distribution|pattern|prefix|order|format|mode|method|file|path|dir)$"
)
# A table's key, a pass of a loop, and the working folder.
_NAMESAKE = re.compile(
    r"(sort|partition|primary|shard|join|group|routing)_key=[a-z_]{1,20}"
    r"|(\w*_)?pass=\d\d?|\w*(keys|tokens)=[\d_,]+|pwd=/.*"
)
_QUANTITY = re.compile(
    r"[-+]?\d{1,9}(\.\d+)?(e\d+|[kmgt]i?b?|[nmu]?s|%)?|\d{1,4}[-/:]\d{1,4}"
    r"|true|false|yes|no|on|off|none",
    re.IGNORECASE,
)
_VALUE = r"""(?:'(?P<single>[^'\n]*)'|"(?P<double>[^"\n]*)"|(?P<bare>[^\s'"&;|<>)]+))"""
# Each begins only where a word does, so that a long line takes linear time.
_NAMED = [
    re.compile(r"(?<![\w.-])(?=(?P<name>[\w.-]++)=" + _VALUE + ")"),
    re.compile(r"(?<![\w.-])(?=--(?P<name>[\w.-]++) +(?!-)" + _VALUE + ")"),
    re.compile(r'"(?P<name>\w{0,40}(?:password|secret|api_key|_token))": *(?=")' + _VALUE),
    re.compile(
        r"(?i)(?<![\w-])(?P<name>authorization|[\w-]{0,40}-(key|token)): *(?:bearer |basic )?"
        + _VALUE
    ),
]
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*+:([^/\s]*)@")
# These programs take a password after a flag that does not say so.
_BY_PROGRAM = [
    re.compile(rf"\b(?:{program})(?: +[^\s;&|]{{1,200}}+){{0,30}}? +{flag}{_VALUE}")
    for program, flag in (
        (r"mysql\w{0,9}|mariadb", "-p"),
        (r"redis-(?:cli|benchmark|server)|memtier_benchmark", "(?:-a|--requirepass) +"),
        ("sshpass(?= +-p)", "-p *"),
        ("curl", r"""(?:-u|--user) +['"]?[\w.@-]{1,99}:"""),
    )
]
# No line without one of these can match the patterns above. It takes the rest of the line.
_HINT = re.compile(
    rb"(?:pass|pw|pin|secret|credential|key|token|auth|cookie"
    rb"|://|mysql|mariadb|redis-|memtier|curl).*"
)
# A template or a shell variable only stands for the secret.
_REFERENCE = re.compile(r"\$[\w{(]|\{[{%]")


def is_suspect(name: str, value: str) -> bool:
    """Whether such a variable is left out of the manifest, which takes less than a secret does."""
    name = _spelled(name)
    if _ABOUT_ONE.search(name) or _NAMESAKE.fullmatch(f"{name}={value}"):
        return False
    if name.rpartition("_")[2] == "pin":  # here it is mostly threads that are pinned
        return len(value) >= 4 and value.isdecimal()
    is_key = _KEY.search(name) or _SUSPECT.search(name)
    return bool(_PASSWORD.search(name) or (is_key and not is_quantity(value)))


def is_quantity(value: str) -> bool:
    """A number, a range or a switch, or a list of them."""
    return all(map(_QUANTITY.fullmatch, value.split(",")))


def is_secret(name: str, value: str) -> bool:
    """`api_key=zipf` is; `keys=1000` and `key_choice=zipf` are a benchmark's settings."""
    if not is_suspect(name, value):
        return False
    is_word, name = value.isalpha() and value.islower(), _spelled(name)
    return bool(not is_word or _PASSWORD.search(name) or _KEY.search(name))


def is_password(name: str) -> bool:
    """Whether all that a mapping of this name holds is secret."""
    return bool(_PASSWORD.search(_spelled(name)))


@functools.lru_cache(4096)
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
    for match in (match for pattern in _BY_PROGRAM for match in pattern.finditer(text)):
        start, end = max(match.span(form) for form in ("single", "double", "bare"))
        if _is_given("password", text[start:end]):
            yield start, end


def spans_in_output(data: bytes) -> Iterator[tuple[int, int]]:
    """As `spans_of_named`, in bytes. Output may be large, so most lines are passed over."""
    for hint in _HINT.finditer(data.lower()):
        at = data.rfind(b"\n", 0, hint.start()) + 1
        for start, end in spans_of_named(data[at : hint.end()].decode("ascii", "surrogateescape")):
            yield at + start, at + end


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
