"""A `.stacks` file with raw symbols, from its frames to all that is derived from it."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from fleetprof.exports import export
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.profiles import StackTable
from fleetprof.model.run import Capture
from fleetprof.model.selection import Selection
from fleetprof.report.publish import publish
from fleetprof.store.extracts import write_extracts
from fleetprof.store.load import load_run
from fleetprof.store.parts import Part, joined
from tests.queries import run_query
from tests.raw_stacks import write_stacks
from tests.stored.digest import fields
from tests.synthetic import synthetic_run

STORED = Path(__file__).parents[2] / "stored"
APP = "/opt/overloads"
COUNTS = {"_Z4scanv": 80, "_Z3puti": 40, "_Z3putd": 40, "_Z3putPKc": 40, "overloads+0x1a0": 7}
SAMPLES = {("app", ("main", APP), (symbol, APP)): count for symbol, count in COUNTS.items()}
FOLDED = "app;main;overloads+0x1a0 7\napp;main;put 120\napp;main;scan 80\n"


def copy_with_raw_symbols(name, folder, samples=SAMPLES, **more):
    """The stored run without its checksums, and the stems of its new `.stacks` files."""
    shutil.copytree(STORED / name, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    for host in manifest["hosts"].values():
        host["checksums"] = {}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for pattern in ("checksums.txt", "*.folded", "*.buildids"):
        for path in list(folder.rglob(pattern)):
            path.unlink()
    stems = [path.with_suffix("") for path in sorted(folder.rglob("*.stacks"))]
    for stem in stems:
        write_stacks(stem, samples, **more)
    return stems


def read(folder, stack, **more):
    write_stacks(folder / "p", {stack: 1}, **more)
    return read_stacks(folder / "p", table := StackTable()), table.frames


def test_frames_have_their_symbol_build_id_and_offset(tmp_path):
    stack = ("app", ("_Z3puti", APP, "ab12", 4096), ("_Z3puti", APP, "cd34", 8192))
    reading, (_, old, new) = read(tmp_path, stack)
    assert (*old[:4], old.symbol) == ("put", "overloads", "ab12", 4096, "_Z3puti")
    assert new == old._replace(build_id="cd34", offset=8192)
    assert reading.profiles[0].build_ids == {"overloads": "cd34"}


def test_only_a_binarys_symbols_are_demangled(tmp_path):
    names = ["_Z3puti", "_Z4scanv", "[overloads]", "overloads+0x10"]
    stack = tuple(zip(names, ["", "/tmp/perf-12.map", APP, APP], strict=True))
    frames = read(tmp_path, stack)[1]
    assert [(one.function, one.symbol) for one in frames] == [(name, None) for name in names]


def test_a_file_without_raw_symbols_is_read_as_it_stands(tmp_path):
    (tmp_path / "p.buildids").write_text(f"0123abcd {APP}\n")
    absent = {"build_id": None, "offset": None}
    reading, frames = read(tmp_path, ("app", ("_Z3puti", APP)), frames=absent, raw_symbols=None)
    assert (*frames[1][:4], frames[1].symbol) == ("_Z3puti", "overloads", "0123abcd", None, None)
    assert not reading.unfolded


@pytest.mark.parametrize("name", ["build_id", "offset"])
@pytest.mark.parametrize("values", [[None, []], [None, 1.5], [None, True], [None], 7])
def test_lists_of_the_wrong_type_or_length_are_damage(tmp_path, name, values):
    assert read(tmp_path, ("app", ("f", APP)), frames={name: values})[0].status == "damaged"


def test_overloads_are_apart_in_all_but_folded_files(tmp_path):
    copy_with_raw_symbols("format-1-lost-host", folder := tmp_path / "run")
    hottest = [(one["function"], one["seconds"]) for one in publish(folder)["hottest"][:4]]
    puts = [(f"put({type})", 0.4) for type in ("char const*", "double", "int")]
    assert hottest == [("scan", 0.8), *puts]
    sql = "SELECT stack, module FROM stacks WHERE function = 'put(int)'"
    assert run_query([folder], sql)[1] == [["app;main;put(int)", "overloads"]]
    export(Selection(load_run(folder)), "folded", tmp_path / "all")
    assert (tmp_path / "all").read_text() == FOLDED.replace("\n", "0000000\n")


def pprof_of(tmp_path):
    generic = {("app", ("main.(*T[int]).run", APP)): 9}
    copy_with_raw_symbols("format-1", tmp_path / "run", SAMPLES | generic)
    export(Selection(load_run(tmp_path / "run")), "pprof", tmp_path / "cpu.pb.gz")
    return tmp_path / "cpu.pb.gz"


def test_pprof_has_the_symbol_as_its_system_name(tmp_path):
    profile = fields(gzip.decompress(pprof_of(tmp_path).read_bytes()))
    functions = [(one[2][0], (one[3] or [0])[0]) for one in map(fields, profile[5])]
    names = {profile[6][name]: profile[6][system] for name, system in functions}
    assert (names[b"put(int)"], names[b"main"], names[b"app"]) == (b"_Z3puti", b"main", b"")


def test_pprof_leaves_the_names_alone(tmp_path, need):
    top = subprocess.check_output([need("go"), "tool", "pprof", "-top", pprof_of(tmp_path)])
    assert b" put(int)\n" in top and b" main.(*T[int]).run\n" in top


@pytest.mark.parametrize("name", ["format-1-pool", "format-1-mpi", "format-1-rounds"])
@pytest.mark.parametrize(("samples", "text"), [(SAMPLES, FOLDED), ({}, "")])
def test_the_first_event_is_folded_beside_each_file(tmp_path, name, samples, text):
    faults = {("app", ("touch", APP)): 5} if name == "format-1-mpi" else None
    stems = copy_with_raw_symbols(name, tmp_path / "run", samples, faults=faults)
    write_extracts(load_run(tmp_path / "run"))
    assert {Path(f"{stem}.folded").read_text() for stem in stems} == {text}
    assert not list(tmp_path.rglob("*.part"))


def test_each_part_of_a_recording_is_folded_apart(tmp_path):
    run, parts = synthetic_run(1, profiled=False), []
    for number in (1, 2):
        write_stacks(stem := tmp_path / str(number), {("db", ("_Z1fv", APP)): number}, time=number)
        parts.append(Part(Capture("perf-record", read_stacks(stem, run.stacks)), None, True))
    run.executions[0].captures = joined(parts)
    write_extracts(run)
    assert [(tmp_path / f"{n}.folded").read_text() for n in (1, 2)] == ["db;f 1\n", "db;f 2\n"]


def test_an_apps_own_file_stays_and_a_private_one_gives_a_private_one(tmp_path):
    own, linked, private = copy_with_raw_symbols("format-1", tmp_path / "run")
    Path(f"{own}.folded").write_text("the app's")
    Path(f"{linked}.folded").symlink_to(tmp_path / "elsewhere")
    Path(f"{private}.stacks").chmod(0o600)
    write_extracts(load_run(tmp_path / "run"))
    assert Path(f"{own}.folded").read_text() == "the app's"
    assert not (tmp_path / "elsewhere").exists()
    assert Path(f"{private}.folded").stat().st_mode & 0o777 == 0o600


def test_a_damaged_file_is_salvaged_from_the_folded_one(tmp_path):
    [stem] = copy_with_raw_symbols("format-1-lost-host", folder := tmp_path / "run")
    publish(folder)
    Path(f"{stem}.stacks").write_bytes(b"lost")
    hottest = [one["function"] for one in publish(folder)["hottest"]]
    assert hottest == ["put", "scan", "overloads+0x1a0"]
    assert Path(f"{stem}.folded").read_text() == FOLDED
