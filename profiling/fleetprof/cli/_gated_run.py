"""`run` with the gate's flags: what is refused before it starts, and how it ends."""

import contextlib
import sys
from collections import Counter
from pathlib import Path

from fleetprof import debug
from fleetprof.cli._gate import GateFlags
from fleetprof.cli._program import as_typed
from fleetprof.cli.task import print_json
from fleetprof.errors import ExitCode, UsageError
from fleetprof.plan.request import Request
from fleetprof.spec.model import App
from fleetprof.text import count

# Where several hold, the first. So 4, which a job may choose to accept, never hides the gate's.
_PRECEDENCE = (
    ExitCode.INTERRUPTED,
    ExitCode.NOT_CLEAN,
    ExitCode.APP_FAILED,
    ExitCode.REGRESSION,
    ExitCode.USAGE,
    ExitCode.PARTIAL,
)
_TROUBLES: dict[int, str] = {
    ExitCode.INTERRUPTED: "the run was interrupted",
    ExitCode.NOT_CLEAN: "clean-up could not be verified on a host",
    ExitCode.APP_FAILED: "an app failed or timed out",
    ExitCode.PARTIAL: "the run's data is partial",
}


def refuse_futile(request: Request, flags: GateFlags) -> None:
    """A gate that cannot judge should not first take an hour to run."""
    from fleetprof.analysis.compare.changes import FEWEST_ROUNDS

    flag, problems = flags.given[0], []
    rounds = Counter(one.variant for one in request.rounds if not one.warmup)
    if request.harnessed:
        problems.append(
            f"{flag} cannot go with --detach, which returns before there is a result. "
            f"Give it to `compare`, after `collect`."
        )
    if len(rounds) < 2:
        problems.append(
            f"{flag} needs a sweep of two variants or more, the base first: add one like "
            "--sweep build=base,candidate. For two runs, use `compare --base ID`."
        )
    if flags.is_gate and (fewest := min(rounds.values())) < FEWEST_ROUNDS:
        problems.append(
            f"{flag} needs {FEWEST_ROUNDS} rounds a side or more: {count(fewest, 'round')} "
            "cannot tell a change from noise. Use --repeat 7."
        )
    if flags.is_gate and not any(map(_can_decide, request.cluster.apps.values())):
        problems.append(
            f"{flag} has nothing to judge: no app's runtime decides, and no metric says which "
            "way is better. Give a metric `better: higher` or `better: lower`."
        )
    if problems:
        raise UsageError(*problems)


def _can_decide(app: App) -> bool:
    has_metric = any(rule.better in ("higher", "lower") for rule in app.metrics.rules.values())
    has_runtime = app.decides is not False and not app.is_background
    return has_runtime or has_metric or bool(app.metrics.preset)


def conclude(flags: GateFlags, folder: Path, interrupted: bool, json: bool) -> int:
    """Publish a sweep, judge it, show both, and give the exit code."""
    from fleetprof.report.comparison.terminal import show, show_gate
    from fleetprof.report.publish import publish_and_judge
    from fleetprof.report.terminal import show_summary

    debug.keep_in(folder)
    summary, result = publish_and_judge(folder)
    own = ExitCode.INTERRUPTED if interrupted else int(summary["exit"] or 0)
    judged = result.gate.exit_code if result.gate else ExitCode.OK
    code = next((one for one in _PRECEDENCE if one in (own, judged)), own)
    is_explained = own == ExitCode.APP_FAILED and judged != ExitCode.OK
    if own and own == code and not is_explained:
        result = result._replace(errors=[f"Exit {code:d}: {_TROUBLES[own]}. See the job's log."])
    flags.write(result)
    if json:
        print_json(summary | {"exit": code})
    else:
        with contextlib.redirect_stdout(sys.stdout if flags.stdout_is_free else sys.stderr):
            show_summary(summary, as_typed(), comparisons=False)
            show(result, brief=True)
    show_gate(result, flags.stdout_is_free)
    return code
