"""Running Ansible's programs. They alone say what an inventory means, and are GPL."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fleetprof.errors import UsageError

PATIENCE = 120  # seconds; a dynamic inventory may ask a slow cloud
MOST_BYTES = 2 << 30  # for working out templates
VAULT_HEADER = "$ANSIBLE_VAULT;"
VAULT_REMEDY = "Set ANSIBLE_VAULT_PASSWORD_FILE, or vault_password_file in ansible.cfg."
_VARIABLE_FOLDERS = ("group_vars", "host_vars")
_CONFIG_FILES = ("ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg")
# Whatever ansible.cfg says, it asks nothing, logs nothing, and answers in the form that we read.
_SETTINGS = {
    "ANSIBLE_ASK_PASS": "false",
    "ANSIBLE_ASK_VAULT_PASS": "false",
    "ANSIBLE_BECOME_ASK_PASS": "false",
    "ANSIBLE_CALLBACKS_ENABLED": "default",
    "ANSIBLE_DISPLAY_OK_HOSTS": "true",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_INVENTORY_EXPORT": "false",
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    "ANSIBLE_LOG_PATH": os.devnull,
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_STDOUT_CALLBACK": "default",
    "ANSIBLE_VERBOSITY": "0",
    "LC_ALL": "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8",
    "PAGER": "cat",
    "ANSIBLE_PAGER": "cat",
}


class Source:
    """An inventory. With `text`, Ansible gets a copy: it takes no BOM, no UTF-16 and no pipe."""

    def __init__(self, path: Path, text: str = "", suffix: str = "") -> None:
        self.path, self._text, self._suffix = path.absolute(), text, suffix
        self.given = path
        self.folder = self.path if self.path.is_dir() else self.path.parent
        self._seconds = 0.0  # that listing it took

    def listing(self) -> dict[str, Any]:
        began = time.monotonic()
        with self._opened() as (_, source):
            done = self._run("ansible-inventory", ["--list", "--inventory", source], PATIENCE)
        self._seconds = time.monotonic() - began
        if not done:
            raise UsageError(
                f"{self.given}: ansible-inventory gave no answer in {PATIENCE} s. "
                "Save its output with --list --yaml, and give that file."
            )
        with contextlib.suppress(json.JSONDecodeError):
            listing = json.loads(done.stdout, object_hook=lambda k: k.get("__ansible_unsafe", k))
            if not done.returncode and isinstance(listing, dict):
                return listing
        said = done.stderr.replace(source, str(self.given))
        raise UsageError(_complaint(said, self.given, self._text))

    def configured(self) -> dict[str, Any]:
        """What ansible.cfg and the environment change, of Ansible's own and its ssh settings."""
        has_file = any(os.path.exists(os.path.expanduser(name)) for name in _CONFIG_FILES)
        if not has_file and not any(name.startswith("ANSIBLE_") for name in os.environ):
            return {}  # which saves a second
        asked = ["dump", "--type=all", "--only-changed", "--format=json"]
        done = self._run("ansible-config", asked, PATIENCE)
        if not done or done.returncode:
            raise UsageError("Ansible cannot read its settings. See: ansible-config dump -t all")
        entries = json.loads(done.stdout)
        plugins = [plugin for entry in entries for plugin in entry.get("CONNECTION_PLUGINS", ())]
        entries += [entry for plugin in plugins for entry in plugin.get("ssh", ())]
        return {entry["name"]: entry["value"] for entry in entries if "value" in entry}

    def vaulted_names(self) -> set[str]:
        """Of the variables in encrypted files, which the listing gives like any others."""
        near = [self.path] if self.path.is_dir() else [self.folder / n for n in _VARIABLE_FOLDERS]
        files = [self.path, *(file for folder in near for file in folder.rglob("*"))]
        if not (vaults := [str(file) for file in files if _is_vault(file)]):
            return set()
        done = self._run("ansible-vault", ["view", *vaults], PATIENCE)
        if done and done.returncode:  # one that no host uses may have another password
            views = [self._run("ansible-vault", ["view", vault], PATIENCE) for vault in vaults]
        else:
            views = [done]
        text = "\n".join(view.stdout for view in views if view)
        return set(re.findall(r"""\b(\w+)["']? *[:=]""", text))

    def play(self, playbook: str, lowest: str, highest: str, hosts: int) -> str:
        """Its output. The others are YAML: an inventory to go before this one, and extra vars."""
        seconds = min(PATIENCE, 10 + (10 + hosts / 4) * self._seconds)  # by the machine's pace
        with self._opened() as (folder, source):
            for name, text in (("play", playbook), ("lowest", lowest), ("highest", highest)):
                (folder / f"{name}.yml").write_text(text, encoding="utf-8")
            asked = ["-i", f"{folder}/lowest.yml", "-i", source, f"-e@{folder}/highest.yml"]
            done = self._run(
                "ansible-playbook", [*asked, f"{folder}/play.yml"], seconds, MOST_BYTES
            )
        if not done:
            raise UsageError(
                f"{self.given}: Ansible has not worked out its templates in {seconds:.0f} s. "
                "Simplify them, or choose fewer hosts with --limit."
            )
        return done.stdout

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Path, str]]:
        """A folder for our own files, and the path that Ansible is to read."""
        with tempfile.TemporaryDirectory(prefix="fleetprof-") as folder:
            # An inventory plug-in's settings may name files beside them, so they are read in place.
            if not self._text or re.search(r"^plugin *:", self._text, re.MULTILINE):
                yield Path(folder), str(self.path)
                return
            suffix = "" if self.path.suffix == self._suffix else self._suffix  # it goes by that
            copy = Path(folder, "inventory", self.path.name + suffix)
            copy.parent.mkdir()
            copy.write_text(self._text, encoding="utf-8")
            for name in _VARIABLE_FOLDERS:
                if (self.folder / name).is_dir():
                    (copy.parent / name).symlink_to(self.folder / name)
            yield Path(folder), str(copy)

    def _run(
        self, name: str, words: Sequence[str], seconds: float, most_bytes: int | None = None
    ) -> subprocess.CompletedProcess[str] | None:
        """None if time ran out."""
        # The extra installs it beside our Python, in a folder that pipx keeps off PATH.
        search = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
        if not (program := shutil.which(name, path=search)):
            raise UsageError(
                f"{self.given}: is an Ansible inventory, and {name} is not installed. "
                "Install ansible-core, or fleetprof[ansible]."
            )
        argv = [program, *words]
        if most_bytes:
            argv = ["/bin/sh", "-c", f'ulimit -Sd {most_bytes >> 10}; exec "$@"', "sh", *argv]
        try:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=os.environ | _SETTINGS,
                process_group=0,
            )
        except OSError as error:
            text = f"{program}: cannot be run: {error.strerror}. Install it again."
            raise UsageError(text) from None
        try:
            output = child.communicate(timeout=seconds)
            return subprocess.CompletedProcess(argv, child.returncode, *output)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if child.returncode is None:
                _end(child)


