"""`.stacks` files with raw symbols, as a host writes them."""

import json
from array import array
from binascii import crc32
from pathlib import Path

from fleetprof.agent.stacks.table import COLUMNS, MAGIC

FIELDS = ("function", "binary", "build_id", "offset")
NANOSECONDS_A_SAMPLE = 10_000_000


def write_stacks(stem, samples, *, faults=None, time=0.0, frames=None, **facts):
    """`samples` and `faults` count stacks, whose frames are the first one or more of FIELDS.

    A text is a thread's name. `frames` replaces lists of the header, or with None removes them.
    """
    known, columns = {}, {name: array(code) for name, code, _ in COLUMNS}
    events = {"cpu-clock": samples} | ({"page-faults": faults} if faults else {})
    for event, counts in enumerate(events.values()):
        for stack, count in counts.items():
            for depth, frame in enumerate(stack):
                whole = (frame, "", None, None) if isinstance(frame, str) else (*frame, None, None)
                columns["tree_frame"].append(known.setdefault(whole[:4], len(known)))
                columns["tree_depth"].append(depth)
            columns["stack"].append(len(columns["stack_end"]))
            columns["stack_end"].append(len(columns["tree_frame"]) - 1)
            columns["stack_event"].append(event)
            columns["samples"].append(count)
            columns["weight"].append(count * NANOSECONDS_A_SAMPLE)
    columns["bucket_time"].append(time)
    columns["bucket_rows"].append(len(columns["stack"]))
    lists = {name: [frame[at] for frame in known] for at, name in enumerate(FIELDS)}
    lists |= {name: [None] * len(known) for name in ("kernel", "file", "line")} | (frames or {})
    header = {length: len(columns[name]) for name, _, length in COLUMNS} | {
        "frames": {name: values for name, values in lists.items() if values is not None},
        "events": [{"name": name, "has_periods": True} for name in events],
        "samples": sum(columns["samples"]),
        "dropped_events": {},
        **dict.fromkeys(("raw_symbols", "has_times"), True),
        **dict.fromkeys(("frequency", "cut_short", "unfinished")),
        **dict.fromkeys(("unreadable", "lost", "truncated"), 0),
    }
    data = MAGIC + json.dumps(header | facts).encode() + b"\n" + b"".join(columns.values())
    Path(f"{stem}.stacks").write_bytes(data + crc32(data).to_bytes(4, "little"))
