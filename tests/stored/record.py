"""Store runs of a release, with what it made of them. Needs root, and all that the tests need.

    python -m tests.stored.record path/to/bin/fleetprof tests/stored [SCENARIO ...]

Each run goes to `format-N-<scenario>/`, and its digest to `format-N-<scenario>.json`. What is
there already is left alone.
"""

import argparse
import json
import re
import shutil
import tempfile
from pathlib import Path

from tests.bed import Bed
from tests.project import Project, compile_program
from tests.released.installing import install_plugin
from tests.stored.digest import command_at, digest, write_digest
from tests.stored.scenarios import SCENARIOS

# Checksums cover the files, so a path of the recording machine cannot be edited out later.
PRIVATE = [Path(__file__).resolve().parents[2], Path.home()]
DERIVED = ("report.html", "debug.log")  # nothing reads them, and tracebacks have paths


class ReleaseBed(Bed):
    def __init__(self, executable, env):
        super().__init__(3)
        self._executable, self._env = executable, env

    def fleetprof(self, *args, **options):
        return self.run([self._executable, *args], env=self._env, **options)

    def start_fleetprof(self, *args, **options):
        return self.start([self._executable, *args], env=self._env, **options)


def store(run, target, private):
    mention = re.compile(b"|".join(rb"(?<![\w.])" + re.escape(bytes(p)) + b"/" for p in private))
    files = [path for path in run.rglob("*") if path.is_file()]
    kept = [path for path in files if path.name not in DERIVED and path.suffix != ".parquet"]
    if leaks := [str(path) for path in kept if mention.search(path.read_bytes())]:
        raise SystemExit(f"These name a folder of this machine: {', '.join(leaks)}")
    for path in kept:  # file by file, since git keeps no empty folder
        copy = target / path.relative_to(run)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def record(bed, folder, name):
    folder.mkdir()
    compile_program("split", folder)
    project = Project(bed, folder)
    try:
        SCENARIOS[name](project)
    finally:
        bed.reset()
    return project.latest


def format_of(run):
    return json.loads((run / "manifest.json").read_text())["format"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fleetprof", type=lambda text: Path(text).absolute())
    parser.add_argument("target", type=Path)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="stored-") as temporary:
        scratch = Path(temporary)
        env = install_plugin(scratch / "site")
        with ReleaseBed(args.fleetprof, env) as bed:
            for name in args.scenarios:
                run = record(bed, scratch / name, name)
                format = format_of(run)
                target = args.target / f"format-{format}-{name}"
                if not target.exists():
                    store(run, target, [*PRIVATE, args.fleetprof.parents[1]])
                    print(target, flush=True)
        for run in sorted(args.target.glob("format-*/")):
            if format_of(run) == format and not run.with_suffix(".json").exists():
                found = digest(command_at(args.fleetprof, env), run, scratch / run.name)
                write_digest(run.with_suffix(".json"), found)


if __name__ == "__main__":
    main()
