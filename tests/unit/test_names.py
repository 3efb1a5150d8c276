"""Stored runs have these folders, so a window's text must always give the same name."""

import pytest

from fleetprof.plan.names import window_folder


@pytest.mark.parametrize(
    ("name", "labels", "folder"),
    [
        ("query", {"format": "parquet/snappy"}, "query,format=parquet%2Fsnappy"),
        ("a+b ~é", {}, "a+b%20%7E%C3%A9"),
        ("\udcff", {}, "%ED%B3%BF"),
        ("..", {}, "%2E."),
        ("stdout", {}, "%73tdout"),
    ],
)
def test_a_windows_folder(name, labels, folder):
    assert window_folder(name, labels) == folder
