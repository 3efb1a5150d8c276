"""Names for stripped programs on real hosts, from a folder and from Debian's debuginfod."""

import shutil
import subprocess

from fleetprof.store.load import load_run
from tests import inlined
from tests.bed import wait_for


def test_the_cluster_files_symbols_name_both_engines_profiles(project, need):
    need("perf")
    inlined.build(project.folder)
    inlined.build(project.folder, "-no-pie", "-O1", "-fno-omit-frame-pointer", name="fixed")
    summary = project.run(f"""
        hosts: node1
        symbols: build
        apps:
          ours: {{files: app, run: ./app {inlined.ROUNDS}}}
          perfs:
            files: fixed
            run: ./fixed {inlined.ROUNDS}
            collect: [perf-record: {{engine: perf}}]
    """)
    assert [one["function"] for one in summary["hottest"][:2]] == ["mix", "mix"]
    run = load_run(project.latest)
    assert inlined.hottest_chain(run, "ours") == inlined.CHAIN
    assert inlined.hottest_chain(run, "perfs")[-2:] == inlined.CHAIN[1:]
    assert not (project.latest / "symbols/places.json").exists()


def test_debuginfod_names_a_stored_run_whose_copy_then_needs_no_server(project, bed, need):
    need("root")  # debuginfod listens on all addresses, so it needs a namespace
    served = project.folder / "served"
    shutil.copy(inlined.build(served), project.folder)
    argv = [need("debuginfod"), "-F", served / "build", "-d", ":memory:", "-p", "8002"]
    server = bed.start(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    summary = project.run(
        f"{{hosts: node1, apps: {{a: {{files: app, run: ./app {inlined.ROUNDS}}}}}}}"
    )
    (build_id,) = (
        k for k, one in load_run(project.latest).names.sampled.items() if one.module == "app"
    )
    notes = summary["hosts"]["node1"]["apps"]["a"]["collectors"]["perf-record"]["notes"]
    (note,) = (one for one in notes if f"in app (build id {build_id})" in one)
    command = note.split("`")[1].replace("DIR", "http://127.0.0.1:8002").split()
    # Until it has scanned its folder, it says that it has no such file.
    wait_for(lambda: project.json(*command[1:])["hottest"][0]["function"] == "mix")
    server.kill()
    server.wait()
    shutil.rmtree(served)
    shutil.copytree(project.latest, copy := project.folder / "copy")
    assert project.json("report", "--run", copy)["warnings"] == []
    run = load_run(copy)
    assert inlined.hottest_chain(run, "a") == inlined.CHAIN
    source = run.sources[build_id, str(served / "src/inlined.c")]
    assert source[inlined.HOT] == inlined.TEXT[inlined.HOT - 1]
    assert "main;crunch;mix " in (copy / "hosts/node1/a/perf-record.folded").read_text()
