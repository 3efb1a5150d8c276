"""Folder names for windows and rounds, from any text."""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import quote

_LONGEST = 150
# What an app's folder already holds.
_TAKEN = re.compile(r"stdout|stderr|vtune|fetched|(rank|task|repeat|warmup)-\d.*|[^,]*\.[a-z]+")


def window_folder(name: str, labels: Mapping[str, str], is_round: bool = False) -> str:
    """`query,format=parquet%2Fsnappy`: one path component, different for different text."""
    text = ",".join([_escaped(name), *(f"{_escaped(k)}={_escaped(v)}" for k, v in labels.items())])
    if text.startswith((".", "-", "_")) or (_TAKEN.fullmatch(text) and not is_round):
        text = f"%{ord(text[0]):02X}{text[1:]}"
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST - 13]}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return text


def _escaped(text: str) -> str:
    # "~" is kept for names that were cut short.
    return quote(text, safe="+", errors="surrogatepass").replace("~", "%7E")
