"""The user's `templates/`: which of ours they replace, and whether each can do that job."""

import contextlib
import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import jinja2
from jinja2.loaders import split_template_path

from fleetprof import collectors
from fleetprof.errors import UsageError
from fleetprof.shipped import shipped
from fleetprof.spec.files import read_text
from fleetprof.spec.problems import Mistake, closest
from fleetprof.spec.uses import included_by, variables_in

SHIPPED = "shipped"  # as a folder in a name, it reaches ours past an override
_KINDS = ("launch", "collectors")
# What editors and people leave beside a file.
_LITTER = re.compile(r"^[.#]|^readme|~$|\.(bak|orig|old|swp|md|example)$", re.IGNORECASE)
_SETTINGS = "launch/settings.sh.j2"


@functools.cache
def _ours() -> dict[str, Path]:
    top = shipped("templates")
    return {f"{kind}/{one.name}": one for kind in _KINDS for one in sorted((top / kind).iterdir())}


class Templates(jinja2.BaseLoader):
    """Each is read once, so that editing it changes no run that is under way."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self._folders = folders
        self.text = functools.cache(read_text)
        self.own = functools.cache(self._own)
        self.with_parts = functools.cache(self._with_parts)

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, None]:
        if not (path := self._find(template)):
            raise jinja2.TemplateNotFound(template)
        return self.text(path), str(path), None

    def _own(self, name: str) -> Path | None:
        paths = (folder.joinpath(*split_template_path(name)) for folder in self._folders)
        return next(filter(os.path.isfile, paths), None)

    def own_steps(self, collector: str) -> frozenset[str]:
        """Those of a collector's templates that the user overrides; "" is its own script."""
        found = (
            re.fullmatch(rf"collectors/{re.escape(collector)}\.?(\w*)\.sh\.j2", n) for n in _ours()
        )
        return frozenset(match[1] for match in found if match and self.own(match[0]))

    def _find(self, name: str, overrides: bool = True) -> Path | None:
        with contextlib.suppress(jinja2.TemplateNotFound):  # it leads out of the folder
            own = self.own(name) if overrides else None
            return own or _ours().get(name.removeprefix(f"{SHIPPED}/"))
        return None

    def _with_parts(self, source: str, overrides: bool = True) -> dict[str, Path]:
        """All that this text includes, at any depth."""
        found: dict[str, Path] = {}
        waiting = list(included_by(source))
        while waiting:
            if (name := waiting.pop()) is None:  # it may be any
                waiting += (own for own, _ in self._files() if own not in found)
            elif name not in found and (path := self._find(name, overrides)):
                found[name] = path
                with contextlib.suppress(UsageError):  # rendering will name it, if it gets there
                    waiting += included_by(self.text(path))
        return found

    def variables(
        self, source: str, overrides: bool = True, shadowed: Collection[str] = ()
    ) -> set[str]:
        names = variables_in(source, shadowed)
        for path in self.with_parts(source, overrides).values():
            with contextlib.suppress(UsageError):
                names |= variables_in(self.text(path), shadowed)
        return names

    def refuse_dropped(self, source: str, asked: Mapping[str, str]) -> None:
        """`asked` has the file's key behind each variable, which we would have used."""
        parts = self.with_parts(source).items()
        if not (asked and (own := [path for name, path in parts if self.own(name)])):
            return
        used = self.variables(source)
        used |= {"command"} if "argv" in used else set()
        wanted = self.variables(source, overrides=False)
        if not (dropped := [name for name in asked if name in wanted - used]):
            return
        fix = "Use " + " and ".join(f"{{{{ {name} }}}}" for name in dropped) + " in it"
        if set(dropped) <= variables_in(self.text(_ours()[_SETTINGS])) and not self.own(_SETTINGS):
            fix = f'Begin it with {{% include "{_SETTINGS}" %}}'
        keys = " and ".join(asked[name] for name in dropped)
        raise Mistake(f"{own[0]} drops {keys}. {fix}, or take that out of this file.")

    def overriding(self) -> dict[str, Path]:
        """Those of the user's files that a run may use, by name."""
        found: dict[str, Path] = {}
        for name in (name for name, _ in self._files() if is_known(name)):
            found |= self.with_parts(including(name))
        return {name: path for name, path in found.items() if self.own(name)}

    def refuse_strays(self, named_in: Iterable[Path]) -> None:
        """A file that looks like an override, and is none, would be passed over in silence."""
        bare = {Path(name).name.removesuffix(".j2"): name for name in _ours()}
        suspects = [
            (name, path)
            for name, path in self._files()
            if closest(name.rpartition("/")[0].partition("/")[0], _KINDS, 0.85)
            or path.name.removesuffix(".j2") in bare
            if not is_known(name)
        ]
        if not suspects:
            return
        # Another cluster file of the project may render it, or another template include it.
        texts = []
        for path in (*named_in, *(path for _, path in self._files())):
            with contextlib.suppress(UsageError):
                texts.append(self.text(path))
        used, problems = self.overriding(), []
        for name, path in suspects:
            mention = re.compile(rf"""(templates/|["']){re.escape(name)}(?![\w.])""")
            if name not in used and not any(map(mention.search, texts)):
                meant = bare.get(path.name.removesuffix(".j2")) or closest(name, _ours(), 0.8)
                fix = f"Name it templates/{meant}" if meant else "Give it the name of one"
                problems.append(f"{path}: overrides no template. {fix}, or move it away.")
        if problems:
            raise UsageError(*problems)

    def _files(self) -> Iterator[tuple[str, Path]]:
        for folder in self._folders:
            below = (path for kind in _KINDS for path in (folder / kind).rglob("*"))
            for path in sorted({*folder.glob("*"), *folder.glob("*/*"), *below}):
                if path.is_file() and not _LITTER.search(path.name):
                    yield path.relative_to(folder).as_posix(), path


def including(name: str) -> str:
    return f"{{% include {name!r} %}}"


def is_known(name: str) -> bool:
    of_collector = re.fullmatch(r"collectors/([^/]+?)(\.\w+)?\.sh\.j2", name)
    if name in _ours() or not of_collector:
        return name in _ours()
    collector = collectors.named(of_collector[1])
    return bool(collector and collector.package)
