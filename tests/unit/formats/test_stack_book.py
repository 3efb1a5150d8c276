import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetprof.formats.stack_book import Book, numbered
from fleetprof.formats.stack_decoder import decoded, one_book
from fleetprof.formats.stacks import stacks_from

FRAMES = st.sampled_from(["app", "main", "f", "g", "wörk", "a b"])
FILES = st.lists(st.lists(st.lists(FRAMES, min_size=1, max_size=9), max_size=30), max_size=5)


def read(stacks, most_bytes=1 << 30):
    """As a host codes them: each numbers the frames in the order that it met them."""
    frames = list(dict.fromkeys(frame for stack in stacks for frame in stack))
    coded = ("".join(chr(frames.index(f) + 1) for f in stack[::-1]) + "\0" for stack in stacks)
    return decoded("".join(coded), frames, most_bytes)


def stacks_in(split):
    frames = [split.frames[code] for code in split.codes]
    return [";".join(frames[a:b]) for a, b in zip(split.starts, split.starts[1:], strict=False)]


@given(FILES)
def test_a_stack_has_one_number_in_all_files(files):
    files = [list(dict.fromkeys(map(tuple, stacks))) for stacks in files]
    with one_book():
        found = [read(stacks) for stacks in files]
    assert found == [[";".join(stack) for stack in stacks] for stacks in files]
    for names in found:
        assert sorted(names.book.names) == sorted(set().union(*found))
        assert stacks_in(names.book.split) == stacks_in(Book(names.book.names).split)


def test_many_stacks_keep_their_numbers_in_another_order():
    stacks = [("app", f"f{n % 90}", *["g"] * (n // 90)) for n in range(9000)]
    with one_book():
        first, second = read(stacks), read(stacks[::-1])
    assert first.numbers.tolist() == second.numbers.tolist()[::-1] == list(range(9000))


def test_profiles_from_other_formats_are_numbered_with_them():
    folded, coded = stacks_from({"app;g": 1, "app;f": 2}, "samples", None), stacks_from({}, "", 1)
    coded.names = read([("app", "f"), ("app", "h")])
    book, numbers = numbered([folded, coded])
    assert book.names == ["app;g", "app;f", "app;h"]
    assert np.array(numbers).tolist() == [[0, 1], [1, 2]]


def test_stacks_that_would_fill_the_memory_are_refused():
    with pytest.raises(ValueError, match="too long"):
        read([["x" * 100] * 100], most_bytes=5000)
