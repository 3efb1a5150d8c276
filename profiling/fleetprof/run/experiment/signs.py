"""What looks like a secret in a kept file. A wrong guess costs a value that `rerun` needs."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from fleetprof import secrecy
from fleetprof.plan.secrets import may_be_secret_in_env

_WORD = (
    r"(?:[A-Za-z][a-z]{0,23}|(?:[A-Z][a-z]{2,12}){2,4}|[A-Z]{1,12}|[A-Za-z]{1,3}\d{1,3}"
    r"|[a-z]{4,8}(?:16|32|64|128|256|512)|\d{1,9}[a-zA-Z]{0,3})"
)
_EVERYDAY = re.compile(rf"[-/].*|{_WORD}(?:[-_./+]{_WORD})*")
_PASSWORD_NAME = re.compile(r"(?i)(password|passwd|passphrase|pwd|requirepass|[_-]pass)$")
_TOKEN_NAME = re.compile(r"(?i)(secret|token|authorization|(api|access|secret|private)[_-]?key)$")
_SETTING = re.compile(
    r"""(?m)^[ \t#]{0,80}+(?:export )?\{?["']?(?P<name>[\w.-]{1,80}+)["']? *+[:= ] *+"""
    r"""(?P<quote>["']?)(?P<value>[^\s"']{4,200}?)(?P=quote)[,;}]?[ \t]*\r?$"""
)
_REFERENCE = re.compile(r"[$%<*&{(]|.*(\{\w*\}|\$\{|%s)")
_CODE = re.compile(r"\.(py|[jt]s|go|java|c|cc|cpp|h|hpp|rs|rb|pl|lua|scala|kt|cs|php|jl|r)", re.I)
_CREDENTIALS = re.compile(
    r"\.(netrc|pgpass|git-credentials|htpasswd)|id_(rsa|ecdsa|ed25519)|credentials(\.json)?"
    r"|.+\.(p12|pfx|jks|keytab)|(.+[._-])?(password|secret|token)(\.txt)?",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s{0,2}(\\n)?[\w+/]")


def is_everyday(text: str) -> bool:
    """Words, flags and paths, such as "fast", "libjemalloc.so.2" or "-O2 -g"."""
    words = filter(None, re.split(r"[\s,;:=]+", text))
    return all(map(_EVERYDAY.fullmatch, words)) and not secrecy.is_password(text)


def is_common(secret: str) -> bool:
    """A password such as "postgres" is a secret only where it stands as one."""
    return len(secret) < 4 or bool(re.fullmatch("[a-z]{1,10}", secret))


def is_credentials(name: str) -> bool:
    return bool(_CREDENTIALS.fullmatch(name))


def has_private_key(data: bytes) -> bool:
    return bool(_PRIVATE_KEY.search(data))


def name_before(text: str, start: int) -> str | None:
    """That of the value which begins here."""
    found = re.search(r"""([\w.-]+)["']?(?: *[:=] *| +)["']?$""", text[max(0, start - 90) : start])
    return found[1] if found else None


def spans_in_file(text: str, file: str) -> Iterator[tuple[int, int]]:
    """Of the secrets that a name, a URL or a program's flag gives away."""
    is_code, is_env = _CODE.fullmatch(PurePath(file).suffix), file.partition(".")[2][:3] == "env"
    spans = set(secrecy.spans_in_output(text.encode("ascii", "replace")))
    for found in _SETTING.finditer(text):
        name, value = found["name"], found["value"]
        if is_env and may_be_secret_in_env(name, value) and not is_everyday(value):
            yield found.span("value")
        elif _PASSWORD_NAME.search(name) or _TOKEN_NAME.search(name):
            spans.add(found.span("value"))
    for start, end in spans:
        name, value = name_before(text, start) or "", text[start:end]
        is_flag = name.startswith("-") or not secrecy.is_suspect(name, "x")
        # In a program, `password=args.password` is no literal.
        is_literal = is_flag or not is_code or text[start - 1] in "\"'"
        is_password = _PASSWORD_NAME.search(name) or not secrecy.is_suspect(name, "x")
        is_secret = is_password or (_TOKEN_NAME.search(name) and not is_everyday(value))
        if is_literal and is_secret and not _REFERENCE.match(value) and not _is_switch(value):
            yield start, end


def _is_switch(value: str) -> bool:
    return len(value) < 4 or value.lower() in ("true", "false", "none", "null")
