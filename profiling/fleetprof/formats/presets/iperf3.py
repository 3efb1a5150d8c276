"""What an iperf3 client prints as text, with `-J` and with `--json-stream`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fleetprof.formats.presets.figures import NUMBER, Figures, json_objects
from fleetprof.model.run import AppMetric

# The prefix of each direction's metrics, and the suffix of its keys. Only --bidir has the second.
_WAYS = {"": "", "reverse_": "_bidir_reverse"}
_UNITS = {"retransmits": "", "jitter": "ms", "loss": "%"}
_ROW = re.compile(
    rf"\[ *(?P<stream>\d+|SUM)\](?:\[(?P<role>[TR]X)-C\])? +{NUMBER}-(?P<end>{NUMBER}) +sec"
    rf" +{NUMBER} \w*Bytes +(?P<rate>{NUMBER}) (?P<scale>[KMGT]?)(?P<unit>bits|Bytes)/sec"
    r"(?P<rest>.*)"
)
_DATAGRAMS = re.compile(rf"({NUMBER}) ms +(\d+)/ *(\d+)")
_ERROR = re.compile(r"iperf3: ((?:error|interrupt) - .*|the server has terminated.*)")


@dataclass
class _Way:
    """One direction of a test."""

    bitrate: float | None = None  # as received
    others: dict[str, float | None] = field(default_factory=dict)
    points: dict[float, float] = field(default_factory=dict)
    omitted: float = 0  # the seconds of --omit, after which its clock starts again

    def add_interval(self, end: float, bitrate: float, is_omitted: bool) -> None:
        if is_omitted:
            self.omitted = end
        else:
            self.points[self.omitted + end] = bitrate


def read(text: str) -> Figures:
    documents = list(_documents(text))
    errors = [str(one["error"]) for one in documents if "error" in one] or _ERROR.findall(text)
    tests = re.split(r"Connecting to host ", text)[1:] or [text]
    ways = _from_json(documents[-1]) if documents else _from_text(tests[-1])
    # One that was stopped has not failed, but never learns what was received.
    failures = [error for error in errors if not error.startswith("interrupt")]
    figures = Figures()
    for prefix, way in ways.items():
        bitrate = AppMetric(f"{prefix}bitrate", "higher", "bit/s")
        figures.add_series(bitrate, way.points.items(), way.omitted)
        if way.bitrate is not None and not errors:
            figures.add(bitrate, way.bitrate)
            for name, value in way.others.items():
                figures.add(AppMetric(prefix + name, unit=_UNITS[name]), value)
    if figures.values or failures:
        figures.add_errors((1, failure) for failure in failures)
    figures.note_repeats("iperf3", len(documents or tests))
    return figures


def _documents(text: str) -> Iterator[dict[str, Any]]:
    """Those of -J, and the like made from the events of --json-stream."""
    streamed: list[dict[str, Any]] = []
    for one in json_objects(text):
        if "intervals" in one:
            yield one
        elif "event" in one:
            if one["event"] == "start" or not streamed:
                streamed.append({"intervals": []})
            if one["event"] == "interval":
                streamed[-1]["intervals"].append(one["data"])
            else:
                streamed[-1][one["event"]] = one["data"]
    yield from streamed


def _from_json(document: dict[str, Any]) -> dict[str, _Way]:
    ways, end = {}, document.get("end", {})
    for prefix, suffix in _WAYS.items():
        way = ways[prefix] = _Way()
        for interval in document["intervals"]:
            if row := interval.get(f"sum{suffix}"):
                way.add_interval(row["end"], row["bits_per_second"], row.get("omitted", False))
        way.bitrate = end.get(f"sum_received{suffix}", {}).get("bits_per_second")
        if udp := end.get(f"sum{suffix}"):
            way.others = {"jitter": udp["jitter_ms"], "loss": udp["lost_percent"]}
            if way.bitrate is None:  # older versions give only what was sent
                way.bitrate = udp["bits_per_second"] * (1 - udp["lost_percent"] / 100)
        else:
            way.others = {"retransmits": end.get(f"sum_sent{suffix}", {}).get("retransmits")}
    return ways


def _from_text(text: str) -> dict[str, _Way]:
    ways = {prefix: _Way() for prefix in _WAYS}
    rows = list(_ROW.finditer(text.partition("Server output:")[0]))
    has_sums = any(row["stream"] == "SUM" for row in rows)
    for row in rows:
        if has_sums and row["stream"] != "SUM":
            continue
        way, rest = ways["reverse_" if row["role"] == "RX" else ""], row["rest"].split()
        step, bits = (1000, 1) if row["unit"] == "bits" else (1024, 8)
        bitrate = float(row["rate"]) * bits * step ** " KMGT".index(row["scale"] or " ")
        if "receiver" in rest:
            way.bitrate = bitrate
            if (udp := _DATAGRAMS.search(row["rest"])) and int(udp[3]):
                way.others = {"jitter": float(udp[1]), "loss": 100 * int(udp[2]) / int(udp[3])}
        elif "sender" not in rest:
            way.add_interval(float(row["end"]), bitrate, "(omitted)" in rest)
        elif rest[0].isdigit():
            way.others = {"retransmits": int(rest[0])}
    return ways
