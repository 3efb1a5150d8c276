"""What the commands make of a stored run, in few enough numbers to keep beside it."""

import csv
import gzip
import json
import math
import os
import shutil
import subprocess
from collections import Counter, defaultdict

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

# The run that `compare` takes as each one's base.
BASES = {"rounds": "overhead", "sweep": "sweep"}
SOURCE = ("host", "app", "collector", "window", "rank", "task")
# For each table: the columns that name a group, the one that names a row, and the figures.
TABLES = {
    "series": (
        SOURCE,
        "metric",
        "min(unit), count(*), count(value), sum(value), min(time) - {0}, max(time) - {0}",
    ),
    "scalars": (SOURCE, "metric", "min(unit), count(*), sum(value)"),
    "stacks": (
        (*SOURCE, "event"),
        "function",
        "count(DISTINCT stack), sum(samples), sum(weight), sum(seconds), min(time) - {0}",
    ),
    "waits": (
        ("host", "app", "window", "rank", "task"),
        "cause",
        "count(DISTINCT stack), count(DISTINCT pid), sum(seconds)",
    ),
    "events": (
        ("host", "app", "window"),
        "name",
        "list(time - {0} ORDER BY time), list(detail::VARCHAR ORDER BY time, detail::VARCHAR)",
    ),
    "windows": (
        ("name",),
        "window",
        "start - {0}, stop - {0}, parent, labels, is_round, variant, warmup",
    ),
}


def command_at(executable, env):
    """A function of arguments, which returns the exit code and the output."""

    def command(*args):
        argv = [executable, *map(str, args)]
        done = subprocess.run(argv, env=os.environ | env, stdout=subprocess.PIPE, text=True)
        return done.returncode, done.stdout

    return command


def digest(command, stored, folder):
    """Opens a copy, at `folder/runs/run`."""
    run = shutil.copytree(stored, folder / "runs/run")

    def ask(task, *args):
        exit, output = command(task, "--json", "--out", run.parent, "--run", run.name, *args)
        return exit, json.loads(output)

    exit, summary = ask("report")
    assert exit == 0, summary
    created = json.loads((stored / "manifest.json").read_text())["created"]
    found = {"tables": tables(ask, created), "exports": exports(ask, summary, folder)}
    scenario = stored.name.split("-", 2)[-1]
    if scenario in BASES:
        base = stored.with_name(stored.name.removesuffix(scenario) + BASES[scenario])
        shutil.copytree(base, run.with_name("base"))
        exit, verdict = ask(
            "compare", "--base=base", "--fail-above=5%", "--html", folder / "c.html"
        )
        found["compare"] = verdict | {"exit": exit, "page": os.path.exists(verdict["page"])}
    return shortened(found)


def label(*parts):
    return " ".join("-" if part in (None, "") else str(part) for part in parts)


def tables(ask, created):
    """Times count from the run's creation, so that a small shift is not lost in rounding."""
    selects = []
    for table, (group, name, figures) in TABLES.items():
        keys = ", ".join(f'"{column}"' for column in (*group, name))
        row = f"json_array('{table}', json_array({keys}), {figures.format(created)})"
        grouping = "" if table == "windows" else f"GROUP BY {keys}"
        selects.append(f"SELECT {row}::VARCHAR AS found FROM {table} {grouping}")
    exit, rows = ask("query", "--sql", " UNION ALL ".join(selects))
    assert exit == 0, rows
    found = {table: defaultdict(dict) for table in TABLES}
    for table, (*group, name), *figures in (json.loads(row["found"]) for row in rows):
        if table == "events":
            figures[1] = [json.loads(detail) for detail in figures[1]]
        found[table][label(*group)][name] = figures
    return found


