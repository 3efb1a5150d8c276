"""Reading the context file of a `waits` recording."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import cast

from fleetprof.formats.context_lines import (
    Environment,
    Limited,
    Limits,
    Look,
    Others,
    Traffic,
    cpus_in,
    look_of,
)
from fleetprof.formats.lines import Lines
from fleetprof.model.context import Cgroup, Connection, Context, Neighbour
from fleetprof.model.profiles import Span
from fleetprof.model.readings import Metric, Note, Reading, Scalar, Series, Values
from fleetprof.model.wall_time import Endpoint, Party

THROTTLED = Metric("throttled_seconds", "s", "delta")
MEMORY_HITS = Metric("memory_limit_hits", "", "delta")
ROUND_TRIP = Metric("round_trip", "s", "gauge", ("peer",))
RETRANSMITS = Metric("retransmits", "", "delta", ("peer",))
NEIGHBOUR_CPU = Metric("neighbour_cpu", "s", "delta", ("process",))
METRICS = (THROTTLED, MEMORY_HITS, ROUND_TRIP, RETRANSMITS, NEIGHBOUR_CPU)

_MOST_CHARTED = 4  # peers, and neighbours
_LEAST_CHARTED_CORES = 0.05  # that a neighbour uses on average
_MOST_NEIGHBOURS, _MOST_CGROUPS = 20, 64
_OF_A_CGROUP = frozenset(Limited.__annotations__)
_ALL_THE_TIME = 0.9  # of the time between two counts, which the kernel counts in ticks
_Counted = tuple[Span, Traffic]
_SOCKET_NOTES = {
    "many": "It has too many connections or processes to follow, so the counts are of some only.",
    "hidden": "Its connections cannot be seen, as is so without root in another network namespace.",
}


@dataclass(slots=True)
class Surveyed:
    context: Context = field(default_factory=Context)
    series: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    looks: Sequence[Look] = ()  # in order of time


def read_context(path: Path) -> Surveyed:
    if not path.exists():
        return Surveyed()
    lines, looks = Lines(path), list[Look]()
    for line in lines:
        try:
            look = look_of(line)
        except ValueError:
            lines.reject()
            continue
        if looks and look["t"] <= looks[-1]["t"]:
            lines.reject()
        else:
            looks.append(look)
    troubles = dict.fromkeys(look["sockets"] for look in looks if "sockets" in look)
    notes: list[str] = [Note.quiet(_SOCKET_NOTES[trouble]) for trouble in troubles]
    if _lacks_lines(looks) and lines.ended and not lines.unreadable:
        notes.append(f"{path.name} lacks some lines, so its counts may be too low.")
    # An app may end before the first look, so an empty file is not worth a note.
    judged = lines.judge(Reading(notes=notes, scalars=[Scalar("looks", len(looks), "")]))
    if not looks:
        return Surveyed(notes=judged.notes)
    return Surveyed(_context(looks), _series(looks), judged.notes, looks)


def _context(looks: list[Look]) -> Context:
    context = Context(_cgroup(looks), connections=_connections(looks))
    for pids, own in by_cgroup(looks):
        context.cgroups = {**context.cgroups, **dict.fromkeys(pids, _cgroup(own))}
    context.neighbours = _neighbours(others_in(looks))
    build_ids: dict[str, str] = {}
    held: Counter[tuple[str, int | None]] = Counter()
    placement = None
    for before, look in zip([looks[0], *looks], looks, strict=False):
        placement = look.get("placement", placement)
        if placement:
            held[placement["cpus"], placement["nice"]] += round((look["t"] - before["t"]) * 1e6)
        build_ids |= look.get("build_ids", {})
        if "host" in look:
            context.addresses = look["host"]["addresses"]
        if "major_faults" in look:
            context.major_faults = (context.major_faults or 0) + look["major_faults"]
    if held:
        cpus, context.nice = held.most_common(1)[0][0]
        context.cpus = sorted(cpus_in(cpus))
    _add_environment(context, looks)
    context.listening = sorted({port for look in looks for port in look.get("listening", ())})
    context.build_ids = build_ids
    return context


def by_cgroup(looks: Sequence[Look]) -> Iterator[tuple[set[int], list[Look]]]:
    """The pids in each of a whole host's cgroups, and the looks as if they were of that one."""
    told = [{one["name"]: one for one in look.get("cgroups", ())} for look in looks]
    for name in list(dict.fromkeys(name for some in told for name in some))[:_MOST_CGROUPS]:
        pids, own, is_met = set[int](), unlimited(looks), False
        for look, one in zip(own, (some.get(name) for some in told), strict=True):
            is_met = is_met or bool(one)
            look["moved"] = not is_met
            if one:
                pids.update(one.get("pids", ()))
                look.update(cast(Look, {k: v for k, v in one.items() if k in _OF_A_CGROUP}))
        yield pids, own


