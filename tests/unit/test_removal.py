"""How long a host's slow removal is awaited before the run is published."""

from types import SimpleNamespace

import pytest

from fleetprof.run.cleanup.removal import remove_copy


@pytest.mark.parametrize(
    ("is_brief", "files", "outcome", "unheard"),
    [
        (True, 10, "removing", 2),
        (True, 2500, "removing", 1),
        (True, 4500, "removed", 0),
        (False, 10, "removed", 0),
    ],
)
def test_more_files_earn_more_time(is_brief, files, outcome, unheard):
    answers = ["going", "going", "done"]
    session = SimpleNamespace(ask=lambda *_: answers.pop(0))
    link = SimpleNamespace(name="a", session=session, reopen=None, persist=lambda step, _: step())
    assert remove_copy(link, is_brief, files) == {"e": outcome, "host": "a"}
    assert len(answers) == unheard
