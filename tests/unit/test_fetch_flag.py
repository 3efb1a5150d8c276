"""What `fetch` and --fetch ask of a host."""

import pytest

from fleetprof.errors import UsageError
from fleetprof.plan.preview import preview
from fleetprof.plan.request import make_request
from fleetprof.plan.units import Planner


def patterns(folder, written, flags):
    (folder / "c.yml").write_text(f"hosts: node1\napps:\n  a:\n    run: work\n    {written}\n")
    request = make_request(str(folder / "c.yml"), collect="none", fetch=flags)
    return next(spec["fetch"] for _, spec in preview(Planner(request)) if spec["id"] == "a")


@pytest.mark.parametrize(
    ("written", "flags", "asked"),
    [
        ("", [], None),
        ("fetch: none", [], []),
        ("fetch: '{{ host.name }}.csv'", [], ["node1.csv"]),
        ("", ["*.csv", "{{x"], ["*.csv", "{{x"]),
        ("fetch: out", ["*.csv"], ["out", "*.csv"]),
        ("fetch: out", ["none"], []),
    ],
)
def test_the_patterns(tmp_path, written, flags, asked):
    assert patterns(tmp_path, written, flags) == asked


@pytest.mark.parametrize(
    ("written", "flags", "words"),
    [
        ("", ["../x"], "--fetch: .* is not inside"),
        ("fetch: \"{{ '/etc' }}\"", [], "fetch: .* is not inside"),
        ("fetch: [none, x]", [], "none cannot go with patterns"),
    ],
)
def test_what_is_refused(tmp_path, written, flags, words):
    with pytest.raises(UsageError, match=words):
        patterns(tmp_path, written, flags)
