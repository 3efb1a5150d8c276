"""A host whose wall clock is wrong."""

import subprocess

from tests.project import PROGRAMS


def shift_wall_clock(project, host, seconds):
    """A prefix for a shell command. The shift follows what is later written to /tmp/offset."""
    bed = project.bed
    bed.on(host, f"echo {seconds:+} >/tmp/offset")
    shim = bed.path(host, "/tmp/real_sleep.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, PROGRAMS / "real_sleep.c"], check=True)
    library = bed.on(host, "faketime now printenv LD_PRELOAD").stdout.strip()
    settings = "FAKETIME_TIMESTAMP_FILE=/tmp/offset FAKETIME_NO_CACHE=1 DONT_FAKE_MONOTONIC=1"
    return f"env {settings} LD_PRELOAD='/tmp/real_sleep.so {library}'"
