"""Reading the command line before Invoke does, to give help and to explain mistakes."""

import shlex
from collections.abc import Collection, Mapping, Sequence

from fleetprof.cli import _help
from fleetprof.cli.task import Command, tell
from fleetprof.errors import UsageError

_HELP = ("--help", "-h", "help")
_DRY = ("--dry", "-R")  # Invoke passes it on to any task
# Invoke's own flags that make sense here, and whether each takes a value.
_CORE = {
    **dict.fromkeys(("--search-root", "-r", "--collection", "-c"), True),
    **dict.fromkeys((*_DRY, "--no-dedupe", "--write-pyc"), False),
}
# With these, Invoke runs no task.
_LISTINGS = ("--list", "-l", "--list-format", "-F", "--list-depth", "-D", "--version", "-V")
_LISTINGS_FOR_SHELLS = ("--complete", "--print-completion-script")
# Those that govern only the shell commands that Invoke runs, which is none; and what to use.
_IGNORED = {
    ("--command-timeout", "-T"): "Give `run` --duration, or set `timeout` in the cluster file.",
    ("--config", "-f"): "Name a cluster file with --hosts.",
    ("--debug", "-d", "--echo", "-e"): "For the debug log, put --verbose after the command.",
    ("--prompt-for-sudo-password",): "Put --ask-sudo after the command.",
    ("--hide", "--pty", "-p", "--warn-only", "-w"): "Remove it.",
}
# What a bare word after a command was most likely meant for, if not --run.
_MEANT = {
    "run": ("--hosts",),
    "check": ("--hosts",),
    "init": ("--hosts",),
    "compare": ("--base", "--run"),
    "export": ("--format", "--to"),
    "query": ("--sql",),
    "import": ("--file",),
    "replay": ("--file",),
    "begin": ("--name",),
    "cancel": ("--task",),
}


def gave_help(
    argv: Sequence[str], commands: Mapping[str, Command], program: str, own: Mapping[str, str] = {}
) -> bool:
    """Prints help if that is wanted. Raises UsageError for what Invoke would refuse, or ignore.

    `own` has the user's tasks, and what each does. A line that names one is left to Invoke.
    """
    dashes = argv.index("--") if "--" in argv else len(argv)
    words, after = list(argv[:dashes]), list(argv[dashes + 1 :])
    if words[:1] == ["help"] and "help" not in own and own.keys() & words[1:2]:
        tell(f"{own[words[1]]}\n\nFor its flags: {program} {words[1]} --help".lstrip())
        return True
    if own.keys() & words or _only_lists(words):
        return False
    if not words or words[0] in _HELP:
        topic = next((word for word in words if word not in _HELP), None)
        if not topic:
            tell("\n".join(_help.overview(commands, program, own)))
        return not topic or _show_help(_known(topic, commands, program, own), commands, program)
    takes_command = False
    while words:  # Invoke runs several tasks in a row
        name = _known(words.pop(0), commands, program, own)
        if _Flags(name, commands, program, after).asks_for_help(words):
            return _show_help(name, commands, program)
        takes_command |= commands[name].takes_command
    if after and not takes_command:
        raise UsageError(f"`{name}` takes nothing after --. Remove that.")
    return False


def _only_lists(words: list[str]) -> bool:
    """Takes Invoke's own flags off the start."""
    while words and words[0].startswith("-") and words[0] not in _HELP:
        flag, has_value = _flag_of(words[0])
        if flag in (*_LISTINGS, *_LISTINGS_FOR_SHELLS):
            return True
        if flag not in _CORE:
            break
        del words[: 1 + (_CORE[flag] and not has_value)]
    return False


def _flag_of(word: str) -> tuple[str, bool]:
    """And whether its value is part of the word, as in `--out=x` and `-T1`."""
    flag = word.partition("=")[0] if word.startswith("--") else word[:2]
    return flag, flag != word


def _show_help(name: str, commands: Mapping[str, Command], program: str) -> bool:
    tell("\n".join(_help.of_command(name, commands[name], program)))
    return True


def _closest(word: str, choices: Collection[str]) -> str | None:
    from fleetprof.spec.problems import closest

    bare = {choice.lstrip("-"): choice for choice in choices}
    word = word.lstrip("-").partition("=")[0].lower()
    begun = [name for name in bare if name.startswith(word)]
    swapped = [name for name in bare if sorted(name) == sorted(word)]
    return bare.get(next(iter(swapped or begun), None) or closest(word, bare, 0.65) or "")


