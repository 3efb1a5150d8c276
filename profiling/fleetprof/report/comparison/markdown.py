"""The comment to post on a pull request."""

from collections.abc import Iterator, Sequence

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.gate import Gate
from fleetprof.function_names import short_names, shorten_in
from fleetprof.report.comparison import rows
from fleetprof.report.comparison.result import Result
from fleetprof.report.markdown import code, escaped, table

# GitHub takes 65,536 characters, and the job may want to add some of its own.
LONGEST_COMMENT = 60_000
_MOST_FUNCTIONS = 10
_LONGEST_FUNCTION = 100


def markdown(result: Result) -> str:
    """Every list and table is cut alike, from its least important end, until the whole fits."""
    for most in (100, 30, 10, 3, 1):
        text = "\n\n".join(filter(None, _document(result, most))) + "\n"
        if len(text.encode()) <= LONGEST_COMMENT:
            break
    return text


def _document(result: Result, most: int) -> Iterator[str]:
    gate, comparisons = result.gate, result.comparisons
    title = "Performance gate" if gate else "Verdict" if comparisons else "Performance"
    yield f"### {title}: {result.outcome}"
    if gate:
        yield f"**{escaped(result.headline)}**"
    yield _list(result.reasons, most)
    if gate:
        yield _limits(gate)
    yield _list(result.offered, most)
    for one in result.worst_first[:most]:
        if len(comparisons) > 1:
            sides = f"{escaped(one.run.label)} against {escaped(one.base.label)}"
            yield f"#### {sides}: {result.outcome_of(one)}"
        yield from _comparison(one, result, most)
    yield _more(len(comparisons) - most, "candidates")


def _limits(gate: Gate) -> str:
    has_own = any(check.change and check.change.fail_above is not None for check in gate.checks)
    but = ", or a metric's own" if has_own else ""
    unsure = "fails" if gate.fail_inconclusive else "does not fail"
    return f"Limit: {rows.percent(gate.limit)}{but}. An inconclusive quantity {unsure}."


def _comparison(one: Comparison, result: Result, most: int) -> Iterator[str]:
    if not result.gate:
        yield f"**{escaped(one.text)}**"
    elif not any(one.text in said for said in (result.headline, *result.reasons)):
        yield escaped(one.text)
    yield escaped(shorten_in(" ".join(rows.why_lines(one.why))))
    if one.load and one.load.differs:
        yield f"> {escaped(one.load.text)}"
    yield _table(rows.deciding_rows(one, result.checks_of(one)), most)
    if functions := rows.function_rows(one.functions, min(most, _MOST_FUNCTIONS)):
        names = short_names([row["function"] for row in functions], _LONGEST_FUNCTION)
        when = f"an iteration of window {escaped(of.window)}" if (of := one.functions_of) else None
        yield f"The functions whose own CPU time in {when or 'a round'} changed most:"
        yield _table([row | {"function": n} for row, n in zip(functions, names, strict=True)], most)
    if waits := rows.wait_rows(one.waits, min(most, _MOST_FUNCTIONS)):
        yield f"{escaped(rows.waits_title(one.why))}, by how much they changed:"
        yield _table([row | {"function": shorten_in(row["function"])} for row in waits], most)
    yield _table(rows.side_rows(one), 2)
    load = [one.load.text] if one.load and not one.load.differs else []
    yield _list([*load, *one.notes], most)
    if others := rows.other_rows(one, every_counter=True):
        yield f"<details><summary>Quantities that do not decide ({len(others)})</summary>"
        yield _table(others, most)
        yield "</details>"


def _table(found: Sequence[rows.Row], most: int) -> str:
    headings = rows.headings(found)
    cells = [[_cell(heading, row[heading]) for heading in headings] for row in found[:most]]
    shown = table([*map(str.capitalize, headings)], cells, [*map(str.capitalize, rows.FIGURES)])
    return f"{shown}\n\n{_more(len(found) - most, 'rows')}".strip()


def _cell(heading: str, text: str) -> str:
    if heading == "gate" and text in ("failed", "error"):
        return f"**{text}**"
    return code(text) if heading == "function" else escaped(text)


def _list(texts: Sequence[str], most: int) -> str:
    items = [*map(escaped, texts[:most]), _more(len(texts) - most, "lines")]
    return "\n".join(f"- {item}" for item in items if item)


def _more(number: int, things: str) -> str:
    return f"More {things}, left out for length: {number:,}." if number > 0 else ""
