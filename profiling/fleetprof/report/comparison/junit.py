"""JUnit XML. Servers know a test by its suite, class and name, so those hold no id or tag."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.accounts import accounts_behind
from fleetprof.analysis.compare.causes import Why, why
from fleetprof.analysis.compare.explained import explain
from fleetprof.analysis.compare.gate import Check, gate
from fleetprof.analysis.compare.problems import RUN
from fleetprof.model.selection import grouped
from fleetprof.report.comparison import rows
from fleetprof.report.comparison.result import Result, gravity
from fleetprof.text import printable

_SUITE = "fleetprof"
_WHOLE_RUN = (_SUITE, RUN)  # the test of all that is no quantity, such as a crash
_ELEMENTS = {"failed": "failure", "error": "error", "inconclusive": "skipped"}


class _Finding(NamedTuple):
    test: tuple[str, str]  # its class and name
    outcome: str
    message: str
    details: str = ""


def junit(result: Result) -> str:
    root = Element("testsuites", name=_SUITE)
    suite = SubElement(root, "testsuite", name=_SUITE)
    for (classname, name), found in grouped(_findings(result), lambda one: one.test).items():
        case = SubElement(suite, "testcase", classname=_xml(classname), name=_xml(name))
        found.sort(key=lambda one: gravity(one.outcome))
        said = SubElement(case, _ELEMENTS.get(found[0].outcome, "system-out"))
        if found[0].outcome != "passed":
            said.set("message", _xml(found[0].message))
        # GitLab shows only the text, so that has the message too.
        lines = dict.fromkeys([*(one.message for one in found), found[0].details])
        said.text = _xml("\n".join(filter(None, lines)))
        if said.tag == "failure":
            said.set("type", "regression")
    counts = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for count, path in counts.items():
        for element in (root, suite):
            element.set(count, str(len(suite.findall(f"testcase/{path}"))))
    each = ((one.text, *rows.why_lines(one.why), *one.notes) for one in result.comparisons)
    told = [text for texts in each for text in texts]
    SubElement(suite, "system-out").text = _xml("\n".join(told))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _findings(result: Result) -> Iterator[_Finding]:
    # Without a gate, the server is left to judge by this file: what is slower at all fails.
    judged = result._replace(gate=result.gate or gate(result.comparisons, None))
    unjudged = "error" if result.gate else "inconclusive"
    for one in result.comparisons:
        variant = f" with {one.run.label}" if len(result.comparisons) > 1 else ""
        for check in judged.checks_of(one):
            outcome = unjudged if check.outcome == "error" else check.outcome
            classname = f"{_SUITE}.{check.app}" if check.app else _SUITE
            is_whole = (check.app, check.name) == (None, RUN)
            test = _WHOLE_RUN if is_whole else (classname, check.name + variant)
            yield _Finding(test, outcome, check.text, _details(one, check))
    if result.gate and not result.gate.checks:
        yield _Finding(_WHOLE_RUN, "error", result.gate.text)
    yield from (_Finding(_WHOLE_RUN, "error", text) for text in result.errors)
    yield _Finding(_WHOLE_RUN, "passed", "")


def _details(one: Comparison, check: Check) -> str:
    if check.outcome != "failed":
        return ""
    return "\n".join(filter(None, [*rows.why_lines(_why(one, check)), _where(one, check)]))


def _why(one: Comparison, check: Check) -> Why | None:
    """What explains one quantity need not explain another."""
    if not check.change or check.change.verdict != "slower":
        return None
    if check.change.title == one.decided_by:
        return one.why
    return why(*accounts_behind(one.base, one.run, check.change), check.change, one.changes)


def _where(one: Comparison, check: Check) -> str:
    """The functions behind a failure. Those of one window explain no other."""
    scope, functions = one.functions_of, one.functions
    window = check.change.window if check.change else None
    if window != (scope.window if scope else None):
        scope, found = explain(one.base, one.run, window) if window else (None, [])
        functions = tuple(found)
    lines = [f"{row['function']}: {row['change']}" for row in rows.function_rows(functions, 10)]
    return "\n".join([f"{rows.functions_title(scope)}:", *lines]) if lines else ""


def _xml(text: str) -> str:
    """XML 1.0 cannot hold most control characters, nor these two, even as references."""
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
