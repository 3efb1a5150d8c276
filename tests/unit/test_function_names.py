"""Long function names keep their method, and stay distinct."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetprof.function_names import short_name, short_names, shorten_in

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("std::vector<int>::push_back(int const&)", "std::vector<int>::push_back(int const&)"),
        (f"std::_Hashtable<{STRING}, {STRING}>::find", "std::_Hashtable<…>::find"),
        (f"Box<int>::put({STRING} const&) const", "Box<int>::put(…) const"),
        (f"Less<{STRING}>::operator<({STRING})", "Less<…>::operator<(…)"),
        (f"std::operator<< <{STRING}>({STRING})", "std::operator<< <…>(…)"),
        (f"Ptr<{STRING}>::operator->()", "Ptr<…>::operator->()"),
        (f"Call<void ({STRING})>::operator()({STRING})", "Call<…>::operator()(…)"),
        (f"(anonymous namespace)::load<{STRING}>", "(anonymous namespace)::load<…>"),
        (f"<Vec<{STRING}> as Drop>::drop", "<Vec<…> as Drop>::drop"),
        (
            "<std::hash::random::DefaultHasher as core::hash::Hasher>::write_u64",
            "<DefaultHasher as Hasher>::write_u64",
        ),
        (
            "github.com/prometheus/client_golang/prometheus/promhttp.(*delegator).Push",
            "…/client_golang/prometheus/promhttp.(*delegator).Push",
        ),
        (
            "a_long_namespace::" * 5 + "Solver::step",
            "…::a_long_namespace::a_long_namespace::Solver::step",
        ),
    ],
)
def test_arguments_go_and_the_method_stays(name, short):
    assert short_name(name) == short


def test_names_that_differ_only_in_their_arguments_are_numbered():
    first, second = (f"Map<{STRING}, {value}>::find" for value in ("int", "long"))
    assert short_names([first, "main", second, first]) == [
        *("Map<…>::find #1", "main", "Map<…>::find #2", "Map<…>::find #1")
    ]


def test_a_sentence_keeps_all_but_the_arguments():
    sentence = "b is slow: {} takes 2.4 s (against a median of 0.6 s on its peers, p < 0.01)"
    long, short = sentence.format(f"Map<{STRING}>::find"), sentence.format("Map<…>::find")
    assert shorten_in(long) == short


@given(st.lists(st.text("ab<>():, ", max_size=60), unique=True), st.integers(10, 40))
def test_any_names_fit_and_stay_distinct(names, width):
    shorts = short_names(names, width)
    assert all(len(short) <= width for short in shorts)
    assert len(set(shorts)) == len(names)
