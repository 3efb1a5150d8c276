"""Sources that tick apart, as one record for each interval."""

import pytest

from fleetprof.collectors import BUILT_IN
from fleetprof.live.merge import Merger
from fleetprof.live.samples import Sample, Stream


def merger_of(intervals):
    return Merger({name: (BUILT_IN[name].live_records, one) for name, one in intervals.items()}, 0)


def perf(start, end, cycles=5.0):
    return "perf-stat", Sample(start, end, {"cycles": cycles})


def tsc(start, end):
    return "tsc", Sample(start, end, {"wall_cycle": 1000 * (end - start)})


def resctrl(start, end, moved, held=7):
    values = {"llc_occupancy": held, "mbm_total_bytes": moved, "mbm_total_bytes.00": moved}
    return "resctrl", Sample(start, end, values, frozenset(["llc_occupancy"]))


def feed(merger, name, *samples, is_over=False):
    for sample in samples:
        merger.add(*sample)
    return [(one.end, one.values[name]) for one in merger.ready(is_over)]


def test_a_record_waits_for_every_source_and_has_no_single_domains():
    merger = merger_of({"perf-stat": 1, "tsc": 1, "resctrl": 1})
    assert feed(merger, "cycles", perf(0, 1), tsc(-0.3, 0.7)) == []
    merger.add(*resctrl(0, 1, 40))
    assert [one.values for one in merger.ready()] == [
        {
            "cycles": 5,
            "wall_cycle": 1000,
            "llc_occupancy": 7,
            "mbm_total_bytes": 40,
            "mbm_local_bytes": None,
        }
    ]


def test_counts_are_shared_out_by_overlap_and_none_is_lost():
    merger = merger_of({"perf-stat": 1, "resctrl": 1.5})
    samples = [perf(0, 1), perf(1, 2), perf(2, 3), resctrl(0, 1.5, 100), resctrl(1.5, 3, 10)]
    assert feed(merger, "mbm_total_bytes", *samples) == [(1, 67), (2, 36), (3, 7)]


def test_a_stopped_source_is_waited_for_once_and_is_null_until_it_speaks_again():
    merger = merger_of({"perf-stat": 1, "tsc": 1})
    assert feed(merger, "wall_cycle", perf(0, 1), tsc(0, 1), perf(1, 2), perf(2, 3)) == [(1, 1000)]
    assert feed(merger, "wall_cycle", perf(3, 4)) == [(2, None), (3, None), (4, None)]
    assert feed(merger, "wall_cycle", perf(4, 5)) == [(5, None)]
    assert feed(merger, "wall_cycle", tsc(5, 6), perf(5, 6)) == [(6, 1000)]


def test_the_next_source_sets_the_intervals_when_the_first_stops():
    merger = merger_of({"perf-stat": 1, "tsc": 1})
    ticks = [tsc(n, n + 1) for n in range(4)]
    assert feed(merger, "cycles", perf(0, 1), *ticks) == [(1, 5), (2, None), (3, None), (4, None)]


def test_a_source_that_outlives_the_app_adds_no_record():
    merger = merger_of({"perf-stat": 1, "tsc": 1})
    merger.app_end = 0.5
    ticks = [tsc(n, n + 1) for n in range(5)]
    assert feed(merger, "wall_cycle", perf(0, 0.5), *ticks, is_over=True) == [(0.5, 500)]


def test_perf_lines_give_events_by_name_and_ipc():
    text = (
        "# started on Monday\n\n"
        "     1.0;200;;cycles;1000;100.00;;\n"
        "     1.0;500;;instructions;1000;100.00;2.5;insn per cycle\n"
        "     1.0;<not counted>;;cpu/event=0x3c,umask=0/;0;100.00;;\n"
    )
    (sample,) = Stream(BUILT_IN["perf-stat"], {}, 0).feed(text, 100, 100.25)
    assert (sample.start, sample.end) == (100.25, 101)
    assert sample.values == {
        "cycles": 200,
        "instructions": 500,
        "cpu/event=0x3c,umask=0/": None,
        "ipc": 2.5,
    }


@pytest.mark.parametrize("form", ["{}-cpu{}", "{}[cpu{}]"])
def test_pmrep_lines_give_packages_plus_dram_and_no_first_sample(form):
    metric = "perfevent.hwcounters.rapl__RAPL_ENERGY_{}.value"
    names = [form.format(metric.format(zone), cpu) for zone in ("PKG", "DRAM") for cpu in (0, 8)]
    rates = ",".join(str(watts * 2**32) for watts in (100, 80, 10, 5))
    text = f"Time,{','.join(names)}\n1000.0,,,,\n1001.0,{rates}\n1002.0,{2**38},,{2**32},{2**32}\n"
    settings = {"metrics": {}, "divisors": {}, "sockets": [(0, 0), (8, 1)]}
    stream = Stream(BUILT_IN["pcp"], settings, 900)
    found = [(one.end, one.values.get("power")) for one in stream.feed(text, 0, None)]
    assert found == [(101, 195), (102, None)]
