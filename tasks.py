"""`inv X` in a checkout is `fleetprof X`."""

from fleetprof.cli import namespace

ns = namespace()
