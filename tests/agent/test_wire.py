"""The wire's framing, and what a receiver makes of a sender that it cannot trust."""

import hashlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetprof.agent import journal
from fleetprof.protocol import transfer, wire

TEXT = st.binary(max_size=20).map(os.fsdecode)
MESSAGES = st.lists(
    st.tuples(st.dictionaries(st.sampled_from("abc"), TEXT | st.integers()), st.binary())
)


@given(MESSAGES, st.integers(1, 50))
def test_messages_survive_any_split(messages, step):
    data, decoder, taken = b"".join(wire.encode(*one) for one in messages), wire.Decoder(), []
    for at in range(0, len(data), step):
        decoder.feed(data[at : at + step])
        taken += iter(decoder.take, None)
    assert [({k: v for k, v in m.items() if k != "bytes"}, p) for m, p in taken] == messages


@given(st.binary())
def test_noise_gives_messages_or_a_value_error(noise):
    decoder = wire.Decoder()
    decoder.feed(noise + b"\n")
    try:
        assert all(isinstance(message, dict) for message, _ in iter(decoder.take, None))
    except ValueError:
        return


@pytest.mark.parametrize(
    "data",
    [b'{"bytes":-1}\n', b'{"bytes":99999999999}\n', b"x" * (9 << 20), b"[" * 100_000 + b"\n"],
    ids=["negative", "huge", "endless", "deep"],
)
def test_limits(data):
    decoder = wire.Decoder()
    decoder.feed(data)
    with pytest.raises(ValueError, match="message"):
        decoder.take()


def piece(name, data=b"x"):
    sha256 = hashlib.sha256(data).hexdigest()
    return {"e": "file", "file": name, "sha256": sha256, "mode": 0o4777}, data


@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "/x", "", "a\0", "link/x", 7, "a/" * 999 + "x"]
)
def test_nothing_is_written_outside_the_folder(tmp_path, name):
    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to(tmp_path)
    with pytest.raises(ValueError, match=r"unsafe name|not a plain folder"):
        transfer.Receiver(str(root)).take(*piece(name))
    assert os.listdir(tmp_path) == ["root"]


def test_a_file_gets_its_name_only_when_whole_and_within_the_limit(tmp_path):
    receiver = transfer.Receiver(str(tmp_path), limit=1000)
    with pytest.raises(ValueError, match="checksum"):
        receiver.take(piece("bad")[0], b"y")
    receiver.abandon()
    assert receiver.take(*piece("good"))
    with pytest.raises(ValueError, match="max_bytes"):
        receiver.take(*piece("large", bytes(1000)))
    receiver.abandon()
    assert os.listdir(tmp_path) == ["good"]
    assert (tmp_path / "good").stat().st_mode & 0o7777 == 0o755


def test_a_tree_crosses_without_its_links(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    (source / "empty").mkdir(parents=True)
    target.mkdir()
    (source / "large").write_bytes(data := os.urandom(2 * wire.LONGEST_PAYLOAD + 1))
    (source / "link").symlink_to("/etc/passwd")
    receiver = transfer.Receiver(str(target))
    for found in transfer.walk(str(source), ""):
        for message in transfer.pieces(*found):
            receiver.take(*message)
    receiver.abandon()
    assert sorted(os.listdir(target)) == ["empty", "large"]
    assert (target / "large").read_bytes() == data


def test_a_journal_goes_on_after_a_torn_line(tmp_path):
    journal.Journal(str(tmp_path), print).add({"e": "first"})
    with (tmp_path / "journal").open("r+b") as file:
        file.readline()
        file.write(b'{"n":2,"e":"torn","padding":"' + b"x" * 100)
    again = journal.Journal(str(tmp_path), print)
    again.add({"e": "second"})
    assert [(e["n"], e["e"]) for e in again.events()] == [
        (1, "first"),
        (2, "second"),
    ]
    assert again.after(1).count(b"\n") == 1
