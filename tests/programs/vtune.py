#!/usr/bin/env python3
"""A stand-in for `vtune` and `amplxe-cl` that follows Intel's manual.

Its one function, `busy`, is given the CPU time that the target used during the collection. The
environment script sets VTUNE_STAND_IN: the seconds that finalising takes, `hang`, or `refuse`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PREFIX = "amplxe" if sys.argv[0].endswith("amplxe-cl") else "vtune"
ARGV = sys.argv[1:]
COMMAND = ARGV[ARGV.index("--") + 1 :] if "--" in ARGV else None
REPORTS = {
    "summary": "Hierarchy Level\tMetric Name\tMetric Value\n0\tElapsed Time\t{wall}\n"
    "1\tCPU Time\t{cpu}\n",
    "hotspots": "Function\tCPU Time\tModule\nbusy\t{cpu}\tapp\n",
    "top-down": "Function Stack\tCPU Time:Total\tCPU Time:Self\nTotal\t100\t0\n main\t100\t0\n"
    "  busy\t100\t{cpu}\n",
}


def option(name):
    return ARGV[ARGV.index(name) + 1] if name in ARGV else None


def say(text):
    print(f"{PREFIX}: {text}", file=sys.stderr, flush=True)


def cpu_seconds(pid):
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return sum(map(int, fields[11:15])) / 100 + sum(map(cpu_seconds, children))


def collect(result, behaviour):
    if behaviour == "refuse":
        sys.exit(f"{PREFIX}: Error: This analysis type is not applicable to the system.")
    if result.exists():
        sys.exit(f"{PREFIX}: Fatal error: The result directory already contains result data.")
    result.mkdir()
    (result / "arguments").write_text(json.dumps(ARGV))
    signal.signal(signal.SIGINT, lambda *_: (result / "stop").write_text("by signal"))
    helper = subprocess.Popen(["amplxe-runss", "999"], executable="sleep", start_new_session=True)
    time.sleep(0.2)
    app = subprocess.Popen(COMMAND) if COMMAND else None
    pid = app.pid if app else option("-target-pid") or 1
    began, before = time.monotonic(), cpu_seconds(pid)
    say(f"Collection started. To stop the collection, enter: {PREFIX} -r {result} -command stop.")
    used = 0
    while not (result / "stop").exists() and not (app and app.poll() is not None):
        time.sleep(0.02)
        used = max(used, cpu_seconds(pid) - before)
    say("Collection stopped.")
    (result / "data.0").mkdir()
    (result / "data.0/trace").write_text(
        json.dumps({"cpu": used, "wall": time.monotonic() - began})
    )
    if behaviour == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(999 if behaviour == "hang" else float(behaviour))
    (result / f"{result.name}.{PREFIX}").touch()
    helper.kill()
    say("Executing actions 100 % done")


def report(result):
    if not (result / f"{result.name}.{PREFIX}").exists():
        sys.exit(f"{PREFIX}: Error: The result is not finalized.")
    text = REPORTS[option("-report")].format(**json.loads((result / "data.0/trace").read_text()))
    delimiter = "," if option("-csv-delimiter") == "comma" else "\t"
    Path(option("-report-output")).write_text(text.replace("\t", delimiter))


if "VTUNE_STAND_IN" not in os.environ:
    sys.exit(f"{PREFIX}: error while loading shared libraries")
elif ARGV == ["--version"]:
    print("Intel(R) VTune(TM) Profiler 2025.1.0 (stand-in)")
elif option("-command") == "stop":
    Path(option("-r"), "stop").write_text("by command")
elif option("-report"):
    report(Path(option("-r")))
else:
    collect(Path(option("-r")), os.environ["VTUNE_STAND_IN"])
