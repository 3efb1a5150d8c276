"""An app's output arrives whole, by whichever name it is written to."""

import re

import pytest

from fleetprof.protocol import TIMESTAMP

SCRIPT = """
echo first; echo second >/dev/stdout; echo third >/dev/fd/1
echo e1 >&2; echo e2 >/dev/stderr; echo both | tee /dev/stderr; echo e3 >/proc/self/fd/2
"""


def stored(folder, name):
    (path,) = folder.glob(f"fleetprof-*/data/{name}")
    return path.read_bytes()


@pytest.mark.parametrize("clock_shift", [None, 1.7e9], ids=["plain", "stamped"])
def test_opening_a_stream_by_name_erases_nothing(supervised, tmp_path, clock_shift):
    supervised.prepare("app", SCRIPT, spec={"clock_shift": clock_shift})
    assert supervised.expect("done")["status"] == "ok"
    for name, lines in {"stdout": b"first second third both ", "stderr": b"e1 e2 both e3 "}.items():
        text, stamps = re.subn(TIMESTAMP, b"", stored(tmp_path, f"app/{name}"))
        assert text == lines.replace(b" ", b"\n")
        assert stamps == (4 if clock_shift else 0)


def test_many_chatty_apps_lose_no_line(supervised, tmp_path):
    for number in range(12):
        supervised.prepare(f"app{number}", f"seq {number} 200000")
    for _ in range(12):
        unit = supervised.expect("done")["unit"]
        lines = stored(tmp_path, f"{unit}/stdout").split()
        assert list(map(int, lines)) == list(range(int(unit[3:]), 200001))


def test_what_an_app_left_running_is_heard_to_the_end(supervised, tmp_path):
    script = f"""
    (trap 'echo last words; exit' TERM; touch {tmp_path}/up; while :; do sleep 0.05; done) &
    until [ -e {tmp_path}/up ]; do sleep 0.01; done
    """
    supervised.prepare("app", script)
    supervised.expect("done")
    assert supervised.finish()["complete"]
    assert stored(tmp_path, "app/stdout") == b"last words\n"