def _end(child: subprocess.Popen[str]) -> None:
    """The group, so that a hung script does not outlive us. Only TERM reaches a play's workers."""
    os.killpg(child.pid, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(2)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _is_vault(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(VAULT_HEADER)) == VAULT_HEADER.encode()
    return False


def _complaint(said: str, path: Path, text: str) -> str:
    """Ansible tries each of its plug-ins in turn, and tells why each one failed."""
    if re.search("no vault secrets|Decryption failed", " ".join(said.split())):
        return f"{path}: needs a vault's password, which Ansible does not have. {VAULT_REMEDY}"
    messages = [" ".join(part.split()) for part in re.split(r"\[(?:WARNING|ERROR)\]:|ERROR!", said)]
    failures = [
        match[1]
        for message in messages
        if (match := re.search(r"Failed to parse .*? plugin[:.] (.*)", message))
        and "no root 'plugin' key" not in message
    ]
    reason = (failures or [message for message in messages if message] or ["it gave no reason"])[0]
    # Newer versions go on to quote the file, which may hold passwords.
    reason = re.split(r" Origin: | The offending line| Failed to parse inventory with", reason)[0]
    reason = reason.removeprefix("Failed to parse inventory: ")
    told = re.search(rf"{re.escape(str(path))}:([0-9]+)", said)
    line = told[1] if told else _line_quoted(reason, text)
    reason = re.sub(rf"{re.escape(str(path))}:[0-9]+: ", "", reason)
    return (
        f"{path}{f':{line}' if line else ''}: Ansible cannot read this inventory: "
        f"{reason[:400].rstrip('.')}. See more with: ansible-inventory --list -i {path}"
    )


def _line_quoted(reason: str, text: str) -> int | None:
    """Newer versions give no line for an INI file, but quote a section or a word of it."""
    quoted = re.search(r"Section (\[\S+\])|got: (\S+)", reason)
    word = quoted and (quoted[1] or quoted[2])
    lines = [number for number, line in enumerate(text.split("\n"), 1) if word in line.split()]
    return lines[0] if len(lines) == 1 else None
