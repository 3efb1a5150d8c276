"""Text files as people save them."""

import io
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.text import as_text

MAX_FILE_BYTES = 8 * 2**20


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > limit:
        raise UsageError(f"{path}: is over the limit of {limit >> 20} MiB. Is it the right file?")
    return content


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        text = as_text(io.BufferedReader(io.BytesIO(read_bytes(path, limit))), "strict").read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise UsageError(
            f"{path}:{line}: is not valid {error.encoding.upper()}. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UsageError(f"{path}:{line}: holds a NUL byte, so is not text. Is it the right file?")
    # Ctrl-Z ends files that DOS tools have joined.
    return text.lstrip("\ufeff").removesuffix("\x1a")
