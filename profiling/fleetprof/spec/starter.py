"""The cluster file that a new user starts from."""

import json
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.spec.declared import declared_hosts
from fleetprof.spec.document import Document
from fleetprof.spec.problems import Problems

_STARTER = """\
hosts: HOSTS  # local, slurm, or hosts that ssh can reach, like node[1-16]
# ssh: {user: bench, jump: bastion}  # ~/.ssh/config holds as well

vars: {megabytes: 300}  # override with --var megabytes=1000

apps:
  checksum:
    run: head -c {{ megabytes }}M /dev/zero | sha256sum
    # hosts: node1         # default: all
    # files: [my-program]  # shipped to the app's folder on each host
    # ready: {port: 8080}  # makes it a service, which is stopped when the others end
    # after: another-app
"""


def write_starter(path: Path, hosts: str) -> None:
    """A file that runs as it is. One that exists is never replaced."""
    hosts = " ".join(hosts.split()) or "local"
    if hosts != "slurm":
        problems = Problems()
        declared_hosts(Document(path, {"hosts": hosts}), problems)
        try:
            problems.raise_any()
        except UsageError as error:
            place = f"{path}:1: hosts"
            raise UsageError(*(p.replace(place, "--hosts") for p in error.problems)) from None
    text = _STARTER.replace("HOSTS", json.dumps(hosts, ensure_ascii=False))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path}: exists already. Edit it, or name another with --to.") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}. Check --to.") from None