def _refuse_if_ignored(word: str) -> None:
    flag, has_value = _flag_of(word)
    is_word = has_value and word[1:].isalpha()  # `-duration` is no `-d`
    for flags, remedy in _IGNORED.items():
        if flag in flags and not is_word:
            raise UsageError(f"{flag}: this flag of Invoke's would have no effect. {remedy}")


def _known(word: str, commands: Mapping[str, Command], program: str, own: Collection[str]) -> str:
    if word in commands:
        return word
    if word.startswith("-"):
        _refuse_if_ignored(word)
        flag = word.partition("=")[0]
        if owner := next(
            (name for name in ("run", *commands) if flag in commands[name].flags), None
        ):
            raise UsageError(f"{flag}: goes after the command, as in `{program} {owner} {flag}`.")
    close = _closest(word, [*commands, *own, "--help", "--version"])
    hint = f"Did you mean `{close}`?" if close else f"`{program} help` lists them."
    raise UsageError(f'There is no command "{word}". {hint}')


class _Flags:
    """The words of one command."""

    def __init__(
        self, name: str, commands: Mapping[str, Command], program: str, after: list[str]
    ) -> None:
        self._name, self._commands, self._program, self._after = name, commands, program, after
        self._command = commands[name]
        self._taken: list[str] = []
        self._given: list[str] = []

    def asks_for_help(self, words: list[str]) -> bool:
        """Takes them off the start of `words`, up to the next command."""
        while words and words[0] not in self._commands:
            if words[0] in _HELP:
                return True
            if not words[0].startswith("-") or words[0] == "-":
                raise self._stray(words)
            length = 1 if words[0] in _DRY else self._length(words)
            self._taken += words[:length]
            del words[:length]
        return False

    def _length(self, words: list[str]) -> int:
        """Of the first flag, with its value."""
        flag, equals, _ = words[0].partition("=")
        flags = self._command.flags
        if flag not in flags:
            raise self._unknown(flag)
        is_switch = flags[flag].default is False
        if is_switch and equals:
            raise UsageError(f"{flag}: takes no value. Give it alone, or leave it out.")
        if flag in self._given and not (is_switch or self._is_repeatable(flag)):
            raise UsageError(f"{flag}: is given twice. Keep one.")
        self._given.append(flag)
        if is_switch or equals:
            return 1
        if len(words) == 1 or words[1] in flags:
            raise UsageError(f"{flag}: needs a value. See `{self._program} help {self._name}`.")
        return 2

    def _is_repeatable(self, flag: str) -> bool:
        return self._command.flags[flag].name in self._command.iterable

    def _unknown(self, flag: str) -> UsageError:
        _refuse_if_ignored(flag)
        close = _closest(flag, [*self._command.flags, "--help"])
        hint = f"Did you mean {close}?" if close else f"See `{self._program} help {self._name}`."
        return UsageError(f"`{self._name}` has no flag {flag}. {hint}")

    def _stray(self, words: list[str]) -> UsageError:
        """A word that is no flag, nor the value of one."""
        count = next((at for at, word in enumerate(words) if word.startswith("--")), len(words))
        bare, rest = words[:count], [*words[count:], *(["--", *self._after] if self._after else [])]
        meant = _MEANT.get(self._name, ("--run",))
        free = [flag for flag in meant if flag in self._command.flags and flag not in self._given]
        if self._given and self._is_repeatable(self._given[-1]) and "=" in bare[0]:
            free = self._given[-1:]
        if free and self._is_repeatable(free[0]):
            free = free[:1] * len(bare)
        if len(bare) <= len(free):
            mended = [word for pair in zip(free, bare, strict=False) for word in pair] + rest
        elif self._command.takes_command and not self._after:
            from fleetprof.transports.registry import word_for_here

            mended = [*(["--hosts", word_for_here()] if "--hosts" in free else []), "--", *words]
        else:
            mended = []
        problem = f'"{words[0]}" is not a flag of `{self._name}`, nor the value of one.'
        if not mended:
            return UsageError(f"{problem} Quote a value that has spaces.")
        typed = shlex.join([self._name, *self._taken, *mended])
        return UsageError(f"{problem} Did you mean:\n  {self._program} {typed}")
