from hypothesis import given, settings
from hypothesis import strategies as st

from fleetprof.formats.folded import read_folded, write_folded
from fleetprof.formats.py_spy import read_py_spy
from fleetprof.model.profiles import Frame, StackTable
from tests.synthetic import names_of


def weights(reading):
    return dict(zip(names_of(reading.profiles[0]), reading.profiles[0].weight, strict=True))


def test_folded_lines_are_summed_and_lose_their_marks(file):
    reading = read_folded(
        file("a;b c;sys_[k] 2\r\n\nno weight\na;b c;sys_[k] 3\na;jit_[j] 0.5\n"), StackTable()
    )
    assert weights(reading) == {"a;b c;sys": 5, "a;jit": 0.5}
    assert {frame.function for frame in reading.profiles[0].table.frames if frame.kernel} == {"sys"}
    assert reading.notes == ["input.txt has 1 unreadable line, the first at line 3."]


def test_python_frames_have_their_file_and_line(tmp_path):
    text = 'process 7:"python a.py";<module> (a.py);work (lib (2)/b.py:12) 3\n'
    (tmp_path / "py-spy.folded").write_text(text)
    (tmp_path / "py-spy.cpu").write_text("7 3\n")
    (profile,) = read_py_spy(tmp_path, StackTable(), 0.01).profiles
    assert (profile.is_cpu_time, profile.sample_count) == (True, 3)
    assert profile.table.frames == [
        Frame("python"),
        Frame("<module> (a.py)", file="a.py"),
        Frame("work (lib (2)/b.py)", file="lib (2)/b.py", line=12),
    ]


@settings(deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.text().map("app;{}f".format), st.integers(1, 10**12)), min_size=1))
def test_writing_and_reading_conserves_weight(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.folded"
    write_folded(path, rows)
    assert sum(read_folded(path, StackTable()).profiles[0].weight) == sum(
        weight for _, weight in rows
    )
