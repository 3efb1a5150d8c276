"""`replay`: what power capping would have done."""

from pathlib import Path

from fleetprof.cli.task import command, print_json, tell


@command(
    file="A run's id, pmdumptext output, or a CSV with a time column and each host's watts.",
    policy="extrema or progressive.",
    high="WATTS: The cluster's watts above which hosts are capped.",
    low="WATTS: The watts below which they are released.",
    window="N: The number of samples in a mean (default: 5).",
    percent="The first cap (default: 50).",
    floor="PERCENT: The tightest cap of the progressive policy (default: 12.5).",
    examples={"On the latest run": "--file latest --policy progressive --high 700 --low 400"},
)
def replay(
    file: str | None = None,
    policy: str | None = None,
    high: str | None = None,
    low: str | None = None,
    window: str | None = None,
    percent: str | None = None,
    floor: str | None = None,
    out: str = "runs",
    json: bool = False,
) -> None:
    """Run a power policy on a recorded trace."""
    from fleetprof.live import policy as policies
    from fleetprof.live.trace import read_trace, rule_from_flags

    given = {"policy": policy, "high": high, "low": low, "window": window, "percent": percent}
    rule = rule_from_flags({k: v for k, v in (given | {"floor": floor}).items() if v is not None})
    actions = policies.replay(*read_trace(file, Path(out)), rule)
    if json:
        levels = ((n, host, int(p) if p == int(p) else p) for n, (host, p) in actions)
        print_json([{"sample": n, "host": host, "percent": p} for n, host, p in levels])
        return
    for number, (host, level) in actions:
        what = "released" if level >= policies.RELEASED else f"capped to {level:g}%"
        tell(f"sample {number}: {host} {what}")
    if not actions:
        print("The policy would have done nothing.")