def exports(ask, summary, folder):
    def export(format, name, read, *flags):
        exit, _ = ask("export", "--format", format, "--to", folder / name, *flags)
        return read(folder / name) if exit == 0 else {"exit": exit}

    found = {
        "folded": export("folded", "all.folded", read_folded),
        "speedscope": export("speedscope", "speedscope.json", read_speedscope),
        "pprof": export("pprof", "cpu.pb.gz", read_pprof),
        "perfetto": export("perfetto", "trace.pb", read_perfetto),
        "csv": export("csv", "all.csv", read_csv),
    }
    apps = sorted({app for host in summary["hosts"].values() for app in host["apps"]})
    windows = [window["id"] for window in summary["windows"]]
    flags = [f"--host={host}" for host in summary["hosts"] if len(summary["hosts"]) > 1]
    flags += [f"--app={app}" for app in apps if len(apps) > 1]
    flags += [f"--window={window}" for window in windows[:3]]
    if summary["hottest"]:
        found["narrowed"] = {one: export("folded", "part.folded", total, one) for one in flags}
    return found


def read_folded(path):
    lines = (line.rpartition(" ") for line in path.read_text().splitlines())
    return {stack: float(weight) for stack, _, weight in lines}


def total(path):
    return sum(read_folded(path).values())


def read_speedscope(path):
    document, found = json.loads(path.read_text()), defaultdict(Counter)
    frames = [frame["name"] for frame in document["shared"]["frames"]]
    for profile in document["profiles"]:
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            found[label(profile["name"], profile["unit"])][frames[stack[-1]]] += float(weight)
    return found


def varints(stream):
    value = shift = 0
    for byte in stream:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0


def fields(message):
    """A protobuf message of varints and byte strings, as lists by field number."""
    found, stream = defaultdict(list), iter(message)
    numbers = varints(stream)
    for key in numbers:
        value = next(numbers)
        found[key >> 3].append(bytes(next(stream) for _ in range(value)) if key & 7 else value)
    return found


def read_pprof(path):
    """The field numbers are those of pprof's profile.proto."""
    profile, found = fields(gzip.decompress(path.read_bytes())), defaultdict(Counter)
    texts = [text.decode() for text in profile[6]]
    kinds = [label(texts[one[1][0]], texts[one[2][0]]) for one in map(fields, profile[1])]
    functions = {one[1][0]: texts[one[2][0]] for one in map(fields, profile[5])}
    leaves = {one[1][0]: functions[fields(one[4][0])[1][0]] for one in map(fields, profile[4])}
    for sample in map(fields, profile[2]):
        tags = {texts[one[1][0]]: texts[one[2][0]] for one in map(fields, sample[3])}
        leaf = leaves[next(varints(sample[1][0]))]
        for kind, value in zip(kinds, varints(sample[2][0]), strict=True):
            found[label(tags.get("host"), tags.get("app"), kind)][leaf] += float(value)
    return found


def read_perfetto(path):
    """For each track, its events and the sum of its counter or of its slices' seconds."""
    tracks, found = {}, defaultdict(lambda: defaultdict(lambda: [0, 0.0]))
    signs = {TrackEvent.TYPE_SLICE_BEGIN: -1, TrackEvent.TYPE_SLICE_END: 1}
    for packet in Trace.FromString(path.read_bytes()).packet:
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            continue
        event = packet.track_event
        track = tracks[event.track_uuid]
        if math.isnan(event.double_counter_value):  # where a counter ends
            continue
        figures = found[tracks[track.parent_uuid].process.process_name][track.name]
        figures[0] += 1
        figures[1] += event.double_counter_value + signs.get(event.type, 0) * packet.timestamp / 1e9
    return found


def read_csv(path):
    found = defaultdict(lambda: defaultdict(lambda: [0, 0.0]))
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            figures = found[row["table"]][label(row["host"], row["app"], row["collector"])]
            figures[0] += 1
            figures[1] += float(row["value"] or row["weight"] or 0)
    return found


def shortened(value):
    if isinstance(value, dict):
        return {key: shortened(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return list(map(shortened, value))
    return float(f"{value:.7g}") if isinstance(value, float) else value


def write_digest(path, found):
    """One line for each group, which keeps the file small and its changes readable."""

    def text(value, depth):
        if not (isinstance(value, dict) and value and depth < 3):
            return json.dumps(value, separators=(",", ":"))
        pad = " " * depth
        lines = (f"{pad} {json.dumps(key)}: {text(one, depth + 1)}" for key, one in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{pad}}}"

    path.write_text(text(found, 0) + "\n")
