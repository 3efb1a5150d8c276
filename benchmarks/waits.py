"""The `waits` collector: what it costs, and how true its account is."""

import json
from statistics import median

import yaml

from benchmarks import profiles
from tests.project import compile_program
from tests.waits import recorded, seconds_by

_CPU = "cut -d' ' -f1 /proc/$(pgrep -x fleetprof-waits)/schedstat"


def _cluster(command: str, frequency: int = 50, **others: dict) -> str:
    app = {"run": command, "files": "waiter", "collect": [{"waits": {"frequency": frequency}}]}
    return yaml.safe_dump({"hosts": "node1", "apps": {"a": app, **others}})


def waits_cost(rounds: int) -> None:
    span = 5 * rounds
    watch = {"run": f"sleep 2; {_CPU}; sleep {span}; {_CPU}", "collect": "none"}
    print(f"waits, % of a core          once under way   over all {span + 3} s   looks a second")
    with profiles.host() as (run, _, folder):
        compile_program("waiter", folder)
        for title, idle, busy in (
            ("10 threads, 2 busy", 8, 0),
            ("10 threads, all busy", 0, 8),
            ("2,000 threads, 10 busy", 1990, 8),
        ):
            taken = run(_cluster(f"./waiter {span + 3} 1000 {idle} {busy}", watch=watch))
            text = (taken.folder / "hosts/node1/watch/stdout").read_text()
            before, after = map(int, text.split())
            steady = (after - before) / 1e9 / span
            whole = taken.summary["cost"]["collectors"]["waits"] / (span + 3)
            rate = 1 / recorded(taken.folder, "a").period
            print(f"  {title:<26}{steady:14.2%}{whole:16.2%}{rate:17.0f}", flush=True)


def waits_truth(rounds: int) -> None:
    """The main thread in turn sleeps and waits on a pipe, for as long as the title says."""
    print(f"Errors in 10 s, median (worst) of {rounds}: all parts; running; blocked; each cause")
    with profiles.host() as (run, _, folder):
        compile_program("waiter", folder)
        for micros, frequency in ((200_000, 50), (20_000, 50), (100, 50), (100, 500)):
            errors: dict[str, list[float]] = {"all": [], "running": [], "blocked": [], "each": []}
            for _ in range(rounds):
                taken = run(_cluster(f"./waiter 10 {micros}", frequency))
                truth = json.loads((taken.folder / "hosts/node1/a/stdout").read_text())
                seen = seconds_by(recorded(taken.folder, "a"), "waiter")
                life = taken.summary["hosts"]["node1"]["apps"]["a"]["seconds"]
                blocked = seen.total() - seen["running"] - seen["queued"]
                errors["all"].append(abs(seen.total() / life - 1))
                errors["running"].append(abs(seen["running"] / truth["running"] - 1))
                errors["blocked"].append(abs(blocked / (truth["sleep"] + truth["pipe"]) - 1))
                errors["each"] += [abs(seen[one] / truth[one] - 1) for one in ("sleep", "pipe")]
            figures = "".join(f"{median(one):8.1%} ({max(one):.1%})" for one in errors.values())
            print(f"  {micros / 1e3:5g} ms, frequency {frequency:<4}{figures}", flush=True)


MEASURES = (waits_cost, waits_truth)
