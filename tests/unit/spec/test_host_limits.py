"""Too many hosts are refused before any is spelt out."""

import pytest

from fleetprof.spec import ansible, host, ranges

MANY = [f"n{number}" for number in range(ranges.MAX_HOSTS + 1)]
RACKS = [f"r{number}n[1-60000]" for number in range(100)]
TOO_MANY = {
    "plain.txt": "\n".join(MANY),
    "racks.txt": "\n".join(f"ann@{rack}:22 slots=2" for rack in RACKS),
    "racks.yml": "hosts:\n" + "".join(f"  - {rack}\n" for rack in RACKS),
    "plain.ini": "[w]\n" + " x=1\n".join(MANY),
}


@pytest.mark.parametrize("name", TOO_MANY)
def test_the_refusal_needs_no_host_to_be_made(problems, monkeypatch, name):
    monkeypatch.delattr(host, "entry_at")
    monkeypatch.delattr(ansible.Source, "listing")
    (problem,) = problems(TOO_MANY[name], name)
    assert problem.startswith(name) and "more than 65,536 hosts" in problem


def test_hosts_that_are_named_twice_count_once():
    texts = ["n[1-60000]", "n[2-60001]", "ann@n[1-60000]:22", "m[1-60000]!m[2-60000]"]
    assert ranges.first_too_many(texts) is None
    assert ranges.first_too_many([*texts, "k[1-6000]"]) == 4


def test_an_inventory_that_hangs_is_given_up(problems, monkeypatch, tmp_path):
    monkeypatch.setattr(ansible, "PATIENCE", 0.2)
    (tmp_path / "cloud").write_text("#!/bin/sh\nsleep 600\n")
    (tmp_path / "cloud").chmod(0o755)
    assert "gave no answer in 0.2 s" in problems(None, "cloud")[0]
