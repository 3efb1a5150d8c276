from hypothesis import given, settings
from hypothesis import strategies as st

from fleetprof.formats.stacks import read_folded, write_folded


def weights(reading):
    return dict(zip(reading.stacks.names, reading.stacks.weight, strict=True))


def test_folded_lines_are_summed_and_lose_their_marks(file):
    reading = read_folded(file("a;b c;sys_[k] 2\r\n\nno weight\na;b c;sys_[k] 3\na;jit_[j] 0.5\n"))
    assert weights(reading) == {"a;b c;sys": 5, "a;jit": 0.5}
    assert reading.stacks.kernel == {"sys"}
    assert reading.notes == ["input.txt has 1 unreadable line, the first at line 3."]


@settings(deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.text().map("app;{}f".format), st.integers(1, 10**12)), min_size=1))
def test_writing_and_reading_conserves_weight(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.folded"
    write_folded(path, rows)
    assert sum(read_folded(path).stacks.weight) == sum(weight for _, weight in rows)
