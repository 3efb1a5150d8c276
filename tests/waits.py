"""Ways into a recording of waits."""

from collections import Counter

from fleetprof.model.wall_profiles import wall_times
from fleetprof.store.load import load_run


def recorded(folder, app):
    """Of an app that ran once; with None, of the whole host."""
    (wall,) = wall_times(one for one in load_run(folder).executions if one.app == app)
    return wall


def _rows(wall, thread):
    columns = wall.thread, wall.activity, wall.table.paths(wall.stack), wall.seconds.tolist()
    for number, activity, path, seconds in zip(*columns, strict=True):
        if thread in (None, wall.threads[number].name):
            yield wall.activities[activity], path, seconds


def seconds_by(wall, thread=None):
    """Running, queued, and each cause of blocked time, of the threads that have this name."""
    found = Counter()
    for activity, _, seconds in _rows(wall, thread):
        found[activity.cause if activity.state == "blocked" else activity.state] += seconds
    return found


def stacks_of(wall, thread=None):
    """Blocked seconds by folded stack."""
    found = Counter()
    for activity, path, seconds in _rows(wall, thread):
        if activity.state == "blocked":
            found[";".join(wall.table.frames[frame].function for frame in path)] += seconds
    return found
