"""Finding programs as the user would, and the command that makes the agent root."""

import os
import sys

from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import spawn

PYTHON = [sys.executable, "-I", "-S", "-c"]
_USUAL_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")


def _matching(pattern: str) -> list[str]:
    from glob import glob

    return sorted(glob(pattern), reverse=True)  # the latest version first


class Programs:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._login_path: list[str] | None = None

    def find(self, names: list[str]) -> str | None:
        """The first of some names, paths or patterns that is a program."""
        plain = [*self._environment.get("PATH", "").split(":"), *_USUAL_PATH]
        return self._search(names, plain) or self._search(names, self._path_at_login())

    def _search(self, names: list[str], folders: list[str]) -> str | None:
        import shutil

        search = ":".join(folder for folder in folders if folder.startswith("/"))
        for name in names:
            for one in _matching(name) if "*" in name else [name]:
                found = shutil.which(one, path=search)
                if found:
                    if "/" not in one:
                        self._add_to_path(os.path.dirname(found))
                    return found
        return None

    def _add_to_path(self, folder: str) -> None:
        """So that the run's scripts find the program too."""
        path = self._environment.get("PATH", "")
        if folder not in path.split(":"):
            self._environment["PATH"] = f"{path}:{folder}" if path else folder

    def _path_at_login(self) -> list[str]:
        """Modules and version managers extend PATH only in a login shell."""
        if self._login_path is None:
            # The command goes to its input, since tcsh takes -l only as its sole argument.
            argv = [self._environment.get("SHELL") or "/bin/sh", "-l"]
            output = spawn.capture(argv, self._environment, 5, b"/usr/bin/env\n")[1]
            lines = [line for line in output.splitlines() if line.startswith("PATH=")]
            self._login_path = lines[-1][5:].split(":") if lines else []
        return self._login_path

    def sudo(self, password: str | None) -> list[str]:
        """A prefix that has been seen to run Python as root. With -S, it reads the password."""
        sudo = self.find(["sudo"])
        if not sudo:
            raise Refusal("sudo is not installed. Log in as root, or install it.")
        argv, env = [sudo, "-n"], spawn.tool_environment(self._environment)
        code, words = spawn.capture([*argv, *PYTHON, ""], env, 20)
        if code and "password" in words:
            if password is None:
                raise Refusal("sudo wants a password. Add --ask-sudo, or allow it with NOPASSWD.")
            argv = [sudo, "-S", "-k", "-p", ""]
            code, words = spawn.capture([*argv, *PYTHON, ""], env, 20, os.fsencode(password + "\n"))
        if code != 0:
            words = " ".join(words.split())[-200:]
            raise Refusal("sudo refused: " + (words or "it gave no answer"))
        return argv
