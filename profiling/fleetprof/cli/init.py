"""Help with writing a cluster file: `init` and `schema`."""

import shlex
import shutil
from pathlib import Path

from fleetprof.cli._program import as_typed
from fleetprof.cli.task import command, print_json, tell


@command(
    hosts="A range, a word like slurm, or demo for a copy of the demo (default: this machine).",
    to="The file (default: cluster.yml; in a project, under hosts/).",
    project="Write a project: tasks.py for `inv`, hosts/ and templates/.",
    dry="Write nothing.",
    examples={
        "For three hosts": "--hosts 'node[1-3]'",
        "A project, with tasks and templates of your own": "--project",
        "A copy of the demo": "--hosts demo",
    },
)
def init(hosts: str = "", to: str = "", project: bool = False, dry: bool = False) -> None:
    """Write a starter cluster file, or a whole project."""
    from fleetprof.spec.starter import starter_files, write_files

    path = Path(to or ("hosts/cluster.yml" if project else "cluster.yml"))
    files = starter_files(path, hosts, project)
    names = ", ".join(map(str, files))
    if dry:
        tell(f"Would write {names}.")
        return
    write_files(files)
    # Where `inv` is not on the PATH, as after pipx, `fleetprof` does the same.
    program = "inv" if project and shutil.which("inv") else as_typed()
    name = str(path) if Path(path.name).exists() else str(path).removeprefix("hosts/")
    tell(f"Wrote {names}. Run it with: {program} run --hosts {shlex.quote(name)}")


@command(examples={"Print it": ""})
def schema() -> None:
    """Print the cluster file's JSON Schema, for editors."""
    from fleetprof.collectors import options
    from fleetprof.spec.schema import cluster_schema

    print_json(cluster_schema(options()))
