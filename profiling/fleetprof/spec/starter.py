"""The cluster file that a new user starts from."""

import json
import os
from pathlib import Path

from fleetprof.errors import unwritable
from fleetprof.shipped import shipped
from fleetprof.spec.host import distinct
from fleetprof.spec.layout import entries_in
from fleetprof.spec.problems import Problems
from fleetprof.spec.source import DEMO
from fleetprof.transports import registry

_STARTER = """\
hosts: HOSTS  # WORDS, or hosts that ssh can reach, like node[1-16]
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
    """A file that runs as it is, or a copy of the demo. No file is ever replaced."""
    hosts = " ".join(hosts.split()) or registry.word_for_here()
    text = _STARTER.replace("WORDS", registry.hosts_words())
    texts = {path: text.replace("HOSTS", json.dumps(hosts, ensure_ascii=False))}
    if hosts == DEMO:
        texts[path] = (shipped("hosts") / "cluster.yml").read_text()
        texts |= {path.parent / f.name: f.read_text() for f in shipped("hosts").glob("solver.*")}
    problems = Problems()
    with problems.gathering("--hosts"):
        distinct(entries_in(hosts, "--hosts"), problems)
    for taken in filter(os.path.lexists, texts):
        problems.add(f"{taken}: exists already. Edit it, or name another with --to.")
    problems.raise_any()
    try:
        for file, text in texts.items():
            with file.open("x", encoding="utf-8") as new:
                new.write(text)
    except OSError as error:
        raise unwritable(file, error, "--to") from None
