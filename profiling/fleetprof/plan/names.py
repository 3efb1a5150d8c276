"""Folder names for windows and rounds, from any text."""

import hashlib
import re
from collections.abc import Mapping

_LONGEST = 150
# What an app's folder already holds.
_TAKEN = re.compile(r"stdout|stderr|vtune|fetched|(rank|task|repeat|warmup)-\d.*|[^,]*\.[a-z]+")


def window_folder(name: str, labels: Mapping[str, str], is_round: bool = False) -> str:
    """`query,format=parquet%2Fsnappy`: one path component, different for different text."""
    text = ",".join([_escaped(name), *(f"{_escaped(k)}={_escaped(v)}" for k, v in labels.items())])
    if text.startswith((".", "-", "_")) or (_TAKEN.fullmatch(text) and not is_round):
        text = _percent(text[0]) + text[1:]
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST - 13]}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return text


def _percent(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode(errors="surrogatepass"))


def _escaped(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]", lambda match: _percent(match[0]), text)
