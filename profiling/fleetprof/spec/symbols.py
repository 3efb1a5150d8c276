"""A place for debug files, as `symbols:` and `--symbols` name it."""

import os
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from fleetprof import secrecy
from fleetprof.spec import fields
from fleetprof.spec.problems import Mistake


def is_server(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def checked_place(place: str, around: fields.Surroundings) -> str:
    """A server's address, or a whole path."""
    if "://" in place:
        return _checked_server(place.strip())
    path = around.located(Path(place))
    if around.mirror:  # a rerun must not fail for want of names
        return str(around.mirror.original(path))
    if not place.strip() or not os.path.exists(path):
        missing = f"{path} does not exist" if place.strip() else "is empty"
        raise Mistake(f"{missing}. Name a folder, a debug file, or a server as https://HOST.")
    if not os.access(path, os.R_OK):
        raise Mistake(f"{path} may not be read.")
    if not path.is_dir() and not _is_elf(path):
        raise Mistake(f"{path} is no ELF file. If it is a package, unpack it and name the folder.")
    return str(path)


def is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(is_server(url) and parts.hostname and parts.port != 0 and len(url.split()) == 1)
    except ValueError:
        return False


def _checked_server(url: str) -> str:
    if not is_address(url):
        shown = secrecy.without_named(url)
        raise Mistake(f"{shown} is no server's address. Write one, like https://HOST:PORT.")
    return url


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _in_file(place: str, info: ValidationInfo) -> str:
    return checked_place(place, info.context) if info.context else place


Symbols = Annotated[
    list[Annotated[fields.Filled, AfterValidator(_in_file)]],
    BeforeValidator(fields.listed),
    fields.ONE_OR_MORE,
]
