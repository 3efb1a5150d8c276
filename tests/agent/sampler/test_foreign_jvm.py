"""A JVM's code, read from its memory."""

import os
import subprocess
from pathlib import Path

import pytest

from fleetprof.agent.jit import foreign_jvm
from fleetprof.agent.jit.code_cache import UNKNOWN_LAYOUT, Blob, CodeCache
from fleetprof.agent.jit.history import History
from fleetprof.agent.jit.home import Home
from fleetprof.agent.jit.jvm import _mapped
from tests.project import PROGRAMS


def test_it_agrees_with_the_jvms_own_map(need, tmp_path):
    subprocess.run([need("javac"), "-d", tmp_path, PROGRAMS / "Foreign.java"], check=True)
    argv = [need("java"), "-XX:TieredStopAtLevel=1", "-cp", tmp_path, "Foreign"]  # none is replaced
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as jvm:
        try:
            jvm.stdout.readline()
            subprocess.run([need("jcmd"), str(jvm.pid), "Compiler.perfmap"], check=True)
            path = Path(f"/tmp/perf-{jvm.pid}.map")
            told = list(_mapped(path.read_bytes()))
            path.unlink()
            cache = CodeCache(jvm.pid)
            blobs = [cache.blob_at(at) for start, end, _ in told for at in (start, end - 1)]
            assert cache.blob_at(1) is None
            cache.close()
        finally:
            jvm.terminate()
    assert [blob and blob.name for blob in blobs] == [name for *_, name in told for _ in range(2)]
    assert {"Foreign.foreignHot()", "Interpreter"} <= {name for *_, name in told}


def test_another_program_is_no_jvm(no_leaks):
    with pytest.raises(UNKNOWN_LAYOUT):
        CodeCache(os.getpid())


class Cache(list):
    def __bool__(self):
        return True

    def blob_at(self, address):
        return next((blob for blob in self if blob.start <= address < blob.end), None)

    def still_has(self, blob):
        return blob in self


def test_code_that_is_replaced_lends_its_name_to_no_other(monkeypatch):
    cache, clock, history = Cache([Blob(100, 200, "A.old()", ())]), [0.0], History()
    monkeypatch.setattr(foreign_jvm, "CodeCache", lambda pid: cache)
    jvm = foreign_jvm.ForeignJvm(Home(os.getpid()), lambda: clock[0])
    jvm.feeds.set_readers(["folder"])

    def step(at, *addresses, is_last=True):
        clock[0] = at
        jvm.saw(addresses)
        jvm.step(is_last)

    step(1, 150)
    step(2)
    cache[:] = [Blob(120, 300, "B.new()", ())]
    step(2.01, 250, is_last=False)  # before the old one is known to have gone
    step(3)
    cache.clear()
    step(4)
    step(5)
    news = {"start": 1, "place": None, "has_skipped": False, "jvm": jvm.trouble or ""}
    history.add(dict(news, changes=jvm.feeds.take()["folder"]), 0)
    history.resolve([150, 250], reads_maps=False)
    names = [history.name_at(150, at) for at in (0.5, 1.5, 2.5, 3.5, 4.5)]
    assert names == ["A.old()", "A.old()", "", "B.new()", ""]
    assert [history.name_at(250, at) for at in (1.5, 2.5)] == ["", "B.new()"]
