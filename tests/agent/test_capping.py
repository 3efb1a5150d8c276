"""What a cap writes to a package's limit, in a tree of plain files."""

import errno
from types import SimpleNamespace

import pytest

from fleetprof.agent.settings import held, powercap


class Host:
    def __init__(self, folder, *packages):
        """A package is its limit and its maximum in watts; None is a missing file."""
        self.errors, self.paths = [], []
        for number, (limit, most) in enumerate(packages):
            zone = folder / f"class/powercap/intel-rapl:{number}"
            zone.mkdir(parents=True)
            (zone / "name").write_text(f"package-{number}\n")
            self.paths.append(zone / "constraint_0_power_limit_uw")
            self.paths[-1].write_text(f"{limit * 10**6}\n")
            if most is not None:
                (zone / "constraint_0_max_power_uw").write_text(f"{most * 10**6}\n")
        journal = SimpleNamespace(add=lambda event: self.errors.append(event["error"]))
        self.cap = powercap.Cap("run", str(folder), journal)

    def set(self, percent):
        self.cap.set(percent, 1)
        return [int(path.read_text()) / 1e6 for path in self.paths]


@pytest.fixture(autouse=True)
def private_undo_record(tmp_path, monkeypatch):
    monkeypatch.setattr(held, "_ROOT", str(tmp_path / "fleetprof-settings"))


def test_a_percentage_is_of_the_maximum_or_else_of_the_saved_limit_and_never_raises(tmp_path):
    host = Host(tmp_path, (4090, 100), (200, None), (200, 0), (40, 100))
    assert host.set(50) == [50, 100, 100, 40]
    assert host.set(25) == [25, 50, 50, 25]
    assert host.set(100) == [4090, 200, 200, 40]
    assert host.errors == [None] * 3


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_locked_package_is_reported_and_no_other_stays_capped(tmp_path, monkeypatch, is_silent):
    host, put = Host(tmp_path, (200, 100), (200, 100)), held._put

    def write(path, value):
        if path != str(host.paths[1]):
            put(path, value)
        elif not is_silent:
            raise OSError(errno.ENODATA, "No data available")

    monkeypatch.setattr(held, "_put", write)
    assert host.set(50) == [200, 200]
    assert "BIOS" in host.errors[0]
    assert not list(tmp_path.glob("fleetprof-*"))


def test_a_limit_that_is_switched_off_is_on_while_it_caps(tmp_path):
    host = Host(tmp_path, (200, 100))
    switch = host.paths[0].with_name("enabled")
    switch.write_text("0\n")
    assert powercap.may_cap(str(tmp_path))
    assert (host.set(50), switch.read_text()) == ([50], "1\n")
    assert (host.set(100), switch.read_text()) == ([200], "0\n")
    assert host.errors == [None] * 2


def test_a_limit_that_stays_switched_off_is_a_failed_cap(tmp_path, monkeypatch):
    host, put = Host(tmp_path, (200, 100)), held._put
    host.paths[0].with_name("enabled").write_text("0\n")
    monkeypatch.setattr(held, "_put", lambda path, value: "enabled" in path or put(path, value))
    assert host.set(50) == [200]
    assert "cannot be switched on" in host.errors[0]
