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
