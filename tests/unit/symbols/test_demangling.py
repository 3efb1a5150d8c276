"""Short names and signatures from raw symbols, and what a hostile symbol may cost."""

import subprocess
import time

import pytest

from fleetprof.agent.stacks.frames import CUT, LONGEST_NAME
from fleetprof.symbols import demangling
from fleetprof.symbols.demangling import Demangler

HASH = "17h0123456789abcdefE"
# A symbol, its short name, and what the signature adds.
NAMES = [
    ("_Z3puti", "put", "(int)"),
    ("_Z3putPKc", "put", "(char const*)"),
    ("_Z3puti.isra.0.cold", "put", "(int)"),
    ("_Z3puti@@LIB_1.2", "put", "(int)"),
    ("_ZL4scanv", "scan", "()"),
    ("_ZN12_GLOBAL__N_14anonEi", "(anonymous namespace)::anon", "(int)"),
    ("_ZN1A1sB5cxx11Ev", "A::s[abi:cxx11]", "()"),
    ("_Z1fB5cxx11IiEvT_", "f[abi:cxx11]<int>", "(int)"),
    ("_ZN1AD1Ev", "A::~A", "()"),
    ("_ZNO1A1rEv", "A::r", "() &&"),
    ("_ZNK1AclEi", "A::operator()", "(int) const"),
    ("_ZN1AlsEi", "A::operator<<", "(int)"),
    ("_ZN1ArsEi", "A::operator>>", "(int)"),
    ("_ZN1AlsIS_EEbPT_", "A::operator<< <A>", "(A*)"),
    ("_ZltIiEbT_1B", "operator< <int>", "(int, B)"),
    ("_ZN1AptEv", "A::operator->", "()"),
    ("_ZN1AnaEm", "A::operator new[]", "(unsigned long)"),
    ("_ZNK1AcvPKcEv", "A::operator char const*", "() const"),
    ("_ZNK1AcvPFviEEv", "A::operator void (*)(int)", "() const"),
    ("_Z2fpIiEPFviET_", "fp<int>", "(int)"),
    ("_Z2dtIiEDTltfp_Li1EET_", "dt<int>", "(int)"),
    ("_Z2enILi2EENSt9enable_ifIXaagtT_Li1EltT_Li5EEiE4typeEv", "en<2>", "()"),
    ("_ZNSt6vectorIiSaIiEE5clearEv", "std::vector<int, std::allocator<int> >::clear", "()"),
    ("_ZThn8_N1C1wEv", "non-virtual thunk to C::w", "()"),
    ("_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()", "() const"),
    ("_ZZ4hostiENKUlPFviEE0_clES0_", "host(int)::{lambda(void (*)(int))#2}::operator()", None),
    ("_ZZ1fIiEvT_EN1L1gEv", "f<int>(int)::L::g", "()"),
    ("_ZN1AUt_1fEv", "A::{unnamed type#1}::f", "()"),
    (f"_ZN4demo4work{HASH}.llvm.123", "demo::work", ""),
    (f"_ZN4demo4main28_$u7b$$u7b$closure$u7d$$u7d${HASH}", "demo::main::{{closure}}", ""),
    (f"_ZN29_$LT$a..B$u20$as$u20$c..D$GT$3fmt{HASH}", "<a::B as c::D>::fmt", ""),
    ("_RNvCs1234_7mycrate3foo.llvm.123", "mycrate::foo", ""),
    (f"_ZN4demo14$u4e2d$$ud800${HASH}", "demo::中$ud800$", ""),
    (
        "_RINvNtCs1234_4core10intrinsics11rotate_leftyECs5678_4demo",
        "core::intrinsics::rotate_left",
        "",
    ),
    ("_RINvCs1234_4demo4callFyEyKc3e_E", "demo::call", ""),  # `::<fn(u64) -> u64, '>'>`
    ("_RNCINvCs1234_4demo4workyEs_0", "demo::work::{closure#1}", ""),
    ("_RINvMCs1234_4demoINtB3_4GridfE4walkyE", "demo::Grid<f32>::walk", ""),
    ("_RNvMCs1234_4demoSh4walk", "<[u8]>::walk", ""),
    ("_RNvXCs1234_4demomINtB2_4IntodE4into", "<u32 as demo::Into<f64>>::into", ""),
    ("memcpy@@GLIBC_2.14", "memcpy", ""),
    ("memcpy@GLIBC_2.2.5", "memcpy", ""),
]