def unlimited(looks: Sequence[Look]) -> list[Look]:
    return [cast(Look, {k: v for k, v in one.items() if k not in _OF_A_CGROUP}) for one in looks]


def _add_environment(context: Context, looks: list[Look]) -> None:
    """An app's processes may have several. It gets the one that was longest in the busiest."""
    held: defaultdict[str, float] = defaultdict(float)
    programs: defaultdict[str, set[str]] = defaultdict(set)
    found: dict[str, Environment] = {}
    key = program = ""
    for before, look in zip([looks[0], *looks], looks, strict=False):
        program = look.get("program", program)
        if "environment" in look:
            found[key := str(look["environment"])] = look["environment"]
        if key:
            held[key] += look["t"] - before["t"]
            programs[key].add(program)
    if held:
        key = max(held, key=held.__getitem__)
        context.tuning, context.other_variables = found[key]["tuning"], found[key]["marks"]
        context.programs = frozenset(programs[key])


def _lacks_lines(looks: list[Look]) -> bool:
    """A recorder that takes over numbers its own from 0."""
    places = [look["n"] for look in looks if "n" in look]
    has_gap = any(n not in (0, last + 1) for last, n in zip([-1, *places], places, strict=False))
    return has_gap or bool(places and not looks[-1].get("end"))


def _cgroup(looks: list[Look]) -> Cgroup:
    told: list[Limits] = [look["limits"] for look in looks if "limits" in look]
    if not told:
        return Cgroup()
    quota = min((one["quota"] for one in told if one["quota"]), default=(None, None))
    memory = min((one["memory"] for one in told if one["memory"]), default=(None, None))
    events = [look["memory"] for look in looks if "memory" in look]
    throttled = sum(look["throttled"][0] for look in looks if "throttled" in look)
    return Cgroup(
        quota=quota[0],
        quota_setting=quota[1],
        throttled_seconds=throttled if throttled or quota[0] else None,
        memory_limit=memory[0],
        memory_setting=memory[1],
        memory_hits=sum(one.get("hits", 0) for one in events) if memory[1] else None,
        oom_kills=sum(one.get("oom_kills", 0) for one in events) or (0 if memory[1] else None),
        io_limits=tuple(dict.fromkeys(limit for one in told for limit in one["io"])),
    )


def _traffic(looks: list[Look]) -> dict[tuple[Endpoint, Endpoint, bool], list[_Counted]]:
    rows = defaultdict(list)
    told = [look for look in looks if "connections" in look]  # ever fewer, as a run goes on
    for before, look in zip([looks[0], *told], told, strict=False):
        for row in look["connections"]:
            ends = Endpoint(*row["local"]), Endpoint(*row["remote"]), row["outgoing"]
            rows[ends].append(((before["t"], look["t"]), row))
    return rows


def _connections(looks: list[Look]) -> list[Connection]:
    found = [_connection(*key, rows) for key, rows in _traffic(looks).items()]
    return sorted(found, key=lambda one: -one.segments_sent - one.segments_received)


def _connection(
    local: Endpoint, remote: Endpoint, is_outgoing: bool, counted: list[_Counted]
) -> Connection:
    rows = [row for _, row in counted]
    least = [row["least_rtt"] for row in rows if "least_rtt" in row]
    sending = [row["sending"] for row in rows if "sending" in row]
    limited = [row["receiver_limited"] for row in rows if "receiver_limited" in row]
    return Connection(
        local,
        remote,
        is_outgoing,
        count=max(1, sum(row["new"] for row in rows)),
        least_rtt=min(least) / 1e6 if least else None,
        rtt=_mean_rtt(rows),
        segments_sent=sum(row.get("segments_sent", 0) for row in rows),
        segments_received=sum(row.get("segments_received", 0) for row in rows),
        retransmits=sum(row.get("retransmits", 0) for row in rows),
        out_of_order=sum(row.get("out_of_order", 0) for row in rows),
        bytes_sent=sum(row.get("bytes_sent", 0) for row in rows),
        bytes_received=sum(row.get("bytes_received", 0) for row in rows),
        sending_seconds=sum(sending) / 1e6 if sending else None,
        receiver_limited_seconds=sum(limited) / 1e6 if limited else None,
        silences=tuple(_silences(counted)),
    )


