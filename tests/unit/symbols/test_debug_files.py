"""Naming a stored run from folders and servers, and what each kind of bad one costs."""

import contextlib
import http.server
import json
import os
import shutil
import subprocess
import threading
import time
from unittest import mock

import pytest

from fleetprof.model.native_names import without_clone
from fleetprof.model.profiles import Frame
from fleetprof.model.run import StoredRun
from fleetprof.spec.fields import Surroundings
from fleetprof.spec.problems import Mistake
from fleetprof.spec.symbols import checked_place
from fleetprof.store.extracts import write_extracts
from fleetprof.store.load import load_run
from fleetprof.store.names import PLACES, keep_places
from fleetprof.store.naming import named
from fleetprof.symbols import debuginfod, sources
from fleetprof.symbols.dwarf import chains_at
from tests import inlined, warm


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, need):
    need("cc", "objcopy")
    app = inlined.build(folder := tmp_path_factory.mktemp("recorded"))
    argv = ["run", "--hosts=local", "--collect=perf-record", "--", app, inlined.ROUNDS]
    subprocess.run([*warm.command(), *argv], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def name(recorded, tmp_path):
    shutil.copytree(recorded / "runs/latest", tmp_path / "run")
    return lambda *places: named(load_run(tmp_path / "run"), list(map(str, places)))


def chain(run):
    return inlined.hottest_chain(run, "main")


def is_stripped(run):
    return chain(run)[-1][0].startswith("app+0x")


def notes(run):
    return " ".join(n for one in run.executions for c in one.captures for n in c.reading.notes)


def seconds(run):
    captures = (capture for one in run.executions for capture in one.captures)
    return sum(profile.weight.sum() for one in captures for profile in one.reading.profiles)


def test_only_the_build_id_says_which_file_is_right(name, recorded, tmp_path):
    inlined.build(tmp_path / "other", "-O1")
    before = name(tmp_path / "other")
    assert is_stripped(before) and "no file there has the build id" in before.warnings[0]
    assert "in app (build id " in notes(before) and "--symbols DIR" in notes(before)
    (deep := tmp_path / "other/a b/c").mkdir(parents=True)
    (deep / "loop").symlink_to(tmp_path / "other")
    os.mkfifo(deep / "pipe")
    shutil.copy(recorded / "app", deep / "1 stripped")
    shutil.copy2(recorded / "build/app.debug", deep / "2 any name")
    after = name(tmp_path / "other")
    assert (chain(after), after.warnings, seconds(after)) == (inlined.CHAIN, [], seconds(before))
    assert "build id" not in notes(after)
    (source,) = after.sources.values()
    assert source[inlined.HOT] == inlined.TEXT[inlined.HOT - 1]


def test_a_symbol_table_gives_functions_and_a_better_file_adds_lines(name, recorded, tmp_path):
    table = tmp_path / "table"
    subprocess.run(["objcopy", "--strip-debug", recorded / "build/app.debug", table], check=True)
    assert chain(name(table)) == [("main", None, False), ("crunch", None, False)]
    assert chain(name(table, recorded / "build")) == inlined.CHAIN
    assert chain(name(table)) == inlined.CHAIN


def test_without_the_extra_functions_still_get_names(name, recorded, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    run = name(recorded / "build")
    assert chain(run)[-1] == ("crunch", None, False) and "pip install symbolic" in run.warnings[0]


def test_a_damaged_file_yields_to_a_sound_one(name, recorded, tmp_path):
    cut = ["objcopy", "--update-section", f".debug_abbrev={__file__}"]
    subprocess.run([*cut, recorded / "build/app.debug", tmp_path / "bad"], check=True)
    run = name(tmp_path / "bad", recorded / "build")
    assert chain(run) == inlined.CHAIN and f"{tmp_path}/bad is damaged" in run.warnings[0]
    (kept,) = (tmp_path / "run/symbols").glob("[0-9a-f]*")
    kept.write_text(kept.read_text().replace('"chain": [', '"chain": [7,'))
    assert is_stripped(run := name()) and f"{kept.name} is damaged" in run.warnings[0]
    assert chain(run := name(recorded / "build")) == inlined.CHAIN and not run.warnings


def test_source_that_changed_since_the_build_is_not_shown(name, recorded, tmp_path):
    os.utime(shutil.copy(recorded / "build/app.debug", tmp_path), (1, 1))
    run = name(tmp_path / "app.debug")
    assert not run.sources and "may have changed since the build" in run.warnings[0]
    for checkout, first in (("wrong", "// more\n"), ("right", "")):
        (copy := tmp_path / checkout / "src/inlined.c").parent.mkdir(parents=True)
        copy.write_text(first + "\n".join(inlined.TEXT))
        assert not name(tmp_path / checkout).warnings
    (source,) = name().sources.values()
    assert source[inlined.HOT] == inlined.TEXT[inlined.HOT - 1]


def test_a_host_can_ask_only_for_the_source_of_go_and_python(tmp_path):
    for file in ("main.go", ".env"):
        (tmp_path / file).write_text("text")
    run = StoredRun("r", tmp_path, time.time() + 5)
    run.stacks.add_frames(Frame("f", file=f"{tmp_path}/{f}", line=1) for f in ("main.go", ".env"))
    with mock.patch("fleetprof.store.naming._drop_folded"):
        assert named(run, [str(tmp_path)]).sources == {(None, f"{tmp_path}/main.go"): {1: "text"}}


def test_folded_stacks_follow_the_names(name, recorded, tmp_path):
    folded = tmp_path / "run/hosts/local/main/perf-record.folded"
    write_extracts(name(recorded / "build"))
    assert ";crunch;mix " in folded.read_text()
    shutil.rmtree(tmp_path / "run/symbols")
    write_extracts(name())
    assert "crunch" not in folded.read_text()


@pytest.mark.parametrize(
    ("file", "is_home", "found"),
    [
        ("/ci/job/src/net/io.c", False, "src/net/io.c"),
        ("./src/../src/net/io.c", False, "src/net/io.c"),
        ("/ci/job/main.c", True, "main.c"),
        ("/build/glibc/main.c", False, None),
        ("../secret", False, None),
        ("{outside}/secret", False, None),
        ("{outside}/secret", True, "../secret"),
    ],
)
def test_source_is_found_below_the_named_folders(tmp_path, file, is_home, found):
    (tree := tmp_path / "tree/src/net").mkdir(parents=True)
    for path in (tree / "io.c", (top := tmp_path / "tree") / "main.c", tmp_path / "secret"):
        path.touch()
    path = sources.on_disk(file.format(outside=tmp_path), [top], top if is_home else None)
    assert path == (found and (top / found).resolve())


def test_every_address_agrees_with_addr2line_also_after_dwz(recorded, tmp_path, need, monkeypatch):
    monkeypatch.setattr("fleetprof.symbols.dwarf._FEWEST_ADDRESSES", 10)
    whole, twin = (shutil.copy(recorded / "build/app.debug", tmp_path / n) for n in "ab")
    rows = map(str.split, subprocess.check_output(["nm", "-S", whole], text=True).splitlines())
    spans = [(int(r[0], 16), int(r[1], 16)) for r in rows if r[-1].startswith(("main", "crunch"))]
    addresses = [at for start, size in spans for at in range(start, start + size)]
    argv = [need("addr2line"), "-aifp", "-e", whole, *map(hex, addresses)]
    expected = [
        [
            [without_clone(words[-3]), *words[-1].split(":")]
            for words in (line.split(" (disc")[0].split() for line in answer.splitlines()[::-1])
        ]
        for answer in ("\n" + subprocess.check_output(argv, text=True)).split("\n0x")[1:]
    ]

    def ours(*shared):
        with contextlib.ExitStack() as stack:
            first, *rest = (stack.enter_context(open(one, "rb")) for one in (whole, *shared))
            chains = chains_at(addresses, first, True, *rest)
        return [[list(map(str, row)) for row in chain] for chain in chains]

    assert len(addresses) > 100 and ours() == expected
    subprocess.run([need("dwz"), "-m", tmp_path / "shared", whole, twin], check=True)
    assert ours() == [one[:1] for one in expected] != expected
    assert ours(tmp_path / "shared") == expected


def test_the_file_that_dwz_shares_is_found_by_its_build_id(name, recorded, tmp_path, need):
    (folder := tmp_path / "debug").mkdir()
    copies = [shutil.copy(recorded / "build/app.debug", folder / one) for one in "ab"]
    subprocess.run([need("dwz"), "-m", tmp_path / "shared", "-M", "/gone", *copies], check=True)
    run = name(folder)
    assert chain(run) == inlined.CHAIN[:2] and "dwz moved their names" in run.warnings[0]
    assert chain(name(folder, tmp_path / "shared")) == inlined.CHAIN


@pytest.fixture
def serve():
    """Starts a server on loopback. It gives its address, and the requests that it has had."""
    servers = []

    def start(answer):
        asked = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                asked.append((self.path, self.headers["Authorization"]))
                with contextlib.suppress(OSError):
                    answer(self)

            def log_message(self, *_):
                pass

        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        return f"http://127.0.0.1:{server.server_port}", asked

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def sending(data, status=200, **headers):
    def answer(request):
        request.send_response(status)
        for key, value in ({"Content-Length": len(data)} | headers).items():
            request.send_header(key, value)
        request.end_headers()
        request.wfile.write(data)

    return answer


def trickling(request):
    for _ in range(100):
        request.wfile.write(b"H")
        threading.Event().wait(0.02)


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (None, "failed (Connection refused)"),
        (lambda request: request.rfile.read(1), "was silent for the 0.3 s"),
        (trickling, "is too slow for the 1 s"),
        (sending(b"", 503), "answered 503"),
        (sending(b"<html>Please log in"), "sent what is no debug file"),
        (sending(b"\x7fELF", **{"Content-Length": 99}), "its answer was cut short"),
    ],
)
def test_a_bad_server_costs_one_note(name, serve, monkeypatch, answer, why):
    monkeypatch.setattr(debuginfod, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(debuginfod, "MOST_SECONDS", 1)
    url, asked = serve(answer) if answer else ("http://127.0.0.1:1", [None])
    run = name(url.replace("//", "//me:hunter22@"))
    (warning,) = run.warnings
    assert f"server {url} " in warning and why in warning and "hunter22" not in warning
    assert (run.status, is_stripped(run), len(asked)) == ("ok", True, 1)


def test_only_servers_that_the_user_named_are_asked(name, serve, recorded, tmp_path, monkeypatch):
    url, asked = serve(lambda request: answers[request.path.endswith("/debuginfo")](request))
    answers = sending(b"", 404), sending((recorded / "build/app.debug").read_bytes())
    referring, _ = serve(sending(b"", 302, Location=f"{url}/debuginfo"))
    assert "which you did not name" in name(referring).warnings[0]
    assert "needs a password" in name(url.replace("//", "//a:***@")).warnings[0]  # as in a rerun
    keep_places(tmp_path / "run", [url])
    assert is_stripped(name()) and not asked  # as `report` does, perhaps with another's run
    (tmp_path / "run" / PLACES).write_text(json.dumps([]))
    monkeypatch.setenv("DEBUGINFOD_URLS", f"ima:enforcing http://[ {url.replace('//', '//a:b@')}/")
    run = name()
    assert chain(run) == inlined.CHAIN and asked[0][1] == "Basic YTpi"
    assert not run.sources  # a server's file may not have us read this disk


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ("debuginfod.example.org", "as https://HOST"),
        ("", "is empty"),
        ("ftp://example.org", "no server's address"),
        ("http://a:hunter22@h:port", "http://a:***@h:port is no server's"),
        ("http://one http://two", "no server's address"),
        (__file__, "unpack it"),
    ],
)
def test_a_bad_place_is_refused(tmp_path, place, words):
    with pytest.raises(Mistake) as raised:
        checked_place(place, Surroundings(tmp_path))
    assert words in str(raised.value)
