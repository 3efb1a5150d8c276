"""A container's links lead to its own files, and never to the host's."""

import os

import pytest

from fleetprof.agent import roots


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        ("/data/file", b"inner"),
        ("../../../data/./file", b"inner"),
        ("/folder/file", b"inner"),
        ("{host}/secret", None),
        ("../../secret", None),
        ("/proc/self/root{host}/secret", None),
        ("/bin/link", None),
        ("/data/fifo", None),
        ("/data", None),
    ],
)
def test_where_a_link_leads(tmp_path, target, wanted):
    root = tmp_path / "root"
    for folder in ("bin", "data"):
        (root / folder).mkdir(parents=True)
    (tmp_path / "secret").write_text("host")
    (root / "data/file").write_text("inner")
    (root / "folder").symlink_to("/data")
    (root / "proc").symlink_to("/proc")
    os.mkfifo(root / "data/fifo")
    (root / "bin/link").symlink_to(target.format(host=tmp_path))
    before = os.listdir("/proc/self/fd")
    try:
        with open(roots.open_plain(str(root), "/bin/link"), "rb") as file:
            found = file.read()
    except OSError:
        found = None
    assert (found, os.listdir("/proc/self/fd")) == (wanted, before)
