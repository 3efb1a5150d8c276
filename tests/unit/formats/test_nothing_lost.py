"""Every number in a generated file is in its place, or its line is counted in a note."""

import re
from datetime import UTC, datetime
from itertools import count
from random import Random

import pytest

from fleetprof.formats.detect import detect
from fleetprof.formats.pcp import read_pcp_hosts
from fleetprof.formats.table import read_table_hosts

DAY = 1_710_374_400  # 2024-03-14 00:00:00 UTC


class File:
    """What is written, and what must be read. No two numbers are alike."""

    def __init__(self, seed):
        self.random, self.lines, self.expected, self.strays = Random(seed), [], {}, 0
        self.pick, self.mark, self._numbers = self.random.choice, ".", count(1)

    def maybe(self, chance=0.15):
        return self.random.random() < chance

    def times(self):
        start = DAY + self.pick([1, 11 * 3600 + 3590, 86390])
        step = self.pick([1, 7, 600, 5 * 3600])
        return [start + step * n for n in range(self.random.randint(3, 7))]

    def cell(self, host=None, name=None, time=None):
        value = next(self._numbers) + 0.25
        if name:
            self.expected[value] = (host, name, time)
        return f"{value:.2f}".replace(".", self.mark)

    def stray(self, line):
        self.lines.append(line)
        self.strays += 1


def stamp(time, form):
    return datetime.fromtimestamp(time, UTC).strftime(form) if form else str(time)


def table(out):
    gap = out.pick(",;\t|")
    out.mark = out.pick(".," if gap != "," else ".")
    form = out.pick(["", "%F %T", "%d.%m.%Y %T", "%m/%d/%y %I:%M:%S %p", "%Y年%m月%d日 %T"])
    hosts, gpus = out.pick([[""], ["n1", "n2"]]), out.pick([[""], ["0", "1", "2"]])
    names = out.pick([{"a": "a"}, {"a": "a", "a#2": "a", "b": "b (W)"}])
    has_text, times = out.maybe(0.4), out.times()
    header = ["time", *["host"][: len(hosts) - 1], *["gpu"][: len(gpus) - 1], *names.values()]
    header += ["remark"] * has_text
    if out.maybe():
        out.stray(f"Exported{gap}{out.cell()}")
    out.lines.append(gap.join(header))
    rows = [(time, host, gpu) for time in times for host in hosts for gpu in gpus]
    rows = out.pick([rows, rows[::-1], sorted(rows, key=lambda row: row[1:])])
    for time, host, gpu in rows:
        cells = [out.cell(host, f"{name}[{gpu}]" if gpu else name, time) for name in names]
        remark = ['"fine,\nso far"'] * has_text
        out.lines.append(gap.join(filter(None, [stamp(time, form), host, gpu, *cells, *remark])))
        if out.maybe(0.05):
            out.stray(gap.join([stamp(time, form), *(out.cell() for _ in header)]))
        if out.maybe(0.05):
            out.stray(f"# paused{gap}{out.cell()}")
        if out.maybe(0.05):
            out.lines.append(gap.join(header))
    if out.maybe():
        out.stray(gap.join(["Total", *(out.cell() for _ in header[1:])]))
    return "table"


