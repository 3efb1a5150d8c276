"""Every case. A fault lives on a host, and never in the cluster file."""

from benchmarks.diagnosis.cases import (
    computing,
    healthy,
    held_out,
    limits,
    pauses,
    servers,
    waiting,
)

CASES = {
    case.name: case
    for theme in (computing, limits, waiting, servers, pauses, healthy, held_out)
    for case in theme.CASES
}
