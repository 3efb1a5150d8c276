"""`run` and `check`."""

import contextlib
import functools
import sys
from dataclasses import replace
from pathlib import Path

from fleetprof.cli._gate import GATE_HELP, GateFlags
from fleetprof.cli.task import command, print_json, sudo_password
from fleetprof.errors import ExitCode

_SELECTING = {
    "job": "A file with the apps, to run on what --hosts names.",
    "attach": "NAME|PID: Observe this running program, with all its workers, in place of the "
    "cluster file's apps. A host without it is left out. May be repeated.",
    "collect": "A,B: The collectors to use, such as system,perf-stat; or none.",
    "var": "NAME=VALUE: Set a template variable. May be repeated.",
    "sudo": "Measure as root, as `sudo: true` does, to see every process and the kernel.",
}


def _after_dashes() -> list[str]:
    """Invoke keeps what follows `--` from its tasks."""
    return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []


@command(
    repeatable=["var", "sweep", "fetch", "attach"],
    fetch="GLOB: Bring home only the files that match, or none (default: what the apps wrote). "
    "May be repeated.",
    duration="TIME: Stop after this long (default: when the apps end; with none, 10s).",
    repeat="N: Run the apps this many times.",
    warmup="N: Runs to make first, and leave out of the results.",
    sweep="NAME=A,B: Run with each value of a variable, and compare. May be repeated.",
    overhead="Also run without collectors, and give the slowdown that they cause.",
    tag="A name for the run (default: $BUILD_TAG).",
    commit="The commit that is measured (default: git's HEAD beside the cluster file).",
    detach="Return once the hosts are measuring; `collect` finishes the run.",
    dry="Print the scripts, and start nothing.",
    takes_command=True,
    examples={
        "The apps of a cluster file": "--hosts cluster.yml",
        "One command, on three hosts": "--hosts 'node[1-3]' -- openssl speed sha256",
        "Whatever those hosts are doing now": "--hosts 'node[1-3]' --sudo --duration 10s",
        "One program that runs there": "--hosts 'node[1-3]' --sudo --attach nginx",
        "Two values of a variable, in turns, five times each": (
            "--hosts cluster.yml --sweep threads=1,4 --repeat 5 --var size=big"
        ),
        "A gate: fail if the candidate is over 5% worse than the base": (
            "--hosts gate.yml --sweep build=base,candidate --repeat 7 --fail-above 5%"
        ),
    },
    **GATE_HELP,
    **_SELECTING,
)
def run(
    hosts: str | None = None,
    job: str | None = None,
    limit: str | None = None,
    attach: list[str] | None = None,
    collect: str | None = None,
    fetch: list[str] | None = None,
    duration: str | None = None,
    var: list[str] | None = None,
    repeat: str | None = None,
    warmup: str | None = None,
    sweep: list[str] | None = None,
    overhead: bool = False,
    fail_above: str | None = None,
    fail_inconclusive: bool = False,
    markdown: str = "",
    junit: str = "",
    tag: str | None = None,
    commit: str | None = None,
    wait: str | None = None,
    detach: bool = False,
    dry: bool = False,
    sudo: bool = False,
    ask_sudo: bool = False,
    out: str = "runs",
    json: bool = False,
) -> int:
    """Launch apps or watch hosts, measure, and report.

    A command after -- runs on every host, in place of the cluster file's apps.
    """
    from fleetprof.plan.request import make_request

    flags = GateFlags(fail_above, fail_inconclusive, markdown, junit, json)
    flags.refuse_files_in(Path(out, "latest"))
    with contextlib.nullcontext() if dry else flags.reporting():
        request = make_request(
            hosts,
            job=job,
            limit=limit,
            variables=var or (),
            command=_after_dashes(),
            attach=attach or (),
            collect=collect,
            fetch=fetch or (),
            duration=duration,
            wait=wait,
            repeat=repeat,
            warmup=warmup,
            sweep=sweep or (),
            overhead=overhead,
            sudo=sudo,
            tag=tag,
            commit=commit,
            harnessed=detach,
        )
        if flags.given:
            from fleetprof.cli import _gated_run

            _gated_run.refuse_futile(request, flags)
        if dry:
            from fleetprof.cli._dry import show_scripts

            flags.check()
            show_scripts(request, json)
            return ExitCode.OK
        from fleetprof.cli import _conduct

        request = replace(request, password=sudo_password(ask_sudo), gate=flags.settings())
        if detach:
            return _conduct.detached(request, Path(out), json)
        gated = functools.partial(_gated_run.conclude, flags) if flags.given else None
        return _conduct.in_foreground(request, Path(out), json, gated or _conduct.conclude)


@command(
    repeatable=["var", "attach"],
    takes_command=True,
    examples={
        "What these hosts can measure": "--hosts 'node[1-3]'",
        "Whether a cluster file can run": "--hosts cluster.yml",
    },
    **_SELECTING,
)
def check(
    hosts: str | None = None,
    job: str | None = None,
    limit: str | None = None,
    attach: list[str] | None = None,
    collect: str | None = None,
    var: list[str] | None = None,
    sudo: bool = False,
    ask_sudo: bool = False,
    json: bool = False,
) -> int:
    """Check that the hosts have what a run needs."""
    from fleetprof.plan.request import make_request
    from fleetprof.report.terminal.checks import show_checks, texts_at
    from fleetprof.run.conductor import inspect
    from fleetprof.run.streaming import check_sinks

    request = make_request(
        hosts,
        job=job,
        limit=limit,
        variables=var or (),
        command=_after_dashes(),
        attach=attach or (),
        collect=collect,
        sudo=sudo,
    )
    results = inspect(replace(request, password=sudo_password(ask_sudo)))
    sinks = check_sinks(request.cluster)
    errors = texts_at(results, "failed") + sinks
    if json:
        rows = {
            host: [{"check": topic, "status": level, "text": text} for topic, level, text in found]
            for host, found in results.items()
        }
        print_json({"status": "failed" if errors else "ok", "hosts": rows, "errors": errors})
    else:
        show_checks(results, sinks)
    return ExitCode.CHECK_FAILED if errors else ExitCode.OK