def _silences(counted: list[_Counted]) -> Iterator[Span]:
    def is_silent(one: _Counted) -> bool:
        (start, end), row = one
        busy = (row.get("sending", 0) - row.get("receiver_limited", 0)) / 1e6
        # The kernel counts a byte as sent once it has been acknowledged.
        return row.get("bytes_sent") == 0 and busy >= _ALL_THE_TIME * (end - start) > 0

    for is_taken, some in groupby(counted, is_silent):
        spans, rows = zip(*some, strict=True)
        if is_taken and any(row.get("retransmits") for row in rows):
            yield spans[0][0], spans[-1][1]


def _mean_rtt(rows: Iterable[Traffic]) -> float | None:
    """Over the looks that found traffic."""
    rtts = [row["rtt"] for row in rows if "rtt" in row]
    return sum(rtts) / len(rtts) / 1e6 if rtts else None


def others_in(looks: Sequence[Look]) -> list[Others]:
    """In order, and without overlaps."""
    found: list[Others] = []
    for one in (one for look in looks for one in look.get("neighbours", ())):
        if one["end"] > one["start"] >= (found[-1]["end"] if found else 0):
            found.append(one)
    return found


def _neighbours(intervals: list[Others]) -> list[Neighbour]:
    found: dict[Party, Neighbour] = {}
    for interval in intervals:
        for pid, name, cpu, io, cpus, is_ours in interval["uses"]:
            party = Party(name, pid)
            old = found.get(party) or Neighbour(party, 0.0, interval["start"], interval["end"])
            found[party] = Neighbour(
                party,
                old.cpu_seconds + cpu,
                old.start,
                interval["end"],
                old.io_bytes if io is None else (old.io_bytes or 0) + io,
                sorted(cpus_in(cpus)) if cpus else old.cpus,
                old.is_ours or is_ours,
            )
    by_cpu = sorted(found.values(), key=lambda one: -one.cpu_seconds)
    by_io = sorted(by_cpu[_MOST_NEIGHBOURS:], key=lambda one: -(one.io_bytes or 0))
    return by_cpu[:_MOST_NEIGHBOURS] + [one for one in by_io[:_MOST_CHARTED] if one.io_bytes]


def _series(looks: list[Look]) -> list[Series]:
    """Only of what happened: a healthy app with no connections has none."""
    start, later = looks[0]["t"], looks[1:]
    counts: dict[Metric, Values] = {
        THROTTLED: [look["throttled"][0] if "throttled" in look else 0.0 for look in later],
        MEMORY_HITS: [look.get("memory", {}).get("hits", 0) for look in later],
    }
    times = [look["t"] for look in later]
    found = [one.series(times.copy(), counts[one], start) for one in counts if any(counts[one])]
    return found + _peer_series(looks) + _neighbour_series(others_in(looks))


def _peer_series(looks: list[Look]) -> list[Series]:
    told = [look for look in looks[1:] if "connections" in look]
    rows: defaultdict[str, defaultdict[int, list[Traffic]]] = defaultdict(lambda: defaultdict(list))
    weights: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for place, look in enumerate(told):
        for row in look["connections"]:
            peer = str(Endpoint(*row["remote"])) if row["outgoing"] else row["remote"][0]
            rows[peer][place].append(row)
            weights[peer][0] += row.get("retransmits", 0)
            weights[peer][1] += row.get("segments_sent", 0)
    found, times, start = [], [look["t"] for look in told], looks[0]["t"]
    for peer in sorted(weights, key=weights.__getitem__, reverse=True)[:_MOST_CHARTED]:
        each = [rows[peer][place] for place in range(len(told))]
        rtts = list(map(_mean_rtt, each))
        if weights[peer][1] and any(rtts):
            found.append(ROUND_TRIP.of(peer).series(times.copy(), rtts, start))
        if weights[peer][0]:
            resent: Values = [sum(row.get("retransmits", 0) for row in some) for some in each]
            found.append(RETRANSMITS.of(peer).series(times.copy(), resent, start))
    return found


def _neighbour_series(intervals: list[Others]) -> list[Series]:
    if not intervals:
        return []
    used: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for place, interval in enumerate(intervals):
        for _, name, cpu, *_ in interval["uses"]:
            used[name][place] += cpu
    totals = {name: sum(each.values()) for name, each in used.items()}
    start, times = intervals[0]["start"], [one["end"] for one in intervals]
    return [
        NEIGHBOUR_CPU.of(name).series(
            times.copy(), [used[name][n] for n in range(len(times))], start
        )
        for name in sorted(totals, key=totals.__getitem__, reverse=True)[:_MOST_CHARTED]
        if totals[name] >= _LEAST_CHARTED_CORES * (times[-1] - start)
    ]
