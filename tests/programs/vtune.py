#!/usr/bin/env python3
"""A stand-in for Intel's `vtune`, which cannot be had where the tests run.

Options, knobs and rules follow the VTune Profiler User Guide, and messages follow public logs.
Where the guide is silent, it takes the reading that is worse for its caller: an attached collection
does not see children that were already there, and `stop` ends an app that it launched.

It measures real CPU time, from /proc. Each process is one function, named after its program.
`vtune.json` beside it describes the machine; see MACHINE.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

MACHINE = {
    "pmu": True,
    "ptrace_scope": 0,
    "knows_python": True,  # else its agent library aborts inside any Python
    "rank_variables": [],  # beyond the two in the guide
    "stop_kills": False,  # an attached process, as Intel Advisor's does
    "data_limit": 1000,  # the default, in MB
    "mb_per_second": 0.01,
    "finalize_seconds": 0,  # spent in finalization, printing progress
    "hangs": False,  # in finalization
}
with contextlib.suppress(FileNotFoundError):
    MACHINE.update(json.loads(Path(__file__).with_name("vtune.json").read_text()))

_STACKS = {"enable-stack-collection", "stack-size", "sampling-interval"}
_MEMORY = {"sampling-interval", "dram-bandwidth-limits", "collect-memory-bandwidth"}
# analysis: (its knobs, the one that chooses between user-mode and hardware sampling, the default)
ANALYSES = {
    "hotspots": ({*_STACKS, "enable-characterization-insights"}, "sampling-mode", "sw"),
    "threading": (_STACKS, "sampling-and-waits", "sw"),
    "memory-consumption": ({"mem-object-size-min-thres"}, None, "sw"),
    "uarch-exploration": ({*_MEMORY, "pmu-collection-mode"}, None, "hw"),
    "memory-access": ({*_MEMORY, "analyze-mem-objects"}, None, "hw"),
    "hpc-performance": ({*_MEMORY, "enable-stack-collection", "collect-affinity"}, None, "hw"),
    "performance-snapshot": (set(), None, "hw"),
}
SHORT = {"c": "collect", "R": "report", "C": "command", "r": "result-dir", "k": "knob"}
SHORT |= {"d": "duration", "q": "quiet"}
VALUED = {"collect", "report", "command", "result-dir", "knob", "duration", "target-pid"}
VALUED |= {"data-limit", "finalization-mode", "mrte-mode", "app-working-dir", "call-stack-mode"}
VALUED |= {"format", "csv-delimiter", "report-output", "column", "search-dir"}
FLAGS = {"version", "quiet", "start-paused", "return-app-exitcode", "analyze-system"}
FLAGS |= {"summary", "no-summary", "follow-child", "no-follow-child", "trace-mpi", "no-trace-mpi"}
DELIMITERS = {"comma": ",", "tab": "\t", "semicolon": ";", "colon": ":"}
TICKS = os.sysconf("SC_CLK_TCK")


def say(text: str, end: str = "\n") -> None:
    print("vtune: " + text, end=end, file=sys.stderr, flush=True)


def fail(text: str, kind: str = "Error") -> None:
    say(f"{kind}: {text}")
    sys.exit(1)


def parse(words: list[str]) -> tuple[dict, list[str]]:
    options: dict = {"knob": {}}
    while words and words[0].startswith("-"):
        word = words.pop(0)
        if word == "--":
            break
        name, has_value, value = word.lstrip("-").partition("=")
        name = SHORT.get(name, name)
        if name not in VALUED | FLAGS:
            fail(f"Unknown option: {word}", "Fatal error")
        if name in VALUED and not has_value:
            value = words.pop(0)
        if name == "knob":
            options["knob"].update([value.split("=", 1)])
        else:
            options[name] = value if name in VALUED else True
    return options, words


def processes() -> dict[int, tuple[str, int, float]]:
    """The name, parent and own CPU seconds of each that lives."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            head, _, rest = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
            fields = rest.split()
            if fields[0] != "Z":
                seconds = (int(fields[11]) + int(fields[12])) / TICKS
                found[int(pid)] = head.partition("(")[2], int(fields[1]), seconds
    return found


def sampling(options: dict) -> str:
    if options["collect"] not in ANALYSES:
        fail(f"Cannot find analysis type `{options['collect']}'.", "Fatal error")
    knobs, chooser, default = ANALYSES[options["collect"]]
    for knob in options["knob"].keys() - knobs - {chooser}:
        fail(f"Cannot find knob {knob}. Use -help collect to see the list.", "Fatal error")
    return options["knob"].get(chooser, default)