def sar(out):
    date, form, out.mark, average = out.pick(
        [
            ("%m/%d/%Y", "%I:%M:%S %p", ".", "Average:"),
            ("%d/%m/%Y", "%T", ",", "Moyenne :"),
            ("%Y년 %m월 %d일", "%H시 %M분 %S초", ".", "평균값:"),
            ("%A %d %b %Y", "%I:%M:%S %p UTC", ".", "Average:"),
        ]
    )
    for host in out.pick([["n1"], ["n1", "n2"]]):
        out.lines.append(f"Linux 6.1.0 ({host}) \t{stamp(DAY, date)} \t_x86_64_\t(2 CPU)\n")
        boots = [times := out.times()]
        if out.maybe(0.4):
            again = times[-1] + out.pick([60, 15 * 3600])
            boots.append([again, again + 10, again + 20])
        for first, *later in boots:
            if first != times[0]:
                out.stray(f"{stamp(first - 5, form)}  LINUX RESTART\t(2 CPU)")
            for key, things, name in [("CPU", ["all", "0"], "%user"), ("", [""], "tps")]:
                out.lines.append(f"\n{stamp(first, form)}  {key}  {name}")
                for time in later:
                    for thing in things:
                        cell = out.cell(host, f"{name}[0]" if thing == "0" else name, time)
                        out.lines.append(f"{stamp(time, form)}  {thing}  {cell}")
                    if out.maybe():
                        out.lines.append(f"\n{stamp(time, form)}  {key}  {name}")
                    if out.maybe(0.05):
                        out.stray(f"sar: lost {out.cell()}")
                out.stray(f"{average}  {things[0]}  {out.cell()}")
    return "table"


def sadf(out):
    form, out.mark = out.pick(["", "%F %T UTC", "%F %T"]), out.pick(".,")
    for host in out.pick([["n1"], ["n1", "n2", "n3"]]):
        times = out.times()
        for key, things, name in [("CPU", ["-1", "0"], "%user"), ("IFACE", ["lo"], "rxkB/s")]:
            out.lines.append(f"# hostname;interval;timestamp;{key};{name}")
            for time in times:
                if out.maybe():
                    out.stray(f"{host};-1;{stamp(time, form)};LINUX-RESTART\t(2 CPU)")
                for thing in things:
                    cell = out.cell(host, name if thing == "-1" else f"{name}[{thing}]", time)
                    out.lines.append(f"{host};1;{stamp(time, form)};{thing};{cell}")
    return "table"


def pcp(out):
    style, form = out.pick(["csv", "legend", "dumptext"]), out.pick(["%F %T", "%a %b %e %T"])
    hosts = ["n1", "n2"] if style == "dumptext" else [""]
    columns = []
    for time in out.times():
        if not columns or out.maybe(0.3):
            things = out.random.sample(["sda", "2 (kthreadd)", "/dev/a.b", "1 minute"], 2)
            columns = [(host, thing) for host in hosts for thing in things]
            if style == "csv":
                out.lines.append(",".join(["Time", *(f'"a.b.c-{one}"' for one in things)]))
            elif style == "legend":
                out.lines += [f'[ {n}] - a.b.c["{one}"] - Kbyte' for n, one in enumerate(things, 1)]
                out.lines.append("\n            1    2")
            else:
                out.lines.append(
                    "\t".join(["Time", *(f'{h}:a.b.c["{one}"]' for h, one in columns)])
                )
        gap = {"csv": ",", "legend": "  ", "dumptext": "\t"}[style]
        cells = [out.cell(host, f"a.b.c[{thing}]", time) for host, thing in columns]
        out.lines.append(gap.join([stamp(time, form), *cells]))
        if out.maybe():
            out.stray(f"pmrep: timeout after {out.cell()}")
    return "pcp"


@pytest.mark.parametrize("write", [table, sar, sadf, pcp])
def test_every_number_is_in_its_place_or_counted(file, write):
    for seed in range(100):
        out = File(seed)
        kind = write(out)
        path = file(text := "\n".join(out.lines) + "\n")
        assert detect(path, path.name) == kind, text
        hosts = (read_pcp_hosts if kind == "pcp" else read_table_hosts)(path, DAY + 43200)
        found = [
            (value, (host, series.name, time))
            for host, reading in hosts.items()
            for series in reading.series
            for time, value in zip(series.times, series.values, strict=True)
            if value is not None
        ]
        assert sorted(found) == sorted(out.expected.items()), text
        notes = " ".join(next(iter(hosts.values())).notes)
        counted = re.findall(r"has (\d+) (?:unreadable )?line", notes)
        assert sum(map(int, counted)) == out.strays, text + notes
