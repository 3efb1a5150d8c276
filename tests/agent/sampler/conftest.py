"""SAMPLER_FUZZ=7:20 runs these tests with the seed 7, and twenty times the cases."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.agent.sampler.binaries import SEED, Reads


@pytest.fixture
def rng(request):
    return random.Random(f"{SEED} {request.node.name}")


@pytest.fixture(scope="session")
def build(need, tmp_path_factory):
    """`build("-static")` is snapshot.c, built with these flags. It must not be changed."""
    built = {}

    def build(*flags):
        if flags not in built:
            built[flags] = tmp_path_factory.mktemp("built") / "app"
            usual = ["-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-Wl,--build-id"]
            source = Path(__file__).with_name("snapshot.c")
            subprocess.run([need("gcc"), *usual, *flags, "-o", built[flags], source], check=True)
        return built[flags]

    return build


@pytest.fixture
def reads(monkeypatch):
    counted = Reads(os.pread)
    monkeypatch.setattr(os, "pread", counted)
    return counted


@pytest.fixture
def no_leaks():
    before = len(os.listdir("/proc/self/fd"))
    yield
    assert len(os.listdir("/proc/self/fd")) <= before