def take_pmu() -> socket.socket:
    """Only one hardware event-based collection is allowed at a time on a system."""
    if not MACHINE["pmu"]:
        fail(
            "Cannot enable event-based sampling collection: Architectural Performance "
            "Monitoring version is 0."
        )
    held = socket.socket(socket.AF_UNIX)
    try:
        held.bind("\0" + f"{Path(__file__).parent}:{socket.gethostname()}"[-100:])
    except OSError:
        fail("PMU resource(s) currently being used by another profiling tool or process.")
    return held


def make_result(options: dict) -> Path:
    path = os.path.abspath(options.get("result-dir", "r000hs"))
    signs = {"PMI_RANK", "PMI_ID", *MACHINE["rank_variables"]}
    if options.get("trace-mpi") or signs & os.environ.keys():
        path += "." + socket.gethostname()
    result = Path(path)
    if result.is_dir() and any(result.iterdir()):
        fail("The specified result directory already contains result data.", "Fatal error")
    if not result.parent.is_dir():
        fail(f"Cannot create the result directory `{result}'.", "Fatal error")
    (result / "data.0").mkdir(parents=True)
    (result / f"{result.name}.vtune").write_text("<root/>\n")
    return result


def collect(options: dict, target: list[str]) -> int:
    is_hardware = sampling(options) == "hw"
    pid = int(options.get("target-pid", 0))
    is_system = not (target or pid) or options.get("analyze-system")
    if is_system and not is_hardware:
        fail("This analysis type is not applicable to a system-wide collection.")
    if not (target or pid or "duration" in options):
        fail("Specify a target, or -duration for a system-wide collection.", "Fatal error")
    if not is_hardware and MACHINE["ptrace_scope"]:
        fail(
            "Cannot start data collection because the scope of ptrace system call is limited. "
            "To enable profiling, please set /proc/sys/kernel/yama/ptrace_scope to 0."
        )
    pmu = take_pmu() if is_hardware else None
    before = processes()
    if pid and pid not in before:
        fail(f"Cannot attach to the process {pid}: it does not exist.")
    result = make_result(options)
    (result / "state").write_text("pause" if options.get("start-paused") else "resume")
    signal.signal(signal.SIGINT, lambda *_: (result / "state").write_text("stop"))
    say(
        "Collection started. To stop the collection, either press CTRL-C or enter from another "
        f"console window: vtune -r {result} -command stop."
    )
    began = time.monotonic()
    app = subprocess.Popen(target, cwd=options.get("app-working-dir")) if target else None
    hooks_python = not is_hardware and options.get("mrte-mode") != "native"
    used = sample(options, result, before, app.pid if app else pid, is_system, hooks_python, app)
    if app and app.poll() is None:
        app.kill()
    if pid and MACHINE["stop_kills"]:
        os.kill(pid, signal.SIGKILL)
    code = app.wait() if app else 0
    (result / "data.0/samples").write_text(json.dumps([time.monotonic() - began, used]))
    (result / "state").unlink()
    if pmu:
        pmu.close()
    say("Collection stopped.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    say(f"Using result path `{result}'")
    if options.get("finalization-mode") not in ("none", "deferred"):
        finalize(result)
    return code % 256 if options.get("return-app-exitcode") else 0


def sample(options, result, before, root, is_system, hooks_python, app) -> dict[str, float]:
    """CPU seconds by program, until the target has gone or it is told to stop."""
    seen = {pid: seconds for pid, (_, _, seconds) in before.items()}
    traced, used, megabytes = {root}, {}, 0.0
    limit = float(options.get("data-limit", MACHINE["data_limit"])) or float("inf")
    duration = options.get("duration", "unlimited")
    last = time.monotonic()
    deadline = last + float("inf" if duration == "unlimited" else duration)
    state = (result / "state").read_text()
    while last < deadline and state != "stop":
        time.sleep(0.02)
        present, is_on = processes(), state != "pause" and megabytes < limit
        for pid, (name, parent, seconds) in sorted(present.items()):
            if parent in traced and pid not in before and not options.get("no-follow-child"):
                traced.add(pid)
            if pid in traced and hooks_python and "python" in name and not MACHINE["knows_python"]:
                say(
                    "Error: Assertion failed: find_pyobject_offsets:50: 0 : Offset of field of "
                    "struct was not found (tstate.frame). Please contact the technical support."
                )
                os.kill(pid, signal.SIGABRT)
            if is_on and (is_system or pid in traced) and seconds > seen.get(pid, 0):
                used[name] = used.get(name, 0) + seconds - seen.get(pid, 0)
            seen[pid] = seconds
        now = time.monotonic()
        if is_on:
            megabytes = min(limit, megabytes + (now - last) * MACHINE["mb_per_second"])
            with (result / f"data.0/{root}.trace").open("ab") as trace:
                trace.truncate(int(megabytes * 1e6))
            if megabytes >= limit:
                say(
                    f"Warning: The specified data limit of {limit:g} MB is reached. "
                    "Data collection is stopped."
                )
        last, state = now, (result / "state").read_text() or state
        if root and not traced & present.keys() and (not app or app.poll() is not None):
            break
    return used


def finalize(result: Path) -> None:
    for percent in range(0, 100, 5):
        say(f"Executing actions {percent:2} % Finalizing results".ljust(72), "\r")
        time.sleep(MACHINE["finalize_seconds"] / 20)
        while MACHINE["hangs"]:
            signal.pause()
    (result / "sqlite-db").mkdir(exist_ok=True)
    say("Executing actions 100 % done")


def command(options: dict) -> int:
    state = Path(options.get("result-dir", "r000hs")) / "state"
    if options["command"] not in ("mark", "pause", "resume", "status", "stop"):
        fail(f"Unknown command `{options['command']}'.", "Fatal error")
    if not state.exists():
        fail("Cannot find a running collection in the result directory.")
    if options["command"] in ("pause", "resume", "stop"):
        state.write_text(options["command"])
    return 0


def report(options: dict) -> int:
    result = Path(options.get("result-dir", "r000hs"))
    if not (result / "data.0/samples").exists():
        fail(f"Cannot open the result `{result}'.", "Fatal error")
    say(f"Using result path `{result.absolute()}'")
    if not (result / "sqlite-db").exists():
        finalize(result)
    elapsed, used = json.loads((result / "data.0/samples").read_text())
    total = sum(used.values())
    ranked = sorted(used.items(), key=lambda pair: -pair[1])
    if options["report"] == "summary":
        header = ["Hierarchy Level", "Metric Name", "Metric Value"]
        rows = [[0, "Elapsed Time", elapsed], [1, "CPU Time", total], [1, "Paused Time", 0.0]]
        rows += [[0, "Collection and Platform Info"], [1, "Computer Name", socket.gethostname()]]
    elif options["report"] == "hotspots":
        header = ["Function", "CPU Time", "CPU Time:Effective Time", "Module", "Function (Full)"]
        rows = [[name, seconds, seconds, name, name] for name, seconds in ranked]
    elif options["report"] == "top-down":
        header = ["Function Stack", "CPU Time:Total", "CPU Time:Self", "Module"]
        rows = [["Total", 100.0, 0.0, "[Unknown]"]] if used else []
        for name, seconds in ranked:
            rows.append([" _start", 100 * seconds / total, 0.0, name])
            rows.append(["  " + name, 100 * seconds / total, seconds, name])
    else:
        fail(f"Cannot find report type `{options['report']}'.", "Fatal error")
    lines, kept = [], range(len(header))
    if "column" in options:
        lines.append("war:Column filter is ON.")
        wanted = options["column"].split(",")
        kept = [0, *(at for at in kept[1:] if any(part in header[at] for part in wanted))]
    is_csv = options.get("format") == "csv"
    delimiter = DELIMITERS[options.get("csv-delimiter", "tab")] if is_csv else "  "
    for row in [header, *rows]:
        cells = (row[at] for at in kept if at < len(row))
        lines.append(delimiter.join(f"{c:.6f}" if isinstance(c, float) else str(c) for c in cells))
    Path(options.get("report-output", "/dev/stdout")).write_text("\n".join(lines) + "\n")
    say("Executing actions 100 % done")
    return 0


def main() -> int:
    options, target = parse(sys.argv[1:])
    if "version" in options:
        print("Intel(R) VTune(TM) Profiler 2025.0.0 (build 629072) Command Line Tool")
        return 0
    if "collect" in options:
        return collect(options, target)
    return command(options) if "command" in options else report(options)


if __name__ == "__main__":
    sys.exit(main())
