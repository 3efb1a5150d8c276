"""The cluster file, and the project, that a new user starts from."""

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
_TASKS = '''\
"""`inv help` lists fleetprof's tasks, and yours beside them."""

from invoke import Exit, task

import fleetprof


@task(help={"repeat": "How many rounds to run."})
def measure(c, repeat=3):
    """Run the cluster file a few times, and print the time of each app."""
    with fleetprof.start(CLUSTER, repeat=repeat) as run:
        pass
    if run.summary["exit"]:
        raise Exit(f"{run.summary['status']}: see {run.folder}/report.html", run.summary["exit"])
    for name, app in run.summary["apps"].items():
        print(name, app["seconds"])


ns = fleetprof.namespace()
ns.add_task(measure)
'''
_LAUNCH = """\
#!/bin/bash
{## This starts each app, in place of fleetprof's own. Delete it if you have nothing to add. ##}
{% include "launch/settings.sh.j2" %}
{## Your site's lines go here, such as: module load gcc ##}
{{ gate }}
{{ command }}
"""


def starter_files(path: Path, hosts: str, is_project: bool = False) -> dict[Path, str]:
    """A file that runs as it is, or a copy of the demo. No file may be there already."""
    hosts = " ".join(hosts.split()) or registry.word_for_here()
    text = _STARTER.replace("WORDS", registry.hosts_words())
    texts = {path: text.replace("HOSTS", json.dumps(hosts, ensure_ascii=False))}
    if hosts == DEMO:
        texts[path] = (shipped("hosts") / "cluster.yml").read_text()
        sources = (one for one in shipped("hosts").iterdir() if one.suffix in (".c", ".sh"))
        texts |= {path.parent / one.name: one.read_text() for one in sorted(sources)}
    problems = Problems()
    with problems.gathering("--hosts"):
        distinct(entries_in(hosts, "--hosts"), problems)
    for taken in filter(os.path.lexists, texts):
        problems.add(f"{taken}: exists already. Edit it, or name another with --to.")
    if is_project:
        name = json.dumps(str(path).removeprefix("hosts/"), ensure_ascii=False)
        texts[Path("tasks.py")] = _TASKS.replace("CLUSTER", name)
        if not os.path.lexists(launch := Path("templates/launch/app.sh.j2")):
            texts[launch] = _LAUNCH
        if os.path.lexists("tasks.py") or os.path.lexists("tasks/__init__.py"):
            problems.add(
                "tasks.py: this folder has tasks already. Add `ns = fleetprof.namespace()` to "
                "them, and run init without --project."
            )
    problems.raise_any()
    return texts


def write_files(texts: dict[Path, str]) -> None:
    try:
        for file, text in texts.items():
            if file.parts[0] in ("hosts", "templates"):
                file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("x", encoding="utf-8") as new:
                new.write(text)
    except OSError as error:
        raise unwritable(file, error, "--to") from None
