"""Tables and sentences at a given width."""

import random

import pytest
from rich.cells import cell_len

from fleetprof.report.terminal import Column, Screen


@pytest.fixture
def screen(monkeypatch):
    def of_width(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        return Screen()

    return of_width


@pytest.mark.parametrize("seed", range(20))
def test_a_table_fits_and_keeps_its_figures_and_its_names_apart(screen, capsys, seed):
    rng = random.Random(seed)
    width, count = rng.choice([60, 80, 120]), rng.randint(1, 12)
    stem = rng.choice(["rack-", "名前", "std::map<int, long>::"]) * rng.randint(1, 9)
    names = [f"{stem}{number}{stem}" for number in range(rng.randint(1, 12))]
    rows = [[name, *(f"{rng.randrange(10**9):,} ms" for _ in range(count))] for name in names]
    screen(width).table(["name", *(Column(f"p{n}", "figure") for n in range(count))], rows, 2)
    text = capsys.readouterr().out
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(figure in text for row in rows for figure in row[1:])
    shown = [line.strip().split("  ")[0] for line in text.splitlines()[1 : len(names) + 1]]
    assert len(set(shown)) == len(names)


def test_variants_that_differ_in_two_places_show_both(screen, capsys):
    pairs = [(build, threads) for build in ("main", "feature") for threads in (1, 2)]
    rows = [[f"build=/opt/builds/{b}-20261230/x86-64/release,threads={t}"] for b, t in pairs]
    screen(24).table(["variant"], rows)
    shown = capsys.readouterr().out.splitlines()[1:]
    assert shown == [f"…{build}…threads={threads}" for build, threads in pairs]


def test_columns_that_go_on_below_keep_their_rows_name(screen, capsys):
    columns = ["variant", *(Column(f"metric{n}", "figure") for n in range(12))]
    screen(80).table(columns, [["pipe=1", *range(12)]])
    first, second = capsys.readouterr().out.split("\n\n")
    assert first.split()[0] == second.split()[0] == "variant"
    assert "pipe=1" in first and "pipe=1" in second


def test_a_wrapped_sentence_keeps_its_indent_and_its_units(screen, capsys):
    screen(40).say("node2 is slow: compute_flux took 0.93 s against a median of 0.30 s", indent=2)
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["  node2 is slow: compute_flux took", "    0.93 s against a median of 0.30 s"]


def test_a_pipe_gets_whole_sentences_and_tables_of_80_columns(screen, capsys):
    piped = screen("")
    piped.say("word " * 40 + "end")
    piped.table(["name"], [["x" * 200]])
    assert list(map(len, capsys.readouterr().out.splitlines())) == [203, 4, 80]


def test_a_hosts_text_is_no_markup_and_no_escape_code(screen, capsys):
    odd = "[bold]\x1b[2J:smile:"
    for show in (Screen.say, Screen.quote, Screen.line, lambda s, text: s.table(["a"], [[text]])):
        show(screen(80), odd)
        assert "[bold]\\x1b[2J:smile:" in capsys.readouterr().out
