"""What an app's command would run, as far as the controller can read it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fleetprof.spec.model import App

WORD = re.compile(r"""[^\s;&|()<>'"`]+""")
_SHELL = re.compile(r"#!.*[/\s](ba|da|a|k|z)?sh(\s|$)")
_SHELL_NAME = re.compile(r"\.(ba)?sh$")
_COMMENT = re.compile(r"(?m)^[ \t]*#(?!!).*")
_LARGEST_SCRIPT, _MOST_SCRIPTS = 64 << 10, 32


def texts_of(app: App) -> list[str]:
    """The command, then each shipped script that it names, or that one of those names.

    A shell script is given without its lines of comment, and any other as its `#!` line.
    """
    texts = [app.run if isinstance(app.run, str) else " ".join(app.run or ())]
    seen: set[Path] = set()
    for text in texts:  # it grows
        for word in dict.fromkeys(WORD.findall(text)):
            for name, path in _shipped(app, word):
                if path not in seen and len(texts) <= _MOST_SCRIPTS:
                    seen.add(path)
                    texts += filter(None, [_script(name, path)])
    return texts


def _shipped(app: App, word: str) -> Iterator[tuple[str, Path]]:
    """The files that a word may mean. It may begin with a variable, or come after a `cd`."""
    parts = [part for part in word.split("/") if part not in ("", ".", "..")]
    if word.startswith("/") and not parts[1:]:  # the rest of "$(dirname "$0")/a.sh"
        word = word[1:]
    for at in range(0 if word.startswith("/") else len(parts)):
        name = "/".join(parts[at:])
        for target, path in app.render.items():
            if f"/{target}".endswith(f"/{name}"):
                yield target, path
        for top in app.files:
            if top.name == parts[at] and name not in app.render:
                yield name, top.joinpath(*parts[at + 1 :])
            yield name, top / name


def _script(name: str, path: Path) -> str | None:
    head = b""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_LARGEST_SCRIPT + 1)
    text = head.decode("utf-8", "replace")
    line = text.partition("\n")[0][:256] if text.startswith("#!") else None
    is_shell = _SHELL.match(line) if line else _SHELL_NAME.search(name)
    return _COMMENT.sub("", text) if is_shell and len(head) <= _LARGEST_SCRIPT else line
