"""Each cause, planted on a real host. The benchmark's cases, made shorter and harsher."""

from dataclasses import replace

import pytest

from benchmarks.diagnosis.cases import CASES
from benchmarks.diagnosis.cases.limits import squeeze
from benchmarks.diagnosis.cases.waiting import log_through
from benchmarks.diagnosis.record import Recorder
from benchmarks.diagnosis.score import judge
from fleetprof.analysis.rules import find
from fleetprof.model.wall_time import TIME_CAUSES
from fleetprof.store.load import load_run


def page_in_slowly(host):
    squeeze(host, "catalog.py", 16)
    host.disk_limit("read_iops", 500, only="catalog.py")


# The case, its size, and a harsher fault if it needs one to stand out on a loaded machine.
QUICK = {
    "cpu": ("xz-level-in-environment", 0.25, lambda host: host.setenv(XZ_DEFAULTS="-6")),
    "gc": ("go-eager-collector", 0.2, lambda host: host.setenv(GOGC="1")),
    "quota": ("gzip-service-quota", 0.1, lambda host: host.quota(0.06, only="gzip")),
    "affinity": ("xz-threads-in-small-cpuset", 0.4, None),
    "contention": (
        "pipeline-beside-backup",
        0.25,
        lambda host: host.hog("backup /dev/zero", 16, beside="gzip"),
    ),
    "memory": ("sqlite-memory-limit", 0.15, page_in_slowly),
    "disk": ("fio-write-throttle", 0.1, lambda host: host.disk_limit("write_iops", 25, "fio")),
    "network": ("slow-link-to-client", 0.2, lambda host: host.slow_link(8)),
    "peer": ("slow-upstream", 0.4, None),
    "lock": (
        "file-lock-held-by-rsync",
        0.15,
        lambda host: host.hold_lock("/tmp/table.dat", "rsync", held=0.3, free=0.02),
    ),
    "pipe": ("log-pipe-with-slow-reader", 0.2, lambda host: log_through(host, 80)),
    "sleep": ("rate-limit-in-settings", 0.15, lambda host: host.write("/tmp/etc/pause_ms", "70")),
    "child": (
        "hook-that-scans",
        0.15,
        lambda host: host.write("/tmp/etc/hook", "#!/bin/sh\nexec scan 3"),
    ),
    "stopped": (
        "gzip-slowed-by-signals",
        0.2,
        lambda host: host.stop("gzip", after=0.015, seconds=0.07, repeat=True),
    ),
    "unknown": ("smaller-batches", 0.25, lambda host: host.write("/tmp/etc/batch_rows", "10")),
}


@pytest.fixture(scope="module")
def recorder(need):
    need("root", "cc", "go", "xz", "fio", "nginx", "curl", "tc")
    with Recorder() as recorder:
        yield recorder


@pytest.mark.parametrize("cause", TIME_CAUSES)
def test_the_host_the_cause_and_the_culprit_are_named(recorder, cause, tmp_path):
    name, size, harsher = QUICK[cause]
    case = replace(CASES[name], plant=harsher or CASES[name].plant)
    known = recorder.record(case, "1", tmp_path / "run", size=size, measure=False)
    assert known.causes == [cause]
    findings = find(load_run(tmp_path / "run/latest"))
    # A fault this harsh may rightly be called a stall.
    assert set(judge(known, findings).wrong) <= {"kind"}, (known, findings)