@pytest.fixture(scope="module")
def demangler():
    yield (one := Demangler())
    one.close()


def exponential(levels):
    """Each type is a pair of the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    ids = [(digits[n // 36] + digits[n % 36]).removeprefix("0") for n in range(levels)]
    return "_Z1f1PIiiE" + "".join(f"S_IS{id}_S{id}_E" for id in ids)


def test_a_return_type_that_the_library_cannot_read_costs_no_name(demangler):
    symbol = "_ZSt9__fill_a1IPiiEN9__gnu_cxx11__enable_ifIXsrSt11__is_scalarIT0_E7__valueEvE6__typeET_S8_RKS4_"  # noqa: E501
    assert demangler.names([symbol])[symbol].short == "std::__fill_a1<int*, int>"


@pytest.mark.parametrize(("symbol", "short", "rest"), NAMES)
def test_names(demangler, symbol, short, rest):
    names = demangler.names([symbol])[symbol]
    assert names.short == short
    assert rest is None or names.signature == short + rest


@pytest.mark.parametrize(
    "symbol",
    ["memcpy", "i", "foo.cold", "memcpy@plt", "main.(*T).run", "_Zbad", "_Rbad", ""]
    + [f"_Z3a{odd}bi" for odd in "\n\0\t\ud800"],
)
def test_what_does_not_demangle_stays(demangler, symbol):
    assert demangler.names([symbol])[symbol] == (symbol, symbol)


def test_a_stub_is_not_its_function(demangler):
    assert demangler.names(["_Z3fooi@plt"])["_Z3fooi@plt"] == ("foo@plt", "foo(int)@plt")


def test_short_names_are_those_that_perf_prints(demangler, need):
    symbols = [s for s, _, rest in NAMES if rest and s[:3] != "_ZT" and "@" not in s]
    printed = subprocess.check_output([need("c++filt"), "-p", "-i", *symbols], text=True)
    assert [names.short for names in demangler.names(symbols).values()] == printed.splitlines()


@pytest.mark.parametrize(
    "hostile",
    [exponential(16), exponential(60), "_Z1f" + "P" * 60_000 + "i", "_Z1f" + "i" * 10_000_000],
    ids=["long", "endless", "deep", "huge"],
)
def test_a_hostile_symbol_costs_only_its_own_name(demangler, hostile):
    assert demangler.names([exponential(2)])[exponential(2)].short == "f"
    after, began = f"_Z1gILi{len(hostile)}EEvv", time.monotonic()
    names = demangler.names([hostile, after])
    assert time.monotonic() - began < 10
    assert names[after].short == f"g<{len(hostile)}>"
    assert max(map(len, names[hostile])) < LONGEST_NAME + 20


def test_many_hostile_symbols_cost_only_their_own_file(demangler, monkeypatch):
    monkeypatch.setattr(demangling, "ALLOWANCE", demangling.ALLOWANCE // 10)
    hostile = [exponential(16) + "i" * n for n in range(2000)]
    assert demangler.names([*hostile, "_Z4latev"])["_Z4latev"].short == "_Z4latev"
    assert demangler.names(["_Z4latev"])["_Z4latev"].short == "late"


def test_long_names_that_differ_at_their_ends_stay_apart(demangler):
    names = demangler.names(f"_Z5001{'a' * 5000}{end}v" for end in "xy").values()
    assert len({one.short for one in names if one.short.endswith(CUT)}) == 2
