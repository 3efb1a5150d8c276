"""Which format a file is in, from its content alone."""

import re
from itertools import islice
from pathlib import Path
from typing import Literal

from fleetprof.agent.stacks.fold import is_sample_header
from fleetprof.errors import UsageError
from fleetprof.formats.gathering import MOST_SERIES, too_large
from fleetprof.formats.lines import Lines
from fleetprof.formats.pcp import is_pcp
from fleetprof.formats.perf_stat import layout_of, unquoted
from fleetprof.formats.table import is_timed_table, is_too_wide, why_no_table
from fleetprof.formats.vtune import header_of

Format = Literal["perf-script", "folded", "perf-stat", "vtune", "pcp", "table"]

_HEAD_LINES = 200
_KNOWN = (
    "perf script text, folded stacks, perf stat CSV or JSON, VTune CSV, pmdumptext or pmrep "
    "output, or a table with a time column"
)
_UNPACK = "is an archive. Unpack it, and import the files in it."
_SADF = "Import the output of `sadf -d FILE -- -A`."
_SA_FILE = f"is sysstat's binary data. {_SADF}"
_PCP_ARCHIVE = "is a PCP archive. Import the output of `pmrep -a FILE -o csv METRIC...`."
_BINARY = {
    b"PERFILE2": "is perf's binary data. Import the output of `perf script -i FILE`, run on the "
    "host that recorded it.",
    b"PK\x03\x04": "is a zip file or a spreadsheet. Unpack it, or save it as CSV.",
    b"\xd0\xcf\x11\xe0": "is a spreadsheet. Save it as CSV.",
    b"\x96\xd5\x75\x21": _SA_FILE,
    b"\xd5\x96\x21\x75": _SA_FILE,
    b"\0\0\0\x84\x50\x05\x26": _PCP_ARCHIVE,
    b"\0\0\x03\x28\x50\x05\x26": _PCP_ARCHIVE,
    b"\x1f\x8b": _UNPACK,
    b"\x28\xb5\x2f\xfd": _UNPACK,
    b"\xfd7zXZ": _UNPACK,
}
_OTHER_TEXT = {
    "Performance counter stats for": "is perf stat's table for people. Record with -x or -j.",
    "# Overhead": "is a perf report. Import the output of `perf script`.",
    "speedscope.app": "is a speedscope profile. Import the file that it was made from.",
}
# Forms of a known tool's output that would pass for another, and be misread.
_MISLEADING = {
    r"disk- -+reads": "is from `vmstat -d`, whose counts run since boot. Record with `sar -d`.",
    r" +Metric\t": "is pmdumptext's rounded table. Record with `-m -u`, not `-i`.",
    r"# hostname;interval;timestamp;.*\[\.\.\.\]": "is from `sadf -h`, whose header does not "
    "name every column. Leave out `-h`.",
    r'\s*(\{"sysstat":|<sysstat\b|<!DOCTYPE sysstat)': f"is sysstat's JSON or XML. {_SADF}",
    r" +\w+( +([a-z]\.)+\w+)+ *$": "is pmrep's table with a row for each instance. Record with "
    "`pmrep -o csv`.",
    r'Time,"[^"]*","\{': "has pmrep's labels among its columns. Record without `-m`.",
}
_SADF_PLAIN = re.compile(r"\S+\t-?\d+\t[-\d: ]+(?:UTC)?\t(?:LINUX-RESTART|\S+\t\S+\t[\d.,]+$)")
_FRAME = re.compile(r"\s*[0-9a-f]{1,16} \S.*\(.*\)\s*$|\t *[0-9a-f]{1,16} \S")
_FOLDED = re.compile(r"(.*\S)\s+\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?")


def detect(path: Path, name: str) -> Format:
    """Raises UsageError, calling the file `name`, if it is in no format that can be read."""
    with path.open("rb") as file:
        start = file.read(512)
    for magic, advice in _BINARY.items():
        if start.startswith(magic):
            raise UsageError(f"{name}: {advice}")
    with_comments = list(islice(Lines(path), _HEAD_LINES))
    # `perf script --header` can begin with thousands of comments.
    data = (line for line in islice(Lines(path), 100 * _HEAD_LINES) if not line.startswith("#"))
    head = list(islice(data, _HEAD_LINES))
    if not with_comments:
        raise UsageError(f"{name}: is empty.")
    if _SADF_PLAIN.match(with_comments[0][:2000]):
        raise UsageError(f"{name}: is sadf's output without a header. {_SADF}")
    for sign, advice in _MISLEADING.items():
        if any(re.match(sign, line[:2000]) for line in with_comments[:12]):
            raise UsageError(f"{name}: {advice}")
    if is_too_wide(with_comments):
        raise UsageError(too_large(f"{name} has more than {MOST_SERIES:,} series"))
    if found := _format_of(head, with_comments):
        return found
    for sign, advice in _OTHER_TEXT.items():
        if any(sign in line for line in with_comments):
            raise UsageError(f"{name}: {advice}")
    is_binary = "\0" in "".join(with_comments)
    if not is_binary and (cause := why_no_table(with_comments)):
        raise UsageError(f"{name}: {cause}")
    what = "is binary" if is_binary else "is in an unknown format"
    raise UsageError(f"{name}: {what}. Give {_KNOWN}.")


def _format_of(head: list[str], with_comments: list[str]) -> Format | None:
    if any(header_of(line) or line.startswith("war:Column filter") for line in head[:50]):
        return "vtune"
    if _is_perf_script([line[:2000] for line in head]):
        return "perf-script"
    rows = sum(layout_of(unquoted(line)) is not None for line in head[:40])
    if rows and (4 * rows >= len(head[:40]) or rows > 3):
        return "perf-stat"
    if is_pcp(head):
        return "pcp"
    if is_timed_table(with_comments):
        return "table"
    # Only a line's end is matched, which bounds the work. A C++ name can be longer than that.
    stacks = [line.rsplit(None, 1)[0] for line in head if _FOLDED.fullmatch(line.strip()[-2000:])]
    stacks = [stack.strip() for stack in stacks]
    # Prose can end in numbers too; stacks have semicolons, or are single names.
    plain = len(stacks) == len(head) and not any(re.search(r"[\s,]|^[\d.]+$", s) for s in stacks)
    if stacks and 2 * len(stacks) >= len(head) and (plain or any(";" in one for one in stacks)):
        return "folded"
    return None


def _is_perf_script(head: list[str]) -> bool:
    for line, following in zip(head, [*head[1:], ""], strict=False):
        if is_sample_header(line.encode(errors="replace")) and (
            _FRAME.match(following) or re.search(r" \d+\.\d{6,9}: +(\d+ +)?\S+:( |$)|: .*\)$", line)
        ):
            return True
    return False
