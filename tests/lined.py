"""A run whose frames have files and lines."""

import hashlib
import json

from fleetprof.model.profiles import Frame, Profile, StackTable
from tests.browser.runs import run_of
from tests.synthetic import START

BUILD = "ab" * 20
MARKUP = '</script><img src=x onerror="alert(1)">'


def at(function, line, file="src/solver.c", build=BUILD, **more):
    return Frame(function, "app", build, file=file, line=line, **more)


def solver(hot=1, build=BUILD):
    """`flux` takes 7 s on line 21, times `hot`; 2 s on line 23; and 1 s on none that is known."""
    first, second = at("main", 50, build=build), at("main", 52, build=build)
    flux = {line: at("flux", line, build=build) for line in (21, 23, 40, 10**30)}
    dot, memcpy = at("dot", 5, "src/vec.h", build), Frame("memcpy", "libc.so.6", "cd" * 20)
    rows = [
        (1, [first, flux[21]], 3 * hot),
        (1, [second, flux[21]], 4 * hot),
        (1, [first, flux[10**30]], 1),
        (5, [first, flux[23]], 2),
        (5, [first, flux[23], dot._replace(inlined=True)], 4),
        (5, [first, flux[40], memcpy], 5),
        (5, [second, flux[40], memcpy], 1),
        (5, [second, dot], 1),
    ]
    return Profile.of(
        StackTable(),
        [["app", *frames] for _, frames, _ in rows],
        [seconds for _, _, seconds in rows],
        kind="cpu",
        unit="seconds",
        times=[START + time for time, _, _ in rows],
        samples=[1] * len(rows),
    )


def lined_run(folder, build=BUILD, hot=1):
    """Host b spends three times as long on the hottest line."""
    factors = {"a": hot, "b": 3 * hot, "c": hot}
    run = run_of(folder, {host: solver(own, build) for host, own in factors.items()}, seconds=10)
    text = {line: f"    step({line});" for line in range(15, 45)}
    run.sources[build, "src/solver.c"] = text | {21: f"    {MARKUP}"}
    return run


def ship(folder, texts):
    """What a run keeps of these files, each named with its app's folder."""
    files = []
    for name, text in texts.items():
        (copy := folder / "experiment/files" / name).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data := text.encode())
        about = {"name": name, "role": "shipped", "path": f"/home/me/{name}", "state": "kept"}
        about |= {"copy": f"experiment/files/{name}", "size": len(data), "mode": 0o644}
        files.append(about | {"sha256": hashlib.sha256(data).hexdigest()})
    experiment = {"fleetprof": "0", "files": files, "settings": {}}
    (folder / "experiment.json").write_text(json.dumps(experiment))
