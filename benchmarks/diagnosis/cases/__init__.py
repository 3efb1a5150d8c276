"""Every case. A fault lives on a host, and never in the cluster file."""

from benchmarks.diagnosis.cases import (
    computing,
    cores,
    healthy,
    held_out,
    limits,
    pauses,
    servers,
    waiting,
)

CASES = {
    case.name: case
    for theme in (computing, cores, limits, waiting, servers, pauses, healthy, held_out)
    for case in theme.CASES
}
